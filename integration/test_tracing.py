"""explain for a pillar key, and profile."""

import json

import pytest

from saltext.gitsnap.salt_internals import shortcuts

SECRET = "hunter2"


@pytest.fixture
def site(make_repo, local_salt):
    """Takes the files of each remote. Each top file names its remote's others, in order."""

    def make(*remotes, options=(), after=(), **config):
        make.repos = [make_repo({"top.sls": top_of(files), **files}) for files in remotes]
        entries = [
            {f"master {repo.url}": [{"name": f"r{n}"}, *options]}
            for n, repo in enumerate(make.repos)
        ]
        master = local_salt(ext_pillar=[{"gitsnap": entries}, *after], **config)
        master.enrol("web1", {"id": "web1", "os": "Plan9"})
        return master

    return make


def top_of(files):
    names = [name.removesuffix(".sls") for name in files if "/" not in name]
    return json.dumps({"base": {"*": names}})


def explain(master, key, **kwargs):
    """Return the names of what sets, removes and is overridden."""
    answer = master.runner("gitsnap.explain", pillar=key, minion="web1", **kwargs)
    assert "changed_later" not in answer
    assert answer["retcode"] == int(not answer["is_set"]), answer
    return [
        " ".join(source.get("file") or source["ext_pillar"] for source in answer.get(part, ()))
        for part in ("set_by", "removed_by", "overrides")
    ]


@pytest.mark.internals
@pytest.mark.parametrize("has_shortcuts", [True, False])
def test_a_key_is_traced_through_includes_remotes_and_other_sources(site, root, has_shortcuts):
    (root / "disk").mkdir()
    (root / "disk" / "top.sls").write_text("base: {'*': [old]}")
    (root / "disk" / "old.sls").write_text("nginx: {workers: 1, user: www}")
    first = {
        "web.sls": "include: [lib.nginx: {key: nginx}]\nnginx: {workers: 3, port: 80}",
        "lib/nginx.sls": "workers: 2\nlog: off",
    }
    master = site(
        first,
        {"host.sls": "nginx: {workers: {{ grains.os }} }"},
        after=[{"cmd_yaml": "echo 'nginx: {port: 81}'"}],
        pillar_roots={"base": [str(root / "disk")]},
        gitsnap_pillar_shortcuts=has_shortcuts,
    )
    answer = master.runner("gitsnap.explain", pillar="nginx:workers", minion="web1")

    at = [{"remote": f"r{n}", "ref": "master", "commit": site.repos[n].tip()} for n in (0, 1)]
    assert answer["set_by"] == [at[1] | {"file": "host.sls"}]
    assert answer["overrides"] == [
        at[0] | {"file": "web.sls"},
        at[0] | {"file": "lib/nginx.sls"},
        {"file": str(root / "disk" / "old.sls")},
    ]
    assert explain(master, "nginx:log") == ["lib/nginx.sls", "", ""]
    assert explain(master, "nginx:port") == ["cmd_yaml", "", "web.sls"]
    assert explain(master, "nginx:nothing") == explain(master, "include") == ["", "", ""]


@pytest.mark.internals
def test_it_follows_the_merge_strategy(site):
    files = {
        "a.sls": "app: {list: [1, 2], own: 1, none: [1]}\nx: &x {k: 1}\ny: *x\nflat: {k: 1}",
        "b.sls": "app: {list: [2], none: []}\nx: {k: 2}\nflat: 0",
    }
    master = site(files)
    assert explain(master, "app") == ["b.sls a.sls", "", ""]
    assert explain(master, "app:list") == explain(master, "app:none") == ["b.sls", "", "a.sls"]
    assert explain(master, "y:k") == ["b.sls", "", "a.sls"], "through the anchor"
    assert explain(master, "flat:k") == ["", "b.sls", "a.sls"]

    master = site(files, pillar_merge_lists=True)
    assert explain(master, "app:list") == ["a.sls", "", "b.sls"], "b adds nothing"
    master = site(files, pillar_source_merging_strategy="overwrite")
    assert explain(master, "app:own") == ["", "b.sls", "a.sls"]


