"""Resolves a runner's target to minions, once and on the master."""

from typing import Any

from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.operations import arguments
from saltext.gitsnap.salt_internals import minions

_SHOWN = 10


def resolve(opts: Any, tgt: Any, tgt_type: Any) -> tuple[list[str], list[str]]:
    """Return at least one minion, and any warnings."""
    kind = "list" if isinstance(tgt, list) and tgt_type is None else str(tgt_type or "glob")
    if kind not in minions.TARGET_TYPES:
        raise GitsnapError(f"tgt_type is {kind!r}. Give one of {', '.join(minions.TARGET_TYPES)}")
    if kind == "list":
        target: Any = arguments.all_as_typed(opts, tgt)
    else:
        target = arguments.as_typed(opts, tgt)
    # An unset variable in a script must not stand for every minion.
    if not target:
        raise GitsnapError("the target is empty. Give one, such as 'web*'")
    found, left_out, why = minions.matching(opts, target, kind), set(), ""
    if kind == "list":
        left_out, why = set(target) - set(found), "these are no accepted minions"
    elif kind in ("compound", "nodegroup"):
        # Salt takes a minion whose data it lacks to match "not", and without the cache takes all.
        left_out = set(found) - set(minions.matching(opts, "id:*", "grain"))
        found, why = sorted(set(found) - left_out), "the master has no data to match these by"
    if not found:
        raise GitsnapError(f"no accepted minion matches the target. {_hint(target, kind)}")
    names = sorted(left_out)[:_SHOWN] + ["..."] * (len(left_out) > _SHOWN)
    return found, [f"{why}, so they are left out: {', '.join(names)}"] if names else []


def _hint(target: Any, kind: str) -> str:
    if kind not in ("glob", "list", "pcre"):
        return "Check it, and that minion_data_cache is on and has the minions' data"
    return "For a list, add tgt_type=list" if kind == "glob" and "," in target else "Check it"
