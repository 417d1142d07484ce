"""Keeps the results of pure steps in one process, and forgets the longest unused first."""

import collections
import hashlib
import threading

#: What Python spends on an entry beside its value.
_OVERHEAD = 320


class Memory:
    """It holds bytes, which have a known size and which no compile can change."""

    def __init__(self, limit: int) -> None:
        self._limit, self._size = limit, 0
        self._entries: collections.OrderedDict[bytes, bytes] = collections.OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: bytes) -> bytes | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        with self._lock:
            # One huge file is not to push out all the others.
            if len(value) > self._limit // 4:
                return
            if (old := self._entries.pop(key, None)) is not None:
                self._size -= len(old) + _OVERHEAD
            self._entries[key] = value
            self._size += len(value) + _OVERHEAD
            while self._size > self._limit:
                self._size -= len(self._entries.popitem(last=False)[1]) + _OVERHEAD


def key_of(text: str, *settings: object) -> bytes:
    return hashlib.sha256(f"{settings!r}\0{text}".encode(errors="surrogatepass")).digest()


#: Compiled templates, parsed YAML and lists of SLS files.
STEPS = Memory(32_000_000)
