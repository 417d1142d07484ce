"""Small setups that go wrong with stock gitfs and git_pillar, and that no other file covers."""

import os

import pytest

from harness.daemons import succeeded
from harness.repo import Link

TOP = "'{{ saltenv }}':\n  '*': [data]\n"


def test_names_of_branches_and_tags_as_saltenv_and_pillarenv(make_repo, serve):
    repo = make_repo({"top.sls": TOP, "data.sls": "who: master"})
    entry = {f"__env__ {repo.url}": [{"fallback": "master"}]}
    master = serve(repo.url, ext_pillar=[{"gitsnap": [entry]}])

    def push(name, version):
        repo.push({"data.sls": f"who: {name} {version}"}, name)
        assert master.runner("gitsnap.update")["retcode"] == 0

    def served(env):
        who = master.pillar(env)["who"]
        assert master.read("data.sls", env) == f"who: {who}".encode()
        return who

    for version in (1, 2):
        for name in ("a/b", "a-b", "release/1"):
            push(name, version)
            assert served(name) == f"{name} {version}"
    assert master.pillar("release") == {"who": "master"}

    for name in ("a/b", "a-b"):
        repo.git("tag", "-f", "-a", "-m", "moved", "1.0", name)
        repo.git("push", "-qf", "origin", "1.0")
        master.runner("gitsnap.update")
        assert served(1.0) == f"{name} 2"


def test_only_the_new_config_shows(make_repo, serve):
    old, new = make_repo({"old": ""}), make_repo({"new": ""})
    old.push({"only-dev": ""}, "dev")
    assert serve(old.url, new.url).files("dev") == ["old", "only-dev"]

    assert serve({old.url: [{"base": "dev"}]}).files() == ["old", "only-dev"]
    removed = serve(new.url)
    removed.close()
    assert (removed.envs(), removed.files(), removed.files("dev")) == (["base"], ["new"], [])


@pytest.mark.internals
def test_each_top_file_finds_its_own_repositorys_sls(make_repo, local_salt):
    flat = make_repo({"top.sls": TOP, "data.sls": "flat: 1", "shared.sls": "shared: 1"})
    nested = make_repo(
        {"top.sls": TOP, "data/init.sls": "include: [.part, shared]", "data/part.sls": "nested: 1"}
    )

    for urls in ([flat.url, nested.url], [nested.url, flat.url]):
        pillar = local_salt(ext_pillar=[{"gitsnap": urls}]).pillar()
        assert pillar == {"flat": 1, "nested": 1, "shared": 1}


def test_one_url_twice_is_one_fetch_and_rendering_is_none(https, make_repo, serve):
    https.password = None
    reads = "b: {{ salt['cp.get_file_str']('salt://b/top.sls') | length }}\nlast: b"
    repo = make_repo(
        {"a/top.sls": TOP, "a/data.sls": "last: a", "b/top.sls": TOP, "b/data.sls": reads}
    )
    url = https.url(repo)
    a, b = ({url: [{"root": root}, {"name": root}]} for root in "ab")
    trust = {"gitsnap_ca_file": str(https.ca_file)}

    for blocks in ([[a, b]], [[a], [b]]):
        master = serve(url, ext_pillar=[{"gitsnap": block} for block in blocks], **trust)
        assert master.pillar() == {"b": len(TOP), "last": "b"}
    assert len(https.listings) == 1


def test_content_is_the_blobs_bytes_whatever_the_path_was_before(make_repo, serve):
    late = b"a" * 100_000 + b"\xe9"
    repo = make_repo({"crlf": b"a\r\n$Id$", "late": late, "motd": "file", "x[1].conf": "1"})
    repo.push({".gitattributes": "late text eol=crlf\n* ident\n"})
    master = serve(repo.url)
    assert (master.read("crlf"), master.read("late")) == (b"a\r\n$Id$", late)
    assert (master.read("motd/init.sls"), master.read("motd")) == (None, b"file")
    before = master.fileserver.file_hash({"path": "x[1].conf", "saltenv": "base"})

    repo.push({"motd": None, "motd/init.sls": "directory", "x[1].conf": "2"})
    master.fileserver.update()

    assert (master.read("motd/init.sls"), master.read("motd")) == (b"directory", None)
    assert master.fileserver.file_hash({"path": "x[1].conf", "saltenv": "base"}) != before


@pytest.mark.once
def test_on_a_minion(root, make_repo, make_master, make_minion):
    states = make_repo(
        {
            "outer.sls": "include: [inner]",
            "inner.sls": "old: test.nop",
            "v2/app.conf": "conf",
            "v2/alias": Link("app.conf"),
            "current": Link("v2/"),
        }
    )
    commit = states.tip()
    states.push({"inner.sls": "new: test.nop"})
    flat = {make_repo({"only": "x"}).url: [{"mountpoint": "a/b"}]}
    # A minion applies states from an unlisted environment only if the master lists __env__.
    master = make_master(
        fileserver_backend=["roots", "gitsnap"],
        file_roots={"__env__": []},
        gitfs_remotes=[flat, states.url],
    )
    minion = make_minion(master)
    master.start()
    minion.start()

    for source, more in (("a", []), ("v2", ["keep_symlinks=True"]), ("current", [])):
        arguments = ["file.recurse", str(root / source), f"source=salt://{source}", *more]
        assert succeeded(minion.call("state.single", *arguments))

    assert (root / "a" / "b" / "only").read_text() == "x"
    assert os.readlink(root / "v2" / "alias") == "app.conf"
    assert (root / "current" / "app.conf").read_text() == "conf"
    for env in (commit, commit[:10]):
        assert list(minion.call("state.apply", "outer", f"saltenv='{env}'")) == [
            "test_|-old_|-old_|-nop"
        ]
