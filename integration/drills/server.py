"""git-http-backend on loopback, with a fault of one's choice for each repository."""

import collections
import http.server
import io
import shutil
import subprocess
import threading

from harness import http_backend
from harness.loopback import LoopbackServer

LISTING_TYPE = "application/x-git-upload-pack-advertisement"
PACK_TYPE = "application/x-git-upload-pack-result"


class GitServer(LoopbackServer):
    request_queue_size = 128

    def __init__(self, root):
        super().__init__(Exchange)
        self.root = root
        #: By the repository's name, a function that answers an Exchange.
        self.faults = {}
        #: By the repository's name, the listings asked for without and with a password.
        self.attempts, self.logins = collections.Counter(), collections.Counter()
        self.closed = threading.Event()
        self.start()

    def url(self, repo):
        return f"http://127.0.0.1:{self.server_port}/{repo.path.name}"

    def close(self):
        self.closed.set()
        super().close()


class Exchange(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = http_backend.read_body(self)
        name, server = self.path.split("/")[1], self.server
        if self.command == "GET":
            (server.logins if "Authorization" in self.headers else server.attempts)[name] += 1
        server.faults.get(name, Exchange.behave)(self)

    do_POST = do_GET

    def wants_pack(self):
        return self.command == "POST" and b"command=ls-refs" not in self.body

    def behave(self):
        self.begin(200, self.git_type())
        self._run_git(self.wfile)

    def git_type(self):
        return PACK_TYPE if self.command == "POST" else LISTING_TYPE

    def gits_answer(self):
        answer = io.BytesIO()
        self._run_git(answer)
        return answer.getvalue()

    def _run_git(self, output):
        env = http_backend.environment(self.server.root, self)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(http_backend.COMMAND, env=env, **pipes) as git:
            git.stdin.write(self.body)
            git.stdin.close()
            while git.stdout.readline().strip():
                pass  # its headers
            shutil.copyfileobj(git.stdout, output)

    def begin(self, status, content_type=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            if value:
                self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def hang(self):
        self.rfile.read()  # until the client leaves

    def log_message(self, *args):
        pass
