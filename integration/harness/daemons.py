"""A salt-master and a salt-minion, each under a directory of its own."""

import contextlib
import getpass
import json
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import salt.client
import salt.config
import salt.utils.args
import yaml

from harness import system


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def data(self):
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"not JSON:\n{self.stdout}\n{self.stderr}") from None


class _Node:
    role: str
    #: Seconds that it gets to stop by itself. Nothing depends on how a minion ends.
    grace = 0

    def __init__(self, root, config, env):
        self.root = Path(root)
        self.config_dir = self.root / "etc"
        self.env = {**os.environ, **{name: str(value) for name, value in (env or {}).items()}}
        self.process = None
        self.programs = Path(sys.executable).parent
        #: Arguments for subprocess that make its commands another user's.
        self.as_user = {}
        self.config = {
            "root_dir": str(self.root),
            "user": getpass.getuser(),
            "cachedir": "cache",
            "sock_dir": "sock",
            "pki_dir": "pki",
            "log_file": "log",
            "pidfile": "pid",
            "enable_fqdns_grains": False,
            **config,
        }
        self.write_config(self.config_dir)

    def write_config(self, directory, **changes):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / self.role).write_text(yaml.safe_dump(self.config | changes))
        return directory

    def _command(self, program, config_dir=None):
        return [self.programs / program, "-c", config_dir or self.config_dir]

    def cli(self, program, *args, config_dir=None):
        done = subprocess.run(
            [*self._command(program, config_dir), *args],
            env=self.env,
            cwd=self.root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
            **self.as_user,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    def launch(self, *args):
        with (self.root / "console").open("a") as console:
            self.process = psutil.Popen(
                [*self._command(f"salt-{self.role}"), *args],
                env=self.env,
                cwd=self.root,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def wait_for(self, condition, what):
        def check():
            assert self.process.poll() is None, (self.root / "console").read_text()
            return condition()

        return system.wait_for(check, what)

    def wait_until_gitsnap_is_gone(self):
        system.wait_for(lambda: not system.gitsnap_processes(self.root), "gitsnap to exit", 60)

    def log(self):
        path = self.root / "log"
        return path.read_text() if path.exists() else ""

    def stop(self):
        """Stop it as an init system would, and leave gitsnap to notice."""
        if self.process is None:
            return
        process, self.process = self.process, None
        if process.poll() is None:
            process.terminate()
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(self.grace)
        # Salt's stragglers. The daemon is in no such group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        # Or the next minion takes this one's zombie for a running instance.
        (self.root / "process_responsibility_pid").unlink(missing_ok=True)

    def close(self):
        if self.process is not None and self.process.poll() is None:
            # An orderly stop takes seconds, and shows nothing here.
            system.kill(self.process, *self.process.children(recursive=True))
        self.stop()
        # Or its successor takes any process that gets that id for a running instance.
        (self.root / "pid").unlink(missing_ok=True)
        system.kill(*system.gitsnap_processes(self.root))


class Master(_Node):
    role = "master"
    grace = 20

    def __init__(self, root, config, env=None):
        defaults = {
            "interface": "127.0.0.1",
            "publish_port": system.free_port(),
            "ret_port": system.free_port(),
            "worker_threads": 3,
            "auto_accept": True,
            # Or each worker and each salt-run collects them anew.
            "grains_cache": True,
            "grains_cache_expiration": 86400,
            "file_roots": {"base": []},
            "pillar_roots": {"base": []},
        }
        super().__init__(root, defaults | config, env)
        self.cache = self.root / "cache" / "gitsnap"

    def start(self):
        self.launch()
        port, host = self.config["ret_port"], self.config["interface"]
        self.wait_for(lambda: system.is_listening(port, host), "the master")

    def run(self, *args, config_dir=None):
        # salt-run counts on a master to have made this.
        (self.root / "cache" / "proc").mkdir(parents=True, exist_ok=True)
        with self._event_sink():
            return self.cli("salt-run", "--out=json", *args, config_dir=config_dir)

    @contextlib.contextmanager
    def _event_sink(self):
        """With no master to take its two events, salt-run spins for a second on each."""
        path = self.root / "sock" / "master_event_pull.ipc"
        if self.process is not None or path.exists():
            yield
            return
        path.parent.mkdir(exist_ok=True)
        with socket.socket(socket.AF_UNIX) as sink:
            sink.bind(str(path))
            sink.listen()
            try:
                yield
            finally:
                path.unlink()

    def daemon(self):
        return system.gitsnap_daemon(self.root)

    def cpu_seconds(self):
        """Return what all its processes have used, with gitsnap's."""
        return system.cpu_seconds(self.process, *filter(None, [self.daemon()]), *self.relays())

    def relays(self):
        return [
            process
            for process in psutil.process_iter(["cmdline", "cwd"])
            if "relay.main" in " ".join(process.info["cmdline"] or ())
            and process.info["cwd"] == str(self.root / "sock")
        ]


class Minion(_Node):
    role = "minion"

    def __init__(self, root, master, name="minion", keysize=1024):
        config = {
            "pillar_mask_output": False,
            "id": name,
            "master": "127.0.0.1",
            "master_port": master.config["ret_port"],
            "acceptance_wait_time": 1,
            "random_reauth_delay": 0,
            # Salt 3008 checks its key anew for each connection, which is slow at 2048 bits.
            "keysize": keysize,
        }
        super().__init__(root, config, None)
        self.master = master

    def start(self):
        self.launch()
        self.wait_for((self.root / "pki" / "minion_master.pub").exists, "the minion to sign in")
        with self._client() as client:
            self.wait_for(lambda: self._publish(client, 1, "test.ping"), "the minion")

    def _client(self):
        """What the salt command uses, without the second that the command takes to start."""
        opts = salt.config.master_config(str(self.master.config_dir / "master"))
        return salt.client.get_local_client(mopts=opts)

    def _publish(self, client, patience, fun, *args):
        name = self.config["id"]
        job = client.run_job(name, fun, salt.utils.args.parse_input(args), listen=True, timeout=60)
        return job and client.event.get_event(patience, f"salt/job/{job['jid']}/ret/{name}")

    def call(self, *args):
        """Publish a job from the master, and return what this minion answers."""
        with self._client() as client:
            answer = self._publish(client, 120, *args)
        assert answer, f"no answer to {args}"
        return answer["return"]


class Masterless(_Node):
    role = "minion"

    def __init__(self, root, config):
        defaults = {"id": "solo", "master": "127.0.0.1", "file_client": "local"}
        super().__init__(root, defaults | {"pillar_mask_output": False} | config, None)

    def call(self, *args):
        return self.cli("salt-call", "--local", "--out=json", *args).data["local"]


def succeeded(state_run):
    """Report whether a state function ran states, and all of them succeeded."""
    return (
        isinstance(state_run, dict)
        and bool(state_run)
        and all(isinstance(state, dict) and state["result"] for state in state_run.values())
    )
