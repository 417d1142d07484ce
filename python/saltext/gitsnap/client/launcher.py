"""Runs ``gitsnap start``, which finds, starts or replaces the daemon."""

import functools
import json
import logging
import os
import pwd
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from saltext.gitsnap import logs
from saltext.gitsnap.errors import GitsnapError

BINARY = Path(__file__).parents[1] / "bin" / "gitsnap"
_TIMEOUT = 40
_TRY_AGAIN = os.EX_TEMPFAIL


class Site(NamedTuple):
    """The Salt options that say where a daemon lives and whose it is."""

    cachedir: str
    sock_dir: str
    cluster_member: str
    pidfile: str
    user: str
    pki_dir: str
    conf_file: str

    @classmethod
    def of(cls, opts: Mapping[str, Any]) -> "Site":
        is_master = opts.get("__role") == "master"
        return cls(
            cachedir=os.path.abspath(opts["cachedir"]),
            sock_dir=os.path.abspath(opts["sock_dir"]),
            # Pillar's options hold the minion's id, so a member is known by its address.
            cluster_member=f"{os.uname().nodename} {opts['interface']}"
            if opts.get("cluster_id")
            else "",
            pidfile=opts.get("pidfile", "") if is_master else "",
            user=opts.get("user") or "",
            # A minion has no runner to pin with.
            pki_dir=os.path.abspath(opts["pki_dir" if is_master else "cachedir"]),
            conf_file=_real_path(opts.get("conf_file") or "") if is_master else "",
        )

    def paths(self) -> dict[str, str]:
        names = ("cachedir", "sock_dir", "pki_dir", "conf_file")
        return {name: getattr(self, name) for name in names}


@functools.lru_cache(maxsize=16)
def _real_path(conf_file: str) -> str:
    """Leave the file's own name, since a Kubernetes config map moves its target at each edit."""
    directory, name = os.path.split(conf_file)
    return os.path.join(os.path.realpath(directory), name) if name else ""


class Daemon(NamedTuple):
    socket: str
    #: The salt-master that this process belongs to, or 0.
    master_pid: int


def ensure(site: Site, master_pid: int) -> Daemon:
    """Return a daemon that answers. A known master_pid outranks the pidfile, which may be gone."""
    command = [
        str(BINARY),
        "start",
        f"--cachedir={site.cachedir}",
        f"--sock-dir={site.sock_dir}",
        f"--cluster-member={site.cluster_member}",
        f"--pki-dir={site.pki_dir}",
        f"--conf-file={site.conf_file}",
        f"--master-pid={master_pid or _read_pid(site.pidfile)}",
        f"--of-master={bool(master_pid)}",
    ]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd="/",
            timeout=_TIMEOUT,
            check=False,
            **_as_user(site.user),
        )
    except OSError as error:
        raise GitsnapError(
            f"cannot run {BINARY}: {error.strerror}. Reinstall saltext.gitsnap, "
            "and check that the master's user may run that file"
        ) from None
    except subprocess.TimeoutExpired:
        raise GitsnapError(f"the daemon did not start within {_TIMEOUT} s") from None
    if done.returncode < 0 or done.returncode == _TRY_AGAIN:
        raise ConnectionResetError("its start was killed")
    if not done.stdout:
        cause = done.stderr.decode(errors="replace").strip() or f"exit status {done.returncode}"
        raise GitsnapError(f"cannot start the daemon: {cause}")
    result = json.loads(done.stdout)
    if result["warning"]:
        logs.write(logging.WARNING, result["warning"])
    return Daemon(result["socket"], result["master_pid"])


def users_of_masters(conf_file: str) -> set[int]:
    """Return the ids of the users as which masters run with this config file."""
    command = [str(BINARY), "start", "--find", f"--conf-file={_real_path(conf_file)}"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return {daemon["uid"] for daemon in found or ()}


def _read_pid(pidfile: str) -> int:
    try:
        return int(Path(pidfile).read_text(encoding="ascii"))
    except (OSError, ValueError):
        return 0


def _as_user(name: str) -> dict[str, Any]:
    """Have root start the daemon as Salt's user, so that no file in the cache becomes root's."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        return {}
    if account.pw_uid == 0:
        return {}
    return {
        "user": account.pw_uid,
        "group": account.pw_gid,
        "extra_groups": os.getgrouplist(name, account.pw_gid),
        "env": {**os.environ, "HOME": account.pw_dir, "USER": name, "LOGNAME": name},
    }
