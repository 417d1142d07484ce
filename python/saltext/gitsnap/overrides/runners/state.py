"""Salt's state runner, whose orchestrations keep one revision from their SLS to their last step."""

import functools
from collections.abc import Callable
from typing import Any

from saltext.gitsnap.salt_internals import upgrade

upgrade.check()

from saltext.gitsnap.salt_internals import loaders, shadow, steps

_ORCHESTRATIONS = ("orchestrate", "orch", "sls", "orchestrate_single", "orchestrate_high")


def _holding(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        jid = str(kwargs.get("orchestration_jid") or "")
        with steps.of_orchestration(loaders.opts(), f"state.{name}", jid):
            return function(*args, **kwargs)

    return wrapper


globals().update(
    (name, _holding(name, function))
    for name, function in shadow.adopt("state", globals()).items()
    if name in _ORCHESTRATIONS
)
