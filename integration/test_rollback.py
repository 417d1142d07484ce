"""History, pins and rollback, through Salt's runners."""

import itertools
import re
import shlex
import shutil

import pytest
import salt.utils.user

from harness import manual, system

TOP = "{{ saltenv }}:\n  '*': [data]\n"


def test_a_bad_deploy_is_undone_without_the_remotes(make_repo, serve):
    states, pillar = make_repo({"a": "1"}), make_repo({"top.sls": TOP, "data.sls": "v: 1"})
    master = serve(
        {states.url: [{"name": "states"}]},
        ext_pillar=[{"gitsnap": [f"__env__ {pillar.url}"]}],
        gitsnap_poll=False,
    )
    good = states.tip()
    master.runner("gitsnap.update")
    pillar.push({"data.sls": "v: 2"})
    bad = states.push({"a": "2", "b": ""})
    assert master.runner("gitsnap.update", commit=bad)["served"] == bad
    assert master.runner("gitsnap.diff", "base")["fileserver"] == {
        "states": {"old": good, "new": bad, "added": ["b"], "modified": ["a"]}
        | {"old_subject": "change", "new_subject": "change"}
    }
    shutil.rmtree(states.path)
    shutil.rmtree(pillar.path)

    assert master.runner("gitsnap.rollback", "base")["retcode"] == 0

    assert (master.files(), master.read("a"), master.pillar()) == (["a"], b"1", {"v": 1})
    pinned = master.runner("gitsnap.status")["pins"]["base"]["fileserver"]["states"]
    assert pinned == {"commit": good, "newest": bad, "newest_is_bad": True, "behind": 1}
    history = master.runner("gitsnap.history", "base")["fileserver"]["states"]["base"]
    assert [period["commit"] for period in history] == [good, bad, good]
    assert master.runner("gitsnap.unpin", "base")["retcode"] == 1
    assert "True or False" in master.runner("gitsnap.unpin", "base", force="nope")["errors"][0]
    master.runner("gitsnap.unpin", "base", force=True)
    assert (master.read("a"), master.pillar()) == (b"2", {"v": 2})


@pytest.mark.internals
def test_arguments_as_people_type_them(make_repo, serve):
    repo = make_repo({"a": "1"}, "1.10")
    tree, master = repo.git("rev-parse", "HEAD^{tree}"), serve(repo.url, gitfs_base="1.10")
    commits = (repo.git("commit-tree", "-m", str(n), tree) for n in itertools.count())
    digits = next(commit for commit in commits if re.match(r"\d{4}", commit))
    repo.git("push", "-q", "origin", f"{digits}:refs/heads/2.10")

    answer = master.run("gitsnap.update", f"commit={digits[:4]}", "env=2.10")
    assert (answer.code, answer.data["served"]) == (0, digits)
    assert "commit is empty" in master.run("gitsnap.update", "commit=").stdout
    mistyped = master.run("gitsnap.pin", "bsae")
    assert mistyped.code == 1
    assert 'there is no environment "bsae"' in mistyped.data["errors"][0]

    reason = "bug #12: it's 1.10"
    pinned = master.run("gitsnap.pin", "2.10", f"reason={reason}").data["pins"]["2.10"]
    assert (pinned["reason"], pinned["who"]) == (reason, salt.utils.user.get_specific_user())
    assert master.run("fileserver.lock", f"reason={reason}").code == 0
    assert master.runner("gitsnap.status")["fileserver"][repo.url]["lock_reason"] == reason


@pytest.mark.once
@pytest.mark.parametrize("change", [{}, {"cachedir": "elsewhere"}, {"sock_dir": "elsewhere"}])
def test_a_rollback_outlasts_the_cache_and_its_place(make_repo, serve, change):
    repo = make_repo({"a": "good"})
    master = serve(repo.url)
    master.runner("gitsnap.update")
    repo.push({"a": "bad"})
    master.runner("gitsnap.update")
    master.runner("gitsnap.rollback", "base")

    system.kill(*system.gitsnap_processes(master.root))
    shutil.rmtree(master.cache)

    assert serve(repo.url, **change).read("a") == b"good"


