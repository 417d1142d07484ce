"""Gets chunks the cheapest way.

That of a small file comes with the answer that finds it. Those of a large file are read
straight from the cache, which saves three copies of each.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import Any

from saltext.gitsnap.client.daemon import Client
from saltext.gitsnap.errors import GitsnapError

LARGE = 256 << 10

#: For each thread, the path and place of its last large file, and the chunk that it has read ahead.
_last = threading.local()


def read_ahead(path: str, offset: int) -> Callable[[], None] | None:
    """Return what reads the likely chunk while the daemon says which version a request is for."""
    last_path, place = getattr(_last, "file", (None, {}))
    if not offset or path != last_path:
        return None
    return lambda: setattr(_last, "ahead", (place, offset, _read_verified(place, offset)))


def read(
    daemon: Client, path: str, found: dict[str, Any], offset: int, caller: Callable[[], Any]
) -> bytes:
    """Return the chunk at an offset of a file that the daemon has found."""
    data: bytes = found.get("chunk") or _read_large(daemon, path, found, offset)
    if not data:
        where = {"store": found["store"], "blob": found["blob"], "offset": offset}
        data = daemon.call("read", caller=caller(), **where)
    return data[: found["length"]]


def _read_large(daemon: Client, path: str, found: dict[str, Any], offset: int) -> bytes:
    """Return nothing if the daemon must read it, which mends the file or says what is wrong."""
    if found["size"] <= LARGE:
        return b""
    try:
        place = _locate(daemon, found["store"], found["blob"])
    except GitsnapError:
        return b""
    _last.file, ahead = (path, place), vars(_last).pop("ahead", ())
    data: bytes = ahead[2] if ahead[:2] == (place, offset) else _read_verified(place, offset)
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
