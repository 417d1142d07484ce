"""A real master and minion, from the installed wheel."""

import importlib.util
import os
import random
import sysconfig
from datetime import datetime, timezone

import pytest

from harness import system
from harness.daemons import succeeded
from harness.repo import Executable, Link, Repo


def test_runs_from_the_wheel_without_a_python_git_library():
    assert importlib.util.find_spec("pygit2") is None
    assert importlib.util.find_spec("git") is None
    origin = importlib.util.find_spec("saltext.gitsnap").origin
    assert origin.startswith(sysconfig.get_path("platlib"))


@pytest.mark.parametrize("env", ["base", "dev"])
def test_highstate_delivers_files_and_pillar_and_follows_a_push(fleet, env):
    fleet.deploy(env, "one")
    fleet.update()
    assert succeeded(fleet.highstate(env))
    assert fleet.delivered(env) == fleet.expected(env, "one")

    states, pillar = fleet.deploy(env, "two")
    update = fleet.master.run("gitsnap.update")
    assert update.code == 0
    report = update.data
    assert succeeded(fleet.highstate(env))
    assert fleet.delivered(env) == fleet.expected(env, "two")

    for outcome, commit in [
        (report["fileserver"][fleet.states_url], states),
        (report["pillar"][fleet.pillar_entry], pillar),
    ]:
        assert outcome["result"] == "changed"
        assert [change["new"] for change in outcome["changes"].values()] == [commit]


def test_status_shows_the_served_commits(fleet):
    states, pillar = fleet.deploy("base", "status")
    before = datetime.now(timezone.utc).replace(microsecond=0)
    fleet.update()

    result = fleet.master.run("gitsnap.status")

    assert result.code == 0
    remote = result.data["fileserver"][fleet.states_url]
    assert (remote["state"], remote["last_error"]) == ("ok", None)
    assert remote["commits"] == {"base": states, "dev": fleet.states.git("rev-parse", "dev")}
    assert datetime.strptime(remote["last_success"], "%Y-%m-%dT%H:%M:%S%z") >= before
    assert result.data["pillar"][fleet.pillar_entry]["commits"]["master"] == pillar


def test_stock_fileserver_runners(fleet):
    fleet.states.push({"only-here": "x"}, "feature/x")

    assert fleet.master.run("fileserver.update").data is True
    assert fleet.master.run("fileserver.envs").data == ["base", "dev", "feature/x"]
    assert "only-here" in fleet.master.run("fileserver.file_list", "saltenv=feature/x").data

    fleet.states.delete("feature/x")
    assert list(fleet.update()["fileserver"][fleet.states_url]["changes"]) == ["feature/x"]
    assert fleet.minion.call("cp.list_master", "saltenv=feature/x") == []


def test_modes_and_large_files_arrive_intact(fleet):
    large = random.Random(1).randbytes(300_000)
    fleet.states.push({"kit/run": Executable("#!/bin/sh\n"), "kit/large": large})
    fleet.update()
    kit = fleet.target / "kit"

    run = fleet.minion.call(
        "state.single",
        "file.recurse",
        str(kit),
        "source=salt://kit",
        "file_mode=keep",
    )

    assert succeeded(run)
    assert (kit / "run").stat().st_mode & 0o777 == 0o755
    assert (kit / "large").read_bytes() == large
    fleet.minion.call("cp.get_file", "salt://kit/large", str(kit / "zipped"), "gzip=5")
    assert (kit / "zipped").read_bytes() == large


def test_killing_the_daemon_between_two_runs_goes_unnoticed(fleet):
    fleet.deploy("base", "before the kill")
    fleet.update()
    killed = fleet.master.daemon()

    system.kill(killed)

    assert succeeded(fleet.highstate())
    assert fleet.delivered() == fleet.expected("base", "before the kill")
    assert fleet.master.daemon().pid != killed.pid
    assert "the daemon had died and was restarted" in fleet.master.log()


