"""The log on which a shim repeats the daemon's answers. ``bridge.Ticket`` has the rules."""

import fcntl
import os
import time
import weakref
from typing import Any

from saltext.gitsnap import request_context

NO_OFFSET = -1

_HASHING = ("_file_hash", "_file_hash_and_stat")
_LISTING = ("_file_list", "_dir_list", "_file_list_emptydirs", "_symlink_list")
_TRY_LOCK = fcntl.LOCK_SH | fcntl.LOCK_NB
# No daemon on a new cache starts and fetches in this many nanoseconds.
_DELETION_CHECK = 10_000_000


def asker(*, is_list: bool) -> tuple[str, int, int] | None:
    """Return the minion, its clock and the offset, for a request of a kind that tickets cover."""
    load = request_context.current().get("data", {})
    command, minion, clock = load.get("cmd"), load.get("id"), load.get("ts")
    if command in (_LISTING if is_list else _HASHING):
        offset = NO_OFFSET
    elif command != "_serve_file" or type(offset := load["loc"]) is not int or offset < 0:
        return None
    if not (minion and isinstance(minion, str)):
        return None
    return minion, clock if type(clock) is int and 0 < clock < 2**32 else 0, offset


class Log:
    """One log of the daemon's, and the answers that are valid for as long as it is."""

    def __init__(self, path: str) -> None:
        self.path, self.size, self._checked = path, 0, 0
        #: The ticket's number, the offsets that it covers and the answer, by environment and path.
        self.answers: dict[tuple[str, str | None], tuple[int, tuple[int, ...], Any]] = {}
        #: The minions that must be asked for.
        self.exempt: set[str] = set()
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        # Another thread may still be writing when this is replaced.
        weakref.finalize(self, os.close, self._descriptor)

    def append(self, number: int, minion: str, clock: int, offset: int) -> bool:
        """Log a repeat, and report whether the daemon or its successor is sure to read it."""
        now, name = time.time_ns(), minion.encode(errors="surrogateescape").hex()
        line = f"\n{number} {now} {offset} {clock} {name} .\n".encode()
        try:
            if os.write(self._descriptor, line) < len(line):
                return False
            if abs(now - self._checked) > _DELETION_CHECK:
                if not os.fstat(self._descriptor).st_nlink:
                    return False
                self._checked = now
            fcntl.flock(self._descriptor, _TRY_LOCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
