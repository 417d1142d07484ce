"""Lets a runner module stand in for Salt's own of that name, which the loader then never sees."""

import inspect
from types import ModuleType
from typing import Any

from salt.utils.functools import namespaced_function


def adopt(stock: ModuleType, namespace: dict[str, Any]) -> dict[str, Any]:
    """Give a module all of stock's functions, bound to its own __opts__, and return them."""
    functions = {}
    for name, value in vars(stock).items():
        if inspect.isfunction(value) and value.__module__ == stock.__name__:
            functions[name] = namespaced_function(value, namespace)
            functions[name].__kwdefaults__ = value.__kwdefaults__
        else:
            namespace.setdefault(name, value)
    namespace.update(functions)
    return functions