def test_salt_run_with_an_edited_config_leaves_the_master_alone(fleet):
    fleet.deploy("base", "the master's own")
    fleet.update()
    daemon = fleet.master.daemon()
    other = Repo(fleet.root / "other.git")
    other.push({"app/motd": "other\n", "intruder": "x"})
    edited = fleet.master.write_config(
        fleet.root / "edited",
        gitfs_remotes=[
            other.url,
            {fleet.states_url: [{"privkey": str(fleet.ssh.key)}, {"base": "dev"}, {"root": "app"}]},
        ],
        ext_pillar=[
            {"gitsnap": [{fleet.pillar_entry: [{"user": fleet.https.user}, {"password": "no"}]}]}
        ],
    )

    update = fleet.master.run("gitsnap.update", config_dir=edited)
    listed = fleet.master.run("fileserver.file_list", config_dir=edited).data

    assert (update.code, list(update.data["fileserver"])) == (0, [fleet.states_url])
    assert "in ext_pillar, gitfs_remotes." in update.data["warnings"][0]
    assert "HTTP 401" in str(fleet.master.run("gitsnap.doctor", config_dir=edited).data["faults"])
    assert {"intruder", "conf/a.conf"} <= set(listed)
    assert fleet.master.daemon() == daemon
    assert {"intruder", "conf/a.conf"}.isdisjoint(fleet.minion.call("cp.list_master"))
    assert succeeded(fleet.highstate())
    assert fleet.delivered() == fleet.expected("base", "the master's own")
    assert fleet.master.run("gitsnap.status").data["pillar"][fleet.pillar_entry]["state"] == "ok"


def test_a_symlink_out_of_the_repository_is_never_followed(fleet):
    secret = fleet.root / "outside" / "secret.sls"
    secret.parent.mkdir()
    secret.write_text("leak: TOP-SECRET\n")
    links = {
        "absolute.sls": Link(str(secret)),
        "relative.sls": Link("../" * 20 + str(secret)[1:]),
        "directory": Link(str(secret.parent)),
    }
    names = ["absolute", "relative", "directory.secret"]
    fleet.states.push(links, "links")
    fleet.pillar.push({**links, "top.sls": f"links:\n  '*': {['app', *names]}\n"}, "links")
    fleet.update()

    try:
        paths = ["salt://absolute.sls", "salt://relative.sls", "salt://directory/secret.sls"]
        cached = fleet.minion.call("cp.cache_files", ",".join(["salt://top.sls", *paths]), "links")
        listed = fleet.minion.call("cp.list_master", "saltenv=links")
        pillar = fleet.minion.call("pillar.items", "pillarenv=links")
    finally:
        fleet.states.delete("links")
        fleet.pillar.delete("links")
        fleet.update()

    assert [bool(path) for path in cached] == [True, False, False, False]
    assert "top.sls" in listed
    assert not [path for path in listed if path.startswith(tuple(links))]
    assert set(pillar) == {"target", "greeting", "_errors"}
    assert len(pillar["_errors"]) == len(names)
    assert 'not following the symlink "absolute.sls"' in fleet.master.log()
    stored = list(fleet.master.cache.rglob("*"))
    assert all(path.resolve().is_relative_to(fleet.master.cache) for path in stored)
    assert not [path for path in stored if path.is_file() and b"TOP-SECRET" in path.read_bytes()]


def test_the_daemon_is_private_and_detached(fleet):
    daemon = fleet.master.daemon()

    for directory in (fleet.master.cache, fleet.master.root / "sock" / "gitsnap"):
        assert directory.stat().st_mode & 0o777 == 0o700
    assert os.getsid(daemon.pid) == daemon.pid
    assert daemon not in fleet.master.process.children(recursive=True)
    assert daemon.net_connections("inet") == []
    assert "PYTEST_VERSION" in fleet.master.env
    assert "PYTEST_VERSION" not in daemon.environ()


def test_the_password_reaches_no_log_or_cache_file(fleet):
    files = [path for path in fleet.master.cache.rglob("*") if path.is_file()]

    assert [path for path in files if path.name == "manifest.json"]
    for path in [fleet.master.root / "log", *files]:
        assert fleet.https.password.encode() not in path.read_bytes(), path
