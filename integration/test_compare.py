"""salt-run gitsnap.compare, on a config that still names stock."""

import multiprocessing
import os
import shutil
import signal

import pytest

from harness import stock
from harness.repo import Executable, Link
from saltext.gitsnap.compare import sides

TOP = "{{ saltenv }}:\n  'os:Plan9': [match: grain, data]\n"


@pytest.fixture
def on_stock(local_salt):
    def make(*remotes, pillar=(), **config):
        blocks = [{"git": list(pillar)}] if pillar else []
        master = local_salt(
            fileserver_backend=["roots", "git"],
            gitfs_remotes=list(remotes),
            ext_pillar=blocks,
            **config,
        )
        master.env |= stock.ENV
        return master

    return make


def state_of(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.once
def test_the_way_back_names_each_pin(make_repo, serve):
    repo = make_repo({"a": "good"})
    master = serve(repo.url)
    master.env |= stock.ENV
    master.runner("gitsnap.update")
    repo.push({"a": "bad"})
    master.runner("gitsnap.update")
    master.runner("gitsnap.rollback", "base", reason="it broke")
    (master.root / "pki" / "minions").mkdir(parents=True)
    (master.root / "pki" / "minions" / "web1").touch()
    master.runner("gitsnap.try", repo.git("rev-parse", "master~1"), "web1")

    compared = master.run("gitsnap.compare")

    assert compared.code == 1
    assert "held by a rollback" in compared.data["pins"][0]
    assert "it broke" in compared.data["pins"][0]
    assert "gitsnap.unpin base" in compared.data["before_going_back"][0]
    assert "1 minion(s) try" in compared.data["pins"][1]
    assert "gitsnap.untry" in compared.data["before_going_back"][1]


@pytest.mark.internals
def test_no_difference_and_then_a_stale_stock(make_repo, on_stock):
    states = make_repo({"a": "1", "run": "x", "link": Link("a")})
    states.push({"a": "dev"}, "dev")
    pillar = make_repo({"top.sls": TOP, "data.sls": "db: {password: first-secret, port: 1}"})
    master = on_stock(states.url, pillar=[f"master {pillar.url}"])
    master.enrol("web1", {"os": "Plan9"})
    master.enrol("db1", {"os": "Other"})
    master.run("fileserver.update")
    master.run("git_pillar.update")

    same = master.run("gitsnap.compare")

    assert (same.code, same.data["summary"]) == (0, "0 difference(s), 0 dead entries, 0 error(s)")
    assert same.data["served"]["files"] == {"base": 3, "dev": 3}
    assert same.data["served"]["minions"] == ["db1", "web1"]
    assert list(same.data)[-1] == "to_switch"

    states.push({"a": "2", "run": Executable("x"), "new": ""})
    states.delete("dev")
    pillar.push({"data.sls": "db: {password: second-secret, port: 1}"})
    caches = [master.root / "cache" / role for role in ("gitfs", "git_pillar")]
    before = list(map(state_of, caches))

    stale = master.run("gitsnap.compare", "web*", "pillarenv=base")

    assert stale.code == 1
    assert stale.data["differences"] == {
        "fileserver": {
            "base": {
                "a": "other content; stock is stale",
                "link": "other content; stock is stale",
                "new": "file only in gitsnap; stock is stale",
                "run": "other mode; stock is stale",
            },
            "dev": {"/": "environment only in stock; stock is stale"},
        },
        "pillar": {"web1": {"base": {"db:password": "other value; stock is stale"}}},
    }
    assert "-secret" not in stale.stdout + stale.stderr + master.log()
    assert list(map(state_of, caches)) == before


@pytest.mark.once
def test_what_gitsnap_does_on_purpose_and_what_would_fail_closed(make_repo, on_stock):
    states = make_repo({"v2/a": "1", "current": Link("v2")})
    top = "base:\n  '*': [app, dice]\n"
    dice = "dice: {{ salt['random.get_str'](20, punctuation=False) }}x"
    one = make_repo({"top.sls": top, "app.sls": "one: 1", "dice.sls": dice})
    two = make_repo({"top.sls": top, "app/init.sls": "two: 2"})
    dead = "https://user:hunter2@127.0.0.1:1/gone.git"
    master = on_stock(states.url, dead, pillar=[one.url, two.url, f"typo {one.url}"])

    result = master.run("gitsnap.compare", "pillarenv=base")

    assert result.code == 1
    assert result.data["differences"] == {
        "fileserver": {
            "base": {
                "current": "file in stock, directory in gitsnap",
                "current/a": "file only in gitsnap",
            }
        },
        "pillar": {"gitsnap-compare": {"base": {"two": "key only in gitsnap"}}},
    }
    assert "dice" in result.data["inconclusive"]["pillar"]["gitsnap-compare"]["base"]
    entries = [entry["entry"] for entry in result.data["dead_entries"]]
    assert entries == ["https://127.0.0.1:1/gone.git", f"typo {one.url}"]
    assert "optional: true" in result.data["to_switch"][0]
    assert "hunter2" not in result.stdout + result.stderr + master.log()


@pytest.mark.once
def test_when_stock_cannot_load_and_gitsnap_cannot_fetch(make_repo, on_stock):
    repo = make_repo({"top.sls": "base:\n  '*': [data]\n", "data.sls": "a: 1"})
    master = on_stock(
        repo.url, pillar=[repo.url], gitfs_provider="none", git_pillar_provider="none"
    )

    result = master.run("gitsnap.compare")

    assert result.code == 1
    assert [error.partition(":")[0] for error in result.data["errors"]] == [
        "the fileserver of stock cannot be read",
        "the pillar of stock cannot be read",
    ]
    assert "Invalid gitfs_provider" in result.data["stock_log"][0]
    assert result.data["served"]["files"] == {"base": 2}
    assert result.data["served"]["pillar_keys"] == {"(no pillarenv)": 1, "base": 1}

    shutil.rmtree(repo.path)
    assert master.run("gitsnap.compare").data["errors"][0].startswith("gitsnap may be stale")


@pytest.mark.once
def test_the_edit_names_each_line_even_if_the_config_is_refused(make_repo, make_master):
    repo = make_repo({"top.sls": "base:\n  '*': [data]\n", "data.sls": "a: 1"})
    master = make_master(gitfs_remotes=[{repo.url: [{"mountpont": "x"}]}])
    path = master.config_dir / "master.d" / "git.conf"
    path.parent.mkdir()
    path.write_text(
        f"#\nfileserver_backend:\n  - roots\n  - gitfs\next_pillar:\n  - git:\n    - {repo.url}\n"
    )

    result = master.run("gitsnap.compare")

    assert result.code == 1
    assert 'Did you mean "mountpoint"?' in result.data["errors"][0]
    assert result.data["to_switch"] == [
        f"{path}, line 4: in fileserver_backend, change gitfs to gitsnap.",
        f"{path}, line 6: in ext_pillar, change git to gitsnap.",
        "Restart the master.",
    ]


@pytest.mark.once
def test_the_cache_of_a_killed_compare_is_removed_and_that_of_a_running_one_is_not(
    make_repo, on_stock
):
    master = on_stock(make_repo({"a": "1"}).url)
    cachedir = master.root / "cache"
    cachedir.mkdir(exist_ok=True)

    def be_killed():
        with sides.stock(master.opts, with_cache=False) as opts:
            os.mkdir(f"{opts['cachedir']}/gitfs")
            os.kill(os.getpid(), signal.SIGKILL)

    def caches():
        return [str(path) for path in cachedir.glob("gitsnap-compare-*")]

    with sides.stock(master.opts, with_cache=False) as running:
        killed = multiprocessing.get_context("fork").Process(target=be_killed)
        killed.start()
        killed.join()
        assert len(caches()) == 2

        assert master.run("gitsnap.compare").data["served"]["files"] == {"base": 1}

        assert caches() == [running["cachedir"]]
    assert caches() == []
