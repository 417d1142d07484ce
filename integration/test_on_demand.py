"""pillar.ext, whose entries come from a minion."""

import pytest

TOP = "base:\n  '*': [data]\n"
TEMPLATE = "os: {{ grains['os'] }}"


@pytest.fixture
def master(https, local_salt, monkeypatch):
    """Makes a master that allows gitsnap on demand, and has the server's password."""
    monkeypatch.setenv("SSL_CERT_FILE", str(https.ca_file))
    defaults = {
        "on_demand_ext_pillar": ["gitsnap"],
        "git_pillar_user": https.user,
        "git_pillar_password": https.password,
    }
    return lambda **config: local_salt(**defaults | config)


def ask(master, *entries):
    return master.pillar(ext={"gitsnap": list(entries)})


def refusal(master, *entries):
    pillar = ask(master, *entries)
    assert set(pillar) == {"_errors"}
    return str(pillar["_errors"])


@pytest.mark.internals
def test_only_where_it_is_allowed_and_fetched_for_each_call(https, make_repo, master):
    https.password = None
    repo = make_repo({"top.sls": TOP, "data.sls": "v: 1"})
    entry, allowing = f"master {https.url(repo)}", master(git_pillar_user="")

    assert ask(master(on_demand_ext_pillar=["git"]), entry) == {}
    assert https.listings == []
    assert ask(allowing, entry) == {"v": 1}
    repo.push({"data.sls": "v: 2"})
    assert ask(allowing, entry) == {"v": 2}
    assert allowing.pillar() == {}


def test_a_repository_that_the_operator_chose_gets_credentials_and_templates(
    https, make_repo, master
):
    repo = make_repo({"top.sls": TOP, "data.sls": "configured: true"})
    repo.push({"data.sls": TEMPLATE}, "other")
    url = https.url(repo)
    entry = {f"other {url}": [{"env": "base"}]}
    login = [{"user": https.user}, {"password": https.password}]
    configured = master(ext_pillar=[{"gitsnap": [{url: login}]}], git_pillar_password="wrong")

    assert ask(configured, entry) == {"configured": True, "os": "Plan9"}
    assert ask(master(gitsnap_on_demand_trust=[url.rpartition("/")[0]]), entry) == {"os": "Plan9"}


def test_any_other_gets_no_credential_of_the_master(root, home, https, make_repo, master):
    url = https.url(make_repo({"top.sls": TOP, "data.sls": "secret: 1"}))
    (home / ".netrc").write_text(f'default login {https.user} password "{https.password}"')
    # The master's own copy of it is in the cache, and a pillar file reads salt://.
    states = make_repo({"hello": "1"})
    (root / "pillar").mkdir()
    (root / "pillar" / "top.sls").write_text("{% do salt['cp.list_master']() %}{}")
    allowing = master(
        fileserver_backend=["gitsnap"],
        gitfs_remotes=[states.url],
        pillar_roots={"base": [str(root / "pillar")]},
    )

    assert "wants a login" in refusal(allowing, url)
    allowing.runner("gitsnap.update")
    assert https.logins == []
    assert len(list(allowing.cache.glob("*/stores/*/manifest.json"))) == 1

    own = [{"user": https.user}, {"password": https.password}]
    assert ask(allowing, {url: own}) == {"secret": 1}
    guess = [{"user": https.user}, {"password": "guess"}]
    assert "authentication failed" in refusal(allowing, {url: guess})


@pytest.mark.internals
def test_any_other_runs_nothing_and_reads_nothing_on_the_master(root, https, make_repo, master):
    https.password = None
    ran = root / "ran"
    (root / "private.sls").write_text("leak: 1")
    attempts = {
        "jinja": f"{{% do salt['file.touch']('{ran}') %}}",
        "python": f"#!py\nopen('{ran}', 'w')",
        "include": f"include: ['{root}/private']",
    }
    repo = make_repo({"top.sls": TOP})
    for name, content in attempts.items():
        repo.push({"data.sls": content}, name)
    repo.push({"top.sls": attempts["jinja"]}, "top")
    allowing = master(git_pillar_user="", git_pillar_env="base")

    for name in ("jinja", "python", "top"):
        assert "gitsnap_on_demand_trust" in refusal(allowing, f"{name} {https.url(repo)}")
    assert "is not available" in refusal(allowing, f"include {https.url(repo)}")
    assert not ran.exists()


def test_no_path_file_or_key_of_the_master_can_be_named(https, make_repo, master):
    repo = make_repo({"top.sls": TOP, "data.sls": "v: 1"})
    allowing = master()

    for url in (repo.url, str(repo.path)):
        assert "may not name a path" in refusal(allowing, url)
    assert "ssh would use the master's keys" in refusal(allowing, "git@127.0.0.1:a.git")
    entry = {https.url(repo): [{"user": "x"}, {"password_file": "/etc/passwd"}]}
    assert "may not set password_file" in refusal(allowing, entry)
    assert https.logins == []


@pytest.mark.internals
def test_another_source_that_changes_the_request_does_not_make_it_trusted(root, make_repo, master):
    (root / "more" / "pillar").mkdir(parents=True)
    (root / "more" / "pillar" / "eater.py").write_text("def ext_pillar(_, __, x): x.clear()")
    allowing = master(on_demand_ext_pillar=["eater", "gitsnap"], module_dirs=[str(root / "more")])
    local = make_repo({"top.sls": TOP, "data.sls": "v: 1"}).url

    pillar = allowing.pillar(ext={"eater": [[1]], "gitsnap": [local]})

    assert "may not name a path" in str(pillar.get("_errors"))


@pytest.mark.once
def test_from_a_real_minion(https, make_repo, make_master, make_minion):
    https.password = None
    own = make_repo({"top.sls": TOP, "data.sls": TEMPLATE})
    asked = make_repo({"top.sls": TOP, "data.sls": "asked: for"})
    master = make_master(
        env={"SSL_CERT_FILE": https.ca_file},
        on_demand_ext_pillar=["gitsnap"],
        ext_pillar=[{"gitsnap": [own.url]}],
    )
    minion = make_minion(master)
    master.start()
    minion.start()

    pillar = minion.call("pillar.ext", f"{{gitsnap: ['master {https.url(asked)}']}}")

    assert set(pillar) == {"os", "asked"}
    assert set(minion.call("pillar.ext", f"{{gitsnap: ['{asked.url}']}}")) == {"os", "_errors"}
    assert "may not name a path" in master.log()
    assert set(minion.call("pillar.items")) == {"os"}
