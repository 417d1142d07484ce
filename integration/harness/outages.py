"""A minion with something to lose, and each way in which its master can have nothing to serve."""

import contextlib
import shutil

from harness import system
from harness.bus import Bus
from harness.daemons import Master, Minion, succeeded
from harness.repo import Repo
from saltext.gitsnap.client import launcher

CHUNK = 1024

APP = """
TARGET/motd:
  file.managed: [source: 'salt://motd', makedirs: True]
TARGET/conf:
  file.recurse: [source: 'salt://conf', clean: True]
"""
# A backend with one file. Salt asks it before gitsnap for each chunk, so it can hold one up,
# and it can make the binary executable again at the next request for a list.
GATE = """
import hashlib, os, time
from saltext.gitsnap.salt_internals import request

def envs():
    return []

def file_list(load):
    if os.path.exists("ROOT/soon-back"):
        os.remove("ROOT/soon-back")
        os.chmod("ROOT/install/saltext/gitsnap/bin/gitsnap", 0o755)
    return ["early"]

def find_file(path, saltenv, **query):
    while request.download().get("offset") and os.path.exists("ROOT/hold") and path not in SMALL:
        open("ROOT/held", "w").close()
        time.sleep(0.05)
    return dict.fromkeys(["path", "rel"], path if path == "early" else "")

def file_hash(load, fnd):
    return {"hsum": hashlib.sha256(b"early").hexdigest(), "hash_type": "sha256"}

def serve_file(load, fnd):
    return {"data": b"early"[load["loc"]:], "dest": "early"}

SMALL = ("top.sls", "app.sls")
"""


