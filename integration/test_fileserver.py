"""The backend, through Salt's own Fileserver."""

import gzip
import hashlib
import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from salt.exceptions import FileserverConfigError

from harness import system
from harness.local import MasterWorker, RefusedError
from harness.repo import Executable, Link
from saltext.gitsnap.client import launcher
from saltext.gitsnap.errors import GitsnapError


def test_several_remotes_with_base_root_and_mountpoint(make_repo, serve):
    site = make_repo({"salt/top.sls": "site", "salt/web/a": "site", "README": "x"}, "production")
    site.push({"salt/top.sls": "staging"}, "staging")
    site.tag("v1.0", "production")
    formula = make_repo({"a": "formula", "b": Executable("formula"), "c": Link("b")})

    salt = serve(
        {site.url: [{"base": "production"}, {"root": "/salt/"}]},
        {str(formula.path): [{"mountpoint": "salt://web"}]},
    )

    assert salt.envs() == ["base", "staging", "v1.0"]
    assert salt.files() == ["top.sls", "web/a", "web/b", "web/c"]
    assert salt.fileserver.dir_list({"saltenv": "base"}) == ["web"]
    assert salt.fileserver.symlink_list({"saltenv": "base"}) == {"web/c": "b"}
    assert salt.fileserver.file_list_emptydirs({"saltenv": "base"}) == []
    assert salt.fileserver.file_list({"saltenv": "base", "prefix": "top"}) == ["top.sls"]
    assert [salt.read(path) for path in ("web/a", "web/c", "README")] == [b"site", b"formula", None]
    assert salt.fileserver.find_file("web/c", "base")["stat"] == [0o100755]
    assert salt.read("top.sls", "staging") == b"staging"
    assert salt.read("top.sls?saltenv=staging&path=x") == b"staging"
    assert salt.read("top.sls", "v1.0") == b"site"
    assert salt.files("production") == []


@pytest.mark.parametrize("hash_type", ["sha256", "md5", "sha512", "sha3_256", "blake2b"])
def test_a_file_is_its_blobs_bytes(make_repo, serve, hash_type):
    content = "é\r\n".encode() * 5 + b"\xff\x00"
    repo = make_repo({"f": content, "empty": ""})
    salt = serve(repo.url, hash_type=hash_type, file_buffer_size=7)
    load = {"path": "f", "saltenv": "base"}

    assert (salt.read("f"), salt.read("empty")) == (content, b"")
    assert salt.fileserver.file_hash(load) == {
        "hsum": hashlib.new(hash_type, content).hexdigest(),
        "hash_type": hash_type,
    }
    zipped = salt.fileserver.serve_file({**load, "loc": 7, "gzip": 3})
    assert (gzip.decompress(zipped["data"]), zipped["gzip"]) == (content[7:14], 3)


def test_odd_names_leave_the_other_files_served(make_repo, serve):
    names = ["Icon\r", "naïve", "x[1].conf", "n" * 250]
    repo = make_repo({name: name for name in [*names, "plain"]} | {"latin\udce9": "x"})
    repo.push({"plain": "numbered"}, "2024")

    salt = serve(repo.url)

    assert salt.files() == sorted([*names, "plain"])
    assert [salt.read(name) for name in names] == [name.encode() for name in names]
    assert salt.read("plain", 2024) == b"numbered"
    assert [salt.read(path) for path in ("plain/init.sls", "plain/..", "pl\0ain")] == [None] * 3


@pytest.mark.parametrize("loc", [-1, "x", None, 0.5])
def test_a_malformed_offset_is_refused_and_never_reads_as_the_end(make_repo, serve, loc):
    salt = serve(make_repo({"f": "content"}).url)

    with pytest.raises(RefusedError, match="gitsnap: "):
        MasterWorker(salt.fileserver).send("serve_file", path="f", loc=loc)


def test_a_cached_list_never_outlives_an_update(make_repo, serve):
    repo = make_repo({"a": ""})
    salt = serve(repo.url)
    assert salt.files() == ["a"]

    repo.push({"a": None, "b": ""})
    assert salt.files() == ["a"]
    salt.fileserver.update()

    assert salt.files() == ["b"]


