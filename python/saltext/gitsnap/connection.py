"""One socket to the daemon. The Go package ``bridge`` defines the wire."""

import logging
import os
import socket
import struct
import weakref
from typing import Any

import msgpack

from saltext.gitsnap import logs
from saltext.gitsnap.errors import GitsnapError

log = logging.getLogger(__name__)

PROTOCOL = 1

_HEADER = struct.Struct(">I")
_MAX_SOCKET_PATH = 107
_LEVELS = {"DEBUG": logging.DEBUG, "INFO": logging.INFO, "WARN": logging.WARNING}


class Connection:
    """Carries one call at a time. Any OSError leaves it unusable."""

    def __init__(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        _open.add(self)
        try:
            if len(os.fsencode(path)) <= _MAX_SOCKET_PATH:
                self._socket.connect(path)
            else:
                self._connect_through_directory(path)
        except OSError:
            self.close()
            raise

    def _connect_through_directory(self, path: str) -> None:
        directory = os.open(os.path.dirname(path), os.O_RDONLY)
        try:
            self._socket.connect(f"/proc/self/fd/{directory}/{os.path.basename(path)}")
        finally:
            os.close(directory)

    def close(self) -> None:
        self._socket.close()

    def call(self, op: str, args: dict[str, Any], timeout: float | None) -> Any:
        request = msgpack.packb({"op": op, "args": args}, unicode_errors="surrogateescape")
        if self._socket.gettimeout() != timeout:
            self._socket.settimeout(timeout)
        self._socket.sendall(_HEADER.pack(len(request)) + request, socket.MSG_NOSIGNAL)
        (size,) = _HEADER.unpack(self._receive(_HEADER.size))
        reply = msgpack.unpackb(self._receive(size), unicode_errors="replace")
        for line in reply.get("log", ()):
            if line["level"] in _LEVELS:
                log.log(_LEVELS[line["level"]], "gitsnap: %s", line["message"])
            else:
                logs.error(line["message"], quiet_for=0)
        if "error" in reply:
            raise GitsnapError(reply["error"])
        return reply["result"]

    def _receive(self, size: int) -> bytearray:
        data = bytearray(size)
        missing = memoryview(data)
        while missing:
            count = self._socket.recv_into(missing)
            if not count:
                raise ConnectionResetError("the daemon closed the connection")
            missing = missing[count:]
        return data


_open: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _close_inherited() -> None:
    """Two processes on one socket would read each other's replies."""
    for connection in list(_open):
        connection.close()


os.register_at_fork(after_in_child=_close_inherited)
