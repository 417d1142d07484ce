"""A mock of a forge's LFS server, after git-lfs's documents on the batch API and on discovery."""

import json
import secrets

from harness import http_backend
from harness.https import HttpsServer, _basic, _Handler


class LfsForge(HttpsServer):
    """Also takes and gives LFS files, of which all its repositories share one set."""

    def __init__(self, root):
        super().__init__(root)
        self.RequestHandlerClass = _LfsHandler
        self.files = {}
        #: The only way into the storage. The batch API takes it as well as the login.
        self.token = f"Bearer {secrets.token_hex()}"

    def link(self, url):
        return {"href": url, "header": {"Authorization": self.token}}

    def offer(self, operation, oid, size):
        if operation == "download" and oid not in self.files:
            return {"oid": oid, "size": size, "error": {"code": 404, "message": "no such object"}}
        link = self.link(f"https://127.0.0.1:{self.server_port}/storage/{oid}")
        return {"oid": oid, "size": size, "authenticated": True, "actions": {operation: link}}

    def serve_tokens(self, ssh, repo):
        """Give an SshServer a git-lfs-authenticate that knows this one repository."""
        answer = json.dumps(self.link(f"{self.url(repo)}/info/lfs"))
        program = ssh.root / "git-lfs-authenticate"
        program.write_text(f"#!/bin/sh\n[ $# = 2 ] && [ $1 = {repo.path} ] && echo '{answer}'\n")
        program.chmod(0o755)
        keys = ssh.root / "authorized_keys"
        command = f"PATH={ssh.root}:$PATH; eval $SSH_ORIGINAL_COMMAND"
        keys.write_text(f'command="{command}" {keys.read_text()}')


class _LfsHandler(_Handler):
    def do_POST(self):
        if not self.path.endswith("/info/lfs/objects/batch"):
            super().do_POST()
            return
        server, request = self.server, json.loads(http_backend.read_body(self))
        if self._admits(server.token, _basic(server.user, server.password)):
            offers = [server.offer(request["operation"], **each) for each in request["objects"]]
            headers = {"Content-Type": "application/vnd.git-lfs+json"}
            http_backend.respond(self, 200, headers, json.dumps({"objects": offers}).encode())

    def do_GET(self):
        if not self.path.startswith("/storage/"):
            super().do_GET()
        elif self._admits(self.server.token):
            http_backend.respond(self, 200, {}, self.server.files[self.path.rpartition("/")[2]])

    def do_PUT(self):
        content = http_backend.read_body(self)
        if self._admits(self.server.token):
            self.server.files[self.path.rpartition("/")[2]] = content
            http_backend.respond(self, 200, {})

    def _admits(self, *accepted):
        is_admitted = self.headers.get("Authorization") in accepted
        if not is_admitted:
            http_backend.respond(self, 401, {"LFS-Authenticate": self.server.challenge})
        return is_admitted
