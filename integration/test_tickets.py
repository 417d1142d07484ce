"""A shim that repeats an answer without asking gives the one that the daemon would."""

import hashlib
import os
import shutil

import pytest

from harness import system
from harness.local import MasterWorker
from saltext.gitsnap.client import connection


class Worker(MasterWorker):
    def __init__(self, salt):
        super().__init__(salt.fileserver)
        self.salt = salt

    def hash(self, minion="web1"):
        return self.ask("file_hash", minion, path="motd")["hsum"]

    def chunks(self, minion="web1"):
        content = b""
        while (chunk := self.send("serve_file", minion, path="motd", loc=len(content)))["data"]:
            content += chunk["data"]
        return content

    def read(self, minion="web1"):
        promised, content = self.hash(minion), self.chunks(minion)
        assert hashlib.sha256(content).hexdigest() == promised
        return self.ask("file_list", minion), content


@pytest.fixture
def calls(monkeypatch):
    made, call = [], connection.Connection.call

    def counted(self, op, *args):
        made.append(op)
        return call(self, op, *args)

    monkeypatch.setattr(connection.Connection, "call", counted)
    return made


@pytest.fixture
def repo(make_repo):
    return make_repo({"motd": "old"})


@pytest.fixture
def worker(repo, local_salt):
    worker = Worker(local_salt(fileserver_backend=["gitsnap"], gitfs_remotes=[repo.url]))
    assert worker.read() == (["motd"], b"old")
    return worker


@pytest.mark.internals
def test_any_minion_is_answered_without_a_call_until_the_next_push(worker, repo, calls):
    calls.clear()
    assert worker.read("web 2\n\u00e9") == (["motd"], b"old")
    assert not calls

    repo.push({"motd": "newer", "other": ""})
    worker.salt.run("gitsnap.update")

    assert worker.read() == (["motd", "other"], b"newer")


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_repeated_hash_is_kept_to(worker, repo, is_killed):
    worker.hash("web2")
    if is_killed:
        system.kill(worker.salt.daemon())
    repo.push({"motd": "newer"})
    worker.salt.runner("gitsnap.update")

    assert worker.read("web1")[1] == b"newer"
    assert worker.chunks("web2") == b"old"
    assert worker.read("web2")[1] == b"newer"


def test_a_first_chunk_whose_answer_was_lost_is_one_download(repo, serve, monkeypatch):
    worker = Worker(serve(repo.url))
    assert worker.salt.files() == ["motd"]
    call = connection.Connection.call

    def lose_the_answer(self, *args):
        monkeypatch.undo()
        call(self, *args)
        raise ConnectionResetError

    monkeypatch.setattr(connection.Connection, "call", lose_the_answer)
    assert worker.chunks() == b"old"
    repo.push({"motd": "newer"})
    worker.salt.runner("gitsnap.update")

    assert worker.read()[1] == b"newer"


def test_a_dead_daemon_is_replaced(worker):
    system.kill(worker.salt.daemon())

    # Its lock goes with its last thread.
    system.wait_for(lambda: worker.chunks() == b"old" and worker.salt.daemon(), "a new daemon", 20)


@pytest.mark.once
def test_a_stopped_daemon_whose_cache_is_gone_has_no_say(worker, repo):
    stopped = worker.salt.daemon()
    stopped.suspend()
    try:
        for name in ("cachedir", "sock_dir"):
            shutil.rmtree(os.path.join(worker.salt.opts[name], "gitsnap"))
        repo.push({"motd": "newer"})
        worker.salt.run("gitsnap.update")

        assert worker.read()[1] == b"newer"
    finally:
        system.kill(stopped)


def test_a_minion_is_never_shown_a_ticket(worker):
    assert "repeats" not in str(worker.ask("file_find", path="motd"))
