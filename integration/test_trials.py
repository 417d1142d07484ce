"""gitsnap.try and gitsnap.fleet. Go's tests have their rules."""

import json
import shutil

import pytest
import salt.config
import salt.pillar
import salt.utils.minions

from harness import system
from harness.bus import Bus
from harness.daemons import Minion, succeeded
from saltext.gitsnap.salt_internals import minions, results

SECRET = "hunter2hunter2"
NEVER = "2999-01-01T00:00:00"  # schedule.run_job starts these


def site(version, *, breaks=False):
    return {
        "states/top.sls": "base:\n  '*': [app]\n",
        "states/app.sls": f"""
config:
  test.configurable_test_state:
    - name: {{{{ pillar['password'] }}}}
    - comment: {{{{ pillar['password'] }}}}
    - changes: False
    - result: {not breaks}
version {version} {{{{ pillar['version'] }}}} {{{{ salt['stamp.version']() }}}}:
  test.nop: [require: [config]]
""",
        "states/_modules/stamp.py": f"def version():\n    return {version!r}\n",
        "pillar/top.sls": "base:\n  '*': [data]\n",
        "pillar/data.sls": f"version: {version}\npassword: {SECRET}\n",
    }


def in_memory(minion):
    """Salt 3008 masks what pillar.get returns to the master."""
    return minion.call("slsutil.renderer", {"__kwarg__": True, "string": "{{ pillar['version'] }}"})


@pytest.mark.once
def test_from_a_bad_push_to_a_fleet_that_is_current(root, make_repo, make_master, closing):  # noqa: PLR0915
    repo = make_repo(site("good"))
    master = make_master(
        fileserver_backend=["gitsnap"],
        gitfs_remotes=[{repo.url: [{"name": "states"}, {"root": "states"}]}],
        ext_pillar=[{"gitsnap": [{repo.url: [{"name": "data"}, {"root": "pillar"}]}]}],
        gitsnap_poll=False,
        pillar_cache=True,
        worker_threads=2,
    )
    master.start()
    web1, web2 = (closing(Minion(root / name, master, name)) for name in ("web1", "web2"))
    web1.start()
    web2.start()
    bus = closing(Bus(master))
    shutil.copy(master.root / "pki/minions/web1", master.root / "pki/minions/new1")

    def gitsnap(*args):
        done = master.cli("gitsnap", *args)
        assert done.code == 0, done.stdout + done.stderr
        return done.stdout

    def highstate(minion):
        result = minion.call("state.apply")
        return [state["__id__"] for state in result.values()][-1], succeeded(result)

    def has(minion):
        return in_memory(minion), minion.call("stamp.version")

    def empty_the_pillar_cache():
        minions.flush_pillar(bus.opts, ["web1", "web2"])

    assert highstate(web1) == highstate(web2) == ("version good good good", True)
    assert gitsnap("fleet").startswith("3 minions: 2 current, 1 never run.\n")

    good, bad = repo.tip(), repo.push(site("bad", breaks=True))
    gitsnap("update")
    empty_the_pillar_cache()
    assert highstate(web1) == ("version bad bad bad", False)
    assert gitsnap("fleet", "--commit", bad[:7], "--ids") == "web1\n"
    shown = gitsnap("fleet")
    assert shown.startswith("3 minions: 1 behind, 1 failing, 1 never run.\n")
    assert "newly  app: config (test.configurable_test_state)\n  states" in shown
    assert f"states (fileserver) went from {good[:12]} to {bad[:12]}\n    {bad[:12]}" in shown

    gitsnap("rollback", "base")
    fix = repo.push(site("fix"), "fix")
    assert "web1 is now served fix as base" in gitsnap("try", "fix", "web1", "--reason", "a: #1")
    assert (has(web1), has(web2)) == (("fix", "fix"), ("good", "good"))
    assert (highstate(web1), highstate(web2)) == (
        ("version fix fix fix", True),
        ("version good good good", True),
    )
    local = web1.cli("salt-call", "--out=json", "state.apply").data["local"]
    assert "version fix fix fix" in str(local)
    assert bus.seen("salt/gitsnap/tried", ref="fix", minions=["web1"], reason="a: #1")
    explained = json.loads(gitsnap("explain", "app", "--minion", "web1", "--json"))
    assert (explained["served_by"]["commit"], explained["trial"]["ref"]) == (fix, "fix")
    assert "fix: on web1, begun" in gitsnap("status")

    repo.git("push", "-q", "origin", "fix:master")
    assert "web1 will still get" in gitsnap("unpin", "base")
    repo.push(site("next"), "fix")
    gitsnap("update")
    empty_the_pillar_cache()
    assert highstate(web1) == ("version next next next", True)
    gitsnap("untry")
    assert has(web1) == ("fix", "fix")
    assert gitsnap("fleet", "--behind", "--ids") == "web1,web2\n"
    assert highstate(web1) == highstate(web2) == ("version fix fix fix", True)
    (master.root / "pki/minions/new1").unlink()
    assert gitsnap("fleet").startswith("2 minions: 2 current.\n")
    assert master.run("gitsnap.fleet", f"commit={bad}").data["list"] == "web1"

    (record,) = master.cache.glob("*/fleet.jsonl")
    assert SECRET not in record.read_text() + str(bus.seen("salt/gitsnap/")) + master.log()


