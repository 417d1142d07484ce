"""No secret of the config shows anywhere, whether fetches work or fail."""

import base64
import contextlib
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import system
from harness.bus import Bus
from harness.https import PROXIED_HOST, HttpsServer, Proxy
from harness.sshd import make_key

pytestmark = pytest.mark.once

# Each has characters that a URL must escape.
SECRETS = {
    name: f"{mark}/p@ss {mark[::-1]}"
    for name, mark in {
        "url": "Kq7vXw2Rt9",
        "token": "Hn4bZc8Jd3",
        "password": "Ym5sLf6Gp1",
        "pillar": "Tu3eWa9Nk7",
        "passphrase": "Bx8rQd2Vh6",
        "proxy": "Cz1jMg5Ps4",
    }.items()
}


def quoted(text):
    return urllib.parse.quote(text, safe="")


def spellings(secret):
    """Yield texts of which one is there if the secret is, however it was escaped or embedded."""
    yield from (secret[:10].encode(), secret[-10:].encode())
    for text in (secret, quoted(secret)):
        for offset in range(3):
            # The outer groups depend on what stands beside it.
            yield base64.b64encode(b"x" * offset + text.encode())[4:-4]


def found_in(content):
    content = content if isinstance(content, bytes) else str(content).encode()
    return [name for name in SECRETS if any(text in content for text in spellings(SECRETS[name]))]


def command_lines():
    return [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]


def environments(daemon):
    """What ps e shows to the master's user."""
    found = []
    for process in [daemon, *daemon.children(recursive=True)]:
        with contextlib.suppress(psutil.Error):
            found.append(process.environ())
    return found


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_the_search_finds_each_spelling(user):
    for name, secret in SECRETS.items():
        for text in (secret, quoted(secret), urllib.parse.quote_plus(secret)):
            assert found_in(f"https://{user}:{text}@host") == [name]
        for text in (secret, quoted(secret)):
            assert found_in(base64.b64encode(f"{user}:{text}".encode())) == [name]


class Remotes:
    """One remote for each secret, which is the only way into it."""

    def __init__(self, root, https, ssh, repo, closing):
        self.ssh, self.proxy = ssh, closing(Proxy(SECRETS["proxy"]))
        self.servers = {
            name: closing(HttpsServer(root, https.authority))
            for name in ("url", "token", "password", "pillar", "proxy")
        }
        for name, server in self.servers.items():
            server.password = SECRETS[name]
        self.servers["proxy"].password = None
        self.servers["token"].user, self.servers["token"].password = SECRETS["token"], ""
        key = make_key(root / "key", SECRETS["passphrase"], "-t ecdsa -m PEM")
        # The server's side of a fetch waits while the file hold exists.
        self.hold, self.held = root / "hold", root / "held"
        wait = f"while [ -e {self.hold} ]; do touch {self.held}; sleep 0.1; done"
        self.authorized = ssh.root / "authorized_keys"
        public = key.with_suffix(".pub").read_text()
        self.authorized.write_text(f'command="{wait}; eval $SSH_ORIGINAL_COMMAND" {public}')

        def url(name, login="", host="127.0.0.1"):
            return self.servers[name].url(repo, host).replace("://", f"://{login}")

        self.config = {
            "gitfs_remotes": [
                url("url", f"deploy:{quoted(SECRETS['url'])}@"),
                url("token", f"{quoted(SECRETS['token'])}@"),
                {url("password"): [{"user": "deploy"}, {"password": SECRETS["password"]}]},
                {ssh.url(repo): [{"privkey": str(key)}, {"passphrase": SECRETS["passphrase"]}]},
                {url("proxy", host=PROXIED_HOST): [{"proxy": self.proxy.url}]},
            ],
            "ext_pillar": [{"gitsnap": [url("pillar", f"deploy:{quoted(SECRETS['pillar'])}@")]}],
            "gitsnap_ca_file": str(https.ca_file),
        }

    @contextlib.contextmanager
    def holding(self):
        """Keep each fetch open, and yield a test of whether all have arrived."""
        gate, arrived = threading.Event(), set()
        for name, server in self.servers.items():
            server.on_request = lambda name=name: (arrived.add(name), gate.wait(120))
        self.hold.touch()
        try:
            yield lambda: arrived == set(self.servers) and self.held.exists()
        finally:
            gate.set()
            self.hold.unlink()

    def reject(self):
        for server in (*self.servers.values(), self.proxy):
            server.password = "another"
        self.authorized.write_text("")

    def vanish(self):
        for server in (*self.servers.values(), self.proxy):
            server.close()
        self.ssh.stop()


def test_no_secret_shows_anywhere(root, https, ssh, make_repo, make_master, make_minion, closing):
    repo = make_repo({"top.sls": "base:\n  '*': [data]\n", "data.sls": "a: test.nop"})
    remotes = Remotes(root, https, ssh, repo, closing)
    master = make_master(
        **remotes.config,
        fileserver_backend=["gitsnap"],
        fileserver_events=True,
        log_level="debug",
        log_level_logfile="debug",
    )
    minion = make_minion(master)
    master.start()
    bus = closing(Bus(master))
    minion.start()
    seen = {}

    def update(stage, result):
        seen[stage, "update"] = report = bus.gitsnap("update", fileserver=True, pillar=True)
        outcomes = [*report["fileserver"].values(), *report["pillar"].values()]
        assert [outcome["result"] for outcome in outcomes] == [result] * len(SECRETS), report

    def look(stage, *runners):
        for runner in runners:
            seen[stage, runner] = master.run(*runner.split())
            assert seen[stage, runner].stdout
        for job in ("state.apply", "pillar.items", "cp.list_master"):
            seen[stage, job] = bus.call(job)
        for path in (master.root / "cache").rglob("*"):
            with contextlib.suppress(OSError):  # a directory, or gone by now
                seen[stage, path] = bytes(path) + path.read_bytes()

    inspection = ["gitsnap.status", "gitsnap.doctor", "gitsnap.explain top.sls"]
    repo.push({"new": ""})
    with ThreadPoolExecutor(1) as pool:
        with remotes.holding() as all_arrived:
            updating = pool.submit(update, "working", "changed")
            system.wait_for(all_arrived, "every fetch to be open")
            seen["processes"] = command_lines()
            seen["environments"] = environments(master.daemon())
        updating.result()
    assert f"git-upload-pack '{repo.path}'" in str(seen["processes"]), "ssh was running"
    assert "SSH_ASKPASS" in str(seen["environments"])
    look("working", *inspection)
    assert seen["working", "pillar.items"] == {"a": "test.nop"}

    remotes.reject()
    update("rejected", "failed")
    bus.wait_for("salt/gitsnap/failing", kind="pillar")
    look("rejected", *inspection, "fileserver.update", "git_pillar.update")

    remotes.vanish()
    master.cache.rename(root / "lost")
    system.kill(*system.gitsnap_processes(root))
    update("nothing to serve", "failed")
    look("nothing to serve", "gitsnap.explain top.sls")
    assert "nothing to serve" in str(seen["nothing to serve", "cp.list_master"])

    seen["events"] = bus.seen("")
    for node in (master, minion):
        seen[node.role, "log"] = node.log() + (node.root / "console").read_text()
    assert "[DEBUG   ]" in master.log()
    assert "authentication failed" in master.log()
    assert [key for key in seen if str(key[-1]).endswith("manifest.json")]
    assert found_in((master.config_dir / "master").read_bytes()) == list(SECRETS)
    assert {where: names for where, what in seen.items() if (names := found_in(what))} == {}
