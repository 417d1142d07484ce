"""Holds pillar directories while Salt renders from them."""

import contextlib
import fcntl
import os
from collections.abc import Iterable, Iterator
from typing import Any

from saltext.gitsnap.errors import GitsnapError

_DELETED = "the cache was deleted while pillar was being rendered. Run the job again"


@contextlib.contextmanager
def held(roots: Iterable[dict[str, Any]]) -> Iterator[None]:
    """Mark the directories as in use, and raise afterwards if one lost a file meanwhile.

    Salt takes a missing top file for an empty pillar, and reports success.
    """
    counts = {root["dir"]: root["entries"] for root in roots}
    with contextlib.ExitStack() as stack:
        descriptors = {}
        for path in counts:
            descriptors[path] = descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            # A directory is free to be removed only by whoever holds this lock exclusively.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
        for path, descriptor in descriptors.items():
            if not _is_whole(path, descriptor, counts[path]):
                raise GitsnapError(_DELETED)


def _is_whole(path: str, descriptor: int, count: int) -> bool:
    # Salt's py renderer may have added bytecode.
    found = sum(len(dirs) + len(files) for _, dirs, files in os.walk(path))
    # Checked last: the same path may by now be a directory that the daemon has rebuilt.
    return (
        found >= count
        and os.path.exists(path)
        and os.path.samestat(os.stat(path), os.fstat(descriptor))
    )