class Site:
    """The minion has one version, and the master a newer one in which every file differs.

    There is no pillar, so only the fileserver's answers can fail a run.
    """

    def __init__(self, root, stack):
        self.root = root
        self.target = root / "target"
        self.repo = Repo(root / "states.git")
        self.push("old")
        # Were gitsnap to fall silent, roots would supply a highstate, a motd and an empty conf.
        (root / "roots" / "conf").mkdir(parents=True)
        (root / "roots" / "motd").write_text("from roots\n")
        (root / "roots" / "top.sls").write_text("base:\n  '*': [idle]\n")
        (root / "roots" / "idle.sls").write_text("idle: test.nop\n")
        (root / "more" / "fileserver").mkdir(parents=True)
        (root / "more" / "fileserver" / "gate.py").write_text(GATE.replace("ROOT", str(root)))
        # An install of its own, whose binary can be taken away.
        shutil.copytree(launcher.BINARY.parents[2], root / "install" / "saltext")
        self.binary = root / "install" / "saltext" / "gitsnap" / "bin" / "gitsnap"

        self.config = {
            "fileserver_backend": ["gate", "gitsnap", "roots"],
            "module_dirs": [str(root / "more")],
            "file_roots": {"base": [str(root / "roots")]},
            "gitfs_remotes": [self.repo.url],
            "gitfs_update_interval": 3600,
            "file_buffer_size": CHUNK,
            "worker_threads": 1,
        }
        env = {"PYTHONPATH": root / "install"}
        master = Master(root / "master", self.config, env)
        self.master = stack.enter_context(contextlib.closing(master))
        self.minion = stack.enter_context(contextlib.closing(Minion(root / "minion", self.master)))
        self._running = stack.enter_context(contextlib.ExitStack())
        self.start()
        assert succeeded(self.bus.call("state.apply"))
        self.deployed = self.on_minion()
        assert sorted(self.deployed) == ["a.conf", "b.conf", "greeter.py", "motd", "other.py"]
        self.push("new")
        self.bus.update()

    def push(self, version):
        names = [
            "motd",
            "conf/a.conf",
            "conf/sub/b.conf",
            "_modules/greeter.py",
            "_states/other.py",
        ]
        files = dict.fromkeys(names, f"# {version}\n" * (CHUNK // 2))
        files["top.sls"] = "base:\n  '*': [app]\n"
        files["app.sls"] = APP.replace("TARGET", str(self.target))
        self.repo.replace(files)

    def start(self):
        self.master.start()
        self.minion.start()
        self.bus = self._running.enter_context(contextlib.closing(Bus(self.master)))

    def restart(self, **changes):
        self._running.close()
        self.minion.close()
        self.master.close()
        self.master.write_config(self.master.config_dir, **changes)
        self.start()

    def on_minion(self):
        paths = [*self.target.rglob("*"), *self.minion.root.glob("**/extmods/*/*.py")]
        return {path.name: path.read_text() for path in paths if path.is_file()}

    def kill_daemon(self):
        system.kill(*system.gitsnap_processes(self.root))

    @contextlib.contextmanager
    def second_chunk_held(self, begin):
        """Yield what begin returns, once its job waits for the second chunk of a file."""
        hold, held = self.root / "hold", self.root / "held"
        held.unlink(missing_ok=True)
        hold.touch()
        try:
            job = begin()
            system.wait_for(held.exists, "the request for a second chunk")
            yield job
        finally:
            hold.unlink()

    def refuse_once(self):
        """Leave gitsnap unable to answer, until the next request for a list."""
        self.binary.chmod(0o644)
        (self.root / "soon-back").touch()
        self.kill_daemon()


class Outage:
    """Lasts from its creation until close."""

    #: What the master's log must say.
    cause: str

    def __init__(self, site):
        self.site = site
        self._log_start = len(site.master.log())
        self.begin()

    def begin(self):
        raise NotImplementedError

    def end(self):
        raise NotImplementedError

    def close(self):
        self.end()
        assert "conf/a.conf" in self.site.bus.call("cp.list_master"), "it recovers"

    def in_force(self):
        return contextlib.nullcontext()

    def call(self, *args, **kwargs):
        return self.site.bus.call(*args, **kwargs)

    def is_logged(self):
        lines = self.site.master.log()[self._log_start :].splitlines()
        return any("refusing environment 'base': " in line and self.cause in line for line in lines)


class BinaryMissing(Outage):
    cause = "bin/gitsnap: No such file or directory. Reinstall saltext.gitsnap"

    def begin(self):
        # A start in flight would follow a rename, and leave a daemon that kill_daemon cannot find.
        (self.site.root / "binary").hardlink_to(self.site.binary)
        self.site.binary.unlink()
        self.site.kill_daemon()

    def end(self):
        (self.site.root / "binary").rename(self.site.binary)


class DaemonUnstartable(Outage):
    cause = "daemon.lock: is a directory"

    def begin(self):
        (self._lock,) = self.site.master.cache.glob("*/daemon.lock")
        self._lock.unlink()
        self._lock.mkdir()
        self.site.kill_daemon()

    def end(self):
        self._lock.rmdir()


class NeverFetched(Outage):
    cause = "nothing to serve"

    def begin(self):
        self.site.repo.path.rename(self.site.root / "hidden")
        self.site.master.cache.rename(self.site.root / "lost")

    def end(self):
        (self.site.root / "hidden").rename(self.site.repo.path)
        self.site.bus.update()

    def is_logged(self):
        named = f"refusing environment 'base': remote {self.site.repo.url}: "
        return super().is_logged() and named in self.site.master.log()


class BetweenChunks(Outage):
    """Each job finds all well, until it has had the first chunk of a file."""

    cause = BinaryMissing.cause

    def begin(self):
        pass

    def end(self):
        pass

    def in_force(self):
        return contextlib.closing(BinaryMissing(self.site))

    def call(self, *args, **kwargs):
        bus = self.site.bus
        with contextlib.ExitStack() as stack:
            with self.site.second_chunk_held(lambda: bus.publish(*args, **kwargs)) as jid:
                stack.enter_context(self.in_force())
            return bus.result(jid)


class BadConfig(Outage):
    cause = 'unknown option "mountpont". Did you mean "mountpoint"?'

    def begin(self):
        entry = {self.site.repo.url: [{"mountpont": "x"}]}
        self.site.restart(gitfs_remotes=[entry], fileserver_verify_config=False)

    def close(self):
        """Only another restart would end it, so it comes last."""


ALL = [BinaryMissing, DaemonUnstartable, NeverFetched, BetweenChunks, BadConfig]
