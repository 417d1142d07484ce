"""Builds the Pillar of each remote without the work that Salt would repeat or never use.

Each remote still gets loaders, options and a ``__context__`` of its own. A release that the
tests do not cover gets a plain Pillar. Pinned by test_pillar_isolation.py.
"""

import bisect
import copy
import fnmatch
import functools
import glob
import sys
from collections.abc import Iterable
from typing import Any

import salt.fileclient
import salt.pillar
import salt.utils.dictupdate
import salt.version

from saltext.gitsnap.salt_internals import merging, scans
from saltext.gitsnap.salt_internals.rebinding import rebind, rebind_methods

KNOWN_RELEASES = (3006, 3007, 3008)


def is_known_release() -> bool:
    return salt.version.__version_info__[0] in KNOWN_RELEASES


def builder(loaders: Iterable[Any], *, is_wanted: bool) -> "Builder":
    """Return one for a compile, whose own loaders it is given."""
    return _QuickBuilder(loaders) if is_wanted and is_known_release() else Builder()


class Builder:
    """Does as Salt does."""

    def copy(self, opts: Any) -> Any:
        return copy.deepcopy(opts)

    def merge(self, *args: Any, **kwargs: Any) -> Any:
        return salt.utils.dictupdate.merge(*args, **kwargs)

    def pillar(self, *args: Any) -> Any:
        return salt.pillar.Pillar(*args)


class _QuickBuilder(Builder):
    def __init__(self, loaders: Iterable[Any]) -> None:
        self._scans, self._merger = scans.Scans(loaders), merging.Merger()
        _speed_up_options()

    def copy(self, opts: Any) -> Any:
        return _copy(opts)

    def merge(self, *args: Any, **kwargs: Any) -> Any:
        return self._merger.merge(*args, **kwargs)

    def pillar(self, *args: Any) -> Any:
        pillar = _Pillar(self._scans, *args)
        changes = merge_as(self.merge) | {"fnmatch.filter": _matching}
        rebind_methods(pillar, changes, "render_pillar", "render_pstate")
        return pillar


def merge_as(merge: Any) -> dict[str, Any]:
    """Return the names by which the releases of Pillar merge."""
    return {"merge": merge, "salt.utils.dictupdate.merge": merge}


class _Pillar(salt.pillar.Pillar):  # type: ignore[misc]
    def __init__(self, known: scans.Scans, *args: Any) -> None:
        # Not at the top: it uses parts of Salt that an unknown release may lack.
        from saltext.gitsnap.salt_internals import renderers  # noqa: PLC0415

        self._scans = known
        changes = {
            "copy.deepcopy": _copy,
            "salt.fileclient.get_file_client": _file_client,
            "salt.loader.pillars": lambda *_, **__: {},  # it runs no ext_pillar
        }
        rebind_methods(self, changes, "_Pillar__gen_opts")
        with known.lent():
            rebind(salt.pillar.Pillar.__init__, changes)(self, *args)
        self.rend: Any = renderers.Renderers(self.rend)

    def top_matches(self, *args: Any, **kwargs: Any) -> Any:
        with self._scans.lent():  # it builds one more loader
            return super().top_matches(*args, **kwargs)


def _copy(opts: Any) -> Any:
    """Salt 3008's deepcopy is from_parent, and then a walk that each later reader makes again."""
    return opts.from_parent(opts) if hasattr(opts, "from_parent") else copy.deepcopy(opts)


def _matching(names: list[str], pattern: str) -> list[str]:
    """Salt tries each name of a top file or an include on every SLS. The list is sorted."""
    if glob.has_magic(pattern):
        return fnmatch.filter(names, pattern)
    return names[bisect.bisect_left(names, pattern) : bisect.bisect_right(names, pattern)]


def _file_client(opts: Any, is_pillar: bool) -> Any:
    return scans.PillarClient(opts) if is_pillar else _LateFileClient(opts)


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
def _speed_up_options() -> None:
    """For each loader and module, Salt 3008 counts all options to learn whether there are any.

    This gives the same answer sooner, so it may apply outside gitsnap's own compile too.
    """
    options = getattr(sys.modules.get("salt.utils.optsdict"), "OptsDict", None)
    if options and not hasattr(options, "__bool__"):
        options.__bool__ = lambda opts: "cachedir" in opts or len(opts) > 0