def test_update_tells_changed_unchanged_and_failed_apart(root, make_repo, serve):
    moving, still = make_repo({"a": "1"}), make_repo({"b": "1"})
    missing = f"file://{root}/missing.git"
    salt = serve(moving.url, {still.url: [{"name": "still"}]}, {missing: [{"optional": True}]})
    assert salt.files() == ["a", "b"]
    old, new = moving.git("rev-parse", "HEAD"), moving.push({"a": "2"})

    salt.fileserver.update(remotes="still")
    assert salt.read("a") == b"1"
    report = salt.runner("gitsnap.update")

    assert report["retcode"] == 1
    assert report["fileserver"][moving.url] == {
        "result": "changed",
        "changes": {"base": {"old": old, "new": new}},
    }
    assert report["fileserver"]["still"] == {"result": "unchanged"}
    assert report["fileserver"][missing]["result"] == "failed"
    with pytest.raises(GitsnapError, match='no remote is named "typo"'):
        salt.fileserver.update(remotes="typo")


def test_a_bad_config_is_refused_and_not_served_as_empty(make_repo, serve):
    salt = serve({make_repo({"a": ""}).url: [{"root": 1.10}]})

    with pytest.raises(FileserverConfigError, match="Put the value in quotes"):
        salt.fileserver.init()
    with pytest.raises(GitsnapError, match="gitfs_remotes entry 1"):
        salt.envs()
    for method in ("file_envs", "file_list", "dir_list", "symlink_list", "file_find", "file_hash"):
        with pytest.raises(RefusedError, match="gitsnap: gitfs_remotes entry 1"):
            MasterWorker(salt.fileserver).send(method, None, path="a", prefix="x")
    assert "gitfs_remotes entry 1" in salt.refusal()


def test_a_missing_binary_is_refused_and_not_served_as_empty(root, make_repo, serve, monkeypatch):
    monkeypatch.setattr(launcher, "BINARY", root / "missing")
    salt = serve(make_repo({"a": ""}).url)

    salt.fileserver.init()

    assert "Reinstall saltext.gitsnap" in salt.refusal()
    assert salt.runner("gitsnap.status")["retcode"] == 1


def test_an_upgrade_replaces_the_daemon_under_running_shims(root, make_repo, serve, monkeypatch):
    def install():
        staged = root / "staged"
        staged.write_bytes(packaged.read_bytes())
        staged.chmod(0o755)
        staged.rename(root / "gitsnap")

    packaged = launcher.BINARY
    install()
    monkeypatch.setattr(launcher, "BINARY", root / "gitsnap")
    repo = make_repo({"a": "1"})
    running = serve(repo.url)
    assert running.read("a") == b"1"
    old = running.daemon()

    install()
    assert serve(repo.url, gitfs_update_interval=99).read("a") == b"1"

    assert running.read("a") == b"1"
    assert running.daemon().pid != old.pid


def test_a_stopped_daemon_is_replaced(make_repo, serve):
    repo = make_repo({"a": "1"})
    first = serve(repo.url)
    assert first.read("a") == b"1"

    first.daemon().send_signal(signal.SIGSTOP)

    assert serve(repo.url, gitfs_update_interval=99).read("a") == b"1"


def test_a_crash_is_logged_with_its_cause(make_repo, serve, caplog):
    salt = serve(make_repo({"a": "1"}).url)
    assert salt.read("a") == b"1"
    daemon = salt.daemon()

    daemon.send_signal(signal.SIGABRT)
    system.wait_for(lambda: system.is_gone(daemon), "the crash")

    assert salt.read("a") == b"1"
    assert "the daemon had died and was restarted: SIGABRT" in caplog.text


def test_awkward_directories(root, make_repo, serve):
    (root / "real cache").mkdir()
    (root / "linked").symlink_to(root / "real cache")
    long_path = root / "master" / ("s" * 120)

    salt = serve(make_repo({"a": "1"}).url, cachedir=str(root / "linked"), sock_dir=str(long_path))

    assert salt.read("a") == b"1"


def test_a_sock_dir_that_cannot_be_made(root, make_repo, serve):
    (root / "file").touch()

    assert serve(make_repo({"a": "1"}).url, sock_dir=str(root / "file" / "sock")).read("a") == b"1"


def test_threads_and_forks_never_get_each_others_answers(make_repo, serve):
    names = [f"file{n}" for n in range(8)]
    salt = serve(make_repo({name: name for name in names}).url)

    def check(name):
        for _ in range(200):
            assert salt.read(name) == name.encode()

    check(names[0])
    children = [multiprocessing.get_context("fork").Process(target=check, args=[n]) for n in names]
    for child in children:
        child.start()
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(check, names))

    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * len(names)
