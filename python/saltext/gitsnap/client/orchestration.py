"""Which orchestration a call to the daemon is made for."""

import contextvars
from typing import Any

#: As the daemon takes it. Salt's loaders and forked processes inherit this, and threads do not.
current: contextvars.ContextVar[dict[str, Any] | None] = contextvars.ContextVar(
    "gitsnap orchestration", default=None
)


def named() -> dict[str, Any]:
    """Return the argument that names it, or nothing."""
    orchestration = current.get()
    return {"orchestration": orchestration} if orchestration else {}
