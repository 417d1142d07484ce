"""Smart HTTP on loopback, with connections kept open as a forge keeps them."""

import http.server
import time

from harness import http_backend
from harness.loopback import LoopbackServer


class Server(LoopbackServer):
    """Serves the repositories under root by their whole path, each request after a delay."""

    request_queue_size = 256

    def __init__(self, root, delay=0, certificate=None):
        super().__init__(_Handler)
        self.root, self.delay = root, delay
        start = "https://localhost" if certificate else "http://127.0.0.1"
        self.url = f"{start}:{self.server_port}"
        #: The bytes of each answer's body.
        self.sent = []
        if certificate:
            self.use_tls(certificate)
        self.start()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        body = http_backend.read_body(self)
        time.sleep(self.server.delay)
        self.path = self.path.removeprefix(str(self.server.root))
        http_backend.relay(self.server.root, self, body)

    do_POST = do_GET

    def send_header(self, keyword, value):
        if keyword == "Content-Length":
            self.server.sent.append(int(value))
        super().send_header(keyword, value)

    def log_message(self, *args):
        pass
