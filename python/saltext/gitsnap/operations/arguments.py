"""Reads a runner's arguments, which Salt has already parsed as YAML."""

from typing import Any

from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import command_line

_ID_DIGITS = 40


def names(value: Any) -> list[str]:
    """Take a list, or text with commas."""
    items = value if isinstance(value, list) else str("" if value is None else value).split(",")
    return [str(item).strip() for item in items if str(item).strip()]


def as_typed(opts: Any, value: Any) -> str:
    """Undo YAML, to which the commit 0123456 is 123456, and the environment 1.10 is 1.1."""
    if value is None or isinstance(value, str):
        return (value or "").strip()
    typed = command_line.spellings(opts, value)
    if len(typed) == 1:
        return typed.pop()
    if isinstance(value, int) and len(str(value)) == _ID_DIGITS:
        return str(value)
    raise GitsnapError(
        f"Salt has read an argument as {value!r}, which may not be what was typed. "
        "Put it in quotes, which from a shell is commit='\"0123456\"'"
    )


def all_as_typed(opts: Any, value: Any) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [name for item in items for name in names(as_typed(opts, item))]


def given(opts: Any, name: str, value: Any) -> list[str]:
    """An unset variable in a script must not stand for all remotes, or for the present commit."""
    items = [] if value is None else value if isinstance(value, list) else [value]
    if not all(all_as_typed(opts, item) for item in items):
        raise GitsnapError(f"{name} is empty. Give it a value, or leave the argument out")
    return all_as_typed(opts, items)


def number(name: str, value: Any, *, least: int) -> int:
    if isinstance(value, bool) or not str(value).isdecimal() or not least <= int(value) < 2**31:
        raise GitsnapError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """A mistyped test=Ture must not roll back, nor force=no force."""
    if value is not None and not isinstance(value, int):
        raise GitsnapError(f"{name} must be True or False, not {value!r}")
    return bool(value)
