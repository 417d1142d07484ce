"""One master's options as stock and as gitsnap would have them."""

import contextlib
import copy
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from saltext.gitsnap import options
from saltext.gitsnap.salt_internals import backends

_PREFIX = "gitsnap-compare-"
_GIT_NAMES = (*options.STOCK, options.BACKEND)


def _variant(opts: Any, backend: str, pillar: str) -> Any:
    """Other pillar sources are left out: they cannot differ, and may have side effects."""
    own = copy.deepcopy(opts)
    names = [backend if name in _GIT_NAMES else name for name in opts["fileserver_backend"]]
    own["fileserver_backend"] = list(dict.fromkeys(names))
    own["ext_pillar"] = [
        {pillar: options.plain(source[name], in_block=True)}
        for source in opts.get("ext_pillar") or ()
        for name in ("git", options.BACKEND)
        if isinstance(source, Mapping) and name in source
    ]
    own.update(pillar_roots={}, pillar_opts=False, fileserver_events=False, engines=[])
    return own


def gitsnap(opts: Any, **changes: Any) -> Any:
    own = _variant(opts, options.BACKEND, options.BACKEND)
    own.update(changes, **{options.STANDS_ALONE: True})
    return own


@contextlib.contextmanager
def stock(opts: Any, *, with_cache: bool) -> Iterator[Any]:
    """Yield options with a cache of their own.

    Even reading pillar checks a branch out, under the feet of the running master.
    """
    own = _variant(opts, "gitfs", "git")
    with _scratch(opts["cachedir"]) as cachedir:
        own["cachedir"] = cachedir
        for role in backends.STOCK_CACHES if with_cache else ():
            # A file may go while it is copied. What that leaves wrong counts as stale.
            with contextlib.suppress(FileNotFoundError, shutil.Error):
                shutil.copytree(
                    os.path.join(opts["cachedir"], role),
                    os.path.join(cachedir, role),
                    symlinks=True,
                    ignore=_left_out,
                    copy_function=_copy,
                )
        yield own


@contextlib.contextmanager
def _scratch(parent: str) -> Iterator[str]:
    """Yield a directory that this process holds, and remove those of compares that were killed."""
    with contextlib.ExitStack() as stack:
        # Or another compare could find the new directory before it is held.
        with _lock(parent, wait=True):
            for left in glob.glob(os.path.join(glob.escape(parent), _PREFIX + "*")):
                with _lock(left, wait=False) as is_ours:
                    if is_ours:
                        shutil.rmtree(left, ignore_errors=True)
            path = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
            stack.enter_context(_lock(path, wait=True))
            stack.callback(shutil.rmtree, path, ignore_errors=True)
        yield path


@contextlib.contextmanager
def _lock(directory: str, *, wait: bool) -> Iterator[bool]:
    """Yield whether it is held. Where nothing can be locked, compare runs and removes nothing."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_held = True
        except OSError:
            is_held = False
        yield is_held


def _left_out(directory: str, names: list[str]) -> list[str]:
    return [name for name in names if f"{directory}/{name}".endswith(backends.STOCK_SCRATCH)]


def _copy(source: str, destination: str) -> None:
    if "/.git/objects/" in source:  # large, and never changed
        with contextlib.suppress(OSError):
            os.link(source, destination)
            return
    shutil.copy2(source, destination)
