"""Picks from Salt's events what the daemon needs to follow runs. Pinned by test_runs.py."""

from datetime import datetime, timezone
from typing import Any

ASK = "saltutil.running"
BARRIER = "salt/gitsnap/mark"


def for_daemon(tag: str, data: dict[str, Any]) -> dict[str, Any] | None:
    """Return the event as the daemon takes it, or None if it does not."""
    event: dict[str, Any]
    match tag.split("/", 4):
        case ["salt", "job", _, "new"] if "fun" in data:
            minions = [str(minion) for minion in data["minions"]]
            event = {"kind": "published", "minions": minions, "job": _job(data)}
        case ["salt", "job", _, "ret", minion] if "fun" in data and minion == data.get("id"):
            event = {"kind": "returned", "minion": minion, "job": _job(data), **_result(data)}
        case ["salt", "minion", *_, "start"] if data.get("id"):
            event = {"kind": "restarted", "minion": str(data["id"])}
        case ["minion", "refresh", minion]:
            event = {"kind": "compiled", "minion": minion}
        case ["salt", "gitsnap", "mark"]:
            event = {"kind": "barrier", "barrier": data["barrier"]}
        case _:
            return None
    fired = datetime.fromisoformat(data["_stamp"]).replace(tzinfo=timezone.utc)
    return {**event, "at": fired.timestamp()}


def _job(data: dict[str, Any]) -> dict[str, Any]:
    funs = data["fun"] if isinstance(data["fun"], list) else [data["fun"]]
    arguments = data.get("arg") or data.get("fun_args") or ()
    return {
        "jid": str(data["jid"]),
        "funs": [str(fun) for fun in funs],
        "names_env": any(map(_names_env, arguments)),
        "syncs_first": "sync_mods" in str(arguments),
        "local": data.get("tgt") == "salt-call" or "schedule" in data,
        "salt_call": data.get("tgt") == "salt-call",
    }


def _names_env(argument: Any) -> bool:
    """saltenv is the first parameter of every saltutil.sync_* function."""
    if isinstance(argument, dict):
        return bool(argument.get("saltenv"))
    return "=" not in str(argument) or str(argument).startswith("saltenv=")


def _result(data: dict[str, Any]) -> dict[str, Any]:
    result = data.get("return")
    if not isinstance(result, list):
        return {}
    if data["fun"] == ASK:
        jobs = [_job(job) for job in result if isinstance(job, dict) and "fun" in job]
        return {"kind": "running", "running": jobs}
    # Salt marks a state job that yields to a running one by nothing but its message.
    return {"turned_away": bool(result) and str(result[0]).startswith('The function "')}
