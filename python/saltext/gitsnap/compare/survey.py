"""Reads all that one side serves, through Salt's own Fileserver and Pillar."""

import copy
import hashlib
import logging
import multiprocessing
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import salt.fileserver
import salt.pillar
import salt.utils.gitfs
from salt.utils.stringutils import to_unicode

from saltext.gitsnap import options
from saltext.gitsnap.errors import GitsnapError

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
        if record.name == salt.utils.gitfs.__name__ and is_cause and line not in self._lines:
            self._lines.append(line)


def _take(opts: Any, scope: Scope) -> Survey:
    survey = Survey()
    logging.getLogger().handlers = [_StockLog(survey.log)]
    salt.utils.gitfs.GitFS.instance_map.clear()
    for half, read in ((FILES, _files), (PILLAR, _pillar)):
        try:
            survey.facts.update(dict(read(opts, scope)))
        except Exception as error:
            survey.failures[half] = _LOGIN.sub("***@", str(error) or type(error).__name__)
    return survey


def _files(opts: Any, scope: Scope) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    names = [name for name in ("gitfs", options.BACKEND) if name in opts["fileserver_backend"]]
    if not names:
        return
    fileserver = salt.fileserver.Fileserver(opts)
    if not fileserver.backends(names):
        raise GitsnapError(f"the {names[0]} backend does not load")
    if names == ["gitfs"] and not os.path.exists(os.path.join(opts["cachedir"], "gitfs/envs.p")):
        fileserver.update(back=names)
    envs = set(map(str, fileserver.envs()))
    for env in scope.saltenvs or sorted(envs):
        load = {"saltenv": env, "fsbackend": names}
        found: dict[str, dict[str, Any]] = {"": {"kind": "environment"}} if env in envs else {}
        paths = fileserver.file_list(dict(load))
        for path in fileserver.dir_list(dict(load)):
            found[path] = {"kind": "directory"}
        for path in paths:
            found[path] = {"kind": "file", **_content(fileserver, names[0], env, path)}
        for path, target in fileserver.symlink_list(dict(load)).items():
            found.setdefault(path, {})["link"] = os.fsdecode(target)
        yield from (((FILES, env, path), aspects) for path, aspects in found.items())


def _content(fileserver: Any, backend: str, env: str, path: str) -> dict[str, Any]:
    found = fileserver.servers[f"{backend}.find_file"](path, env)
    if not found["path"]:
        return {}
    digest = fileserver.servers[f"{backend}.file_hash"]({"path": path, "saltenv": env}, found)
    return {"content": to_unicode(digest["hsum"]), "mode": found.get("stat", [None])[0]}


def _pillar(opts: Any, scope: Scope) -> Iterator[tuple[tuple[str, ...], dict[str, Any]]]:
    if not opts["ext_pillar"]:
        return
    if "git" in opts["ext_pillar"][0]:
        # Without a provider this raises, where a compile would be empty.
        salt.utils.gitfs.GitPillar(opts, init_remotes=False)
    for minion, grains in scope.grains.items():
        for env in scope.pillarenvs:
            compiler = salt.pillar.Pillar(
                copy.deepcopy(opts), grains, minion, env or None, pillarenv=env or None
            )
            data = dict(compiler.compile_pillar())
            compiler.destroy()
            if data.pop(ERRORS, None):
                yield (PILLAR, minion, env, ERRORS), {"kind": "key"}
            for key, value in _leaves(options.plain(data)):
                digest = hashlib.sha256(repr(value).encode()).digest()
                yield (PILLAR, minion, env, key), {"kind": "key", "value": digest}


def _leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}:")
        else:
            yield f"{prefix}{key}", value
