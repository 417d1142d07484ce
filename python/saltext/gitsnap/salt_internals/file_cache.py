"""Keeps a file out of the master's own file cache if only one of its readers is to get it.

Pillar templates and orchestrations read salt:// through cachedir/files, which all of them share.
Pinned by test_trials.py.
"""

import contextlib
import os
import shutil
import time
from typing import Any

from saltext.gitsnap.salt_internals import request

_DIRECTORY = ".gitsnap"
#: Seconds after its last download for which a file stays.
_KEPT = 24 * 3600


def _download() -> Any:
    """Return the variables of the file client's call, if that is about to fill the shared cache."""
    for module, frame in request.stack():
        if module == "salt.fileclient" and frame.f_code.co_name == "get_file":
            return None if frame.f_locals.get("cachedir") else frame.f_locals
    return None


def unlike_any_copy(file_hash: dict[str, Any]) -> dict[str, Any]:
    """The client takes the shared copy if it has an equal dict, and that may change under it."""
    return file_hash | {"apart": True} if _download() else file_hash


def place(name: str, path: str) -> str:
    """Return where the client is to put a file, within the environment's cache."""
    download = _download()
    if not download:
        return path
    cachedir = download["self"].opts["cachedir"]
    directory = os.path.join(cachedir, "files", download["saltenv"], _DIRECTORY, name)
    if not os.path.exists(directory):
        _tidy(os.path.dirname(directory))
    with contextlib.suppress(FileNotFoundError):
        os.utime(directory)
    # Jinja's loader does not look where the client says that the file is.
    for module, frame in request.stack():
        if module == "salt.utils.jinja" and frame.f_code.co_name == "cache_file":
            loader = frame.f_locals["self"]
            loader.searchpath = [directory, *loader.searchpath]
            break
    return f"{_DIRECTORY}/{name}/{path}"


def _tidy(parent: str) -> None:
    with contextlib.suppress(OSError), os.scandir(parent) as entries:
        for entry in entries:
            if time.time() - entry.stat().st_mtime > _KEPT:
                shutil.rmtree(entry.path, ignore_errors=True)
