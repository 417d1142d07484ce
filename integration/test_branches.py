"""Pillar on a real master: the right branch at one commit, or an error."""

import contextlib
import itertools
import socket

import pytest

from harness import churn
from harness.bus import Bus
from harness.daemons import Master, Minion
from harness.repo import Repo
from harness.system import scratch

BRANCHES = ["dev", "qa", "prod"]
SPELLINGS = ["explicit", "bare", "fixed"]
MINIONS = ["minion", "second"]


class Site:
    """One repository, read in each way that follows the pillarenv, beside pillar_roots."""

    def __init__(self, root, stack):
        self.repo = Repo(root / "pillar.git")
        self.versions = itertools.count()
        for branch in BRANCHES:
            self.commit(branch)
        for name, content in churn.stamped_pillar("disk", "disk", 0).items():
            (root / "disk" / name).parent.mkdir(exist_ok=True)
            (root / "disk" / name).write_text(content)
        url = self.repo.url
        config = {
            "pillar_roots": {"__env__": [str(root / "disk")]},
            "git_pillar_branch": "__env__",
            "ext_pillar": [
                {"gitsnap": [{f"__env__ {url}": [{"root": "explicit"}]}]},
                {"gitsnap": [{url: [{"root": "bare"}]}]},
                {"gitsnap": [{f"{branch} {url}": [{"root": "fixed"}]} for branch in BRANCHES]},
            ],
            "git_pillar_update_interval": 3600,
        }
        self.master = stack.enter_context(contextlib.closing(Master(root / "master", config)))
        minions = [Minion(root / name, self.master, name) for name in MINIONS]
        self.master.start()
        for minion in minions:
            stack.enter_context(contextlib.closing(minion)).start()
        self.bus = stack.enter_context(contextlib.closing(Bus(self.master)))

    def commit(self, branch, **changes):
        version, files = next(self.versions), {}
        for key in SPELLINGS:
            files |= churn.stamped_pillar(key, branch, version, f"{key}/")
        files |= changes
        self.repo.replace({name: text for name, text in files.items() if text}, branch)

    def deploy_all(self):
        for branch in BRANCHES:
            self.commit(branch)
        self.bus.update()


@pytest.fixture(scope="module")
def site():
    with scratch() as path, contextlib.ExitStack() as stack:
        yield Site(path, stack)


def test_minions_that_compile_at_once_under_pushes_each_get_their_branch_at_one_commit(site):
    with churn.every(0.2, site.deploy_all):
        jobs = [
            (branch, site.bus.publish("pillar.items", to=minion, pillarenv=branch))
            for _, branch, minion in itertools.product(range(2), BRANCHES, MINIONS)
        ]
        pillars = [(branch, site.bus.result(jid)) for branch, jid in jobs]

    assert [churn.judge(pillar, SPELLINGS, branch) for branch, pillar in pillars] == ["right"] * 12
    assert {churn.judge(pillar, ["disk"], "disk") for _, pillar in pillars} == {"right"}
    assert len({pillar["bare"]["last"] for _, pillar in pillars}) > len(BRANCHES), "commits landed"


def test_a_branch_that_an_env_remote_lacks_is_no_error(site):
    assert list(site.bus.call("pillar.items", pillarenv="unpushed")) == ["disk"]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"bare/bare_more.sls": "{{ unclosed"}, "Rendering SLS 'bare_more' failed"),
        (
            dict.fromkeys(churn.stamped_pillar("fixed", "", 0, "fixed/")),
            'root "fixed" is not a dir',
        ),
    ],
    ids=["render error", "missing root"],
)
def test_states_refuse_to_run_on_partial_pillar(site, changes, error):
    site.commit("qa", **changes)
    site.bus.gitsnap("update", pillar=True)

    pillar = site.bus.call("pillar.items", pillarenv="qa")
    run = site.bus.call("state.sls", "anything", pillarenv="qa")

    assert error in str(pillar["_errors"])
    assert run[0].startswith("Pillar failed to render")
    assert churn.judge(site.bus.call("pillar.items", pillarenv="dev"), SPELLINGS, "dev") == "right"


def test_on_a_cold_cache_the_first_request_waits_for_the_first_fetch(site):
    site.deploy_all()
    site.master.cache.rename(site.master.root / "lost")

    assert churn.judge(site.bus.call("pillar.items", pillarenv="qa"), SPELLINGS, "qa") == "right"


def test_the_wait_for_a_remote_that_hangs_ends_in_an_error(local_salt):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        entry = f"__env__ http://127.0.0.1:{silent.getsockname()[1]}/pillar.git"

        pillar = local_salt(ext_pillar=[{"gitsnap": [entry]}], gitsnap_fetch_timeout=1).pillar()

    assert "within 1s; nothing to serve" in pillar["_errors"][0]
