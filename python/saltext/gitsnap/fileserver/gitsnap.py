"""Serve files from git. Name ``gitsnap`` in ``fileserver_backend``; ``gitfs_*`` options apply.

The functions that answer minions catch every exception; ``refusals`` says why.
"""

import logging
import os
from typing import TYPE_CHECKING, Any

import salt.exceptions
import salt.utils.event
import salt.utils.gzip_util

from saltext.gitsnap import (
    actor,
    answers,
    chunks,
    client,
    logs,
    one_run,
    options,
    refusals,
    report,
    request,
    supervisor,
)
from saltext.gitsnap.errors import GitsnapError

if TYPE_CHECKING:
    __opts__: dict[str, Any]
    __context__: dict[str, Any]
    __salt_loader__: Any

log = logging.getLogger(__name__)

__virtualname__ = "gitsnap"
# The loader takes this list before it calls __virtual__, and reads it afterwards. It knows an
# alias only once this module is loaded, so runners/fileserver.py cannot count on these.
__virtual_aliases__: list[str] = []

_ANSWERS = "gitsnap.answers"
_KEEP_ALIVE = "gitsnap keep-alive"


def __virtual__() -> str | tuple[bool, str]:
    # Salt drops a backend that does not load without a word, so nothing else may fail here.
    if options.has_fileserver(__opts__):
        __virtual_aliases__[:] = (
            [] if "gitfs" in __opts__["fileserver_backend"] else ["gitfs", "git"]
        )
        return __virtualname__
    return False, "gitsnap is not in fileserver_backend"


def _opts() -> Any:
    # All loaders of a process share this module, and __opts__ is the latest one's.
    return __salt_loader__.loader().opts


def _client() -> client.Client:
    cached: client.Client | None = __context__.get("gitsnap.client")
    if cached is None:
        cached = __context__["gitsnap.client"] = client.for_opts(_opts())
    return cached


def _answers() -> answers.Answers:
    context = __salt_loader__.loader().pack["__context__"]  # __context__ itself is slower
    if _ANSWERS not in context:
        context[_ANSWERS] = answers.of(_client())
    kept: answers.Answers = context[_ANSWERS]
    return kept


def init() -> None:
    """Stop a master whose config is wrong from starting. Every pillar compile calls this too."""
    opts, daemon = _opts(), _client()
    try:
        errors = daemon.configured()
    except GitsnapError as error:
        logs.error(str(error))
        return
    fault = opts.get("fileserver_verify_config", True) and errors["fileserver_error"]
    if daemon.master_pid == os.getpid() and opts.get("git_pillar_verify_config", True):
        fault = fault or errors["pillar_error"]
    # While a master runs on other options, commands act on those.
    if fault and "differs" not in errors:
        raise salt.exceptions.FileserverConfigError(f"gitsnap: {fault}")


def update_intervals() -> dict[str, int]:
    """The daemon polls each remote by itself, so Salt's timer only keeps it alive."""
    return {_KEEP_ALIVE: supervisor.INTERVAL}


def update(remotes: Any = None) -> None:
    """Fetch all of ``gitfs_remotes`` now, or those with these names or URLs."""
    opts = _opts()
    is_timer = remotes == [_KEEP_ALIVE]
    # Masterless runs and salt-ssh come here without __fs_update, and go on with the last commits.
    if not is_timer and opts.get("__role") == "master" and opts.get("__fs_update"):
        _fetch(remotes)
        return
    try:
        if not is_timer:
            one_run.fetch(_client(), fileserver=True)
        elif supervisor.keep_alive(opts):
            _fire_update_event(always=False)
    except GitsnapError as error:
        logs.error(str(error), quiet_for=600)


def _fetch(remotes: Any) -> None:
    if not isinstance(remotes, list):
        remotes = [] if remotes is None else str(remotes).split(",")
    names = [str(name).strip() for name in remotes if name != ""]
    answer = _client().command("update", fileserver=True, names=names)
    _fire_update_event(always=True)
    for label, outcome in list(answer.get("fileserver", {}).items()):
        if outcome.get("locked"):  # somebody meant that, so it is no failure here, as in stock
            log.warning("gitsnap: %s", answer["fileserver"].pop(label)["error"])
    # The runner reports True unless this raises.
    if failures := report.failures(answer):
        raise GitsnapError("; ".join(failures))


