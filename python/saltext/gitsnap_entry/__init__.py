"""Shows Salt's loader where gitsnap's modules are. Every Salt process imports this as it starts.

salt-ssh copies each entry point's whole package to every target. This one is apart from
``saltext.gitsnap``, and imports none of it, so that the binary stays on the master.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1] / "gitsnap"

#: Salt imports this before it forks, so all processes of one command share the token.
COMMAND_TOKEN = os.urandom(8).hex()
#: And this secret, under which the daemon keeps a reloaded config for its successors.
COMMAND_KEY = os.urandom(32).hex()

del globals()["__path__"]  # so that __getattr__ is asked


def __getattr__(name: str) -> list[str]:
    """Offer the overrides of Salt's runners only to a config that names gitsnap.

    Salt passes an entry point no options, so they are read from the function that asks. Without
    them the overrides are offered. integration/test_installing.py pins this.
    """
    if name != "__path__":
        raise AttributeError(name)
    opts = sys._getframe(1).f_locals.get("opts")  # noqa: SLF001, TID251
    if isinstance(opts, Mapping) and not _names_gitsnap(opts):
        return [str(_PACKAGE)]
    return [str(_PACKAGE), str(_PACKAGE / "overrides")]


def _names_gitsnap(opts: Mapping[str, Any]) -> bool:
    try:
        sources = [s for s in opts.get("ext_pillar") or () if isinstance(s, Mapping)]
        return any("gitsnap" in names for names in [*sources, opts.get("fileserver_backend") or ()])
    except TypeError:  # a malformed config must not stop every loader
        return False


def is_current() -> bool:
    """Report whether the code on disk is still the code that this process started with."""
    try:
        return _digest(os.stat(__file__).st_mtime_ns) == _STARTED_WITH
    except OSError:  # an install is under way
        return False


@functools.cache
def _digest(_installed_at: int) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(_PACKAGE.rglob("*.py"))))).digest()


_STARTED_WITH = _digest(os.stat(__file__).st_mtime_ns)
