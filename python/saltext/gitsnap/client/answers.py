"""Finds files and lists with as few round trips as the daemon allows."""

import contextlib
import functools
from typing import Any

from saltext.gitsnap.client import chunks, tickets
from saltext.gitsnap.client.daemon import TIMEOUT, Client

_MAX_BYTES = 16 << 20
_BYTES_PER_ANSWER, _BYTES_PER_PATH = 1000, 100
_CACHED_LISTINGS = 64


class Answers:
    """Those of one client. Threads and forked children share them without a lock."""

    def __init__(self, daemon: Client) -> None:
        self._daemon = daemon
        self._log: tickets.Log | None = None
        self._listings: dict[str, dict[str, Any]] = {}

    def find(self, env: str, path: str, caller: dict[str, Any], download: dict[str, Any]) -> Any:
        """Return the file, or None."""
        args, meanwhile = _asking(caller) | download, None
        if download.get("offset") is not None:
            args["inline_up_to"] = chunks.LARGE
            meanwhile = chunks.read_ahead(path, download["offset"])
        found = self._daemon.call("find", TIMEOUT, meanwhile, env=env, path=path, **args)
        ticket = found and found.pop("ticket", None)
        if ticket:
            offsets = (None, 0, found["size"]) if ticket["whole"] else (None,)
            answer = found | {"chunk": ticket["content"], "length": found["size"]}
            self._keep(ticket, (env, path), offsets, answer, len(ticket["content"] or b""))
        return found

    def listing(self, env: str, caller: dict[str, Any]) -> Any:
        """Return an environment's lists. The daemon sends them only if they have changed."""
        cached = self._listings.get(env, {})
        listing = self._daemon.call("list", env=env, have=cached.get("tag", ""), **_asking(caller))
        ticket = listing.pop("ticket", None)
        if listing["tag"] == cached.get("tag"):
            listing = cached
        elif len(self._listings) >= _CACHED_LISTINGS:
            self._listings.clear()
        self._listings[env] = listing
        if ticket:
            size = _BYTES_PER_PATH * len(listing.get("files", ()))
            self._keep(ticket, (env, None), (None,), listing, size)
        return listing

    def has(self, env: str, path: str | None) -> bool:
        """Report whether a file, or with no path the lists, came with a ticket."""
        log = self._log
        return log is not None and (env, path) in log.answers

    def repeat(
        self, env: str, path: str | None, minion: str, clock: int, offset: int | None
    ) -> Any:
        """Return None unless a valid ticket covers the request."""
        log = self._log
        if not log or (env, path) not in log.answers:
            return None
        number, offsets, answer = log.answers[env, path]
        if offset not in offsets or minion in log.exempt:
            return None
        if log.append(number, minion, clock, -1 if offset is None else offset):
            return answer
        self._log = None
        return None

    def _keep(
        self,
        ticket: dict[str, Any],
        key: tuple[str, str | None],
        offsets: tuple[int | None, ...],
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


def _asking(caller: dict[str, Any]) -> dict[str, Any]:
    return {"caller": caller, "wants_ticket": caller.get("step") == "files"}


of = functools.cache(Answers)
