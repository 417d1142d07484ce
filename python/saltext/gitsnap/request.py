"""Finds out whom a shim is answering, which Salt passes to no backend.

This leans on Salt's internals, so integration/test_runs.py and
integration/test_transfers.py pin it on every supported release.
"""

import functools
import logging
import os
import sys
import threading
from typing import Any

from saltext.gitsnap import request_context

log = logging.getLogger(__name__)

_STEPS = {
    "_master_opts": "start",
    "_pillar": "pillar",
    **dict.fromkeys(
        [
            "_dir_list",
            "_file_find",
            "_file_hash",
            "_file_hash_and_stat",
            "_file_list",
            "_file_list_emptydirs",
            "_master_tops",
            "_serve_file",
            "_symlink_list",
        ],
        "files",
    ),
}
_HASHING = ("_file_hash", "_file_hash_and_stat", "__file_hash_and_stat")
_SERVING = ("_serve_file", "serve_file")


def caller() -> dict[str, Any]:
    """Return the minion that the master is answering, or nothing for any other caller."""
    context = request_context.current()
    load = context.get("data", {})
    if "id" not in load:
        return {}
    if "cmd" in load:
        # Anything else, such as a runner that a minion may start, is no part of its run.
        step = _STEPS.get(load["cmd"])
    else:
        # Salt removes cmd from _file_envs, and with this option from _master_opts too.
        step = "start" if context["opts"].get("master_async_mworker") else "envs"
    if step is None:
        return {}
    clock = load.get("ts")
    is_time = isinstance(clock, int) and 0 < clock < 2**32
    return {"minion": str(load["id"]), "step": step, "clock": clock if is_time else 0}


def download() -> dict[str, Any]:
    """Return the reader and offset of the hash or chunk that find_file was called for, if any."""
    load = request_context.current().get("data", {})
    action = load.get("cmd")
    if action in _HASHING + _SERVING:
        if "id" not in load:
            _warn_of_old_minions()
            return {}
        reader = f"minion {load['id']}"
    else:
        reader = f"process {os.getpid()} {threading.get_ident()}"
        action, load = _local_request()
    if action in _SERVING:
        return {"reader": reader, "offset": load["loc"]}
    return {"reader": reader} if action in _HASHING else {}


@functools.cache
def _warn_of_old_minions() -> None:
    log.warning(
        "gitsnap: a minion does not name itself in file requests, so a push can land in the "
        "middle of its runs and downloads. Upgrade it, and leave minimum_auth_version at 3"
    )


def _local_request() -> tuple[str, dict[str, Any]]:
    """A file client on the master has no request context, but calls Fileserver directly."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "salt.fileserver":
        frame = frame.f_back
    frame = frame and frame.f_back  # the caller of Fileserver.find_file
    if frame and frame.f_globals.get("__name__") == "salt.fileserver":
        return frame.f_code.co_name, frame.f_locals.get("load", {})
    return "", {}
