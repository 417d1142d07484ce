"""Reads the chunks of a large file straight from the cache, which saves three copies of each."""

import contextlib
import functools
import os
from typing import Any

from saltext.gitsnap import client
from saltext.gitsnap.errors import GitsnapError

_LARGE = 256 << 10


def read(daemon: client.Client, found: dict[str, Any], offset: int) -> bytes:
    """Return the chunk at an offset of a file that the daemon has found."""
    store, blob = found["store"], found["blob"]
    if found["size"] > _LARGE and (place := _locate(daemon, store, blob)):
        with contextlib.suppress(OSError):
            if data := _read_verified(place, offset):
                return data
        # The daemon mends the file as it reads it.
        _locate.cache_clear()
    chunk: bytes = daemon.call("read", store=store, blob=blob, offset=offset)
    return chunk


@functools.lru_cache(maxsize=64)
def _locate(daemon: client.Client, store: str, blob: str) -> dict[str, Any] | None:
    try:
        place: dict[str, Any] = daemon.call("locate", store=store, blob=blob)
    except GitsnapError as error:
        if "unknown operation" in str(error):  # the daemon from before an upgrade
            return None
        raise
    return place


def _read_verified(place: dict[str, Any], offset: int) -> bytes:
    """Return nothing unless the file is still the one that the daemon has checked."""
    wanted = max(0, min(place["chunk_size"], place["size"] - offset))
    descriptor = os.open(place["path"], os.O_RDONLY | os.O_NOFOLLOW)
    try:
        data = os.pread(descriptor, wanted, offset)
        now = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    checked = (place["inode"], place["size"], place["mtime_ns"], wanted)
    return data if (now.st_ino, now.st_size, now.st_mtime_ns, len(data)) == checked else b""
