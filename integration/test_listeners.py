"""Webhooks and metrics on a running master. Go's tests have each forge and each fault."""

import re
import subprocess
from pathlib import Path

import pytest

from harness import system
from harness.forge import PushHook, request

pytestmark = pytest.mark.once

HERE = Path(__file__).parent
RULES = HERE.parent / "docs" / "alerts.yml"


def promtool(*args, stdin=""):
    done = subprocess.run(
        ["promtool", *args], input=stdin, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_example_alerts():
    promtool("check", "rules", RULES)
    promtool("test", "rules", HERE / "alerts_test.yml")


def test_a_master_with_only_pillar_deploys_on_a_hook_and_reports_it(root, make_repo, make_master):
    repo = make_repo({"top.sls": "base:\n  '*': [data]\n", "data.sls": "first: 1\n"})
    hook, metrics = PushHook(system.free_port(), "hunter2", repo.url), system.free_port()
    master = make_master(
        ext_pillar=[{"gitsnap": [f"master {repo.url}"]}],
        engines=["gitsnap"],
        gitsnap_poll=False,
        gitsnap_webhook_listen=f"127.0.0.1:{hook.port}",
        gitsnap_webhook_secret=hook.secret,
        gitsnap_metrics_listen=f"127.0.0.1:{metrics}",
    )

    def await_ports():
        master.wait_for(lambda: request(metrics, "GET", "/healthz") == (200, "ok\n"), "health")
        master.wait_for(lambda: system.is_listening(hook.port), "the webhook listener")

    def scrape():
        return request(metrics, "GET", "/metrics")[1]

    master.start()
    await_ports()
    system.kill(master.daemon())
    await_ports()

    other_port = system.free_port()
    edited = master.write_config(root / "edited", gitsnap_webhook_listen=f"127.0.0.1:{other_port}")
    status = master.cli("gitsnap", "status", config_dir=edited).stdout
    assert ["webhook", f"127.0.0.1:{hook.port}", "ok"] in map(str.split, status.splitlines())
    assert not system.is_listening(other_port)

    commit = repo.push({"data.sls": "second: 2\n"})
    assert PushHook(hook.port, "a guess", repo.url).send()[0] == 401
    assert hook.send() == (202, "fetching 1 remote(s)\n")
    master.wait_for(lambda: commit in scrape(), "the new commit")
    assert list(master.run("pillar.show_pillar", "web1").data) == ["second"]
    master.wait_for(lambda: "webhook: refused a request from 127.0.0.1" in master.log(), "the log")
    master.run("gitsnap.rollback", "base")

    scraped = scrape()
    promtool("check", "metrics", stdin=scraped)
    assert 'gitsnap_webhook_requests_total{result="fetched"} 1\n' in scraped
    exported = set(re.findall(r"^gitsnap_\w+", scraped, re.MULTILINE))
    # Go's tests have the interval of a remote that is polled.
    assert set(re.findall(r"gitsnap_\w+", RULES.read_text())) - exported == {
        "gitsnap_remote_poll_interval_seconds"
    }
    documented = (RULES.parent / "metrics.md").read_text()
    for name in exported:
        assert f"`{re.sub('^gitsnap_|_(bucket|count|sum)$', '', name)}`" in documented
    assert hook.secret not in scraped + status + master.log()
