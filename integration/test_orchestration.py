"""One revision for a whole orchestration or batch, on a real master and minion."""

import contextlib
import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import system
from harness.daemons import Minion
from harness.live import FILES

BEFORE = {"orch", "orch-import", "orch-pillar", "stage", "stage-pillar"}


@pytest.fixture(autouse=True)
def _clean(live):
    yield
    shutil.rmtree(live.target, ignore_errors=True)


def orchestrate(live, **between):
    """Return the versions of what came before those states, and of what came after."""
    done = live.master.run("state.orch", "orch", f"pillar={json.dumps({'between': between})}")
    assert done.code == 0, done.stdout + done.stderr
    delivered = live.take_delivered()
    assert len(delivered) == len(BEFORE) + 1 + FILES + 6
    before = {delivered.pop(part) for part in BEFORE}
    return before, set(delivered.values())


def gate(live):
    wait = f"touch {live.target}/reached; until [ -e {live.target}/go ]; do sleep 0.1; done"
    return {"salt.function": [{"name": "cmd.run"}, {"tgt": "minion"}, {"arg": [wait]}]}


@contextlib.contextmanager
def at_its_gate(live, action):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(action)
        try:
            live.reach_gate()
            yield running
        finally:
            live.open_gate()


@pytest.mark.internals
def test_two_stages_under_steady_pushes_read_one_commit(live):
    oldest = live.version
    with live.pushes():
        before, after = orchestrate(live)
        newest = live.version

    assert before == after
    (version,) = after
    assert oldest <= version < newest - 2, "it began on the newest, and others landed meanwhile"
    assert "orchestrations" not in live.bus.gitsnap("status")
    assert live.served_file() == live.version


@pytest.mark.once
def test_other_jobs_are_not_held_and_its_own_update_moves_it(live):
    first = live.deploy()
    # This makes a file client of the kind that Salt has update.
    client = {"module.run": [{"slsutil.renderer": [{"path": "salt://stage.sls"}]}]}
    marks = {"cmd.run": [{"name": "true"}]}
    update = {"salt.runner": [{"name": "fileserver.update"}]}

    with at_its_gate(live, lambda: orchestrate(live, a=gate(live), b=client, c=marks)) as running:
        second = live.deploy()
        assert (live.served_file(), live.served_pillar()) == (second, second)
        assert "state.orch" in live.master.cli("gitsnap", "status").stdout
    assert running.result() == ({first}, {first})

    with at_its_gate(live, lambda: orchestrate(live, a=gate(live), b=update)) as running:
        live.commit(second + 1)
        live.version += 1
    assert running.result() == ({second}, {second + 1})


@pytest.mark.once
def test_an_update_by_a_command_or_by_a_minion_on_the_master_moves_it(live):
    command = f"{live.master.programs}/gitsnap update -c {live.master.config_dir}"
    shutil.copy(live.master.config_dir / "master", live.minion.config_dir)
    step = [{"name": "saltutil.runner"}, {"tgt": "minion"}, {"arg": ["gitsnap.update"]}]
    for update in ({"cmd.run": [{"name": command}]}, {"salt.function": step}):
        first = live.deploy()
        with at_its_gate(live, lambda u=update: orchestrate(live, a=gate(live), b=u)) as running:
            live.commit(first + 1)
            live.version += 1
        assert running.result() == ({first}, {first + 1})


@pytest.mark.once
def test_a_rollback_reaches_the_next_step_though_the_daemon_is_killed(live):
    good, bad = live.deploy(), live.deploy()

    with at_its_gate(live, lambda: orchestrate(live, a=gate(live))) as running:
        live.bus.gitsnap("rollback", env="base")
        live.deploy()
        live.bus.gitsnap("unpin", env="base")
        system.kill(live.master.daemon())

    assert running.result() == ({bad}, {good})


@pytest.mark.internals
def test_the_parts_of_a_batch_read_one_commit(live, root, closing):
    closing(Minion(root / "other", live.master, "other")).start()
    batch = ["--out=json", "--out-indent=-1", "--timeout=60", "*", "state.show_sls", "stage"]
    commands = [["gitsnap", "batch", "1", *batch]]
    if live.minion.call("grains.get", "saltversioninfo")[0] >= 3008:
        commands += [["salt", "--batch-size=1", *batch]]

    try:
        for command in commands:
            oldest = live.version
            with live.pushes():
                done = live.master.cli(*command)
            first, second = re.findall(r"stage (\d+)\\nstage-pillar \1", done.stdout)
            assert (done.code, first) == (0, second)
            assert oldest + 2 < live.version
            system.wait_for(lambda: "orchestrations" not in live.bus.gitsnap("status"), "its end")
    finally:
        live.master.cli("salt-key", "-y", "-d", "other", "--rotate-aes-key=False")
