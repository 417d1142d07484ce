"""Builds the Pillar of each remote without the work that Salt would repeat or never use.

Each remote still gets loaders, options and a ``__context__`` of its own. A release that the
tests do not cover gets a plain Pillar. Pinned by test_pillar_isolation.py.
"""

import contextvars
import copy
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any

import salt.fileclient
import salt.loader.lazy
import salt.pillar
import salt.version

KNOWN_RELEASES = (3006, 3007, 3008)

# All that a scan leaves in a loader.
_RESULTS = ("file_mapping", "suffix_map", "suffix_order")
_OPTIONS = ("cython_enable", "enable_zip_modules", "optimization_order")

#: Set while this thread builds a Pillar. Anything else in the process meets Salt's own code.
_building: contextvars.ContextVar["_Scans | None"] = contextvars.ContextVar("gitsnap", default=None)


class Builder:
    """Lasts for one compile, whose own loaders it is given."""

    def __init__(self, loaders: Iterable[Any]) -> None:
        is_known = salt.version.__version_info__[0] in KNOWN_RELEASES and _intercept()
        self._scans = _Scans(loaders) if is_known else None

    def copy(self, opts: Any) -> Any:
        """Salt 3008's deepcopy is from_parent, and then a walk that Pillar makes again."""
        if self._scans and hasattr(opts, "from_parent"):
            return opts.from_parent(opts)
        return copy.deepcopy(opts)

    def pillar(self, *args: Any) -> Any:
        pillar = self._with_shortcuts(salt.pillar.Pillar, *args)
        if self._scans:  # matching the top file builds one more loader
            pillar.top_matches = functools.partial(self._with_shortcuts, pillar.top_matches)
        return pillar

    def _with_shortcuts(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        token = _building.set(self._scans)
        try:
            return function(*args, **kwargs)
        finally:
            _building.reset(token)


class _Scans:
    """What one compile has found in Salt's module directories, and in its pillar roots.

    Salt builds a dozen loaders for a Pillar, and each lists its directories twice.
    """

    def __init__(self, loaders: Iterable[Any]) -> None:
        self.states: dict[frozenset[str], list[str]] = {}
        self._found: dict[str, list[Any]] = {}
        for loader in loaders:
            if isinstance(loader, salt.loader.lazy.LazyLoader):
                self.note(loader)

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


class _LateFileClient(salt.fileclient.FSClient):  # type: ignore[misc]
    """Loads every fileserver backend only when a template reads ``salt://``, as few do."""

    def __init__(self, opts: Any) -> None:
        self.opts, self._is_loaded = opts, False

    def __getattr__(self, name: str) -> Any:
        if not vars(self).get("_is_loaded", True):
            self.__dict__.update(vars(salt.fileclient.FSClient(self.opts)), _is_loaded=True)
        return object.__getattribute__(self, name)

    def destroy(self) -> None:
        if self._is_loaded:
            super().destroy()


class _PillarClient(salt.fileclient.PillarClient):  # type: ignore[misc]
    """Every remote of an environment has the roots of all, so one list of SLS names serves them."""

    def __init__(self, opts: Any, scans: _Scans) -> None:
        super().__init__(opts)
        self._states = scans.states

    def list_states(self, saltenv: str) -> list[str]:
        roots = frozenset(self.opts["pillar_roots"].get(saltenv, ()))
        if roots not in self._states:
            self._states[roots] = super().list_states(saltenv)
        return self._states[roots].copy()


@functools.cache
def _intercept() -> bool:
    """Salt makes these deep inside Pillar, by their global names, so no subclass reaches them."""
    scan = getattr(salt.loader.lazy.LazyLoader, "_refresh_file_mapping", None)
    if scan is None:
        return False
    get_client = salt.fileclient.get_file_client

    @functools.wraps(scan)
    def scan_once(loader: Any) -> None:
        known = _building.get()
        if not (known and known.reuse(loader)):
            scan(loader)
            if known:
                known.note(loader)

    @functools.wraps(get_client)
    def get_quick_client(opts: Any, *args: Any, **kwargs: Any) -> Any:
        if (known := _building.get()) and args and opts.get("file_client") == "local":
            return _PillarClient(opts, known) if args[0] else _LateFileClient(opts)
        return get_client(opts, *args, **kwargs)

    salt.loader.lazy.LazyLoader._refresh_file_mapping = scan_once
    salt.fileclient.get_file_client = get_quick_client
    # For each loader and module, Salt 3008 counts all options to learn whether there are any.
    # This gives the same answer sooner, so it may apply outside gitsnap's own compile too.
    options = getattr(sys.modules.get("salt.utils.optsdict"), "OptsDict", None)
    if options and not hasattr(options, "__bool__"):
        options.__bool__ = lambda opts: "cachedir" in opts or len(opts) > 0
    return True
