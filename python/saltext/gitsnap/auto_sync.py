"""Syncs the master's extension modules whenever the daemon says that they are out of date."""

import copy
import logging
import time
from collections.abc import Callable
from typing import Any

import salt.utils.extmods

from saltext.gitsnap import client, options

_PAUSE_AFTER_FAILURE = 5


class _Errors(logging.Handler):
    """Salt only logs a sync that fails, and returns as if nothing had changed."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


class AutoSync:
    def __init__(self, opts: Any, fire: Callable[[str, dict[str, Any]], None]) -> None:
        self._opts = copy.deepcopy(opts)
        self._opts[options.AUTO_SYNCING] = True
        self._daemon = client.for_opts(self._opts)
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
        errors, changed = _Errors(), []
        logger = logging.getLogger(salt.utils.extmods.__name__)
        logger.addHandler(errors)
        try:
            # Other modules import from utils, so those come first.
            for name in sorted(fingerprints, key=lambda name: (name != "utils", name)):
                earlier = len(errors.messages)
                changed += salt.utils.extmods.sync(self._opts, name, saltenv=envs)[0]
                if len(errors.messages) == earlier:
                    self._synced[name] = fingerprints[name]
        finally:
            logger.removeHandler(errors)
        if changed:
            self._fire("synced", {"saltenvs": envs, "modules": changed})
        return "; ".join(errors.messages)
