"""The backends that take turns, each in a process and a cache of its own."""

import collections
import contextlib
import itertools
import multiprocessing
import shutil
import time
from pathlib import Path

from benchmark import driver
from benchmark.results import NULL, OURS, STOCK
from harness.daemons import Master

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["benchmark.driver"])


def file_config(name, site, base_url=None):
    if name == NULL:
        dirs = [str(Path(__file__).parent / "null")]
        return {
            "fileserver_backend": ["null"],
            "fileserver_dirs": dirs,
            "null_site": site.constants(),
        }
    if name == "roots":
        return {"fileserver_backend": ["roots"], "file_roots": site.file_roots()}
    # No poll is to fall into another peer's turn.
    config = {"gitfs_remotes": site.urls(base_url), "gitfs_update_interval": 86400}
    if name == OURS:
        return {"fileserver_backend": ["gitsnap"], **config}
    return {"fileserver_backend": ["gitfs"], "gitfs_provider": name.lower(), **config}


class Peer:
    def __init__(self, bench, name, master, minion="minion"):
        self.bench, self.name, self.master = bench, name, master
        self._pipe, theirs = _processes.Pipe()
        arguments = [theirs, str(master.config_dir / "master"), minion]
        self._process = _processes.Process(target=driver.serve, args=arguments, daemon=True)
        self._process.start()
        theirs.close()

    def send(self, method, *args):
        self._pipe.send((method, args))

    def call(self, method, *args):
        self.send(method, *args)
        return self._pipe.recv()

    def receive_checked(self):
        figure, is_right = self._pipe.recv()
        self.bench.check(self.name, is_right)
        return figure

    def time(self, method, *args):
        self.send(method, *args)
        return self.receive_checked()

    def close(self):
        self._process.kill()
        self._process.join()


class Bench:
    """One run's scratch space, patience and count of wrong answers."""

    def __init__(self, root, *, is_quick):
        self.root, self.is_quick = root, is_quick
        self.stock = STOCK[:1] if is_quick else STOCK
        self.checked, self.wrong = collections.Counter(), collections.Counter()
        self._numbers = itertools.count()

    def check(self, name, is_right):
        if name != NULL:
            self.checked[name] += 1
            self.wrong[name] += not is_right

    @contextlib.contextmanager
    def directory(self):
        path = self.root / str(next(self._numbers))
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path)

    @contextlib.contextmanager
    def master(self, config):
        with self.directory() as root, contextlib.closing(Master(root, config)) as master:
            yield master

    @contextlib.contextmanager
    def peer(self, name, config):
        with self.master(config) as master, contextlib.closing(Peer(self, name, master)) as peer:
            yield peer

    @contextlib.contextmanager
    def peers(self, configs):
        """Start one for each name, with everything fetched."""
        with contextlib.ExitStack() as stack:
            peers = {name: stack.enter_context(self.peer(name, c)) for name, c in configs.items()}
            for peer in peers.values():
                peer.call("start")
                peer.call("update")
            yield peers

    def turns(self, names, measure, rounds=15, seconds=4, before=None):
        """Give each name a turn in every round, until it has had its seconds."""
        if self.is_quick:
            rounds, seconds = min(rounds, 3), 0.5
        samples, spent = {name: [] for name in names}, collections.Counter()
        for number in range(rounds):
            if before:
                before()
            waiting = [name for name in names if spent[name] < seconds]
            for name in waiting[:: -1 if number % 2 else 1]:
                began = time.monotonic()
                samples[name].append(measure(name))
                spent[name] += time.monotonic() - began
        return samples
