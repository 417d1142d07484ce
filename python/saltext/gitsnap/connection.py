"""One socket to the daemon. The Go package ``bridge`` defines the wire."""

import logging
import os
import socket
import struct
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgpack

from saltext.gitsnap import logs
from saltext.gitsnap.errors import GitsnapError

log = logging.getLogger(__name__)

PROTOCOL = 1

_HEADER = struct.Struct(">I")
_CREDENTIALS = struct.Struct("iII")
_MAX_SOCKET_PATH = 107
# Seconds of silence after which the daemon is looked at.
_PATIENCE = 1.0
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
        self._socket.settimeout(_PATIENCE)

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
        deadline = time.monotonic() + (timeout or float("inf"))
        self._move(self._send, _HEADER.pack(len(request)) + request, deadline)
        (size,) = _HEADER.unpack(self._receive(_HEADER.size, deadline))
        reply = msgpack.unpackb(self._receive(size, deadline), unicode_errors="replace")
        for line in reply.get("log", ()):
            if line["level"] in _LEVELS:
                log.log(_LEVELS[line["level"]], "gitsnap: %s", line["message"])
            else:
                logs.error(line["message"], quiet_for=0)
        if "error" in reply:
            raise GitsnapError(reply["error"])
        return reply["result"]

    def _send(self, data: memoryview) -> int:
        return self._socket.send(data, socket.MSG_NOSIGNAL)

    def _receive(self, size: int, deadline: float) -> bytearray:
        data = bytearray(size)
        self._move(self._socket.recv_into, data, deadline)
        return data

    def _move(
        self, transfer: Callable[[memoryview], int], data: bytes | bytearray, deadline: float
    ) -> None:
        missing = memoryview(data)
        while missing:
            try:
                count = transfer(missing)
            except TimeoutError:
                # As after a crash, the client then has the daemon replaced and asks again.
                if self._is_daemon_stopped():
                    raise ConnectionResetError("the daemon was stopped by a signal") from None
                if time.monotonic() > deadline:
                    raise
                continue
            if not count:
                raise ConnectionResetError("the daemon closed the connection")
            missing = missing[count:]

    def _is_daemon_stopped(self) -> bool:
        peer = self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        try:
            stat = Path(f"/proc/{_CREDENTIALS.unpack(peer)[0]}/stat").read_bytes()
        except OSError:
            return False
        return stat.rpartition(b")")[2].startswith(b" T")


_open: "weakref.WeakSet[Connection]" = weakref.WeakSet()


def _close_inherited() -> None:
    """Two processes on one socket would read each other's replies."""
    for connection in list(_open):
        connection.close()


os.register_at_fork(after_in_child=_close_inherited)
