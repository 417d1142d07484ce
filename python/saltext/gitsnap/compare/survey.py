"""Reads all that one side serves, through Salt's own Fileserver and Pillar."""

import hashlib
import logging
import multiprocessing
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from saltext.gitsnap import options
from saltext.gitsnap.salt_internals import backends

FILES, PILLAR = "fileserver", "pillar"
ERRORS = "_errors"

_LOGIN = re.compile(r"(?<=://)\S*@")


@dataclass
class Scope:
    #: Empty for every environment.
    saltenvs: list[str]
    #: An empty name stands for a minion that sets none.
    pillarenvs: list[str]
    grains: dict[str, dict[str, Any]]


@dataclass
class Survey:
    #: Keyed by (FILES, saltenv, path) or (PILLAR, minion, pillarenv, key), then by aspect.
    facts: dict[tuple[str, ...], dict[str, Any]] = field(default_factory=dict)
    #: Why a half could not be read.
    failures: dict[str, str] = field(default_factory=dict)
    #: What stock logged of its config and its fetches.
    log: list[str] = field(default_factory=list)


def take(opts: Any, scope: Scope) -> Survey:
    """Work in a child, since stock keeps one config for each process and may crash."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(_take(opts, scope)))
    child.start()
    sender.close()
    try:
        survey: Survey = receiver.recv()
    except EOFError:
        survey = Survey(failures=dict.fromkeys((FILES, PILLAR), "its process died"))
    child.join()
    return survey


class _StockLog(logging.Handler):
    """Drops all else. Stock logs URLs with their passwords, and a failed template its values."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__(logging.ERROR)
        self._lines = lines

    def emit(self, record: logging.LogRecord) -> None:
        line = _LOGIN.sub("***@", record.getMessage())
        is_cause = record.levelno == logging.CRITICAL or "fetch" in line.lower()
        if record.name == backends.STOCK_LOGGER and is_cause and line not in self._lines:
            self._lines.append(line)


def _take(opts: Any, scope: Scope) -> Survey:
    survey = Survey()
    logging.getLogger().handlers = [_StockLog(survey.log)]
    for half, read in ((FILES, _files), (PILLAR, _pillar)):
        try:
            survey.facts.update(dict(read(opts, scope)))
        except Exception as error:
            survey.failures[half] = _LOGIN.sub("***@", str(error) or type(error).__name__)
    return survey


def _files(opts: Any, scope: Scope) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    for name in {"gitfs", options.BACKEND}.intersection(opts["fileserver_backend"]):
        for env, path, aspects in backends.walk(opts, name, scope.saltenvs):
            yield (FILES, env, path), aspects


def _pillar(opts: Any, scope: Scope) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if not opts["ext_pillar"]:
        return
    if "git" in opts["ext_pillar"][0]:
        backends.check_stock_pillar(opts)
    for minion, grains in scope.grains.items():
        for env in scope.pillarenvs:
            data = backends.pillar(opts, grains, minion, env or None)
            if errors := data.pop(ERRORS, None):
                yield (PILLAR, minion, env, ERRORS), {"kind": "key", "count": len(errors)}
            for key, value in _leaves(options.plain(data)):
                digest = hashlib.sha256(repr(value).encode()).digest()
                yield (PILLAR, minion, env, key), {"kind": "key", "value": digest}


def _leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}:")
        else:
            yield f"{prefix}{key}", value
