"""Has gpg decrypt each value once, for as long as the keyring stays as it is.

Pinned by test_pillar_shortcuts.py.
"""

import contextlib
import os
import subprocess
from typing import Any

from saltext.gitsnap.memory import Memory, key_of

_LIMIT = 8_000_000
_KEY_DIRS = ("", "private-keys-v1.d", "public-keys.d")

_keyring: tuple[list[Any], Memory] = [], Memory(_LIMIT)


class Gpg:
    """Stands for the process that Salt's gpg renderer starts for each value."""

    def __init__(self, command: list[str], **how: Any) -> None:
        self._command, self._how = command, how

    def communicate(self, input: bytes) -> tuple[bytes, bytes]:
        decrypted = _memory_of(self._command[self._command.index("--homedir") + 1])
        key = key_of(input.hex(), self._command)
        if plain := decrypted.get(key):
            return plain, b""
        with subprocess.Popen(self._command, **self._how) as gpg:
            plain, status = gpg.communicate(input)
        # Salt takes any output for the value, even that of a gpg which was killed.
        if b"[GNUPG:] DECRYPTION_OKAY" in status and gpg.returncode >= 0:
            decrypted.put(key, plain)
        return plain, status


def _memory_of(home: str) -> Memory:
    global _keyring  # noqa: PLW0603
    now, (then, decrypted) = _state(home), _keyring
    if now != then:
        _keyring = now, (decrypted := Memory(_LIMIT))
    return decrypted


def _state(home: str) -> list[Any]:
    state: list[Any] = []
    for directory in _KEY_DIRS:
        with contextlib.suppress(OSError), os.scandir(os.path.join(home, directory)) as files:
            for file in files:
                # gpg writes these as it decrypts.
                if not file.name.startswith((".#lk", "random_seed")) and file.name[-5:] != ".lock":
                    with contextlib.suppress(OSError):
                        stat = file.stat()
                        changed = 0 if file.is_dir() else stat.st_ctime_ns
                        state.append((file.path, stat.st_ino, stat.st_size, changed))
    return sorted(state)
