"""git-http-backend behind TLS and basic authentication, and a proxy."""

import base64
import contextlib
import http.server
import socket
import ssl
import threading
import urllib.parse

import trustme

from harness import http_backend
from harness.loopback import LoopbackServer

#: A name of the server that only the proxy resolves. Clients use no proxy for 127.0.0.1.
PROXIED_HOST = "git.localhost"


def _basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class HttpsServer(LoopbackServer):
    """Serves the repositories under root. Clients must trust ca_file."""

    user = "deploy"
    #: With None, no login is needed.
    password = "s3cret p@ss:word/#"
    challenge = 'Basic realm="git"'
    #: Another server, to which every request is redirected.
    moved_to = None

    def __init__(self, root, authority=None):
        super().__init__(_Handler)
        self.root = root
        #: The Authorization header of every request that had one, and the path of each listing.
        self.logins, self.listings = [], []
        self.ca_file = root / "ca.pem"
        self.authority = authority or trustme.CA()
        self.authority.cert_pem.write_to_path(self.ca_file)
        self._context = self.use_tls(self.authority.issue_cert("127.0.0.1", PROXIED_HOST))
        self.start()

    def on_request(self):
        """Replace this to hold requests up."""

    def require_client_certificate(self):
        """Return the paths of a certificate that is accepted, and of its key."""
        self._context.verify_mode = ssl.CERT_REQUIRED
        self.authority.configure_trust(self._context)
        issued = self.authority.issue_cert("master")
        paths = self.root / "client.crt", self.root / "client.key"
        issued.cert_chain_pems[0].write_to_path(paths[0])
        issued.private_key_pem.write_to_path(paths[1])
        return tuple(map(str, paths))

    def url(self, repo, host="127.0.0.1"):
        return f"https://{host}:{self.server_port}/{repo.path.relative_to(self.root)}"


class Proxy(LoopbackServer):
    """Tunnels to 127.0.0.1, whichever host is asked for."""

    def __init__(self, password="pr@xy"):
        super().__init__(_Tunnel)
        self.password = password
        login = "via:" + urllib.parse.quote(password, safe="")
        self.url = f"http://{login}@127.0.0.1:{self.server_port}"
        self.tunnels = 0
        self.start()


class _Tunnel(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.headers.get("Proxy-Authorization") != _basic("via", self.server.password):
            self.send_error(407)
            return
        self.server.tunnels += 1
        with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as server:
            self.send_response(200)
            self.end_headers()
            threading.Thread(target=self._copy, args=[server, self.connection], daemon=True).start()
            self._copy(self.connection, server)

    @staticmethod
    def _copy(source, destination):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)

    def log_message(self, *args):
        pass


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = http_backend.read_body(self)
        server, login = self.server, self.headers.get("Authorization")
        server.logins += [login] if login else []
        server.on_request()
        if server.moved_to:
            location = f"https://127.0.0.1:{server.moved_to.server_port}{self.path}"
            http_backend.respond(self, 301, {"Location": location})
            return
        if server.password is not None and login != _basic(server.user, server.password):
            http_backend.respond(self, 401, {"WWW-Authenticate": server.challenge})
            return
        path = self.path.partition("?")[0]
        server.listings += [path] if path.endswith("/info/refs") else []
        http_backend.relay(server.root, self, body)

    do_POST = do_GET

    def log_message(self, *args):
        pass
