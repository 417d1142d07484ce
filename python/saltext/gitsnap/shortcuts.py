"""Builds the Pillar of each remote without the work that Salt would repeat or never use.

Each remote still gets loaders, options and a ``__context__`` of its own. This leans on Salt's
internals, and so builds a plain Pillar on a release that the tests do not cover.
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

from saltext.gitsnap import scans

KNOWN_RELEASES = (3006, 3007, 3008)

#: Set while this thread builds a Pillar. Anything else in the process meets Salt's own code.
_building: contextvars.ContextVar[scans.Scans | None] = contextvars.ContextVar(
    "gitsnap", default=None
)


class Builder:
    """Lasts for one compile, whose own loaders it is given."""

    def __init__(self, loaders: Iterable[Any]) -> None:
        is_known = salt.version.__version_info__[0] in KNOWN_RELEASES and _intercept()
        self._scans = scans.Scans(loaders) if is_known else None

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


@functools.cache
def _intercept() -> bool:
    scan = getattr(salt.loader.lazy.LazyLoader, "_refresh_file_mapping", None)
    if scan is None:
        return False
    get_client = salt.fileclient.get_file_client

    @functools.wraps(scan)
    def scan_once(loader: Any) -> None:
        known = _building.get()
        if not (known and known.lend(loader)):
            scan(loader)
            if known:
                known.note(loader)

    @functools.wraps(get_client)
    def get_late_client(opts: Any, *args: Any, **kwargs: Any) -> Any:
        if _building.get() and args == (False,) and opts.get("file_client") == "local":
            return _LateFileClient(opts)
        return get_client(opts, *args, **kwargs)

    salt.loader.lazy.LazyLoader._refresh_file_mapping = scan_once
    salt.fileclient.get_file_client = get_late_client
    # For each loader and module, Salt 3008 counts all options to learn whether there are any.
    options = getattr(sys.modules.get("salt.utils.optsdict"), "OptsDict", None)
    if options and not hasattr(options, "__bool__"):
        options.__bool__ = lambda opts: "cachedir" in opts or len(opts) > 0
    return True
