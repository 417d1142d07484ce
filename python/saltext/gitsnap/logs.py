"""Keeps one error from filling the log."""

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
        log.error("gitsnap: %s", message)