@pytest.mark.once
def test_it_names_the_file_in_the_repository_and_the_commit_of_a_trial(make_repo, local_salt):
    files = {"p/top.sls": "base: {'*': [app, m.more]}", "p/app.sls": "a: 1", "q/more.sls": "b: 1"}
    repo = make_repo(files | {"tree/hosts/web1/c": "1"})
    tree = [{"file_tree": {"root_dir": "__root__/tree"}}]
    entries = [[{"root": "p"}], [{"root": "q"}, {"mountpoint": "m"}], [{"ext_pillar": tree}]]
    master = local_salt(ext_pillar=[{"gitsnap": [{f"master {repo.url}": e} for e in entries]}])
    master.enrol("web1", {"id": "web1"})
    assert [explain(master, key)[0] for key in "abc"] == ["p/app.sls", "q/more.sls", "file_tree"]

    commit = repo.push({"p/app.sls": "a: 2"}, "fix")
    master.runner("gitsnap.try", "fix", "web1")

    (source,) = master.runner("gitsnap.explain", pillar="a", minion="web1")["set_by"]
    assert source["commit"] == commit


@pytest.mark.once
def test_the_command_shows_both_and_no_value(site, keyring):
    files = {
        "a.sls": f"db: {{password: {SECRET}}}",
        "b.sls": f"db: {{password: {json.dumps(keyring.encrypt(SECRET))}}}",
        "broken.sls": f"old: {SECRET}\n{{{{ nothing }}}}",
    }
    config = {"gpg_keydir": str(keyring.path), "decrypt_pillar": ["db"]}
    master = site(files, **config, pillar_safe_render_error=False)
    origin = ["r0", "master", site.repos[0].tip()[:12]]

    explained = master.cli("gitsnap", "explain", "--pillar", "db:password", "--minion", "web1")
    profiled = master.cli("gitsnap", "profile", "web1", "--limit", "9")

    rows = [line.split() for line in explained.stdout.splitlines()]
    assert rows[3:5] == [["sets", "b.sls", *origin], ["overridden", "a.sls", *origin]]
    assert "decrypt_pillar" in explained.stdout
    listed = [line.split() for line in profiled.stdout.splitlines() if "r0" in line]
    assert sorted(row[2:] for row in listed) == [
        ["1", f, *origin] for f in sorted([*files, "top.sls"])
    ]
    times = [float(row[0]) for row in listed]
    assert times == sorted(times, reverse=True)
    for done in (explained, profiled):
        assert (done.code, "error: Rendering SLS 'broken' failed" in done.stdout) == (1, True)
        assert SECRET not in done.stdout + done.stderr + master.log()


@pytest.mark.once
def test_each_refusal_names_its_fix(site, monkeypatch):
    master = site({"a.sls": "a: 1"})
    master.enrol("new", {})
    assert len(master.runner("gitsnap.profile", "web1", limit=1)["slowest"]) == 1

    for function, arguments, fix in [
        ("explain", {}, "give either"),
        ("explain", {"path": "a", "pillar": "a"}, "give either"),
        ("explain", {"path": "a", "pillarenv": "dev"}, "give saltenv"),
        ("explain", {"pillar": "a"}, "Name one as minion"),
        ("profile", {"minion": "../web1"}, "salt-key lists them"),
        ("profile", {"minion": "new"}, "saltutil.refresh_pillar"),
        ("profile", {"minion": "web1", "limit": 0}, "from 1 up"),
    ]:
        assert fix in master.runner(f"gitsnap.{function}", **arguments)["errors"][0]
    monkeypatch.setattr(shortcuts, "KNOWN_RELEASES", (2019,))
    assert "That takes 2019" in master.runner("gitsnap.profile", "web1")["errors"][0]
