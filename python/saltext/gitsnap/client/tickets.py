"""The log on which a shim repeats the daemon's answers. ``bridge.Ticket`` has the rules."""

import fcntl
import os
import time
import weakref
from typing import Any

_TRY_LOCK = fcntl.LOCK_SH | fcntl.LOCK_NB
# No daemon on a new cache starts and fetches in this many nanoseconds.
_DELETION_CHECK = 10_000_000


class Log:
    """One log of the daemon's, and the answers that are valid for as long as it is."""

    def __init__(self, path: str) -> None:
        self.path, self.size, self._checked = path, 0, 0
        #: The ticket's number, the offsets that it covers and the answer, by environment and path.
        self.answers: dict[tuple[str, str | None], tuple[int, tuple[int | None, ...], Any]] = {}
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
