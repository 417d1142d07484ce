"""The requests of state runs and syncs, in the order in which a Salt 3008 minion makes them.

It reads a top file of globs and plain YAML SLS files, all in base, and changes nothing on disk.
integration/test_swarm.py compares the order with a real minion's.
"""

import fnmatch
import hashlib
from typing import NamedTuple

import yaml

from harness.swarm.wire import JobError

# sync_all lists all files once for each kind of module. _modules is the third of 18.
_LISTS_BEFORE_MODULES, _LISTS_AFTER_MODULES = 2, 15


class File(NamedTuple):
    path: str
    content: bytes
    #: Each hash that the master gave for it.
    hashes: list


class Work:
    """What one job asks of the master."""

    def __init__(self, minion, job, channel):
        self._minion, self._job, self._channel = minion, job, channel

    async def highstate(self):
        await self._channel.ask("_master_opts")
        await self.pillar()
        names = await self._top()
        await self._sync_all()
        await self._list()
        states = {}
        for name in names:
            states |= _parse(await self._fetch(f"{name.replace('.', '/')}.sls"))
        for name, state in states.items():
            await self._apply(name, state)
        return {name: {"result": True, "changes": {}, "comment": ""} for name in states}

    async def sync_all(self):
        await self._channel.ask("_master_opts")
        await self._top()
        return {"modules": await self._sync_all()}

    async def pillar(self):
        grains = {"id": self._minion.name, "os": "Debian"}
        pillar = await self._channel.ask(
            "_pillar", grains=grains, saltenv=None, pillarenv=None, ver="2"
        )
        if "_errors" in pillar:
            raise self._channel.refusal(f"_pillar: {pillar['_errors']}")
        self._job.pillars.append(pillar)

    async def _apply(self, name, state):
        match name, state:
            case _, {"file.managed": arguments}:
                (source,) = (argument["source"] for argument in arguments if "source" in argument)
                path = source.removeprefix("salt://")
                await self._fetch(path, await self._hash(path))
            case "saltutil.sync_modules", {"module.run": _}:
                await self._channel.ask("_master_opts")
                await self._top()
                await self._sync("_modules/")
            case "pillar.items", {"module.run": _}:
                await self.pillar()
            case _:
                raise JobError(f"a light minion cannot run the state {name}")

    async def _top(self):
        await self._channel.ask("_file_envs")
        top = _parse(await self._fetch("top.sls"))["base"]
        name = self._minion.name
        await self._channel.ask("_master_tops", opts={"id": name, "grains": {"id": name}})
        return [sls for glob, names in top.items() if fnmatch.fnmatch(name, glob) for sls in names]

    async def _sync_all(self):
        for _ in range(_LISTS_BEFORE_MODULES):
            await self._sync(None)
        synced = await self._sync("_modules/")
        for _ in range(_LISTS_AFTER_MODULES):
            await self._sync(None)
        return synced

    async def _sync(self, directory):
        """Salt swallows any error here, and goes on with the modules that it had."""
        modules = self._minion.modules
        try:
            paths = [
                path for path in await self._list() if directory and path.startswith(directory)
            ]
            for path in paths:
                await self._fetch(path)
                modules[path] = self._job.files[-1]
        except JobError:
            if directory:
                self._job.files += modules.values()
            return []
        return paths

    async def _list(self):
        paths = await self._channel.ask("_file_list", saltenv="base", prefix="")
        if refused := [path for path in paths if not isinstance(path, str)]:
            raise self._channel.refusal(f"_file_list: {refused[0]}")
        self._job.lists.append(paths)
        return paths

    async def _hash(self, path):
        if not (reply := await self._channel.ask("_file_hash", path=path, saltenv="base")):
            raise JobError(f"the master has no {path}")
        if reply["hsum"].startswith("gitsnap"):
            # A minion sees only a hash that differs from its own, and asks for the file.
            self._channel.refusal(f"_file_hash {path}: {reply['hsum']}")
        return reply["hsum"]

    async def _fetch(self, path, *earlier_hashes):
        promised, content = await self._hash(path), self._minion.cache.get(path)
        if content is None or hashlib.sha256(content).hexdigest() != promised:
            content = self._minion.cache[path] = await self._download(path)
        self._job.files.append(File(path, content, [*earlier_hashes, promised]))
        return content

    async def _download(self, path):
        content = b""
        while True:
            chunk = await self._channel.ask(
                "_serve_file", path=path, saltenv="base", loc=len(content)
            )
            if not chunk:
                raise JobError(f"the master failed to serve {path} at {len(content)}")
            data = chunk["data"].encode() if isinstance(chunk["data"], str) else chunk["data"]
            if chunk.get("gzip"):
                raise self._channel.refusal(f"_serve_file {path} {len(content)}: {data!r}")
            if not data:
                return content
            content += data


def _parse(content):
    try:
        parsed = yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except yaml.YAMLError:
        parsed = None
    if not isinstance(parsed, dict):
        raise JobError(f"this is no top file or SLS: {content!r}")
    return parsed
