"""The swarm asks as a real minion does, and a small seeded slice of its drill finds no fault."""

import pytest

from drills import reloads, rollouts, swarm, swarm_site
from harness import system
from harness.bus import Bus
from harness.daemons import Minion, succeeded
from harness.swarm import Swarm
from harness.swarm.tap import Tap

pytestmark = [pytest.mark.once, pytest.mark.drill]

REFUSER = """
import msgpack

def envs():
    return ["base"]

def find_file(path, saltenv, **kwargs):
    return {"path": path, "rel": path}

def file_hash(load, found):
    return {"hsum": msgpack.ExtType(78, b"gitsnap: the cause"), "hash_type": "sha256"}
"""


def test_runs_among_syncs_kills_and_pushes(root):
    figures = swarm.run(root, minions=6, runs=20, seed=1, seconds=180)

    assert swarm.count_faults(figures) == 0, figures
    assert figures["runs"] >= 20
    assert min(figures["killed"], figures["syncs"], figures["runs that spanned a push"]) > 0


def test_runs_among_reloads(root):
    figures = reloads.run(root, minions=6, reloads=12, seed=1, seconds=180)

    assert swarm.count_faults(figures) == 0, figures
    assert min(figures["bad reloads"], figures["kills of the daemon"], figures["runs"]) > 0


def test_runs_among_trials_and_orchestrations(root):
    figures = rollouts.run(root, minions=8, runs=60, seed=1, seconds=180)

    assert swarm.count_faults(figures) == 0, figures
    assert min(figures["runs in a trial"], figures["steps"], figures["kills of the daemon"]) > 0


def test_a_light_minion_makes_the_requests_of_a_real_one(root, make_master, closing):
    site = swarm_site.Site(root)
    master = make_master(**site.config)
    master.start()
    tap = closing(Tap(master))
    # The top file gives these names a sync and a pillar compile in mid-run.
    real = closing(Minion(root / "minion", master, "real3"))
    real.config["master_port"] = tap.port
    real.write_config(real.config_dir)
    real.start()
    closing(Swarm(master, ["light3"], port=tap.port)).start()
    bus = closing(Bus(master))

    def requests(minion, fun):
        start = len(tap.requests(minion))
        result = bus.call(fun, to=minion)
        assert fun != "state.apply" or succeeded(result), str(result)
        # The pillar refresh after a sync races with the return.
        system.wait_for(lambda: "_pillar" in tap.requests(minion)[start:], "a pillar compile")
        ignored = ("_return", "_register_resources", "_minion_event")
        return [request for request in tap.requests(minion)[start:] if request not in ignored]

    # With nothing cached, with everything cached, and after a push.
    assert requests("light3", "state.apply") == requests("real3", "state.apply")
    assert requests("light3", "state.apply") == requests("real3", "state.apply")
    site.commit(1)
    bus.update()
    assert requests("light3", "saltutil.sync_all") == requests("real3", "saltutil.sync_all")


def test_a_light_minion_fails_a_run_on_a_reply_that_it_cannot_decode(root, make_master, closing):
    (root / "fileserver").mkdir()
    (root / "fileserver" / "refuser.py").write_text(REFUSER)
    master = make_master(fileserver_backend=["refuser"], module_dirs=[str(root)])
    master.start()
    light = closing(Swarm(master, ["light"]))
    light.start()
    bus = closing(Bus(master))

    jid = bus.publish("state.apply", to="light")

    assert "gitsnap: the cause" in bus.wait_for(f"salt/job/{jid}/ret/", success=False)["return"][0]
    (job,) = light.claim(jid)
    assert "gitsnap: the cause" in swarm_site.faults(job.wait(), oldest=0)["refused"][0]
