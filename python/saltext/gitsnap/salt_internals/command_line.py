"""Recovers what was typed after salt-run, which parses it as YAML. Pinned by test_rollback.py."""

from typing import Any

import salt.utils.args


def spellings(opts: Any, value: Any) -> set[str]:
    """Return the words that Salt would have read as this value."""
    words = {word.rpartition("=")[2] for word in _words(opts)}
    return {word for word in words if repr(salt.utils.args.yamlify_arg(word)) == repr(value)}


def text(opts: Any, name: str, value: Any) -> str:
    """Return an argument of free text, which YAML cuts at # and splits at :."""
    for word in _words(opts):
        key, _, typed = word.partition("=")
        if key == name and value is not None and salt.utils.args.yamlify_arg(typed) == value:
            return typed
    return "" if value is None else str(value)


def _words(opts: Any) -> list[str]:
    return [word for word in opts.get("arg") or () if isinstance(word, str)]
