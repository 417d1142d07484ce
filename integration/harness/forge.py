"""A forge's side of a webhook, mocked from GitHub's documentation, and plain requests."""

import contextlib
import hmac
import http.client
import json
from dataclasses import dataclass


def request(port, method, path, body=None, headers=None):
    """Return the status and the text, or None and nothing if the port is closed."""
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
            link.request(method, path, body, headers or {})
            answer = link.getresponse()
            return answer.status, answer.read().decode()
    except ConnectionError:
        return None, ""


@dataclass
class PushHook:
    port: int
    secret: str
    clone_url: str

    def send(self):
        body = json.dumps({"ref": "refs/heads/master", "repository": {"clone_url": self.clone_url}})
        signature = hmac.new(self.secret.encode(), body.encode(), "sha256").hexdigest()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": "push",
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        return request(self.port, "POST", "/", body, headers)
