"""Everywhere that stock runs: masterless, salt-ssh, an unprivileged master, orchestration."""

import os
import shutil
import tarfile

import pytest
import yaml

from harness.daemons import Masterless, succeeded
from harness.repo import Link

TOP = "base:\n  '*': [app]\n"
APP = """
TARGET:
  file.recurse: [source: 'salt://kit', keep_symlinks: True, template: jinja]
"""


class Site:
    """States and pillar over https, in two repositories, which deploy one version to a target."""

    def __init__(self, https, make_repo, target):
        https.password = None
        self.https, self.target = https, target
        app = APP.replace("TARGET", str(target))
        self.states = make_repo({"top.sls": TOP, "app.sls": app, "kit/link": Link("a")})
        self.pillar = make_repo({"top.sls": TOP})
        self.config = {
            "fileserver_backend": ["gitsnap"],
            "gitfs_remotes": [https.url(self.states)],
            "ext_pillar": [{"gitsnap": [https.url(self.pillar)]}],
            "gitsnap_ca_file": str(https.ca_file),
        }

    def push(self, version):
        self.states.push({"kit/a": f"states {version}, pillar {{{{ pillar['v'] }}}}"})
        self.pillar.push({"app.sls": f"v: {version}"})
        self.https.listings.clear()

    def has(self, version):
        return (self.target / "a").read_text().strip() == f"states {version}, pillar {version}"

    def was_fetched_once(self):
        return sorted(self.https.listings) == ["/repo0.git/info/refs", "/repo1.git/info/refs"]


@pytest.fixture
def site(root, https, make_repo):
    return Site(https, make_repo, root / "node" / "target")


def test_masterless_as_an_ordinary_user(root, site, stranger, closing):
    # Any poll would show, and the nested calls each compile pillar or make a file client.
    config = {**site.config, "gitfs_update_interval": 0.1, "git_pillar_update_interval": 0.1}
    solo = stranger.take_over(closing(Masterless(root / "node", config)))
    site.states.push({"top.sls": "{% do salt['pillar.items']() %}" + TOP})
    for version in (1, 2):
        site.push(version)

        assert succeeded(solo.call("state.apply"))

        assert site.has(version)
        assert site.was_fetched_once()
    assert os.readlink(site.target / "link") == "a"

    solo.call("saltutil.clear_cache")
    shutil.rmtree(site.target)
    assert succeeded(solo.call("state.apply"))

    site.https.close()
    shutil.rmtree(site.target)
    assert succeeded(solo.call("state.apply"))
    assert site.has(2)
    assert "still serving" in solo.log()
    solo.wait_until_gitsnap_is_gone()


@pytest.mark.once
def test_a_project_names_its_key_and_its_pillar_by_relative_paths(root, ssh, make_repo, closing):
    states, pillar = make_repo({"a": "1"}), make_repo({"top.sls": TOP, "app.sls": "v: {w: 2}"})
    config = {
        "fileserver_backend": ["gitsnap"],
        "gitfs_remotes": [ssh.url(states)],
        "gitfs_privkey": "./id",
        "ext_pillar": [{"gitsnap": [f"master ../{pillar.path.name}"]}],
    }
    solo = closing(Masterless(root / "project", config))
    shutil.copy(ssh.key, solo.root / "id")

    assert (solo.call("cp.list_master"), solo.call("pillar.keys", "v")) == (["a"], ["w"])


def test_salt_ssh_as_an_ordinary_user(root, site, ssh, stranger, make_master):
    site.target.parent.mkdir()
    master = make_master(**site.config, ssh_log_file="ssh.log")
    login = {"host": "127.0.0.1", "port": ssh.port, "user": ssh.user}
    login |= {"priv": str(shutil.copy(ssh.key, master.root / "key"))}
    login |= {"ssh_options": [f"UserKnownHostsFile={ssh.known_hosts}"]}
    login |= {"set_path": f"{master.programs}:/usr/bin:/bin"}
    roster = {name: {**login, "thin_dir": str(root / name)} for name in ("one", "two")}
    (master.config_dir / "roster").write_text(yaml.safe_dump(roster))
    stranger.take_over(master)

    def salt_ssh(*args):
        return master.cli("salt-ssh", "--static", "--out=json", *args).data

    site.push(1)
    assert succeeded(salt_ssh("one", "state.apply")["one"])
    assert site.has(1)
    assert site.was_fetched_once()

    site.push(2)
    assert salt_ssh("--max-procs=1", "*", "pillar.get", "v") == {"one": 2, "two": 2}
    assert site.was_fetched_once()

    site.https.close()
    assert succeeded(salt_ssh("one", "state.apply")["one"])
    assert site.has(2)
    with tarfile.open(master.root / "cache" / "thin" / "thin.tgz") as thin:
        assert not [name for name in thin.getnames() if "/gitsnap/" in name]
    master.wait_until_gitsnap_is_gone()


@pytest.mark.once
def test_an_unprivileged_master_that_root_updates_and_orchestrates(
    site, stranger, make_master, make_minion
):
    orchestration = """
update: {salt.runner: [name: fileserver.update, backend: gitfs]}
pillar: {salt.runner: [name: git_pillar.update]}
deploy: {salt.state: [tgt: minion, highstate: True]}
"""
    site.states.push({"deploy.sls": orchestration, "idle.sls": "idle: test.nop"})
    site.states.push({"pillar_only.sls": "pillar: {salt.runner: [name: git_pillar.update]}"})
    site.push(1)
    slow = {"gitfs_update_interval": 3600, "git_pillar_update_interval": 3600}
    master = stranger.configure(make_master(**site.config, **slow))
    minion = make_minion(master)
    master.start()
    minion.start()

    site.push(2)
    assert master.run("state.orchestrate", "idle").code == 0
    assert site.https.listings == [], "starting a runner fetches nothing"
    assert master.run("state.orchestrate", "deploy").code == 0
    assert site.has(2)
    site.https.password = "changed"
    failing = master.run("state.orchestrate", "pillar_only")
    assert failing.code != 0, failing
    site.https.password = None

    # With no daemon, it is root's command that starts one.
    master.stop()
    master.wait_until_gitsnap_is_gone()
    site.push(3)
    local = {"id": "self", "master": "127.0.0.1", "root_dir": str(minion.root)}
    (master.config_dir / "minion").write_text(yaml.safe_dump(local))
    update = master.cli("salt-call", "--local", "--out=json", "saltutil.runner", "gitsnap.update")
    assert "'changed'" in str(update.data)
    site.push(4)
    assert "'changed'" in str(master.run("gitsnap.update").data)

    assert master.daemon().uids().effective == stranger.account.pw_uid
    assert {path.stat().st_uid for path in master.cache.rglob("*")} == {stranger.account.pw_uid}
