"""Runs Salt's own functions with other objects behind some of the names that they use.

Salt reaches much of its work by global names, which no subclass overrides. Unlike a patch, a copy
changes nothing for the rest of the process. Pinned by test_pillar_shortcuts.py.
"""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any


def rebind(function: Any, changes: dict[str, Any], *callees: str) -> Callable[..., Any]:
    """Return a copy. A name may have dots. callees are the functions of its module that follow."""
    names = dict(function.__globals__)
    for path, value in changes.items():
        name, *attributes = path.split(".")
        names[name] = _with(names.get(name), attributes, value)
    names.update({name: _copy(names[name], names) for name in callees})
    return _copy(function, names)


def rebind_methods(instance: Any, changes: dict[str, Any], *names: str) -> None:
    for name in names:
        method = rebind(getattr(instance, name).__func__, changes)
        setattr(instance, name, MethodType(method, instance))


def _copy(function: Any, names: dict[str, Any]) -> Callable[..., Any]:
    made = FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    made.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(made, function)


def _with(module: Any, attributes: list[str], value: Any) -> Any:
    if not attributes:
        return value
    name, *rest = attributes
    return _Overlay(module, {name: _with(getattr(module, name, None), rest, value)})


class _Overlay:
    def __init__(self, module: Any, changed: dict[str, Any]) -> None:
        self.__dict__.update(changed, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)
