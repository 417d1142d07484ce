"""Reads the daemon's answer to an update."""

from typing import Any


def failures(report: dict[str, Any]) -> list[str]:
    """Return each distinct error of the config and of the remotes."""
    outcomes = [*report.get("fileserver", {}).values(), *report.get("pillar", {}).values()]
    errors = [*report.get("errors", ()), *(o["error"] for o in outcomes if "error" in o)]
    return list(dict.fromkeys(errors))