@pytest.mark.once
def test_status_keeps_the_order_of_precedence_and_fails_with_the_minions(make_repo, serve):
    repo = make_repo({"app/init.sls": "", "app/db.sls": ""})
    remotes = [{repo.url: [{"name": name}]} for name in ("z", "a")]
    master = serve(*remotes)
    shown = master.runner("gitsnap.status")["fileserver"]
    assert [(name, remote["position"]) for name, remote in shown.items()] == [("z", 1), ("a", 2)]
    explained = [master.runner("gitsnap.explain", state)["path"] for state in ("app", "app.db")]
    assert explained == ["salt://app/init.sls", "salt://app/db.sls"]

    refusing = serve(*remotes, "/missing").runner("gitsnap.status")

    assert (refusing["retcode"], refusing["fileserver"]["/missing"]["refuses"]) == (1, ["base"])


@pytest.mark.once
def test_the_page_for_incidents_undoes_a_bad_pillar_push_among_others(make_repo, serve):
    states, pillar = make_repo({"a": "1"}), make_repo({"top.sls": TOP, "data.sls": "v: 1"})
    master = serve(
        {states.url: [{"name": "states"}]},
        ext_pillar=[{"gitsnap": [{f"__env__ {pillar.url}": [{"name": "pillar"}]}]}],
    )
    master.runner("gitsnap.update")
    bad = pillar.push({"data.sls": "v: bad"})
    master.runner("gitsnap.update")
    states.push({"a": "2"})
    master.runner("gitsnap.update")

    def follow(having, code=0):
        done = master.cli(*shlex.split(manual.example("incident.md", having)))
        assert done.code == code, done.stdout + done.stderr
        return done.stdout

    assert {"pillar", bad[:12]} <= set(follow("gitsnap history").splitlines()[2].split())
    shown = manual.example("incident.md", "  from  ").split("\n\n")[1]
    assert follow("pillar --test").endswith(shown)
    assert follow("--to 0") == follow("pillar --test")
    assert master.pillar() == {"v": "bad"}
    assert "base is rolled back" in follow("--reason")
    assert (master.read("a"), master.pillar()) == (b"2", {"v": 1})
    assert "is still at the bad commit" in follow("gitsnap unpin", code=1)
    pillar.push({"data.sls": "v: fixed"})
    assert "base now follows its refs" in follow("gitsnap unpin")
    assert (master.read("a"), master.pillar()) == (b"2", {"v": "fixed"})


def test_commands_reach_the_running_master_whatever_its_file_says(live):
    master, file = live.master, live.master.config_dir / "master"
    version = live.deploy()
    live.deploy()
    try:
        master.write_config(master.config_dir, gitsnap_histroy=3)
        rolled_back = master.run("gitsnap.rollback", "base")
        assert (rolled_back.code, live.served_file()) == (0, version)
        assert "in gitsnap_histroy." in rolled_back.data["warnings"][0]

        master.write_config(master.config_dir, cachedir="moved", gitsnap_histroy=3)
        system.kill(master.daemon())
        assert "in the file: " in str(master.cli("gitsnap", "doctor", "--json").data["faults"])
        master.write_config(master.config_dir, sock_dir="moved", fileserver_backend=["roots"])
        assert master.cli("gitsnap", "explain", "version").code == 0

        file.write_text("gitfs_remotes: [")
        live.deploy()
        released = master.cli("gitsnap", "unpin", "base")
        assert (released.code, live.served_file()) == (0, live.version), released.stdout
        assert "Salt cannot load the config file" in released.stdout
    finally:
        master.write_config(master.config_dir)
        live.bus.gitsnap("unpin", env="base", force=True)
