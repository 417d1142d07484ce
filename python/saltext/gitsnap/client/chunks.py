"""Gets chunks the cheapest way.

That of a small file comes with the answer that finds it. Those of a large file are read
straight from the cache, which saves three copies of each.
"""

import functools
import os
from collections.abc import Callable
from typing import Any

from saltext.gitsnap.client.daemon import Client
from saltext.gitsnap.errors import GitsnapError

LARGE = 256 << 10


def read(daemon: Client, found: dict[str, Any], offset: int, caller: Callable[[], Any]) -> bytes:
    """Return the chunk at an offset of a file that the daemon has found."""
    data: bytes = found.get("chunk") or _read_large(daemon, found, offset)
    if not data:
        where = {"store": found["store"], "blob": found["blob"], "offset": offset}
        data = daemon.call("read", caller=caller(), **where)
    return data[: found["length"]]


def _read_large(daemon: Client, found: dict[str, Any], offset: int) -> bytes:
    """Return nothing if the daemon must read it, which mends the file or says what is wrong."""
    if found["size"] <= LARGE:
        return b""
    try:
        data = _read_verified(_locate(daemon, found["store"], found["blob"]), offset)
    except GitsnapError:
        return b""
    if not data:
        _locate.cache_clear()
    return data


@functools.lru_cache(maxsize=64)
def _locate(daemon: Client, store: str, blob: str) -> Any:
    return daemon.call("locate", store=store, blob=blob)


def _read_verified(place: dict[str, Any], offset: int) -> bytes:
    """Return nothing unless the file is still the one that the daemon has checked."""
    try:
        wanted = max(0, min(place["chunk_size"], place["size"] - offset))
        with open(place["path"], "rb", buffering=0) as file:
            data, now = os.pread(file.fileno(), wanted, offset), os.fstat(file.fileno())
    except (OSError, TypeError, OverflowError):  # a minion's offset may be anything
        return b""
    checked = (place["inode"], place["size"], place["mtime_ns"], wanted)
    return data if (now.st_ino, now.st_size, now.st_mtime_ns, len(data)) == checked else b""
