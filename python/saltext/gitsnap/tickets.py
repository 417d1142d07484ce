"""Repeats answers on the daemon's tickets, since a round trip costs more than Salt's own work.

The daemon decides when that is right. ``bridge.Ticket`` has the rules.
"""

import binascii
import contextlib
import fcntl
import os
import time
import weakref
from typing import Any

import msgpack

_MAX_BYTES = 16 << 20
_BYTES_PER_ANSWER = 1000
_TRY_LOCK = fcntl.LOCK_SH | fcntl.LOCK_NB


class _Log:
    """One log of the daemon's, and the answers that are valid for as long as it is."""

    def __init__(self, path: str) -> None:
        self.path, self.size = path, 0
        self.answers: dict[tuple[str, str], tuple[int, bool, dict[str, Any]]] = {}
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        # Another thread may still be writing when this is replaced.
        weakref.finalize(self, os.close, self._descriptor)

    def append(self, repeat: list[Any]) -> bool:
        """Report whether the daemon, or its successor, is sure to read it."""
        line = b"\n" + binascii.b2a_base64(msgpack.packb(repeat, unicode_errors="surrogateescape"))
        try:
            if os.write(self._descriptor, line) == len(line) and os.fstat(self._descriptor).st_nlink:
                fcntl.flock(self._descriptor, _TRY_LOCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class Tickets:
    """Those of one client. Threads and forked children share them without a lock."""

    def __init__(self) -> None:
        self._log: _Log | None = None

    def repeat(self, args: dict[str, Any]) -> dict[str, Any] | None:
        """Return the answer to a find. If there is none, prepare args for asking the daemon."""
        caller = args["caller"]
        if "reader" not in args or (caller and caller["step"] != "files"):
            return None
        if (log := self._log) and (known := log.answers.get((args["env"], args["path"]))):
            (number, is_whole, found), offset = known, args.get("offset")
            if offset is not None and not (is_whole and offset in (0, found["size"])):
                return None
            minion, clock = caller.get("minion", ""), caller.get("clock", 0)
            if log.append([number, time.time_ns(), args["reader"], offset, minion, clock]):
                return found
            self._log, args["again"] = None, True
        args["wants_ticket"] = True
        return None

    def keep(self, args: dict[str, Any], found: dict[str, Any] | None) -> None:
        """Take the ticket, if any, out of the daemon's answer."""
        if not (found and (ticket := found.pop("ticket", None))):
            return
        with contextlib.suppress(OSError):  # it is void already
            log = self._log
            if not log or log.path != ticket["log"] or log.size > _MAX_BYTES:
                log = self._log = _Log(ticket["log"])
            answer = found | {"chunk": ticket["content"]}
            log.answers[args["env"], args["path"]] = ticket["number"], ticket["whole"], answer
            log.size += _BYTES_PER_ANSWER + len(ticket["content"] or b"")
