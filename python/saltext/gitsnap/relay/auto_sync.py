"""Syncs the master's extension modules whenever the daemon says that they are out of date."""

import copy
import time
from collections.abc import Callable
from typing import Any

from saltext.gitsnap import options
from saltext.gitsnap.salt_internals import side_process

_PAUSE_AFTER_FAILURE = 5


class AutoSync:
    def __init__(self, opts: Any, fire: Callable[[str, dict[str, Any]], None]) -> None:
        self._opts = copy.deepcopy(opts)
        self._opts[options.AUTO_SYNCING] = True
        self._daemon = options.client_for(self._opts)
        self._fire = fire
        self._synced: dict[str, str] = {}

    def run(self) -> None:
        error = ""
        while not self._daemon.has_lost_its_master():
            wanted = self._daemon.call("modules", types=self._synced, error=error)
            if error:
                # Asking again, and not syncing what was wanted before the pause.
                time.sleep(_PAUSE_AFTER_FAILURE)
                error = ""
            elif wanted["types"]:
                error = self._sync(wanted["envs"], wanted["types"])

    def _sync(self, envs: list[str], fingerprints: dict[str, str]) -> str:
        errors, changed = [], []
        # Other modules import from utils, so those come first.
        for name in sorted(fingerprints, key=lambda name: (name != "utils", name)):
            modules, failures = side_process.sync_modules(self._opts, name, envs)
            changed += modules
            errors += failures
            if not failures:
                self._synced[name] = fingerprints[name]
        if changed:
            self._fire("synced", {"saltenvs": envs, "modules": changed})
        return "; ".join(errors)
