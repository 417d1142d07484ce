"""History, pins and rollback, through Salt's runners."""

import itertools
import re
import shutil

import pytest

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
    }
    shutil.rmtree(states.path)
    shutil.rmtree(pillar.path)

    assert master.runner("gitsnap.rollback", "base")["retcode"] == 0

    assert (master.files(), master.read("a"), master.pillar()) == (["a"], b"1", {"v": 1})
    pinned = master.runner("gitsnap.status")["pins"]["base"]["fileserver"]["states"]
    assert pinned == {"commit": good, "newest": bad, "behind": 1}
    history = master.runner("gitsnap.history", "base")["fileserver"]["states"]["base"]
    assert [period["commit"] for period in history] == [good, bad, good]
    master.runner("gitsnap.unpin", "base")
    assert (master.read("a"), master.pillar()) == (b"2", {"v": 2})


@pytest.mark.once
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
