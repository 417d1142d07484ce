"""Fetches for masterless minions and salt-ssh, which have no master to poll for them."""

from collections.abc import Mapping
from typing import Any

from saltext.gitsnap import logs, report
from saltext.gitsnap_entry import COMMAND_TOKEN


def name(opts: Mapping[str, Any]) -> str | None:
    """Name the run, if this command is a single one. The daemon then fetches each remote once."""
    command = opts.get("__cli")
    is_masterless = command == "salt-call" and opts.get("__role") == "minion"
    return COMMAND_TOKEN if is_masterless or command == "salt-ssh" else None


def fetch(daemon: Any, **halves: bool) -> None:
    """If this fails, the last commits serve."""
    for failure in report.failures(daemon.call("update", None, once_per_run=True, **halves)):
        logs.error(failure, quiet_for=600)
