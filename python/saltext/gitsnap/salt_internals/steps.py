"""Ties to an orchestration each job that its process publishes. Pinned by test_orchestration.py.

No event of a job names its orchestration. So the job gets its id here, and the daemon is told
of that before any minion can ask for a file.
"""

import contextlib
import dataclasses
import functools
import inspect
import os
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import salt.client
import salt.utils.jid

from saltext.gitsnap import logs, options
from saltext.gitsnap.client import orchestration
from saltext.gitsnap.client.daemon import Client
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import events

_UPDATES = ("fileserver.update", "git_pillar.update", "gitsnap.update")


@dataclasses.dataclass
class _Running:
    daemon: Client
    #: Its last step has had a minion on the master run an update.
    has_updated: bool = False


_running: dict[str, _Running] = {}


@contextlib.contextmanager
def of_orchestration(opts: Any, fun: str, jid: str) -> Iterator[None]:
    """Give all that is read and published meanwhile one revision. A nested one is a part of it."""
    if orchestration.current.get():
        yield
        return
    _intercept()
    key, daemon = uuid.uuid4().hex, options.client_for(opts)
    named = {"id": key, "fun": fun, "jid": jid, "pid": os.getpid()}
    _running[key] = _Running(daemon)
    token = orchestration.current.set(named)
    try:
        yield
    finally:
        orchestration.current.reset(token)
        del _running[key]
        try:
            daemon.call("end_orchestration", **named)
        except GitsnapError as error:
            logs.error(str(error))  # it then ends with this process


@functools.cache
def _intercept() -> None:
    """A job that is published outside an orchestration meets Salt's own code."""
    publish: Callable[..., Any] = salt.client.LocalClient.pub
    signature = inspect.signature(publish)

    @functools.wraps(publish)
    def publish_step(*args: Any, **kwargs: Any) -> Any:
        running = _running.get((orchestration.current.get() or {}).get("id", ""))
        if not running:
            return publish(*args, **kwargs)
        call = signature.bind(*args, **kwargs)
        job = call.arguments
        jid = job.get("jid") or salt.utils.jid.gen_jid(job["self"].opts)
        step = events.job({"jid": jid, "fun": job["fun"], "arg": job.get("arg")})
        is_late = running.has_updated and step["funs"] != [events.FIND]
        if running.daemon.call("step", job=step, after_update=is_late, **orchestration.named()):
            job["jid"] = jid
        running.has_updated = _asks_for_update(job) or (running.has_updated and not is_late)
        return publish(*call.args, **call.kwargs)

    salt.client.LocalClient.pub = publish_step


def _asks_for_update(job: dict[str, Any]) -> bool:
    return job["fun"] == "saltutil.runner" and any(name in str(job.get("arg")) for name in _UPDATES)
