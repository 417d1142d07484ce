"""Looks into Salt's loaders. Pinned by test_pillar_isolation.py and test_inspection.py."""

import os
from collections.abc import Iterator
from typing import Any

import salt.loader
from salt.loader.context import loader_ctxvar


def opts() -> Any:
    """Return the calling loader's. All loaders share a module, whose __opts__ is the latest's."""
    return loader_ctxvar.get().opts


def context() -> Any:
    """Return what __context__ stands for, which is faster to use."""
    return loader_ctxvar.get().pack["__context__"]


def of_compile() -> list[Any]:
    """Return the loaders of the compile that has called ext_pillar."""
    pillars = loader_ctxvar.get()
    return [pillars, pillars.pack.get("__salt__"), pillars.pack.get("__utils__")]


def synced_runners(master_opts: Any) -> Iterator[tuple[str, list[str], Any]]:
    """Yield each synced runner's file, its functions, and why it does not load or else None."""
    directory = os.path.join(master_opts["extension_modules"], "runners", "")
    if not os.path.isdir(directory):
        return
    loader = salt.loader.runner(master_opts, utils=salt.loader.utils(master_opts))
    for name, (path, *_) in list(loader.file_mapping.items()):
        if path.startswith(directory):
            # Loaded by file, since __virtual__ may give it any name.
            known = set(loader._dict)
            loader._load_module(name)
            reason = loader.missing_modules.get(name) or "its __virtual__ returned False"
            failure = reason if name in loader.missing_modules else None
            yield os.path.relpath(path, directory), sorted(set(loader._dict) - known), failure
