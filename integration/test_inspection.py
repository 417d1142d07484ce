"""What an operator sees: explain, doctor and the events."""

import os
import pwd
import shutil

import pytest
import salt.config

from harness import system
from saltext.gitsnap import options


@pytest.mark.internals
def test_explain_names_the_origin_and_what_it_shadows_in_other_backends_too(
    root, make_repo, make_master
):
    first = make_repo({"salt/motd": "1", "salt/issue": "1", "README": ""})
    second = make_repo({"motd": "2"})
    (root / "roots").mkdir()
    (root / "roots" / "issue").touch()
    master = make_master(
        fileserver_backend=["roots", "gitsnap"],
        file_roots={"base": [str(root / "roots")]},
        gitfs_remotes=[{first.url: [{"root": "salt"}]}, second.url],
    )
    origin = {"remote": first.url, "ref": "master", "commit": first.tip(), "file": "salt/motd"}

    motd = master.run("gitsnap.explain", "salt://motd")
    issue = master.run("gitsnap.explain", "issue").data
    readme = master.run("gitsnap.explain", "README")
    unpushed = master.run("gitsnap.explain", "motd", "saltenv=2024").data

    assert (motd.code, motd.data["served_by"]) == (0, origin)
    assert [shadowed["remote"] for shadowed in motd.data["shadows"]] == [second.url]
    assert issue["served_by"] == {"backend": "roots", "file": str(root / "roots" / "issue")}
    assert issue["shadows"] == [origin | {"file": "salt/issue"}]
    assert (readme.code, readme.data["served_by"]) == (1, None)
    assert readme.data["others"][0]["reason"] == 'README is outside its root "salt"'
    assert 'no branch or tag "2024"' in unpushed["others"][0]["reason"]


@pytest.mark.internals
def test_doctor_shows_how_to_call_each_synced_runner_or_why_it_does_not_load(
    root, make_repo, make_master
):
    repo = make_repo(
        {
            "top.sls": "",
            "_runners/plain.py": "def go():\n    pass\n",
            "_runners/file_name.py": "def __virtual__():\n  return 'alias'\ndef go():\n  pass\n",
            "_runners/broken.py": "import no_such_library\n",
        }
    )
    (root / "roots").mkdir()
    (root / "roots" / "top.sls").touch()
    master = make_master(
        fileserver_backend=["gitsnap", "roots"],
        file_roots={"base": [str(root / "roots")]},
        gitfs_remotes=[repo.url],
    )

    before = master.run("gitsnap.doctor")
    master.run("saltutil.sync_runners")
    after = master.run("gitsnap.doctor")

    warnings = {warning["check"]: warning for warning in before.data["warnings"]}
    assert (before.code, sorted(warnings)) == (0, ["modules", "top"])
    assert "salt://_runners/plain.py" in warnings["modules"]["items"]
    assert warnings["top"]["problem"].endswith(f"shadows {root}/roots/top.sls of roots")
    assert [warning["check"] for warning in after.data["warnings"]] == ["top"]
    assert after.data["runners"] == {"file_name.py": ["alias.go"], "plain.py": ["plain.go"]}
    (fault,) = after.data["faults"]
    assert after.code == 1
    assert fault["problem"].endswith("broken.py does not load: No module named 'no_such_library'")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can leave files for another user")
def test_doctor_finds_what_root_has_left_in_the_cache_of_another_user(
    root, make_repo, make_master, open_to_all
):
    master = make_master(
        fileserver_backend=["gitsnap"],
        gitfs_remotes=[str(make_repo({"a": ""}).path)],
        user="nobody",
    )
    nobody = pwd.getpwnam("nobody")
    (master.root / "cache" / "files").mkdir(parents=True)
    for path in [root, *root.rglob("*")]:
        shutil.chown(path, nobody.pw_uid, nobody.pw_gid)
    left = master.root / "cache" / "files" / "left"
    left.touch()
    opts = salt.config.master_config(str(master.config_dir / "master"))

    findings = options.client_for(opts).call("doctor", cachedir=opts["cachedir"])

    (fault,) = [finding for finding in findings if finding["check"] == "ownership"]
    assert (fault["items"], fault["fix"]) == ([str(left)], "Run chown -R nobody on that directory.")


def test_one_event_for_a_change_a_failure_and_a_recovery_and_none_otherwise(live):
    def update():
        return live.bus.gitsnap("update", fileserver=True, names=["formula"])

    since, old = live.bus.now(), live.formula.tip()
    update()
    new = live.formula.push({"init.sls": "# changed"})
    update()
    live.bus.wait_for("salt/gitsnap/changed", since, remote="formula")
    hidden = live.formula.path.rename(live.root / "hidden")
    update()
    live.bus.wait_for("salt/gitsnap/failing", since)
    system.kill(live.master.daemon())
    update()
    hidden.rename(live.formula.path)
    update()
    live.bus.wait_for("salt/gitsnap/recovered", since)

    changed, failing, recovered = live.bus.seen("salt/gitsnap/", since, remote="formula")
    expected = {
        "url": live.formula.url,
        "kind": "fileserver",
        "ref": "master",
        "saltenvs": ["base"],
    }
    assert (expected | {"old": old, "new": new}).items() <= changed.items()
    assert "still serving" in failing["error"]
    assert "error" not in recovered


def test_doctor_sees_the_running_relay(live):
    report = live.master.run("gitsnap.doctor")

    assert (report.code, report.data["summary"]) == (0, "0 fault(s), 0 warning(s)"), report
