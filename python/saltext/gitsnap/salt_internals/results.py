"""Tells what kind of run a job is, and how it went. No output of a state gets past this.

Pinned by test_trials.py.
"""

import re
from typing import Any

import salt.utils.args

_HIGHSTATES = ("state.apply", "state.highstate", "state.test")
#: The others that run states, with the place of a positional test.
_PARTIAL = {
    "state.high": 1,
    "state.low": None,
    "state.pkg": 3,
    "state.run_request": None,
    "state.single": 2,
    "state.sls": 1,
    "state.sls_id": 2,
    "state.template": None,
    "state.template_str": None,
    "state.top": 1,
}
_BROKEN_SLS = re.compile(r"(?:Rendering SLS|No matching sls found for) '([\w./:+@-]+)'")
_MAX_NAMES = 50


def applies(fun: str, arguments: Any) -> str:
    """Return highstate, partial, test or nothing."""
    if fun not in _HIGHSTATES and fun not in _PARTIAL:
        return "test" if fun == "state.request" else ""
    args, kwargs = _split(arguments, takes_data=fun in ("state.high", "state.low"))
    place = 0 if fun == "state.highstate" else _PARTIAL.get(fun)
    test = args[place] if place is not None and place < len(args) else kwargs.get("test")
    if (test is not None and test is not False) or kwargs.get("mock") or fun == "state.test":
        return "test"
    has_mods = fun == "state.apply" and any([*args[:1], kwargs.get("mods")])
    is_whole = fun in _HIGHSTATES and not (has_mods or kwargs.get("exclude"))
    return "highstate" if is_whole and not kwargs.get("whitelist") else "partial"


def _split(arguments: Any, *, takes_data: bool) -> tuple[list[Any], dict[str, Any]]:
    """A schedule's return has its keywords in a dict without Salt's mark."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for argument in arguments:
        if isinstance(argument, dict) and takes_data and not args and "__kwarg__" not in argument:
            args.append(argument)
        elif isinstance(argument, dict):
            kwargs |= argument
        elif keyword := re.fullmatch(r"(test|mock|mods|exclude|whitelist)=(.*)", str(argument)):
            kwargs[keyword[1]] = salt.utils.args.yamlify_arg(keyword[2])
        elif not re.match(r"\w+=", str(argument)):
            args.append(argument)
    return args, kwargs


def summary(returned: Any, retcode: Any) -> dict[str, Any]:
    """List the states that failed by themselves. Their name, which may be secret, is left out."""
    if isinstance(returned, list):
        names = [name for error in returned for name in _BROKEN_SLS.findall(str(error))]
        return {"failed": True, "failing": names[:_MAX_NAMES]}
    # Salt trims the states of a large event to a word each.
    items = returned.items() if isinstance(returned, dict) else ()
    states = {key: state for key, state in items if isinstance(state, dict)}
    failed = {key: state for key, state in states.items() if state.get("result") is False}
    return {
        "failed": bool(failed or retcode),
        "test": any(state.get("result", True) is None for state in states.values()),
        "failing": [
            _name(str(key), state)
            for key, state in failed.items()
            if not str(state.get("comment")).startswith("One or more requisite failed")
        ][:_MAX_NAMES],
    }


def _name(key: str, state: dict[str, Any]) -> str:
    """Salt's key joins the module, the id, the name and the function."""
    module, *middle, function = [*key.split("_|-"), ""][: max(2, key.count("_|-") + 1)]
    name = f"{state.get('__id__') or ''.join(middle[:1])} ({module}.{function})"
    return f"{state['__sls__']}: {name}" if state.get("__sls__") else name
