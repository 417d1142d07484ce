"""Salt's options, by the names that the installed Salt has."""

import pytest
import salt.config
import salt.utils.gitfs
from salt.fileserver import gitfs
from salt.pillar import git_pillar

DEFAULTS = {**salt.config.DEFAULT_MINION_OPTS.copy(), **salt.config.DEFAULT_MASTER_OPTS.copy()}


def config_findings(master):
    doctor = master.runner("gitsnap.doctor")
    return [f["problem"] for f in doctor["faults"] + doctor["warnings"] if f["check"] == "config"]


@pytest.mark.internals
def test_every_global_option_of_stock_is_known(make_repo, serve):
    # The providers have no default, and so are in none of Salt's tables.
    names = {*DEFAULTS, *salt.config.VALID_OPTS, "gitfs_provider", "git_pillar_provider"}
    stock = {n: DEFAULTS.get(n, "") for n in names if n.startswith(("gitfs_", "git_pillar_"))}
    url = make_repo({}).url
    config = stock | {"gitfs_remotes": [url], "ext_pillar": [{"gitsnap": [url]}]}

    assert len(stock) > 35
    assert config_findings(serve(**config)) == []
    assert "gitfs_next_year" in config_findings(serve(**config, gitfs_next_year=1))[0]


@pytest.mark.internals
def test_every_option_of_an_entry_is_known(make_repo, serve):
    def entry(module, prefix, heading):
        names = (
            *module.PER_REMOTE_OVERRIDES,
            *module.PER_REMOTE_ONLY,
            *salt.utils.gitfs.AUTH_PARAMS,
        )
        defaults = DEFAULTS | {"gitfs_depth": 0}
        return {heading: [{name: defaults.get(prefix + name, "")} for name in names]}

    url = make_repo({}).url
    pillar = [{"gitsnap": [entry(git_pillar, "git_pillar_", f"__env__ {url}")]}]

    assert config_findings(serve(entry(gitfs, "gitfs_", url), ext_pillar=pillar)) == []


def test_sdb_values(https, make_repo, serve, monkeypatch):
    repo = make_repo({"salt/a": "1"})
    for name, value in {"URL": repo.url, "PASSWORD": https.password, "ROOT": "salt"}.items():
        monkeypatch.setenv(name, value)
    config = {"osenv": {"driver": "env"}, "gitfs_user": https.user, "gitfs_ssl_verify": False}

    def remote(password):
        return {https.url(repo): [{"password": password}, {"root": "sdb://osenv/ROOT"}]}

    assert serve(remote("sdb://osenv/PASSWORD"), **config).files() == ["a"]
    assert serve("sdb://osenv/URL", **config).files() == ["salt/a"]
    https.logins.clear()
    assert "Salt did not resolve" in serve(remote("sdb://typo/PASSWORD"), **config).refusal()
    assert https.logins == []


def test_file_ignore_hides_what_roots_hides(make_repo, serve):
    names = ["a.sls", "a.pyc", "web/.a.swp", "web/tmp/x", "web/keep", "docs/index"]
    repo = make_repo(dict.fromkeys(names, "x"))
    ignore = {"file_ignore_glob": ["*.pyc", "*/tmp/*"], "file_ignore_regex": [r"\.swp$", "docs"]}
    roots = serve(fileserver_backend=["roots"], file_roots={"base": [str(repo.checkout)]}, **ignore)

    ignoring = serve(repo.url, gitsnap_file_ignore=True, **ignore)

    assert serve(repo.url, **ignore).files() == sorted(names)
    assert ignoring.files() == [path for path in roots.files() if not path.startswith(".git/")]
    assert [name for name in names if ignoring.read(name)] == ["a.sls", "web/keep"]
    assert "hides that path" in str(ignoring.runner("gitsnap.explain", "a.pyc"))
