"""Picks from Salt's events what the daemon needs to follow runs. Pinned by test_runs.py."""

from datetime import datetime, timezone
from typing import Any

import salt.version

from saltext.gitsnap.salt_internals import results

ASK, FIND = "saltutil.running", "saltutil.find_job"
BARRIER = "salt/gitsnap/mark"
HAS_BATCHES = salt.version.__version_info__[0] >= 3008


def for_daemon(tag: str, data: dict[str, Any]) -> dict[str, Any] | None:
    """Return the event as the daemon takes it, or None if it does not."""
    event: dict[str, Any]
    match tag.split("/", 4):
        case ["salt", "job", _, "new"] if "fun" in data:
            minions = [str(minion) for minion in data["minions"]]
            event = {"kind": "published", "minions": minions, "job": job(data)}
        case ["salt", "job", _, "ret", minion] if "fun" in data and minion == data.get("id"):
            event = {"kind": "returned", "minion": minion, "job": _returned(data), **_result(data)}
        # An event that a minion has fired has a cmd.
        case ["salt", "batch", jid, "new"] if "cmd" not in data:
            batch = data.get("state", data)
            pause = float(batch.get("batch_wait") or 0)
            event = {"kind": "batch", "job": job({**batch, "jid": jid}), "pause": pause}
        case ["salt", "batch", jid, "complete" | "halted"] if "cmd" not in data:
            event = {"kind": "batch_ended", "job": {"jid": jid}}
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


def _calls(data: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return each function with its arguments. A compound job has a list of both."""
    arguments = data.get("arg") or data.get("fun_args") or ()
    if not isinstance(data["fun"], (list, tuple)):
        return [(str(data["fun"]), arguments)]
    lists = [own if isinstance(own, (list, tuple)) else () for own in arguments]
    return list(zip(map(str, data["fun"]), [*lists, *[()] * len(data["fun"])], strict=False))


def job(data: dict[str, Any]) -> dict[str, Any]:
    """Return a job as the daemon takes it, with none of its arguments."""
    calls = _calls(data)
    text = str([arguments for _, arguments in calls])
    return {
        "jid": str(data["jid"]),
        "funs": [fun for fun, _ in calls],
        "names_env": all(
            any(map(_names_env, own)) for fun, own in calls if fun.startswith("saltutil.sync_")
        ),
        "syncs_first": "sync_mods" in text,
        "names_file": "salt://" in text or "template" in text,
        "applies": next(filter(None, (results.applies(*call) for call in calls)), ""),
        "local": data.get("tgt") == "salt-call" or "schedule" in data,
        "salt_call": data.get("tgt") == "salt-call",
    }


def _returned(data: dict[str, Any]) -> dict[str, Any]:
    for index, (fun, arguments) in enumerate(_calls(data)):
        if results.applies(fun, arguments):
            parts = [data.get("return"), data.get("retcode")]
            if isinstance(data["fun"], list):
                parts = [_part(whole, fun, index) for whole in parts]
            return job(data) | {"result": results.summary(*parts)}
    return job(data)


def _part(whole: Any, fun: str, index: int) -> Any:
    """A compound job returns a dict, or with multifunc_ordered a list."""
    if isinstance(whole, list):
        return whole[index] if index < len(whole) else None
    return whole.get(fun) if isinstance(whole, dict) else whole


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
        jobs = [job(entry) for entry in result if isinstance(entry, dict) and "fun" in entry]
        return {"kind": "running", "running": jobs}
    # Salt marks a state job that yields to a running one by nothing but its message.
    return {"turned_away": bool(result) and str(result[0]).startswith('The function "')}
