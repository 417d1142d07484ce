"""Salt's fileserver runner, in which ``backend=gitfs`` reaches gitsnap."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from saltext.gitsnap.salt_internals import upgrade

upgrade.check()

from saltext.gitsnap import options
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.operations import actor
from saltext.gitsnap.salt_internals import command_line, loaders, shadow

if TYPE_CHECKING:
    __context__: dict[str, Any]

_ACTIONS = ("update", "clear_cache", "lock", "clear_lock")
_LOCKS = ("lock", "clear_lock")


def _choose(opts: Any, asked: Any, *, is_action: bool) -> list[str]:
    names = asked if isinstance(asked, list) else str(asked).split(",")
    if not options.has_stock_fileserver(opts):
        renames = {s + name: s + options.BACKEND for name in options.STOCK for s in ("", "-")}
        names = [renames.get(name, name) for name in names]
    elif is_action and any(name in options.STOCK for name in names):
        names = [*names, options.BACKEND]
    if is_action:
        # A failed fetch raises, and must not keep the other backends from their turn.
        names = sorted(names, key=lambda name: name == options.BACKEND)
    return list(dict.fromkeys(names))


def _reach_gitsnap(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        opts = loaders.opts()
        reason = command_line.text(opts, "reason", kwargs.pop("reason", None))
        call = inspect.signature(function).bind(*args, **kwargs)
        asked, is_action = call.arguments.get("backend"), function.__name__ in _ACTIONS
        if not asked and is_action:
            # roots takes no remotes, and would raise.
            asked = "gitfs" if "remotes" in kwargs else list(opts["fileserver_backend"])
        if asked and options.has_fileserver(opts):
            call.arguments["backend"] = _choose(opts, asked, is_action=is_action)
        try:
            with actor.acting(actor.of(globals(), reason)):
                return function(*call.args, **call.kwargs)
        except GitsnapError as error:
            __context__["retcode"] = 1
            return {"errors": [str(error)], "retcode": 1, "success": False}

    if function.__name__ in _LOCKS:
        del wrapper.__wrapped__  # or Salt would look there for the arguments
        signature = inspect.signature(function)
        reason = inspect.Parameter("reason", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)
        wrapper.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[*signature.parameters.values(), reason]
        )
    return wrapper


globals().update(
    (name, _reach_gitsnap(function))
    for name, function in shadow.adopt("fileserver", globals()).items()
    if "backend" in inspect.signature(function).parameters
)
