"""Calls a runner function for the ``gitsnap`` command, which reads the answer from a pipe.

So the command and ``salt-run`` cannot differ, and the config's secrets stay in this process.
"""

import contextlib
import json
import os
import signal
import threading
from collections.abc import Callable
from typing import Any

import msgpack
import salt.config
import salt.loader
import salt.syspaths
import salt.utils.verify

from saltext.gitsnap import client, options
from saltext.gitsnap.errors import GitsnapError

_PIPE = 3
_PROGRESS_INTERVAL = 0.5
_WHO = "Run this as root or as the master's user"


def main(config_dir: str, function: str, arguments: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.set_inheritable(_PIPE, False)
    with open(_PIPE, "wb") as pipe:

        def send(**message: Any) -> None:
            pipe.write(msgpack.packb(options.plain(message), unicode_errors="surrogateescape"))
            pipe.flush()

        try:
            opts = _load_config(config_dir)
            runner = _load_runner(opts, function)
        except GitsnapError as error:
            send(answer={"errors": [str(error)], "retcode": 1, "success": False})
            return
        done = threading.Event()
        threading.Thread(target=_report_progress, args=[opts, done, send], daemon=True).start()
        answer = runner(**json.loads(arguments))
        done.set()
        send(answer=answer)


def _load_config(config_dir: str) -> Any:
    """Read the config as salt-run does, and become its user."""
    directory = config_dir or os.environ.get("SALT_CONFIG_DIR") or salt.syspaths.CONFIG_DIR
    path = os.path.join(os.path.abspath(os.path.expanduser(directory)), "master")
    named = "" if config_dir else os.environ.get("SALT_MASTER_CONFIG", "")
    # Salt would go on with its defaults.
    if os.path.isdir(directory) and not os.access(directory, os.X_OK):
        raise GitsnapError(f"cannot read {path}. {_WHO}")
    if not (found := [p for p in (named, path, f"{path}.d") if os.path.exists(p)]):
        raise GitsnapError(
            f"{path} does not exist. Give the directory of the master's config as -c"
        )
    if not os.access(found[0], os.R_OK):
        raise GitsnapError(f"cannot read {found[0]}. {_WHO}")
    try:
        opts = salt.config.master_config(path, exit_on_config_errors=True)
    except SystemExit:
        raise GitsnapError(f"Salt cannot load {path}. Correct what its message names") from None
    if not salt.utils.verify.check_user(opts["user"]):
        raise GitsnapError(f"the master runs as {opts['user']}. {_WHO}")
    return opts


def _load_runner(opts: Any, function: str) -> Any:
    try:
        return salt.loader.runner(opts)[f"gitsnap.{function}"]
    except KeyError:
        raise GitsnapError(
            "Salt does not load gitsnap's runner. Install gitsnap with Salt's own pip"
        ) from None


def _report_progress(opts: Any, done: threading.Event, send: Callable[..., None]) -> None:
    # The runner reports a daemon that fails, and the pipe may close at any time.
    with contextlib.suppress(GitsnapError, OSError, ValueError):
        while not done.wait(_PROGRESS_INTERVAL):
            send(progress=client.for_opts(opts).call("progress"))
