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
    file_counts = {root["path"]: root["files"] for root in roots}
    with contextlib.ExitStack() as stack:
        descriptors = {}
        for path in file_counts:
            descriptors[path] = descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            # A directory is free to be removed only by whoever holds this lock exclusively.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
        for path, descriptor in descriptors.items():
            if not _is_whole(path, descriptor, file_counts[path]):
                raise GitsnapError(_DELETED)


def _is_whole(path: str, descriptor: int, file_count: int) -> bool:
    # Salt's py renderer may have added bytecode.
    found = sum(len(files) for _, _, files in os.walk(path))
    # Checked last: the same path may by now be a directory that the daemon has rebuilt.
    return (
        found >= file_count
        and os.path.exists(path)
        and os.path.samestat(os.stat(path), os.fstat(descriptor))
    )
