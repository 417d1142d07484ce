"""Compiles each Jinja template once. It is still run for every minion.

Pinned by test_pillar_shortcuts.py.
"""

import functools
import marshal
from collections.abc import Callable
from typing import Any

import jinja2.defaults
import jinja2.sandbox

from saltext.gitsnap import memory

_PURE = {*jinja2.defaults.DEFAULT_FILTERS.values(), *jinja2.defaults.DEFAULT_TESTS.values()}


class Environment(jinja2.sandbox.SandboxedEnvironment):  # type: ignore[misc]
    filters: dict[str, Any]
    tests: dict[str, Any]

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._settings = repr({name: value for name, value in settings.items() if name != "loader"})

    def compile(self, source: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(source, str):
            return super().compile(source, *args, **kwargs)
        key = memory.key_of(source, "jinja", self._settings, args, kwargs)
        if kept := memory.STEPS.get(key):
            code, names, conventions = marshal.loads(kept)
            if conventions == self._conventions(names):
                return code
        tables = self.filters, self.tests
        self.filters, self.tests = watched = _Watched(self.filters), _Watched(self.tests)
        try:
            code = super().compile(source, *args, **kwargs)
        finally:
            self.filters, self.tests = tables
        # Jinja works out {{ 16 | random_str }} as it compiles, which would give all minions one.
        if not any(table.was_called for table in watched):
            names = [list(table.names) for table in watched]
            memory.STEPS.put(key, marshal.dumps((code, names, self._conventions(names))))
        return code

    def _conventions(self, names: list[list[str]]) -> list[tuple[bool, str]]:
        """Say how the code must call these filters and tests. A synced module may replace one."""
        tables = self.filters, self.tests
        functions = [t.get(name) for t, used in zip(tables, names, strict=True) for name in used]
        return [(f is None, str(getattr(f, "jinja_pass_arg", ""))) for f in functions]


class _Watched(dict[str, Any]):
    """Notes what Jinja's compiler looks up, and whether it calls any but Jinja's own."""

    def __init__(self, functions: dict[str, Any]) -> None:
        super().__init__(functions)
        self.names: set[str] = set()
        self.was_called = False

    def get(self, name: str, default: Any = None) -> Any:
        self.names.add(name)
        function = super().get(name, default)
        return function if function is None or function in _PURE else self._watch(function)

    def _watch(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            self.was_called = True
            return function(*args, **kwargs)

        return watched