def _fire_update_event(*, always: bool) -> None:
    opts = _opts()
    if not opts.get("fileserver_events"):
        return
    event = _client().call("update_event", always=always)
    if event["due"]:
        with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:
            data = {"changed": event["changed"], "backend": "gitfs"}
            bus.fire_event(data, "salt/fileserver/gitfs/update")


def envs() -> list[Any]:
    try:
        names: list[str] = _client().call("envs", caller=request.caller())
    except Exception as error:
        return [refusals.refuse(_opts(), "base", error)]
    return names


def find_file(path: str, tgt_env: str = "base", /, **_query: str) -> dict[str, Any]:
    try:
        refusals.check_run()
        found = _answers().find(tgt_env, path)
    except Exception as error:
        # The file is claimed, or a later backend's file of that name would be served in its place.
        return {"path": path, "rel": path, "refused": refusals.refuse(_opts(), tgt_env, error)}
    if found is None:
        return {"path": "", "rel": ""}
    return {"path": path, "rel": path, "stat": [found["mode"]], "gitsnap": found}


def file_hash(_load: dict[str, Any], fnd: dict[str, Any]) -> dict[str, Any]:
    if "refused" in fnd:
        return {"hsum": fnd["refused"]}
    return {"hsum": fnd["gitsnap"]["hash"], "hash_type": fnd["gitsnap"]["hash_type"]}


def serve_file(load: dict[str, Any], fnd: dict[str, Any]) -> dict[str, Any]:
    """Serve one chunk. What is served comes from fnd alone, since the minion controls load."""
    reply = {"data": fnd.get("refused", b""), "dest": fnd["rel"]}
    try:
        if "refused" not in fnd and load["loc"] < fnd["gitsnap"]["size"]:
            reply["data"] = chunks.read(_client(), fnd["rel"], fnd["gitsnap"], load["loc"])
            if load.get("gzip"):
                reply["data"] = salt.utils.gzip_util.compress(reply["data"], load["gzip"])
                reply["gzip"] = load["gzip"]
    except Exception as error:
        reply["data"] = refusals.refuse(_opts(), load["saltenv"], error)
    return reply


def _paths(load: dict[str, Any], kind: str) -> list[Any]:
    try:
        refusals.check_run()
        return list(_answers().listing(load["saltenv"]).get(kind, ()))
    except Exception as error:
        return [refusals.refuse(_opts(), load["saltenv"], error)]


def file_list(load: dict[str, Any]) -> list[Any]:
    return _paths(load, "files")


def dir_list(load: dict[str, Any]) -> list[Any]:
    return _paths(load, "dirs")


def file_list_emptydirs(load: dict[str, Any]) -> list[Any]:
    """Git has no empty directories, so this is empty or a refusal."""
    return _paths(load, "empty_dirs")


def symlink_list(load: dict[str, Any]) -> dict[Any, str]:
    try:
        return dict(_answers().listing(load["saltenv"]).get("links", {}))
    except Exception as error:
        return {refusals.refuse(_opts(), load["saltenv"], error): ""}


def clear_cache() -> list[str]:
    """Fetch instead. No snapshot is ever stale, and deleting one would lose a last good commit."""
    try:
        return report.failures(_client().command("update", fileserver=True))
    except GitsnapError as error:
        return [str(error)]


def lock(remote: str | None = None) -> tuple[list[str], list[str]]:
    """Hold the remotes whose URL matches at their present commits, until clear_lock."""
    return _change_locks("lock", remote)


def clear_lock(remote: str | None = None, lock_type: str = "update") -> tuple[list[str], list[str]]:
    """Undo lock. gitsnap's other locks end with their process, so none is ever left to clear."""
    return _change_locks("unlock", remote) if lock_type == "update" else ([], [])


def _change_locks(op: str, remote: Any) -> tuple[list[str], list[str]]:
    try:
        locks = _client().command(op, pattern=str(remote or ""), **actor.current())
    except GitsnapError as error:
        return [], [str(error)]
    return locks["done"], locks["errors"]
