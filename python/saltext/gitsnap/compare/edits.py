"""Finds the lines of the master's config that a switch changes."""

import glob
import os
from collections.abc import Iterator
from typing import Any

import yaml

from saltext.gitsnap import options


def to_switch(opts: Any) -> list[str]:
    uses_stock = options.has_stock_fileserver(opts) or options.has_stock_pillar(opts)
    if not uses_stock:
        return ["Nothing: this config already uses gitsnap."]
    main = opts["conf_file"]
    seen: set[str] = set()
    files = [main, *_matches(main, opts.get("default_include") or "")]
    edits = [edit for path in files for edit in _edits(path, seen)]
    generic = "Change gitfs to gitsnap in fileserver_backend, and git to gitsnap in ext_pillar."
    return [*(edits or [generic]), "Restart the master."]


def _matches(including: str, pattern: str) -> list[str]:
    return sorted(glob.glob(os.path.join(os.path.dirname(including), os.path.expanduser(pattern))))


def _edits(path: str, seen: set[str]) -> Iterator[str]:
    if path in seen:
        return
    seen.add(path)
    try:
        with open(path, "rb") as file:
            document = yaml.compose(file, Loader=yaml.SafeLoader)
    except (OSError, yaml.YAMLError):
        return  # Salt has passed over it too
    for key, value in document.value if isinstance(document, yaml.MappingNode) else ():
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if key.value == "ext_pillar":
            items = [name for item in items if item.id == "mapping" for name, _ in item.value]
        for item in items:
            where = f"{path}, line {item.start_mark.line + 1}:"
            if key.value == "include" and item.id == "scalar":
                for included in _matches(path, item.value):
                    yield from _edits(included, seen)
            elif key.value in ("fileserver_backend", "ext_pillar") and item.value in options.STOCK:
                yield f"{where} in {key.value}, change {item.value} to gitsnap."
            elif key.value == "on_demand_ext_pillar" and item.value == "git":
                yield f"{where} in {key.value}, add gitsnap, and name it in calls of pillar.ext."
