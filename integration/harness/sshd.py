"""OpenSSH's sshd, for the current user and one key."""

import getpass
import os
import shutil
import subprocess
from pathlib import Path

from harness.system import free_port, is_listening, wait_for


def make_key(path, passphrase="", options="-t ed25519"):
    command = ["ssh-keygen", "-q", *options.split(), "-N", passphrase, "-f", path]
    subprocess.run(command, check=True)
    return path


class SshServer:
    """Clients need key, and home as their HOME, whose known_hosts holds the host key."""

    def __init__(self, root):
        self.root = root
        self.port = free_port()
        self.user = getpass.getuser()
        self.home = root / "home"
        (self.home / ".ssh").mkdir(parents=True)
        self.key = make_key(root / "client key")
        self.authorize(self.key)
        self.host_keys = {
            kind: make_key(root / f"host_{kind}", options=f"-t {kind}")
            for kind in ("ed25519", "ecdsa")
        }
        self.known_hosts = self.home / ".ssh" / "known_hosts"
        self.known_hosts.write_text(self.host_line())
        host_keys = "".join(f"HostKey {path}\n" for path in self.host_keys.values())
        (root / "banner").write_text("A long legal notice, which must not bury an error.\n" * 200)
        (root / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\n"
            f"{host_keys}"
            f"AuthorizedKeysFile {root}/authorized_keys\n"
            f"SetEnv HOME={self.home}\n"  # keeps the user's own shell start-up files out
            f"Banner {root}/banner\n"
            "Subsystem sftp internal-sftp\n"  # for salt-ssh
            "AcceptEnv GIT_PROTOCOL\nMaxStartups 100\n"  # as a forge has them
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n"
        )
        self.start()

    def host_line(self, kind="ed25519"):
        return f"[127.0.0.1]:{self.port} {self.host_keys[kind].with_suffix('.pub').read_text()}"

    def authorize(self, key):
        with (self.root / "authorized_keys").open("a") as keys:
            keys.write(Path(f"{key}.pub").read_text())

    def url(self, repo):
        return f"ssh://{self.user}@127.0.0.1:{self.port}{repo.path}"

    def start(self):
        sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
        assert sshd, "the tests need sshd: run them with integration/run tests"
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        command = [sshd, "-D", "-f", self.root / "sshd_config", "-E", self.root / "sshd.log"]
        self._process = subprocess.Popen(command)
        wait_for(lambda: is_listening(self.port), f"sshd, which logs to {self.root}/sshd.log")

    def stop(self):
        self._process.terminate()
        self._process.wait()