@pytest.mark.internals
def test_a_trial_reaches_a_schedule_and_is_undone_when_it_expires(live):
    version, since = live.deploy(), live.bus.now()
    live.commit(-1, "tried")
    live.bus.call("schedule.add", "tried", function="state.apply", once=NEVER, persist=False)

    def last_run():
        (minion,) = live.bus.gitsnap("fleet", minions=["minion"], has_target=True)[
            "minions"
        ].values()
        return minion["state"], minion["last_run"]["kind"], minion["last_run"]["result"]

    def has():
        return in_memory(live.minion), live.bus.call("stamp.version")

    try:
        begun = live.master.run("gitsnap.try", "tried", "not G@id:db*", "tgt_type=compound").data
        assert (begun["minions"], begun.get("unrefreshed"), has()) == (["minion"], None, (-1, -1))
        live.bus.call("schedule.run_job", "tried", force=True)
        live.bus.wait_for("salt/gitsnap/run/minion", since, fun="state.apply")
        assert set(live.take_delivered().values()) == {-1}
        assert last_run() == ("current", "highstate", "succeeded")
        live.minion.cli("salt-call", "state.apply", "stage", "test=True")
        assert last_run() == ("current", "test", "succeeded")
        live.bus.call("state.apply", "missing")
        assert last_run() == ("failing", "partial", "failed")
        assert live.bus.gitsnap("fleet")["failures"][0]["newly_failing"] == ["missing"]

        live.bus.gitsnap("try", ref="tried", env="base", minions=["minion"], ttl="1")
        live.bus.wait_for("salt/gitsnap/untried", since, by="expiry")
        system.wait_for(lambda: has() == (version, version), "the refresh")
    finally:
        live.bus.gitsnap("untry")
        live.bus.call("schedule.delete", "tried", persist=False)
        live.repo.delete("tried")
        live.deploy()


def accept(salt_master, *names):
    keys = salt_master.root / "pki" / "minions"
    keys.mkdir(parents=True)
    for name in names:
        (keys / name).write_text("a key")


