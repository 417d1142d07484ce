"""ssh remotes, against a real sshd."""

import os
import subprocess

import pytest

from harness import system
from harness.sshd import SshServer, make_key

pytestmark = pytest.mark.once


@pytest.fixture
def repo(make_repo):
    return make_repo({"a": "1"})


@pytest.mark.parametrize(
    ("options", "passphrase"),
    [
        ("-t ed25519", ""),
        ("-t ecdsa", "open sesame"),
        ("-t ecdsa -m PEM", ""),
        ("-t rsa -b 2048", ""),
        ("-t rsa -b 2048 -m PEM", "open sesame"),
        ("-t rsa -b 2048 -m PKCS8", "open sesame"),
    ],
)
def test_keys(ssh, repo, serve, options, passphrase):
    key = make_key(ssh.root / "key", passphrase, options)
    ssh.authorize(key)
    login = [{"privkey": str(key)}, {"pubkey": f"{key}.pub"}, {"passphrase": passphrase}]
    salt = serve({ssh.url(repo): login})
    assert salt.read("a") == b"1"

    repo.push({"a": "2"})
    salt.fileserver.update()

    assert salt.read("a") == b"2"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda key: key.chmod(0o644),
        lambda key: key.write_bytes(key.read_bytes().rstrip()),
        lambda key: key.write_bytes(key.read_bytes().replace(b"\n", b"\r\n")),
    ],
    ids=["readable", "no last newline", "crlf"],
)
def test_a_key_that_ssh_itself_refuses(ssh, repo, serve, spoil):
    spoil(ssh.key)

    assert serve(ssh.url(repo), gitfs_privkey=str(ssh.key)).read("a") == b"1"


def test_the_agent(ssh, repo, serve, monkeypatch):
    socket = ssh.root / "agent"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            system.wait_for(socket.exists, "the agent")
            subprocess.run(["ssh-add", "-q", ssh.key], check=True)

            assert serve(ssh.url(repo)).read("a") == b"1"
        finally:
            agent.terminate()


def test_an_alias_behind_a_jump_host_whose_key_is_checked_too(root, ssh, repo, serve):
    jump = SshServer(root / "jump")
    (ssh.home / ".ssh" / "config").write_text(
        f"StrictHostKeyChecking no\nHostName 127.0.0.1\nUser {ssh.user}\n"
        f'Host forge\n Port {ssh.port}\n IdentityFile "{ssh.key}"\n ProxyJump gate\n'
        f'Host gate\n Port {jump.port}\n IdentityFile "{jump.key}"\n'
    )
    try:
        salt = serve(f"forge:{repo.path}")
        assert "host key is not known" in salt.refusal()

        ssh.known_hosts.write_text(ssh.host_line() + jump.host_line())
        salt.fileserver.update()
    finally:
        jump.stop()

    assert salt.read("a") == b"1"
    assert "Accepted publickey" in (jump.root / "sshd.log").read_text()


def test_a_hashed_known_hosts_with_only_the_servers_second_key(ssh, repo, serve):
    ssh.known_hosts.write_text(ssh.host_line("ecdsa"))
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", ssh.known_hosts], check=True)
    assert "127.0.0.1" not in ssh.known_hosts.read_text()

    assert serve(ssh.url(repo), gitfs_privkey=str(ssh.key)).read("a") == b"1"


def test_without_home(ssh, repo, serve, monkeypatch):
    """The account's own known_hosts is no test's to write, so the command names another."""
    monkeypatch.delenv("HOME")
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -o GlobalKnownHostsFile={ssh.known_hosts}")
    salt = serve(ssh.url(repo), gitfs_privkey=str(ssh.key))

    assert salt.read("a") == b"1"
    assert salt.daemon().environ()["HOME"] == os.path.expanduser("~")


def test_gits_config_turns_an_https_url_into_ssh(ssh, repo, serve):
    (ssh.home / ".gitconfig").write_text(
        f'[url "{ssh.url(repo)}"]\n insteadOf = https://127.0.0.1:1/states.git\n'
        f"[core]\n sshCommand = ssh -i '{ssh.key}'\n"
    )

    assert serve("https://127.0.0.1:1/states.git").read("a") == b"1"


def test_scp_form_with_a_passphrase_and_a_quote_in_the_path(ssh, repo, serve, monkeypatch):
    path = repo.path.rename(repo.path.with_name("it's $HOME.git"))
    key = make_key(ssh.root / "100%d", "open sesame")
    ssh.authorize(key)
    # The scp form has no port.
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -p {ssh.port}")
    url = f"{ssh.user}@127.0.0.1:{path}"

    wrong = serve(url, gitfs_privkey=str(key), gitfs_passphrase="wrong")
    assert "Check privkey and passphrase" in wrong.refusal()
    assert serve(url, gitfs_privkey=str(key), gitfs_passphrase="open sesame").read("a") == b"1"


def test_each_failure_names_its_fix(ssh, repo, serve):
    def reason(key, url=None):
        salt = serve({url or ssh.url(repo): [{"privkey": str(key)}]})
        salt.runner("gitsnap.update")
        return salt.refusal()

    other = make_key(ssh.root / "stranger")
    sha256 = repo.path.with_name("sha256.git")
    repo.git("init", "-q", "--object-format=sha256", str(sha256))
    repo.git("-C", str(sha256), "commit", "-q", "--allow-empty", "-m", "first")

    assert "authentication failed" in reason(other)
    assert "cannot read privkey" in reason(ssh.root / "missing")
    assert "does not appear to be a git repository" in reason(ssh.key, ssh.url(repo) + "x")
    assert "uses SHA-256" in reason(ssh.key, ssh.url(repo).replace(repo.path.name, sha256.name))
    ssh.known_hosts.write_text(f"[127.0.0.1]:{ssh.port} {other.with_suffix('.pub').read_text()}")
    assert "host key has changed" in reason(ssh.key)
    ssh.known_hosts.write_text("")
    assert "host key is not known" in reason(ssh.key)
