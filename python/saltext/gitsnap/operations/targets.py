"""Resolves a runner's target to minions, once and on the master."""

from typing import Any

from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.operations import arguments
from saltext.gitsnap.salt_internals import minions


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
    found = minions.matching(opts, target, kind)
    if not found:
        hint = "Check it"
        if kind == "glob" and "," in target:
            hint = "For a list, add tgt_type=list"
        elif kind not in ("glob", "list", "pcre"):
            hint = "Check it, and that minion_data_cache is on and has the minions' data"
        raise GitsnapError(f"no accepted minion matches the target. {hint}")
    missing = sorted(set(target) - set(found)) if kind == "list" else []
    return found, [f"these are no accepted minions: {', '.join(missing)}"] * bool(missing)
