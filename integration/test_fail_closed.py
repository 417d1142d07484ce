"""With nothing good to serve, a real minion fails and keeps what it has."""

import shutil

import pytest

from harness import system
from harness.daemons import succeeded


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


@pytest.fixture(scope="class")
def states_lost(deployed):
    """Pillar is fetched again, so only the fileserver's answers can fail a run."""
    with deployed.states_gone():
        deployed.lose_cache()
        assert "_errors" not in deployed.minion.call("pillar.items")
        yield
    deployed.update()
    assert succeeded(deployed.highstate())


@pytest.mark.usefixtures("states_lost")
class TestWithTheStatesRemoteAndTheCacheGone:
    @staticmethod
    def single(fleet, function, name, *args):
        return fleet.minion.call("state.single", function, str(fleet.target / "base" / name), *args)

    def test_recurse_with_clean_fails_and_deletes_nothing(self, fleet):
        run = self.single(fleet, "file.recurse", "conf", "source=salt://app/conf", "clean=True")

        assert not succeeded(run)
        assert fleet.delivered() == fleet.expected("base", "last good")
        assert f"refusing environment 'base': remote {fleet.states_url}: " in fleet.master.log()

    def test_managed_fails_and_takes_no_file_from_the_next_backend(self, fleet):
        run = self.single(fleet, "file.managed", "motd", "source=salt://app/motd")

        assert not succeeded(run)
        assert fleet.delivered() == fleet.expected("base", "last good")

    def test_highstate_fails(self, fleet):
        assert not succeeded(fleet.highstate())
        assert fleet.delivered() == fleet.expected("base", "last good")

    def test_sync_keeps_the_modules(self, fleet):
        (module,) = fleet.minion.root.glob("**/extmods/modules/greeter.py")

        fleet.minion.call("saltutil.sync_modules", "saltenv=base", "refresh=False")

        assert module.exists()

    def test_the_minion_can_see_the_cause(self, fleet):
        assert "nothing to serve" in str(fleet.minion.call("cp.list_master"))
        assert not isinstance(fleet.minion.call("cp.list_master_symlinks"), dict)

    def test_salt_run_exits_non_zero(self, fleet):
        result = fleet.master.run("fileserver.file_list")

        assert result.code == 1
        assert "nothing to serve" in result.stdout
