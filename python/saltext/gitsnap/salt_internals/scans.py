"""Spares a Pillar the listing of directories that were listed before.

Pinned by test_pillar_isolation.py.
"""

import contextlib
import contextvars
import functools
import marshal
import os
from collections.abc import Iterable, Iterator
from typing import Any

import salt.fileclient
import salt.loader.lazy

from saltext.gitsnap import memory

# All that a scan leaves in a loader.
_RESULTS = ("file_mapping", "suffix_map", "suffix_order")
_OPTIONS = ("cython_enable", "enable_zip_modules", "optimization_order")

#: Set while this thread builds a Pillar. Anything else in the process meets Salt's own code.
_lent: contextvars.ContextVar["Scans | None"] = contextvars.ContextVar("gitsnap", default=None)


class Scans:
    """What one compile has found in Salt's module directories.

    Salt builds a dozen loaders for a Pillar, and each lists its directories twice.
    """

    def __init__(self, loaders: Iterable[Any]) -> None:
        _intercept()
        self._found: dict[str, list[Any]] = {}
        for loader in loaders:
            if isinstance(loader, salt.loader.lazy.LazyLoader):
                self.note(loader)

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        token = _lent.set(self)
        try:
            yield
        finally:
            _lent.reset(token)

    def note(self, loader: Any) -> None:
        self._found[_inputs(loader)] = [getattr(loader, name).copy() for name in _RESULTS]

    def reuse(self, loader: Any) -> bool:
        """A loader that later misses a module scans for itself."""
        found = self._found.get(_inputs(loader), ())
        for name, value in zip(_RESULTS, found, strict=False):
            setattr(loader, name, value.copy())
        return bool(found)


def _inputs(loader: Any) -> str:
    options = [loader.opts.get(name) for name in _OPTIONS]
    return repr([loader.module_dirs, sorted(loader.disabled), loader.static_modules, options])


@functools.cache
def _intercept() -> None:
    """Salt makes its loaders in too many places for a subclass to reach them."""
    scan = salt.loader.lazy.LazyLoader._refresh_file_mapping

    @functools.wraps(scan)
    def scan_once(loader: Any) -> None:
        known = _lent.get()
        if not (known and known.reuse(loader)):
            scan(loader)
            if known:
                known.note(loader)

    salt.loader.lazy.LazyLoader._refresh_file_mapping = scan_once


class PillarClient(salt.fileclient.PillarClient):  # type: ignore[misc]
    """Lists the SLS files of a snapshot once."""

    def list_states(self, saltenv: str) -> list[str]:
        roots = self.opts["pillar_roots"].get(saltenv, ())
        ignored = [list(self.opts[f"file_ignore_{kind}"] or ()) for kind in ("glob", "regex")]
        # A directory that has lost a file fails each compile until a new one takes its place.
        key = memory.key_of("states", sorted(map(_identity, roots)), ignored)
        if kept := memory.STEPS.get(key):
            return list(marshal.loads(kept))
        states: list[str] = super().list_states(saltenv)
        memory.STEPS.put(key, marshal.dumps(states))
        return states


def _identity(path: str) -> tuple[str, int, int]:
    try:
        stat = os.stat(path)
    except FileNotFoundError:  # pillar_dirs says what that means
        return path, 0, 0
    return path, stat.st_ino, stat.st_ctime_ns
