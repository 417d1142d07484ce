"""Who is changing a pin or a lock, and why."""

import contextlib
import contextvars
from collections.abc import Iterator, Mapping
from typing import Any

import salt.utils.user

_current: contextvars.ContextVar[dict[str, str]] = contextvars.ContextVar("gitsnap actor")


def of(runner_globals: Mapping[str, Any], reason: Any = None) -> dict[str, str]:
    """Salt gives a runner the user of its job, who through the API is not that of the process."""
    user = runner_globals.get("__user__")
    who = user if isinstance(user, str) and user != "UNKNOWN" else None
    return {
        "who": who or str(salt.utils.user.get_specific_user()),
        "reason": "" if reason is None else str(reason),
    }


def current() -> dict[str, str]:
    return _current.get(None) or of({})


@contextlib.contextmanager
def acting(actor: dict[str, str]) -> Iterator[None]:
    """Carry the actor through Salt's fileserver, which passes a backend nothing but the remote."""
    token = _current.set(actor)
    try:
        yield
    finally:
        _current.reset(token)
