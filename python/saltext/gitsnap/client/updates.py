"""Reads the daemon's answer to an update."""

from typing import Any

from saltext.gitsnap import logs
from saltext.gitsnap.client.daemon import Client


def failures(report: dict[str, Any]) -> list[str]:
    """Return each distinct error of the config and of the remotes."""
    outcomes = [*report.get("fileserver", {}).values(), *report.get("pillar", {}).values()]
    errors = [*report.get("errors", ()), *(o["error"] for o in outcomes if "error" in o)]
    return list(dict.fromkeys(errors))


def fetch_once(daemon: Client, **halves: bool) -> None:
    """For a command with no master to poll for it. If this fails, the last commits serve."""
    for failure in failures(daemon.call("update", None, once_per_run=True, **halves)):
        logs.error(failure, quiet_for=600)
