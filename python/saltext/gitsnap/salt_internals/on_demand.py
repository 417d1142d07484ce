"""Tells a minion's own pillar entries from the config's, and contains what they render.

Salt appends the block of ``pillar.ext`` to ``ext_pillar``, with no mark on it.
Only the Pillar that is being compiled knows. Pinned by test_on_demand.py.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import request

DATA_RENDERERS = ["yaml", "json"]

_TEMPLATE = re.compile(rb"\{[{%#]|\A#!(?!\s*(yaml|json)\s*$)", re.MULTILINE)


def _is_allowed(opts: Mapping[str, Any], name: str) -> bool:
    return name in (opts.get("on_demand_ext_pillar") or ())


def _compiles() -> list[Any]:
    """Return the Pillar objects that this call is a part of."""
    found = {}
    for module, frame in request.stack():
        if module == "salt.pillar":
            compiler = frame.f_locals.get("self")
            if isinstance(compiler, frame.f_globals["Pillar"]) and hasattr(compiler, "ext"):
                found[id(compiler)] = compiler
    return list(found.values())


def check_release(opts: Mapping[str, Any], name: str) -> None:
    """Call this within a compile."""
    if _is_allowed(opts, name) and not _compiles():
        raise GitsnapError(
            "cannot tell a minion's entries from the config's in this release of Salt. "
            f"Remove {name} from on_demand_ext_pillar"
        )


def count_requests(opts: Mapping[str, Any], name: str) -> int:
    """Return how many of the last blocks of this source may be a minion's.

    Comparing content would fail open: a minion can have another source change its request.
    """
    compiles = _compiles() if _is_allowed(opts, name) else []
    return sum(isinstance(c.ext, Mapping) and name in c.ext for c in compiles)


def contain(files: Any, roots: list[str]) -> None:
    """Have a Pillar's file client refuse templates, and find nothing outside its roots."""
    cache_file = files.cache_file

    def cache_data_file(url: str, *args: Any, **kwargs: Any) -> Any:
        name, path = url.removeprefix("salt://"), cache_file(url, *args, **kwargs)
        if path and not any(Path(path).resolve().is_relative_to(Path(r).resolve()) for r in roots):
            return ""  # like any missing file, so that the minion does not learn that it exists
        if path and _TEMPLATE.search(Path(path).read_bytes()):
            raise GitsnapError(
                f"{name!r} is a template, which would run on the master. Make it plain YAML, "
                "or add the repository to gitsnap_on_demand_trust"
            )
        return path

    files.cache_file = cache_data_file
