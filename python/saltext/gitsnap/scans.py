"""Spares the Pillar of each remote from listing Salt's module directories again.

Salt builds a dozen loaders for a Pillar, and each lists its directories twice. That is most of
what a compile costs. Here they take the lists that the same compile has already made. Nothing
else is shared, so each remote still gets loaders, options and a ``__context__`` of its own.

This leans on Salt's internals, and does nothing on a release that the tests do not cover.
"""

import contextlib
import contextvars
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import salt.loader.lazy
import salt.version

KNOWN_RELEASES = (3006, 3007, 3008)

# All that a scan leaves in a loader.
_RESULTS = ("file_mapping", "suffix_map", "suffix_order")
_OPTIONS = ("cython_enable", "enable_zip_modules", "optimization_order")

_active: contextvars.ContextVar["Scans | None"] = contextvars.ContextVar("scans", default=None)


class Scans:
    """What the loaders of one compile have found in their directories."""

    def __init__(self, loaders: Iterable[Any]) -> None:
        self._found: dict[str, list[Any]] = {}
        self._is_usable = salt.version.__version_info__[0] in KNOWN_RELEASES and _intercept()
        for loader in loaders:
            if self._is_usable and isinstance(loader, salt.loader.lazy.LazyLoader):
                self.note(loader)

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        """Covers this thread alone. A loader that later misses a module scans for itself."""
        token = _active.set(self if self._is_usable else None)
        try:
            yield
        finally:
            _active.reset(token)

    def note(self, loader: Any) -> None:
        self._found[_inputs(loader)] = [getattr(loader, name).copy() for name in _RESULTS]

    def lend(self, loader: Any) -> bool:
        found = self._found.get(_inputs(loader), ())
        for name, value in zip(_RESULTS, found, strict=False):
            setattr(loader, name, value.copy())
        return bool(found)


def _inputs(loader: Any) -> str:
    options = [loader.opts.get(name) for name in _OPTIONS]
    return repr([loader.module_dirs, sorted(loader.disabled), loader.static_modules, options])


@functools.cache
def _intercept() -> bool:
    scan = getattr(salt.loader.lazy.LazyLoader, "_refresh_file_mapping", None)
    if scan is None:
        return False

    @functools.wraps(scan)
    def scan_once(loader: Any) -> None:
        scans = _active.get()
        if not (scans and scans.lend(loader)):
            scan(loader)
            if scans:
                scans.note(loader)

    salt.loader.lazy.LazyLoader._refresh_file_mapping = scan_once
    return True
