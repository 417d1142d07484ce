"""The ext_pillar, through Salt's own Pillar."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.repo import Link

TOP = "{{ saltenv }}:\n  '*': [data]\n"


@pytest.fixture
def pillar_repo(make_repo):
    return lambda data, **more: make_repo({"top.sls": TOP, "data.sls": data, **more})


@pytest.fixture
def serve(local_salt):
    return lambda *entries, **config: local_salt(ext_pillar=[{"gitsnap": list(entries)}], **config)


def test_env_follows_the_minion(pillar_repo, serve):
    repo = pillar_repo("who: master")
    for branch in ("a/b", "a-b", "2024"):
        repo.push({"data.sls": f"who: '{branch}'"}, branch)
    repo.tag("v1", "a/b")
    repo.push({"top.sls": "'2024':\n  '*': [data]\n"}, "2024")

    salt = serve(f"__env__ {repo.url}")

    assert salt.pillar() == {"who": "master"}
    assert salt.pillar("a/b") == {"who": "a/b"}
    assert salt.pillar(saltenv="a-b") == {"who": "a-b"}
    assert salt.pillar("v1") == {"who": "a/b"}
    assert salt.pillar(2024) == {"who": "2024"}
    assert salt.pillar("no-such-branch") == {}


def test_compiles_in_threads_each_get_their_own_branch(pillar_repo, serve):
    repo = pillar_repo("who: base")
    branches = ["dev", "qa", "prod"]
    for branch in branches:
        repo.push({"data.sls": f"who: {branch}"}, branch)
    salt = serve(repo.url, git_pillar_branch="__env__")
    salt.pillar()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(salt.pillar, branches * 2)) == [{"who": b} for b in branches * 2]


def test_fixed_branches_with_env_and_root(make_repo, serve):
    repo = make_repo({"p/top.sls": TOP, "p/data.sls": "who: master\nos: {{ grains['os'] }}"})
    repo.push({"p/data.sls": "who: stable\nstable: true"}, "stable")

    salt = serve(
        f"master {repo.url}", {f"stable {repo.url}": [{"env": "prod"}]}, git_pillar_root="p"
    )

    assert salt.pillar("base") == {"who": "master", "os": "Plan9"}
    assert salt.pillar("prod") == {"who": "stable", "stable": True}
    assert salt.pillar("stable") == {}
    assert salt.pillar() == {"who": "stable", "os": "Plan9", "stable": True}


@pytest.mark.parametrize(
    ("config", "merged"),
    [
        ({}, {"a": 1, "b": 2, "list": [2]}),
        ({"pillar_merge_lists": True}, {"a": 1, "b": 2, "list": [1, 2]}),
        ({"pillar_source_merging_strategy": "overwrite"}, {"b": 2, "list": [2]}),
    ],
)
def test_remotes_merge_in_order(pillar_repo, serve, config, merged):
    first, second = pillar_repo("app: {a: 1, list: [1]}"), pillar_repo("app: {b: 2, list: [2]}")

    assert serve(first.url, second.url, **config).pillar() == {"app": merged}


def test_includes_imports_links_and_mounts(pillar_repo, make_repo, serve):
    main = pillar_repo(
        "{% import_yaml 'now/v.yaml' as v %}\nv: {{ v }}\ninclude: [lib.shared]",
        **{"v2/v.yaml": "2", "now": Link("v2")},
    )
    library = make_repo({"sub/shared.sls": "shared: true"})
    entries = [main.url, {library.url: [{"root": "sub"}, {"mountpoint": "lib"}]}]

    assert serve(*entries).pillar() == {"v": 2, "shared": True}
    assert "lib.shared" in serve(*entries, git_pillar_includes=False).pillar()["_errors"][0]


def test_every_render_error_of_every_block_is_reported(make_repo, local_salt):
    repos = [make_repo({"top.sls": f"base:\n  '*': [{n}]", f"{n}.sls": "{{ x"}) for n in "abc"]
    blocks = [{"gitsnap": [repos[0].url, repos[1].url]}, {"gitsnap": repos[2].url}]

    errors = local_salt(ext_pillar=blocks).pillar()["_errors"]

    assert [error.split("'")[1] for error in errors] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("entry", "options", "error"),
    [
        ("mastr {url}", [], 'no branch or tag "mastr" (its default branch is "master")'),
        ("master {url}", [{"root": "typo"}], 'root "typo" is not a directory'),
        ("__env__ {url}x", [], "nothing to serve"),
    ],
)
def test_missing_pillar_is_an_error_unless_optional(pillar_repo, serve, entry, options, error):
    entry = entry.format(url=pillar_repo("a: 1").url)

    assert error in serve({entry: options}).pillar()["_errors"][0]
    assert serve({entry: [*options, {"optional": True}]}).pillar() == {}


@pytest.mark.parametrize(
    ("block", "error"),
    [
        (None, "lists no repository"),
        ([], "lists no repository"),
        ([{"master /srv/p.git": None, "root": "x"}], "entry 1 (master /srv/p.git): an entry is"),
        ([{"master /srv/p.git": [{"roto": "x"}]}], 'Did you mean "root"?'),
    ],
)
def test_a_malformed_block_is_an_error(local_salt, block, error):
    assert error in local_salt(ext_pillar=[{"gitsnap": block}]).pillar()["_errors"][0]


def test_an_entry_without_its_dash_works(pillar_repo, local_salt):
    block = {f"master {pillar_repo('a: 1').url}": {"env": "prod"}}

    assert local_salt(ext_pillar=[{"gitsnap": block}]).pillar("prod") == {"a": 1}


def test_a_damaged_pillar_directory_is_rebuilt(pillar_repo, serve):
    salt = serve(pillar_repo("a: 1").url)
    assert salt.pillar() == {"a": 1}

    next(salt.cache.rglob("top.sls")).unlink()
    data = next(salt.cache.rglob("data.sls"))
    data.chmod(0o600)
    data.write_text("a: 666")

    assert salt.pillar() == {"a": 1}


@pytest.mark.parametrize("loss", ["rm {{ root }}/later/a.sls", "rm -r {{ root }}"])
def test_a_cache_deleted_during_a_render_is_an_error(make_repo, serve, loss):
    first = make_repo(
        {
            "top.sls": TOP,
            "data.sls": "{% set root = opts['pillar_roots']['base'][1] %}"
            + "{% set command %}"
            + loss
            + "{% endset %}{% do salt['cmd.run'](command) %}first: 1",
        }
    )
    # Salt takes a glob that matches less, like a missing top file, for less pillar.
    second = make_repo(
        {"top.sls": "base:\n  '*': ['later.*']", "later/a.sls": "", "later/b.sls": ""}
    )

    errors = serve(first.url, second.url).pillar().get("_errors")

    assert "was deleted while pillar was being rendered" in str(errors)
