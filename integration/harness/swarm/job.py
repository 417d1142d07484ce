"""The record of one job on one light minion."""

import threading
import time


class Job:
    """The swarm's thread writes it. Other threads wait on it, and read it once it has ended."""

    def __init__(self, minion, publication):
        self.minion, self.publication = minion, publication
        self.jid, self.fun = publication["jid"], publication["fun"]
        #: These two, and the time of each request, are of time.monotonic.
        self.began, self.ended = time.monotonic(), None
        self.requests = []
        #: The cause of each refusal that it met, even one that Salt would swallow.
        self.refusals = []
        #: What it was given: each pillar, each list of files, and each file.
        self.pillars, self.lists, self.files = [], [], []
        #: One of "succeeded", "failed", "turned away" and "killed".
        self.outcome = self.result = None
        self._progress = threading.Condition()

    def note_request(self, load):
        with self._progress:
            self.requests.append((time.monotonic(), describe(load)))
            self._progress.notify_all()

    def end(self, outcome):
        with self._progress:
            self.outcome, self.ended = outcome, time.monotonic()
            self._progress.notify_all()

    def wait(self, requests=float("inf"), timeout=600):
        """Return once it has sent that many requests, or has ended."""
        with self._progress:
            if not self._progress.wait_for(
                lambda: self.ended or len(self.requests) >= requests, timeout
            ):
                raise TimeoutError(f"waited {timeout} s for {self}")
        return self

    def __str__(self):
        return f"{self.fun} {self.jid} on {self.minion}"


def describe(load):
    """Return a request's command, with its path and offset if it has them."""
    return " ".join(str(load[key]) for key in ("cmd", "path", "loc") if key in load)
