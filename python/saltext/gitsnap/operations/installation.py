"""Tells ``gitsnap install`` and doctor how a config leads Salt to gitsnap. It changes nothing.

utils_dirs is the one option that adds to Python's path. Salt joins the lists of the files in
master.d, but they replace the main file's, and a file named by ``include`` replaces them all.
"""

import glob
import importlib.metadata
import os
from collections.abc import Iterable
from typing import Any

import salt.config

from saltext.gitsnap.client import launcher


def drop_in(config_file: str) -> str:
    return os.path.join(f"{config_file}.d", "_gitsnap.conf")


def default_utils_dir(opts: Any) -> str:
    return os.path.join(opts["extension_modules"], "utils")


def own_utils_dirs(config_file: str) -> dict[str, list[str]]:
    """Return utils_dirs from each of the user's files that sets it, with the one that wins last."""

    def read(path: str) -> Any:
        if not os.access(path, os.R_OK):  # salt-run reads it as root, and then is Salt's user
            return {}
        return salt.config.include_config([glob.escape(path)], config_file, verbose=False)

    includes = read(config_file).get("include") or []
    patterns = [f"{config_file}.d/*.conf", *([includes] if isinstance(includes, str) else includes)]
    files = [config_file]
    for pattern in patterns:
        whole = os.path.join(os.path.dirname(config_file), os.path.expanduser(pattern))
        files += sorted(set(glob.glob(whole)) - {drop_in(config_file)})
    found = {file: read(file).get("utils_dirs") for file in files}
    return {file: dirs for file, dirs in found.items() if dirs}


def survey(config_file: str, opts: Any, own: dict[str, list[str]]) -> dict[str, Any]:
    """Call this as Salt's user, with gitsnap on the path only if the loaded config put it there."""
    copies = importlib.metadata.distributions(name="saltext.gitsnap")
    return {
        "drop_in": drop_in(config_file),
        "default": default_utils_dir(opts),
        "root_dir": os.path.abspath(opts["root_dir"]),
        "own_file": next(reversed(own), ""),
        "own_dirs": _resolved(next(reversed(own.values()), [])),
        "copies": _resolved(str(copy.locate_file("")) for copy in copies),
        "user": opts["user"],
        "is_usable": os.access(launcher.BINARY, os.X_OK),
    }


def _resolved(paths: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, paths)))
