"""Reads a runner's arguments, which Salt has already parsed as YAML."""

from typing import Any

import salt.utils.args

from saltext.gitsnap.errors import GitsnapError

_ID_DIGITS = 40


def names(value: Any) -> list[str]:
    """Take a list, or text with commas."""
    items = value if isinstance(value, list) else str("" if value is None else value).split(",")
    return [name for item in items if (name := str(item).strip())]


def as_typed(opts: Any, value: Any) -> str:
    """Undo YAML, to which the commit 0123456 is 123456, and the environment 1.10 is 1.1."""
    if value is None or isinstance(value, str):
        return (value or "").strip()
    # salt-run keeps its command line.
    words = {word.rpartition("=")[2] for word in opts.get("arg") or () if isinstance(word, str)}
    typed = [word for word in words if repr(salt.utils.args.yamlify_arg(word)) == repr(value)]
    if len(typed) == 1:
        return typed[0]
    if isinstance(value, int) and len(str(value)) == _ID_DIGITS:
        return str(value)
    raise GitsnapError(
        f"Salt has read an argument as {value!r}, which may not be what was typed. "
        "Put it in quotes, which from a shell is commit='\"0123456\"'"
    )


def all_as_typed(opts: Any, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [name for item in items for name in names(as_typed(opts, item))]


def number(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not str(value).isdecimal() or not least <= int(value) < 2**31:
        raise GitsnapError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """A mistyped test=Ture must not roll back, nor force=no force."""
    if value is not None and not isinstance(value, int):
        raise GitsnapError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def text(opts: Any, name: str, value: Any) -> str:
    """Take free text from salt-run's command line, since YAML cuts it at # and splits it at :."""
    words = [word for word in opts.get("arg") or () if isinstance(word, str)]
    for word in words:
        key, _, typed = word.partition("=")
        if key == name and value is not None and salt.utils.args.yamlify_arg(typed) == value:
            return typed
    return "" if value is None else str(value)
