"""What the loaders of one compile have found in Salt's module directories.

Salt builds a dozen loaders for a Pillar, and each lists its directories twice. That is most of
what a compile costs.
"""

from collections.abc import Iterable
from typing import Any

import salt.loader.lazy

# All that a scan leaves in a loader.
_RESULTS = ("file_mapping", "suffix_map", "suffix_order")
_OPTIONS = ("cython_enable", "enable_zip_modules", "optimization_order")


class Scans:
    def __init__(self, loaders: Iterable[Any]) -> None:
        self._found: dict[str, list[Any]] = {}
        for loader in loaders:
            if isinstance(loader, salt.loader.lazy.LazyLoader):
                self.note(loader)

    def note(self, loader: Any) -> None:
        self._found[_inputs(loader)] = [getattr(loader, name).copy() for name in _RESULTS]

    def lend(self, loader: Any) -> bool:
        """A loader that later misses a module scans for itself."""
        found = self._found.get(_inputs(loader), ())
        for name, value in zip(_RESULTS, found, strict=False):
            setattr(loader, name, value.copy())
        return bool(found)


def _inputs(loader: Any) -> str:
    options = [loader.opts.get(name) for name in _OPTIONS]
    return repr([loader.module_dirs, sorted(loader.disabled), loader.static_modules, options])
