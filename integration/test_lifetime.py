"""Nobody manages the daemon: it comes and goes with Salt."""

import fcntl
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import system


def test_life_beside_a_master(make_repo, make_master):
    repo = make_repo({"a": "1"})
    master = make_master(
        fileserver_backend=["gitsnap"],
        gitfs_remotes=[repo.url],
        gitfs_update_interval=1,
    )

    def served():
        return master.run("gitsnap.status").data["fileserver"][repo.url]["commits"].get("base")

    master.launch()
    master.wait_for(master.daemon, "the daemon")
    assert master.daemon().cmdline()[-2:] == ["--master-pid", str(master.process.pid)]
    master.wait_for(lambda: system.is_listening(master.config["ret_port"]), "the master")

    # With no request at all, a crashed daemon is restarted, polls, and logs to the master's log.
    system.kill(master.daemon())
    repo.path.rename(repo.path.with_suffix(".away"))
    master.wait_for(lambda: "does not appear to be a git repository" in master.log(), "the error")
    repo.path.with_suffix(".away").rename(repo.path)
    commit = repo.push({"a": "2"})
    master.wait_for(lambda: served() == commit, "the poll")

    assert master.daemon()
    master.stop()
    master.wait_until_gitsnap_is_gone()


@pytest.mark.once
def test_a_master_replaces_a_shells_daemon_and_takes_it_along_when_killed(
    make_repo, make_master, local_salt
):
    config = {"fileserver_backend": ["gitsnap"], "gitfs_remotes": [make_repo({"a": "1"}).url]}
    shell = local_salt(**config)
    assert shell.read("a") == b"1"
    shells_daemon = shell.daemon()
    master = make_master(**config, engines=["gitsnap"], gitsnap_auto_sync=True)

    master.start()

    master.wait_for(lambda: system.is_gone(shells_daemon), "the replacement")
    assert master.daemon().cmdline()[-1] == str(master.process.pid)
    assert shell.read("a") == b"1"
    assert master.run("gitsnap.doctor").data["faults"] == [], "the relay runs"
    assert len(master.relays()) == 1, "with the engine too"

    master.process.kill()
    master.process.wait()
    master.wait_until_gitsnap_is_gone()
    system.wait_for(lambda: not master.relays(), "the relay to exit")


def test_a_master_with_only_pillar_polls_and_logs(make_repo, make_master, make_minion):
    repo = make_repo({"top.sls": "base:\n  '*': [a]\n", "a.sls": "first: 1"})
    master = make_master(
        ext_pillar=[{"gitsnap": [f"master {repo.url}"]}],
        git_pillar_update_interval=1,
    )
    minion = make_minion(master)
    master.start()
    minion.start()

    repo.push({"a.sls": "second: 2"})
    master.wait_for(lambda: "second" in minion.call("pillar.items"), "the poll")
    minion.stop()
    repo.push({}, "other")
    repo.delete("master")

    master.wait_for(lambda: "it is gone from the remote" in master.log(), "the error")
    master.stop()
    master.wait_until_gitsnap_is_gone()


@pytest.mark.parametrize(
    ("config", "error"),
    [
        (
            {"gitfs_remotes": [{"https://u:hunter2@127.0.0.1/a.git": [{"mountpont": "x"}]}]},
            'gitfs_remotes entry 1 (https://***@127.0.0.1/a.git): unknown option "mountpont". '
            'Did you mean "mountpoint"?',
        ),
        (
            {"ext_pillar": [{"gitsnap": ["master"]}]},
            "ext_pillar gitsnap entry 1 (master): this is not a repository URL",
        ),
    ],
)
def test_a_bad_entry_stops_the_master_with_one_clear_error(make_master, config, error):
    master = make_master(fileserver_backend=["gitsnap"], **config)

    master.launch()

    assert master.process.wait(120) != 0
    assert master.log().count(error) == 1
    assert "hunter2" not in master.log()
    update = master.run("gitsnap.update")
    assert update.code == 1
    assert update.data["errors"][0].startswith(error)


def test_a_start_that_is_killed_is_tried_again(make_repo, serve):
    salt = serve(make_repo({"a": "1"}).url)
    assert salt.read("a") == b"1"
    (path,) = salt.cache.glob("*/launch.lock")

    def starters():
        return [p for p in psutil.Process().children() if p.cmdline()[1:2] == ["start"]]

    with ThreadPoolExecutor(1) as pool, path.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        system.kill(salt.daemon())
        read = pool.submit(salt.read, "a")
        system.kill(*system.wait_for(starters, "gitsnap start"))

    assert read.result() == b"1"
