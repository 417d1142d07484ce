"""Several masters, with the commands of the docs."""

import fcntl
import json
import shlex
import shutil
from collections import ChainMap

import pytest

from harness import manual, system
from harness.daemons import Master, Minion

pytestmark = pytest.mark.once


def on_all(master, having, **words):
    """Run a command of the docs, and return its exit code and each master's answer."""
    lines = manual.example("masters.md", having).splitlines()
    program, *args = shlex.split(next(line for line in lines if having in line), comments=True)
    for name, value in words.items():
        args = [arg.replace(f"${name}", value) for arg in args]
    done = master.cli(program, "--out=json", "--out-indent=-1", "--timeout=120", *args)
    return done.code, dict(ChainMap(*map(json.loads, done.stdout.splitlines())))


def test_one_command_updates_pins_and_rolls_back_two_masters(root, make_repo, closing):
    repo = make_repo({"a": "1"})
    config = {
        "fileserver_backend": ["gitsnap"],
        "gitfs_remotes": [repo.url],
        "gitsnap_poll": False,
    }
    second, first = (closing(Master(root / name, config)) for name in ("m2", "m1"))
    (root / "shared").mkdir()
    for master in first, second:
        (master.root / "cache").symlink_to(root / "shared")
    second.start()
    shutil.copytree(second.root / "pki", first.root / "pki")
    first.start()
    minions = []
    for name, master in {"master1": first, "master2": second}.items():
        minions.append(closing(Minion(root / name, first, name)))
        shutil.copy(master.config_dir / "master", minions[-1].config_dir)
        addresses = [f"127.0.0.1:{one.config['ret_port']}" for one in (first, second)]
        minions[-1].write_config(minions[-1].config_dir, master=addresses)
        minions[-1].start()

    def generations():
        code, answers = on_all(first, "gitsnap.generation")
        assert (code, sorted(answers)) == (0, ["master1", "master2"])
        return set(answers.values())

    (before,) = generations()
    assert len(list((root / "shared/gitsnap").iterdir())) == 2
    commit = repo.push({"a": "2"})
    second.run("gitsnap.update")
    apart = generations()
    (after,) = apart - {before}
    assert apart == {before, after}

    code, answers = on_all(first, "gitsnap.update", COMMIT=commit)
    assert (code, {answer["served"] for answer in answers.values()}) == (0, {commit})
    assert generations() == {after}

    for command, generation in {"rollback": before, "pin": after}.items():
        code, answers = on_all(first, f"gitsnap.{command}", COMMIT=commit)
        assert (code, [answer["generation"] for answer in answers.values()]) == (
            0,
            [generation] * 2,
        )
    code, answers = on_all(first, "gitsnap.update", COMMIT=repo.push({"a": "3"}))
    assert code != 0
    assert all("is pinned" in str(answer) for answer in answers.values())
    assert minions[1].call("cp.get_file_str", "salt://a") == "2"


def test_another_machines_master_is_told_to_take_its_own_sock_dir(make_repo, serve):
    master = serve(make_repo({"a": "1"}).url)
    master.read("a")
    (instance,) = master.cache.iterdir()

    with (instance / "launch.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert master.run("gitsnap.status").code == 0, "its tries hold up nobody here"
    system.kill(*system.gitsnap_processes(master.root))
    with (instance / "daemon.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "a sock_dir of its own" in master.refusal()
