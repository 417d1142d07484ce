"""Finds files and lists for the fileserver shim, with as few round trips as the daemon allows."""

import contextlib
import functools
import os
from typing import Any

from saltext.gitsnap import chunks, client, refusals, request, tickets

_MAX_BYTES = 16 << 20
_BYTES_PER_ANSWER, _BYTES_PER_PATH = 1000, 100
_CACHED_LISTINGS = 64


class Answers:
    """Those of one client. Threads and forked children share them without a lock."""

    def __init__(self, daemon: client.Client) -> None:
        self._daemon = daemon
        self._log: tickets.Log | None = None
        self._listings: dict[str, dict[str, Any]] = {}

    def find(self, env: str, path: str) -> Any:
        """Return the file that the request in hand is for, or None."""
        if repeated := self._repeat(env, path):
            return repeated
        found = chunks.find(self._daemon, env=env, path=path, **_caller(), **request.download())
        if found and (ticket := found.pop("ticket", None)):
            offsets = (
                (tickets.NO_OFFSET, 0, found["size"]) if ticket["whole"] else (tickets.NO_OFFSET,)
            )
            answer = found | {"chunk": ticket["content"], "length": found["size"]}
            self._keep(ticket, (env, path), offsets, answer, len(ticket["content"] or b""))
        return found

    def listing(self, env: str) -> Any:
        """Return an environment's lists. The daemon sends them only if they have changed."""
        if repeated := self._repeat(env, None):
            return repeated
        cached = self._listings.get(env, {})
        listing = self._daemon.call("list", env=env, have=cached.get("tag", ""), **_caller())
        ticket = listing.pop("ticket", None)
        if listing["tag"] == cached.get("tag"):
            listing = cached
        elif len(self._listings) >= _CACHED_LISTINGS:
            self._listings.clear()
        self._listings[env] = listing
        if ticket:
            size = _BYTES_PER_PATH * len(listing.get("files", ()))
            self._keep(ticket, (env, None), (tickets.NO_OFFSET,), listing, size)
        return listing

    def _repeat(self, env: str, path: str | None) -> Any:
        """Return None unless a valid ticket covers the request."""
        log = self._log
        if not (log and (known := log.answers.get((env, path)))):
            return None
        number, offsets, answer = known
        asking = tickets.asker(is_list=path is None)
        if not asking or asking[2] not in offsets or asking[0] in log.exempt:
            return None
        if os.access(refusals.file_of(self._daemon.site.sock_dir, asking[0]), os.F_OK):
            return None
        if log.append(number, *asking):
            return answer
        self._log = None
        return None

    def _keep(
        self,
        ticket: dict[str, Any],
        key: tuple[str, str | None],
        offsets: tuple[int, ...],
        answer: Any,
        size: int,
    ) -> None:
        with contextlib.suppress(OSError):  # it is void already
            log = self._log
            if not log or log.path != ticket["log"] or log.size > _MAX_BYTES:
                log = self._log = tickets.Log(ticket["log"])
            log.exempt.update(ticket.get("exempt", ()))
            if key not in log.answers:
                log.size += _BYTES_PER_ANSWER + size
            log.answers[key] = ticket["number"], offsets, answer


def _caller() -> dict[str, Any]:
    caller = request.caller()
    return {"caller": caller, "wants_ticket": caller.get("step") == "files"}


of = functools.cache(Answers)
