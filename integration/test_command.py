"""The gitsnap command. Go's tests have its tables and flags."""

import contextlib
import os
import pty
import subprocess
import time

import pytest

from benchmark.server import Server
from harness import system

pytestmark = pytest.mark.once


def test_it_answers_as_the_runners_do(root, make_repo, serve):
    repo = make_repo({"a": "1"})
    (root / "files").mkdir()
    (root / "files" / "a").write_text("on disk")
    salt = serve(
        repo.url,
        {f"{root}/missing.git": [{"optional": True}]},
        fileserver_backend=["gitsnap", "roots"],
        file_roots={"base": [str(root / "files")]},
    )
    # The working directory is often a repository of states, and is not to be imported from.
    (salt.root / "salt.py").write_text("raise SystemExit('imported')")
    old = salt.runner("gitsnap.status")["fileserver"][repo.url]["commits"]["base"]
    new = repo.push({"a": "2"})

    updated = salt.cli("gitsnap", "update")
    assert updated.code == 1
    rows = map(str.split, updated.stdout.splitlines())
    assert [repo.url, "fileserver", "changed", "base", old[:12], new[:12]] in rows
    assert (updated.stdout + updated.stderr).count("error: remote ") == 1
    assert "\x1b" not in updated.stdout

    for args in [["status"], ["explain", "salt://a"], ["explain", "b"]]:
        answer, expected = (
            salt.cli("gitsnap", *args, "--json"),
            salt.runner(f"gitsnap.{args[0]}", *args[1:]),
        )
        assert (answer.data, answer.code) == (expected, expected["retcode"])


def test_a_pipeline_learns_whether_its_commit_is_served(make_repo, serve):
    repo, other = make_repo({"a": "1"}), make_repo({"b": "1"})
    gate = "! grep -H broken a"
    salt = serve({repo.url: [{"name": "states"}, {"validate": gate}]}, other.url)
    salt.runner("gitsnap.update")

    def deploy(commit):
        flags = ["--commit", commit, "--env", "base", "--timeout", "30"]
        return salt.cli("gitsnap", "update", "states", *flags)

    served = deploy((good := repo.push({"a": "2"}))[:8])
    assert served.code == 0, served.stderr
    assert served.stdout.endswith(f"\nserved: {good}\n")
    assert other.url not in served.stdout

    refused = deploy(repo.push({"a": "broken"}))
    assert refused.code == 1
    assert "validate on master of states:\n  a:broken\n" in refused.stdout

    unset = deploy("")
    assert (unset.code, unset.stdout.partition(".")[0]) == (1, "error: commit is empty")


def test_a_config_that_cannot_be_used_is_no_reason_to_use_the_defaults(root, serve):
    salt = serve()
    missing = salt.cli("gitsnap", "status", "--json", config_dir=root / "nowhere")
    (salt.config_dir / "master").write_text("gitfs_remotes: [")
    broken = salt.cli("gitsnap", "status")

    assert (missing.code, broken.code) == (1, 1)
    assert "nowhere/master does not exist" in missing.data["errors"][0]
    assert "Salt cannot load" in broken.stdout
    assert "Error parsing configuration file" in broken.stderr


def test_a_terminal_gets_progress_and_colour(root, make_repo, serve, closing):
    repo, server = make_repo({"a": "1"}), closing(Server(root))
    salt = serve(f"{server.url}{repo.path}")
    server.shutdown()  # requests wait in its queue
    ours, theirs = pty.openpty()
    command = [salt.programs / "gitsnap", "-c", salt.config_dir, "update"]
    env = salt.env | {"TERM": "xterm", "NO_COLOR": ""}

    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        while b"send anything: http://127.0.0.1" not in shown:
            shown += os.read(ours, 4096)
        server.start()
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)

    assert process.returncode == 0
    assert b"\r\x1b[K\x1b[1mREMOTE\x1b[0m" in shown
    assert b"\x1b[32mchanged\x1b[0m" in shown


def test_root_and_the_masters_user_share_a_cache(make_repo, make_master, stranger):
    repo = make_repo({"a": "1"})
    master = make_master(fileserver_backend=["gitsnap"], gitfs_remotes=[repo.url])
    stranger.configure(master)
    stranger.give(repo.path)
    # The bare binary, which finds Python by salt-run on its PATH.
    (binary,) = master.programs.parent.glob("**/saltext/gitsnap/bin/gitsnap")

    assert master.cli(binary, "update").code == 0
    assert {path.owner() for path in master.cache.rglob("*")} == {stranger.name}
    system.kill(*system.gitsnap_processes(master.root))
    checked = stranger.take_over(master).cli(binary, "check", "--json")
    assert checked.data["result"] == "clean"


def test_everyday_verbs_need_no_python_until_the_config_is_edited(make_repo, make_master, stranger):
    repo = make_repo({"a": "1"})
    master = make_master(fileserver_backend=["gitsnap"], gitfs_remotes=[repo.url])
    stranger.configure(master)
    stranger.give(repo.path)
    (binary,) = master.programs.parent.glob("**/saltext/gitsnap/bin/gitsnap")
    written = (master.config_dir / "master").stat().st_ctime
    system.wait_for(
        lambda: time.time() > written + 0.1, "the kernel's clocks to tell the two apart"
    )
    master.start()
    master.wait_for(master.relays, "the daemon")
    master.env["GITSNAP_PYTHON"] = "/bin/false"

    pinned = master.cli(binary, "pin", "base", "--reason", "a freeze", "--json")
    assert (pinned.code, pinned.data["pins"]["base"]["reason"]) == (0, "a freeze"), pinned.stderr
    assert master.cli(binary, "status", "--json").data == master.run("gitsnap.status").data
    refused = master.cli(binary, "rollback", "nowhere", "--json")
    assert (refused.code, refused.data) == (1, master.run("gitsnap.rollback", "nowhere").data)

    (master.config_dir / "master.d").mkdir()
    (master.config_dir / "master.d" / "git.conf").write_text("gitsnap_history: 3")
    assert "ended without an answer" in master.cli(binary, "status").stderr
    del master.env["GITSNAP_PYTHON"]
    assert "serves, in gitsnap_history." in master.cli(binary, "status").stdout
