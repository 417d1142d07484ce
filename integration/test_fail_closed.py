"""With nothing good to serve, a real minion fails and keeps what it has."""

import contextlib
import shutil

import pytest

from harness import outages, system
from harness.daemons import succeeded
from saltext.gitsnap import launcher


@pytest.fixture(scope="module")
def deployed(fleet):
    fleet.deploy("base", "last good")
    fleet.update()
    assert succeeded(fleet.highstate())
    return fleet


def test_with_the_remotes_gone_the_last_commit_is_served(deployed):
    fleet = deployed
    shutil.rmtree(fleet.target / "base")
    shutil.rmtree(fleet.minion.root / "cache" / "files")

    with fleet.states_gone(), fleet.pillar_gone():
        update = fleet.master.run("gitsnap.update")
        stock_update = fleet.master.run("fileserver.update")
        # Not even a daemon that has to start without the network.
        system.kill(fleet.master.daemon())
        assert succeeded(fleet.highstate())
        status = fleet.master.run("gitsnap.status").data
    fleet.update()

    assert fleet.delivered() == fleet.expected("base", "last good")
    assert (update.code, stock_update.code) == (1, 1)
    assert update.data["fileserver"][fleet.states_url]["result"] == "failed"
    assert "HTTP 404" in update.data["pillar"][fleet.pillar_entry]["error"]
    remote = status["fileserver"][fleet.states_url]
    assert (remote["state"], sorted(remote["commits"])) == ("failing", ["base", "dev"])
    assert "Connection refused" in remote["last_error"]
    assert "still serving" in remote["last_error"]
    system.wait_for(lambda: "fetching works again" in fleet.master.log(), "the log line")


def test_with_the_pillar_remote_and_the_cache_gone_states_refuse_to_run(deployed):
    fleet = deployed

    with fleet.pillar_gone():
        fleet.lose_cache()
        pillar = fleet.minion.call("pillar.items")
        run = fleet.highstate()
    fleet.update()

    assert list(pillar) == ["_errors"]
    assert "Pillar failed to render" in run[0]
    assert "repository not found (HTTP 404); nothing to serve" in run[1]
    assert "refusing pillar to 'minion'" in fleet.master.log()


@pytest.fixture(scope="module")
def site():
    with system.scratch() as path, contextlib.ExitStack() as stack:
        yield outages.Site(path, stack)


@pytest.mark.internals
def test_a_highstate_that_missed_the_environments_does_not_go_on_with_base_alone(site):
    site.binary.chmod(0o644)
    (site.root / "soon-back").touch()
    site.kill_daemon()

    run = site.bus.call("state.apply")

    assert not (site.root / "soon-back").exists()
    assert not succeeded(run)
    assert site.on_minion() == site.deployed
    assert "could not be given the list of environments" in site.master.log()


# To Salt, the others look like the first of these.
PINNED = (outages.NeverFetched, outages.BetweenChunks)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(o, id=o.__name__, marks=[pytest.mark.internals] if o in PINNED else [])
        for o in outages.ALL
    ],
)
def outage(site, request):
    with contextlib.closing(request.param(site)) as outage:
        yield outage


def test_recurse_with_clean_fails_and_deletes_nothing(site, outage):
    conf = str(site.target / "conf")

    run = outage.call("state.single", "file.recurse", conf, source="salt://conf", clean=True)

    assert not succeeded(run)
    assert site.on_minion() == site.deployed
    assert outage.is_logged()


def test_managed_fails_and_writes_no_short_file_nor_that_of_the_next_backend(site, outage):
    motd = str(site.target / "motd")

    run = outage.call("state.single", "file.managed", motd, source="salt://motd")

    assert not succeeded(run)
    assert site.on_minion() == site.deployed
    assert outage.is_logged()


def test_highstate_fails(site, outage):
    assert not succeeded(outage.call("state.apply"))
    assert site.on_minion() == site.deployed
    assert outage.is_logged()


# Without a saltenv, it reads the top file first.
@pytest.mark.parametrize("saltenv", [None, "base"])
def test_sync_all_keeps_the_modules(site, outage, saltenv):
    outage.call("saltutil.sync_all", saltenv=saltenv, refresh=False)

    assert site.on_minion() == site.deployed
    assert outage.is_logged()


def test_the_minion_can_see_the_cause(site, outage):
    with outage.in_force():
        assert outage.cause in str(site.bus.call("cp.list_master"))
        assert not isinstance(site.bus.call("cp.list_master_symlinks"), dict)


def test_salt_run_exits_non_zero(root, make_master):
    master = make_master(fileserver_backend=["gitsnap"], gitfs_remotes=[f"file://{root}/gone.git"])

    result = master.run("fileserver.file_list")

    assert result.code == 1
    assert "nothing to serve" in result.stdout


def test_without_a_daemon_pillar_is_an_error(root, make_repo, local_salt, monkeypatch):
    repo = make_repo({"top.sls": "base:\n  '*': [a]\n", "a.sls": "a: 1"})
    master = local_salt(ext_pillar=[{"gitsnap": [repo.url]}])
    master.cache.parent.mkdir(exist_ok=True)

    master.cache.touch()
    assert "cannot start the daemon" in master.pillar()["_errors"][0]
    master.cache.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(launcher, "BINARY", root / "missing")
        assert "Reinstall saltext.gitsnap" in master.pillar()["_errors"][0]
    assert master.pillar() == {"a": 1}
