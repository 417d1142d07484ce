"""What the HTTP servers of the tests and the benchmark have in common."""

import http.server
import ssl
import threading


class LoopbackServer(http.server.ThreadingHTTPServer):
    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def use_tls(self, certificate):
        """Takes one of trustme's, and returns the context."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(context)
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        return context

    def start(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Killed clients and refused certificates are part of the tests."""
