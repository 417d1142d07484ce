"""Reads Salt's config as its daemons do, but fails where they would pass over a file."""

import os
from typing import Any

import salt.config

from saltext.gitsnap.errors import GitsnapError


class UnloadableError(GitsnapError):
    def __init__(self, path: str) -> None:
        super().__init__(f"Salt cannot load {path}. Correct what its message names")
        self.path = path


def load(path: str, role: str, if_unreadable: str) -> Any:
    """if_unreadable is the fix for a file that this process may not read."""
    for place in (os.path.dirname(path), path, f"{path}.d"):
        needed = os.R_OK if place.startswith(path) else os.X_OK
        if os.path.exists(place) and not os.access(place, needed):
            raise GitsnapError(f"cannot read {max(place, path)}. {if_unreadable}")
    try:
        if role == "master":
            return salt.config.master_config(path, exit_on_config_errors=True)
        return salt.config.minion_config(path, ignore_config_errors=False)
    except PermissionError as error:
        raise GitsnapError(f"cannot read {error.filename}. {if_unreadable}") from None
    except SystemExit:
        raise UnloadableError(path) from None