@pytest.mark.internals
def test_no_cache_on_the_master_gives_a_trials_content_to_another_minion(make_repo, serve):
    def files(version):
        return {
            "text": version,
            "imported.j2": f"{{% set value = '{version}' %}}",
            "template.sls": "{% from 'imported.j2' import value %}{{ value }}",
            "pillar/top.sls": "base: {'*': [data]}",
            "pillar/data.sls": f"own: {version}\n"
            "text: {{ salt['cp.get_file_str']('salt://text') }}\n"
            "imported: {{ salt['slsutil.renderer']('salt://template.sls') }}\n",
        }

    repo = make_repo(files("released"))
    repo.push(files("tried"), "fix")
    entry = {repo.url: [{"root": "pillar"}]}
    master = serve(repo.url, ext_pillar=[{"gitsnap": [entry]}], pillar_cache=True)
    accept(master, "web1", "web2")
    (master.root / "cache" / "pillar_cache").mkdir(parents=True)  # as a master before 3008 does

    def compiled(minion):
        return set(salt.pillar.get_pillar(master.opts, {}, minion).compile_pillar().values())

    assert compiled("web1") == {"released"}
    assert master.runner("gitsnap.try", "fix", "web1")["minions"] == ["web1"]
    assert compiled("web1") == {"released"}, "the relay empties pillar_cache, and there is none"
    minions.flush_pillar(master.opts, ["web1"])

    assert compiled("web1") == {"tried"}
    shared = master.root / "cache" / "files" / "base"
    assert "tried" not in (shared / "text").read_text() + (shared / "imported.j2").read_text()
    assert compiled("web2") == {"released"}


@pytest.mark.once
@pytest.mark.parametrize("has_cache", [True, False])
def test_a_target_that_is_wrong_changes_nothing(make_repo, serve, has_cache):
    master = serve(make_repo({"a": "1"}).url, minion_data_cache=has_cache)
    accept(master, "web1", "web2", "007")
    for target, arguments, error in [
        ("db*", {}, "no accepted minion matches"),
        ("not G@role:db", {"tgt_type": "compound"}, "minion_data_cache"),
        ("os:Debian", {"tgt_type": "grain"}, "minion_data_cache"),
        ("web1", {"tgt_type": "globe"}, "Give one of compound, glob"),
        ("", {}, "the target is empty"),
        (7, {}, "Put it in quotes"),
    ]:
        for call in (["gitsnap.try", "master"], ["gitsnap.untry"], ["gitsnap.fleet"]):
            assert error in master.runner(*call, target, **arguments)["errors"][0]
    assert "trials" not in master.runner("gitsnap.status")

    answer = master.runner("gitsnap.try", "master", ["web1", "gone"])
    assert (answer["minions"], answer["unrefreshed"]) == (["web1"], ["web1"])
    assert "left out: gone" in answer["warnings"][0]
    assert "salt-key" in master.runner("gitsnap.explain", "a", minion="gone")["errors"][0]
    assert master.runner("gitsnap.fleet")["never_run"] == ["007", "web1", "web2"]
    assert master.cli("gitsnap", "fleet").stdout.startswith("3 minions: 3 never run.")


def test_the_accepted_minions_are_those_that_salt_lists(make_repo, serve):
    master = serve(make_repo({"a": "1"}).url)
    accept(master, "web1", "007", ".key_cache")
    opts = salt.config.master_config(str(master.config_dir / "master"))
    by_salt = salt.utils.minions.CkMinions(opts).check_minions("*")["minions"]
    assert minions.accepted(opts) == sorted(by_salt) == ["007", "web1"]


@pytest.mark.parametrize(
    ("fun", "arguments", "kind"),
    [
        ("state.apply", [{"test": False}], "highstate"),
        ("state.apply", ["nginx", "test=True"], "test"),
        ("state.highstate", [True], "test"),
        ("state.high", [{"test": {"test": ["nop"]}}], "partial"),
        ("state.high", [{"a": {"test": ["nop"]}}, {"test": True, "__kwarg__": True}], "test"),
        ("state.show_sls", ["nginx"], ""),
    ],
)
def test_a_jobs_arguments_tell_its_kind(fun, arguments, kind):
    assert results.applies(fun, arguments) == kind
