"""Lets the relay log and sync as the master does. Pinned by test_runs.py and test_modules.py."""

import logging
import logging.handlers
from typing import Any

import salt._logging
import salt.utils.extmods


def log_options() -> Any:
    return salt._logging.get_logging_options_dict()


def set_up_logging(options: Any) -> None:
    salt._logging.set_logging_options_dict(options)
    salt._logging.setup_logging()


def sync_modules(opts: Any, kind: str, envs: list[str]) -> tuple[list[str], list[str]]:
    """Return what changed and the errors, which Salt only logs."""
    errors = logging.handlers.BufferingHandler(capacity=2**31)
    errors.setLevel(logging.ERROR)
    logger = logging.getLogger(salt.utils.extmods.__name__)
    logger.addHandler(errors)
    try:
        changed = salt.utils.extmods.sync(opts, kind, saltenv=envs)[0]
    finally:
        logger.removeHandler(errors)
    return changed, [record.getMessage() for record in errors.buffer]
