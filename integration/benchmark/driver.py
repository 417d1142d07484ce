"""What is timed. It runs in a peer's own process, through Salt's Fileserver and Pillar.

Each method returns its milliseconds and whether every answer was right, which is checked
after the clock has stopped.
"""

import contextlib
import gc
import hashlib
import itertools
import logging
import os
import time

import salt._logging
import salt.config
import salt.fileserver
import salt.pillar
import salt.runner
import salt.utils.ctx
import salt.utils.gitfs
from salt.utils.stringutils import to_bytes, to_str

from benchmark import workloads


class Driver:
    def __init__(self, config_file, minion):
        salt._logging.shutdown_temp_handler()
        logging.disable(logging.WARNING)
        self.opts, self.minion = salt.config.master_config(config_file), minion
        self.opts["__fs_update"] = True  # as in the master's update process
        self.set_environment(self.opts.pop("bench_environ", {}))
        self.request = {"opts": self.opts}
        self.fileserver = None
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(salt.utils.ctx.request_context(self.request))

    def set_environment(self, variables):
        os.environ.update(variables)
        if variables and self.opts.get("gitfs_provider") == "pygit2":
            settings = salt.utils.gitfs.pygit2.settings  # it reads none after its import
            settings.homedir = os.environ["HOME"]
            if ca_file := variables.get("GIT_SSL_CAINFO"):
                settings.ssl_cert_file = ca_file

    def start(self):
        self.fileserver = salt.fileserver.Fileserver(self.opts)
        self.fileserver.init()

    def become(self, minion):
        self.minion = minion

    def ask(self, method, **load):
        """Make a request as a master's worker does for a minion."""
        self.request["data"] = {"cmd": f"_{method}", "id": self.minion, **load}
        return getattr(self.fileserver, method)(self.request["data"])

    def download(self, path, env="base"):
        """Return a hash and two chunks, of which the second finds the end."""
        promised = self.ask("file_hash", path=path, saltenv=env)
        first = self.ask("serve_file", path=path, saltenv=env, loc=0)["data"]
        return promised, first, self.ask("serve_file", path=path, saltenv=env, loc=len(first))

    def highstate(self, shape, expected):
        with Clock() as clock:
            envs = [self.ask("file_envs")]
            lists = [self.ask("file_list", saltenv="base") for _ in range(20)]
            files = [
                (self.ask("file_hash", path=path, saltenv="base"), self.download(path))
                for path in expected
            ]
            # Last, so that the daemon's reading of the repeats is timed too.
            envs.append(self.ask("file_envs"))
        return clock.ms, (
            list(map(sorted, envs)) == [shape.envs()] * 2
            and lists == [shape.paths()] * 20
            and all(hash_of(hashed) == hash_of(download[0]) for hashed, download in files)
            and all(map(is_whole, (download for _, download in files), expected.values()))
        )

    def lists(self, shape, count=1):
        with Clock() as clock:
            lists = [self.ask("file_list", saltenv="base") for _ in range(count)]
        return clock.ms / count, lists == [shape.paths()] * count

    def look_ups(self, expected):
        """None stands for a path that is not there. The time is that of one look-up."""
        with Clock() as clock:
            hashes = [self.ask("file_hash", path=path, saltenv="base") for path in expected]
        right = [data and hashlib.sha256(data).hexdigest() for data in expected.values()]
        return clock.ms / len(expected), list(map(hash_of, hashes)) == right

    def tops(self, shape):
        with Clock() as clock:
            tops = [self.download("top.sls", env) for env in self.ask("file_envs")]
        is_right = all(is_whole(top, workloads.TOP) for top in tops)
        return clock.ms / len(tops), is_right and len(tops) == len(shape.envs())

    def read_every_env(self, shape):
        """List each environment, and read the files that it has of its own."""
        paths, is_right = shape.paths(), True
        own = [workloads.path(remote, shape.files - 1) for remote in range(shape.remotes)]
        with Clock() as clock:
            for env in shape.envs():
                is_right &= self.ask("file_list", saltenv=env) == paths
                for path in own:
                    data = workloads.content(path, 0 if env == "base" else env)
                    is_right &= is_whole(self.download(path, env), data)
        return clock.ms, is_right

    def update(self):
        self.request["data"] = {}
        with Clock() as clock:
            self.fileserver.update()
        return clock.ms, True

    def start_and_update(self, shape):
        """Do what the runner fileserver.update does."""
        with Clock() as clock:
            self.fileserver = salt.fileserver.Fileserver(self.opts)
            self.request["data"] = {}
            self.fileserver.update()
        return clock.ms, self.lists(shape)[1]

    def update_and_read(self, shape, path, data):
        """On a peer that has not started, this is a cold start."""
        with Clock() as clock:
            if not self.fileserver:
                self.start()
            self.request["data"] = {}
            self.fileserver.update()
            listed, download = self.ask("file_list", saltenv="base"), self.download(path)
        return clock.ms, listed == shape.paths() and is_whole(download, data)

    def update_one(self, url, path, data):
        self.request["data"] = {}
        with Clock() as clock:
            self.fileserver.update(remotes=[url])
            download = self.download(path)
        return clock.ms, is_whole(download, data)

    def hook_and_read(self, hook, path, data):
        """Send a forge's hook, and ask for the file until it is the new one."""
        wanted = hashlib.sha256(data).hexdigest()
        with Clock() as clock:
            status, _ = hook.send()
            deadline = time.monotonic() + 30
            while hash_of((download := self.download(path))[0]) != wanted:
                if time.monotonic() > deadline:
                    break
                time.sleep(0.001)
        return clock.ms, status == 202 and is_whole(download, data)

    def update_pillar(self):
        self.request["data"] = {}
        if any("git" in block for block in self.opts["ext_pillar"]):
            salt.runner.RunnerClient(self.opts).functions["git_pillar.update"]()

    def pillar(self, expected, pillarenv=None):
        self.request["data"] = {"cmd": "_pillar", "id": self.minion}
        grains = {"id": self.minion, "os": "Debian"}
        with Clock() as clock:
            compiler = salt.pillar.Pillar(self.opts, grains, self.minion, None, pillarenv=pillarenv)
            pillar = compiler.compile_pillar()
            compiler.destroy()
        return clock.ms, pillar == expected

    def hammer(self, expected, begin, end):
        """Download from begin to end. Return when each download began and how long it took."""
        downloads, is_right = [], True
        time.sleep(max(0, begin - time.monotonic()))
        for path, data in itertools.cycle(expected.items()):
            if (began := time.monotonic()) > end:
                return downloads, is_right
            download = self.download(path)
            downloads.append((began, time.monotonic() - began))
            is_right &= is_whole(download, data)
        return None


class Clock:
    def __enter__(self):
        gc.collect()  # of what came before
        self.began = time.perf_counter()
        return self

    def __exit__(self, *error):
        self.ms = (time.perf_counter() - self.began) * 1000


def hash_of(answer):
    """Stock gives bytes once it has cached a hash."""
    return to_str(answer["hsum"]) if answer else None


def is_whole(download, data):
    promised, first, last = download
    return (
        hash_of(promised) == hashlib.sha256(data).hexdigest()
        and to_bytes(first) == data
        and not last["data"]
    )


def serve(pipe, config_file, minion):
    driver = Driver(config_file, minion)
    with contextlib.suppress(EOFError):
        while True:
            method, args = pipe.recv()
            pipe.send(getattr(driver, method)(*args))
