"""Keeps one error from filling the log, and the log from failing a call."""

import contextlib
import logging
import time

log = logging.getLogger(__name__)

_REMEMBERED = 256
_logged_at: dict[str, float] = {}


def error(message: str, quiet_for: float = 2) -> None:
    """Log an error, unless this process has logged it within quiet_for seconds."""
    now = time.monotonic()
    if now - _logged_at.get(message, float("-inf")) >= quiet_for:
        if len(_logged_at) >= _REMEMBERED:
            _logged_at.clear()
        _logged_at[message] = now
        write(logging.ERROR, message)


def write(level: int, message: str) -> None:
    """Salt opens its log at the first line, which may come after root has become another user."""
    with contextlib.suppress(OSError):
        log.log(level, "gitsnap: %s", message)
