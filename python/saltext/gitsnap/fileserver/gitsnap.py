"""Serve files from git. Name ``gitsnap`` in ``fileserver_backend``; ``gitfs_*`` options apply.

The functions that answer minions catch every exception; ``refusals`` says why. ``upgrade`` says
what may be imported here.
"""

from typing import TYPE_CHECKING, Any

from saltext.gitsnap import logs
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import loaders, refusals, upgrade

if TYPE_CHECKING:
    from saltext.gitsnap.backend.files import Files

__virtualname__ = "gitsnap"
# The loader takes this list before it calls __virtual__, and reads it afterwards. It knows an
# alias only once this module is loaded, so the fileserver runner cannot count on these.
__virtual_aliases__: list[str] = []

_KEEP_ALIVE = "gitsnap keep-alive"


def __virtual__() -> str | tuple[bool, str]:
    # Salt drops a backend that does not load without a word, so nothing else may fail here.
    backends = loaders.opts()["fileserver_backend"]
    if __virtualname__ not in backends:
        return False, "gitsnap is not in fileserver_backend"
    __virtual_aliases__[:] = [] if "gitfs" in backends else ["gitfs", "git"]
    # Nothing reads it. After each pillar request Salt copies all options into it, once for each
    # function and alias, and into 3008's own kind of mapping that takes 15 ms.
    globals()["__opts__"] = {}
    return __virtualname__


def _files() -> "Files":
    context = loaders.context()
    if "gitsnap.files" not in context:
        upgrade.check()
        from saltext.gitsnap.backend.files import Files  # noqa: PLC0415

        context["gitsnap.files"] = Files(loaders.opts())
    files: Files = context["gitsnap.files"]
    return files


def init() -> None:
    """Stop a master whose config is wrong from starting. Every pillar compile calls this too."""
    try:
        _files().check_config()
    except GitsnapError as error:
        logs.error(str(error))


def update_intervals() -> dict[str, int]:
    """The daemon polls each remote by itself, so Salt's timer only keeps it alive."""
    return {_KEEP_ALIVE: 2}


def update(remotes: Any = None) -> None:
    """Fetch all of ``gitfs_remotes`` now, or those with these names or URLs."""
    opts, is_timer = loaders.opts(), remotes == [_KEEP_ALIVE]
    # Masterless runs and salt-ssh come here without __fs_update, and go on with the last commits.
    if not is_timer and opts.get("__role") == "master" and opts.get("__fs_update"):
        _files().fetch(remotes)
        return
    try:
        if is_timer:
            _files().keep_alive()
        else:
            _files().fetch_once()
    except GitsnapError as error:
        logs.error(str(error), quiet_for=600)


def envs() -> Any:
    try:
        return _files().envs()
    except Exception as error:
        return [refusals.refuse(loaders.opts(), "base", error)]


def find_file(path: str, tgt_env: str = "base", /, **_query: str) -> dict[str, Any]:
    try:
        found = _files().find(tgt_env, path)
    except Exception as error:
        # The file is claimed, or a later backend's file of that name would be served in its place.
        refusal = refusals.refuse(loaders.opts(), tgt_env, error)
        return {"path": path, "rel": path, "refused": refusal}
    if found is None:
        return {"path": "", "rel": ""}
    return {"path": path, "rel": path, "stat": [found["mode"]], "gitsnap": found}


def file_hash(_load: dict[str, Any], fnd: dict[str, Any]) -> dict[str, Any]:
    if "refused" in fnd:
        return {"hsum": fnd["refused"]}
    found = fnd["gitsnap"]
    hashed = {"hsum": found["hash"], "hash_type": found["hash_type"]}
    return _files().set_apart(hashed) if "apart" in found else hashed


def serve_file(load: dict[str, Any], fnd: dict[str, Any]) -> dict[str, Any]:
    """Serve one chunk. What is served comes from fnd alone, since the minion controls load."""
    if "refused" in fnd:
        return {"data": fnd["refused"], "dest": fnd["rel"]}
    try:
        files = _files()
        chunk = files.chunk(fnd["rel"], fnd["gitsnap"], load["loc"], load.get("gzip"))
        return {**chunk, "dest": files.place(fnd["rel"], fnd["gitsnap"])}
    except Exception as error:
        return {"data": refusals.refuse(loaders.opts(), load["saltenv"], error), "dest": fnd["rel"]}


def _paths(load: dict[str, Any], kind: str) -> list[Any]:
    try:
        return _files().paths(load["saltenv"], kind)
    except Exception as error:
        return [refusals.refuse(loaders.opts(), load["saltenv"], error)]


def file_list(load: dict[str, Any]) -> list[Any]:
    return _paths(load, "files")


def dir_list(load: dict[str, Any]) -> list[Any]:
    return _paths(load, "dirs")


def file_list_emptydirs(load: dict[str, Any]) -> list[Any]:
    """Git has no empty directories, so this is empty or a refusal."""
    return _paths(load, "empty_dirs")


def symlink_list(load: dict[str, Any]) -> dict[Any, str]:
    try:
        return _files().links(load["saltenv"])
    except Exception as error:
        return {refusals.refuse(loaders.opts(), load["saltenv"], error): ""}


def clear_cache() -> list[str]:
    """Fetch instead. No snapshot is ever stale, and deleting one would lose a last good commit."""
    try:
        return _files().fetch_all()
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
        return _files().change_locks(op, remote)
    except GitsnapError as error:
        return [], [str(error)]
