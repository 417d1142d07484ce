"""What happens to the daemon, its workers and its files, and how it gets over each unaided."""

import contextlib
import json
import os
import resource
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from drills.server import GitServer
from harness import system
from saltext.gitsnap.client import launcher
from saltext.gitsnap.errors import GitsnapError

pytestmark = pytest.mark.once

PILLAR = {"top.sls": "base:\n  '*': [data]\n", "data.sls": "version: 1"}


@pytest.fixture
def repo(make_repo):
    return make_repo({"a": "1", "unread": "2", **PILLAR})


@pytest.fixture
def salt(repo, serve):
    salt = serve(repo.url, ext_pillar=[{"gitsnap": [repo.url]}], gitfs_update_interval=3600)
    assert salt.read("a") == b"1"
    return salt


def sockets(salt):
    return list(salt.root.glob("sock/gitsnap/*.sock"))


def assert_recovered(salt, repo):
    repo.push({"a": "recovered", "data.sls": "version: recovered"})
    assert salt.runner("gitsnap.update")["retcode"] == 0
    assert (salt.read("a"), salt.pillar()) == (b"recovered", {"version": "recovered"})
    assert salt.runner("gitsnap.check")["result"] == "clean"


@pytest.mark.parametrize("socket_is_gone", [False, True])
def test_a_stopped_daemon_is_replaced(salt, repo, caplog, socket_is_gone):
    stopped = salt.daemon()
    stopped.suspend()
    if socket_is_gone:
        sockets(salt)[0].unlink()

    # An update has no timeout of its own.
    assert_recovered(salt, repo)

    assert system.is_gone(stopped)
    assert "was replaced" in caplog.text


def test_stopped_idle_workers_are_replaced(salt, repo):
    workers = salt.daemon().children()
    for worker in workers:
        worker.suspend()

    assert salt.read("unread") == b"2"
    assert_recovered(salt, repo)

    assert workers
    assert all(map(system.is_gone, workers))


def test_a_stopped_fetch_fails_and_the_next_one_works(root, repo, serve, closing):
    server = closing(GitServer(root))
    salt = serve(server.url(repo), ext_pillar=[{"gitsnap": [server.url(repo)]}])
    salt.runner("gitsnap.update")

    def stop_the_client(exchange):
        del server.faults[repo.path.name]
        for worker in salt.daemon().children():
            worker.suspend()

    server.faults[repo.path.name] = lambda exchange: stop_the_client(exchange) or exchange.hang()
    update = salt.runner("gitsnap.update")

    assert "it was stopped by a signal; still serving" in str(update)
    assert_recovered(salt, repo)


def replace_by_a_file(path):
    path.unlink()
    path.write_text("junk")


def each(pattern, harm):
    def harm_all(salt):
        paths = [path for path in salt.root.glob(pattern) if harm is not halve or path.is_file()]
        assert paths
        for path in paths:
            harm(path)

    return harm_all


def halve(path):
    mode = path.stat().st_mode
    path.chmod(0o600)
    os.truncate(path, path.stat().st_size // 2)
    path.chmod(mode)


HARMS = {
    "socket deleted": each("sock/gitsnap/*.sock", Path.unlink),
    "socket replaced": each("sock/gitsnap/*.sock", replace_by_a_file),
    "sock_dir deleted": each("sock", shutil.rmtree),
    "cache deleted": each(
        "cache/gitsnap", lambda path: shutil.rmtree(path.rename(path.parent / "x"))
    ),
    "stores deleted": each("cache/gitsnap/*/stores", shutil.rmtree),
    "state deleted": each("cache/gitsnap/*/state", shutil.rmtree),
    "locks deleted": each("cache/gitsnap/*/*.lock", Path.unlink),
    "every file halved": each("cache/gitsnap/**/*", halve),
}


@pytest.mark.parametrize("then_killed", [False, True], ids=["running", "then killed"])
@pytest.mark.parametrize("harm", HARMS.values(), ids=HARMS)
def test_no_request_notices_lost_files(salt, repo, harm, then_killed):
    assert salt.pillar() == {"version": 1}
    daemon = salt.daemon()

    harm(salt)
    if then_killed:
        system.kill(daemon)

    assert (salt.read("a"), salt.read("unread"), salt.pillar()) == (b"1", b"2", {"version": 1})
    assert salt.runner("gitsnap.check")["result"] != "damaged"
    assert_recovered(salt, repo)


def test_a_large_file_that_changes_on_disk_in_mid_download(make_repo, serve):
    content = os.urandom(1 << 20)
    salt = serve(make_repo({"big": content}).url, file_buffer_size=400_000)
    load = {"path": "big", "saltenv": "base"}
    received = salt.fileserver.serve_file({**load, "loc": 0})["data"]
    (extracted,) = (p for p in salt.cache.glob("*/*/*/objects/*/*") if p.stat().st_size == 1 << 20)

    extracted.chmod(0o600)
    extracted.write_bytes(bytes(1 << 20))
    while chunk := salt.fileserver.serve_file({**load, "loc": len(received)})["data"]:
        received += chunk

    assert received == content


def test_what_was_read_ahead_in_one_version_is_not_served_for_another(make_repo, serve):
    repo = make_repo({"big": b"a" * (1 << 20)})
    repo.push({"big": b"b" * (1 << 20)}, "dev")
    salt = serve(repo.url, file_buffer_size=1 << 18)

    for offset in range(0, 1 << 20, 1 << 18):
        for env, letter in {"base": b"a", "dev": b"b"}.items():
            chunk = salt.fileserver.serve_file({"path": "big", "saltenv": env, "loc": offset})
            assert chunk["data"] == letter * (1 << 18)


@pytest.fixture
def small_disk(root):
    """A file system of its own for the cache, where this user may mount one."""
    cache = root / "master" / "cache"
    cache.mkdir(parents=True)
    command = ["mount", "-t", "tmpfs", "-o", "size=4m", "gitsnap", cache]
    is_mounted = subprocess.run(command, capture_output=True, check=False).returncode == 0
    yield is_mounted
    if is_mounted:
        subprocess.run(["umount", "--lazy", cache], check=True)


@contextlib.contextmanager
def limited(salt, which, soft):
    """Lower a limit of the daemon, its workers and their successors."""
    daemon = salt.daemon()
    before = daemon.rlimit(which)
    daemon.rlimit(which, (soft, before[1]))
    system.kill(*daemon.children())
    yield
    for process in system.gitsnap_processes(salt.root):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.rlimit(which, before)


@contextlib.contextmanager
def filled(directory):
    with contextlib.suppress(OSError), (directory / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    yield
    (directory / "filler").unlink()


def test_a_full_disk(small_disk, salt, repo):
    assert salt.pillar() == {"version": 1}
    repo.push({"new": "never read"}, "other")
    salt.runner("gitsnap.update")
    repo.push({"a": "3"})

    with filled(salt.root / "cache") if small_disk else limited(salt, resource.RLIMIT_FSIZE, 0):
        for _ in range(2):
            update = salt.runner("gitsnap.update")
            assert update["retcode"] == 1
            assert "cannot write to the cache" in update["fileserver"][repo.url]["error"]
            assert (salt.read("a"), salt.pillar()) == (b"1", {"version": 1})
            with pytest.raises(GitsnapError, match="Check the free space"):
                salt.read("new", "other")
            if small_disk:
                system.kill(salt.daemon())  # its successor has to start on that disk

    assert salt.read("new", "other") == b"never read"
    assert_recovered(salt, repo)


@pytest.mark.parametrize("path", ["a", "pillar/added"])
def test_a_disk_with_room_for_a_pack_but_not_for_its_files(small_disk, make_repo, serve, path):
    repo = make_repo({"a": "1", **{f"pillar/{name}": text for name, text in PILLAR.items()}})
    pillar = [{"gitsnap": [{repo.url: [{"root": "pillar"}]}]}]
    salt = serve(repo.url, ext_pillar=pillar, gitfs_update_interval=3600)
    assert (salt.read("a"), salt.pillar()) == (b"1", {"version": 1})
    repo.push({path: "0" * (8 << 20), "pillar/data.sls": "version: 2"})  # a few KiB in a pack

    with contextlib.nullcontext() if small_disk else limited(salt, resource.RLIMIT_FSIZE, 1 << 20):
        update = salt.runner("gitsnap.update")
        assert (salt.read("a"), salt.pillar()) == (b"1", {"version": 1})
        assert update["retcode"] == 1
        assert "cannot write to the cache" in update["fileserver"][repo.url]["error"]

        repo.push({path: "small"})
        assert salt.runner("gitsnap.update")["retcode"] == 0
        assert (salt.read(path), salt.pillar()) == (b"small", {"version": 2})


def test_no_file_descriptors_left(salt, repo, caplog):
    """From none at all up to nearly enough, so that each call that needs one is refused in turn."""
    for spare in range(0, 14):
        repo.push({"a": f"spare {spare}", "data.sls": f"version: {spare}"})
        salt.runner("gitsnap.update")
        with limited(salt, resource.RLIMIT_NOFILE, 6 + spare):
            update = salt.runner("gitsnap.update")
            try:
                found = salt.fileserver.find_file("a", "base")["path"]
            except GitsnapError as error:
                found = str(error)
            pillar = salt.pillar()

        assert update["retcode"] == 0 or "too many open files" in str(update)
        assert found == "a" or "too many open files" in found
        assert pillar == {"version": spare} or list(pillar) == ["_errors"]
        assert salt.read("a") == f"spare {spare}".encode()
    assert "too many open files" in caplog.text
    assert "damaged" not in caplog.text
    assert_recovered(salt, repo)


def test_twenty_processes_that_start_at_once_share_one_daemon_and_one_fetch(root, repo, closing):
    server = closing(GitServer(root))
    opts = {
        "cachedir": str(root / "cache"),
        "sock_dir": str(root / "sock"),
        "fileserver_backend": ["gitsnap"],
        "gitfs_remotes": [server.url(repo)],
    }
    script = """
import json, sys
from saltext.gitsnap import options
daemon = options.client_for(json.loads(sys.argv[1]))
print("ready", flush=True)
sys.stdin.read(1)
print(daemon.call("find", env="base", path="a")["size"], daemon.call("hello", protocol=1)["pid"])
"""
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: system.kill(*system.gitsnap_processes(root)))
        command = [sys.executable, "-c", script, json.dumps(opts)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        starters = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(20)]
        assert [starter.stdout.readline() for starter in starters] == ["ready\n"] * 20
        for starter in starters:
            starter.stdin.close()

        answers = {starter.stdout.read() for starter in starters}

        assert answers == {f"1 {system.gitsnap_daemon(root).pid}\n"}
    assert server.attempts[repo.path.name] == 1


def gitsnap(salt, *args):
    places = [f"--cachedir={salt.root}/cache", f"--sock-dir={salt.root}/sock"]
    command = [launcher.BINARY, *args[:1], *places, *args[1:]]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.usefixtures("open_to_all")
def test_an_upgrade_under_a_running_daemon_and_its_readers(salt, repo):
    old, done = salt.daemon(), threading.Event()

    def read_on():
        answers = {salt.read("a")}
        while not done.is_set():
            answers.add(salt.read("a"))
        return answers

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_on)
        try:
            Path(shutil.copy(launcher.BINARY, salt.root / "new")).replace(launcher.BINARY)
            assert salt.runner("gitsnap.update")["retcode"] == 0, "the old one can start workers"
            assert gitsnap(salt, "start").returncode == 0
            system.wait_for(lambda: system.is_gone(old), "the old daemon to exit")
        finally:
            done.set()

    assert reading.result() == {b"1"}
    assert_recovered(salt, repo)


def test_a_cache_of_a_newer_format_is_refused_and_left_untouched(salt):
    def inventory():
        return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in salt.cache.rglob("*")}

    system.kill(*system.gitsnap_processes(salt.root))
    (version,) = salt.cache.glob("*/format.json")
    version.unlink()
    version.write_text('{"format": 3}')
    before = inventory()

    assert "has format 3, and this gitsnap reads up to 2. Upgrade gitsnap" in salt.refusal()
    assert "has format 3" in salt.pillar()["_errors"][0]
    assert salt.runner("gitsnap.check")["retcode"] == 1
    assert inventory() == before


def test_the_check_command(salt, repo):
    (pack,) = salt.cache.glob("*/stores/*/packs/*.pack")
    assert gitsnap(salt, "check").stdout.endswith(
        " 6 objects in 1 packs, 2 extracted files\nclean\n"
    )

    halve(pack)
    hidden = repo.path.rename(repo.path.with_suffix(".hidden"))
    damaged, by_runner = gitsnap(salt, "check"), salt.runner("gitsnap.check")
    hidden.rename(repo.path)
    repaired = gitsnap(salt, "check", "--json")

    assert (damaged.returncode, by_runner["retcode"], by_runner["result"]) == (1, 1, "damaged")
    assert f"DAMAGED: pack {pack.stem}: " in damaged.stdout
    assert (repaired.returncode, json.loads(repaired.stdout)["result"]) == (0, "repaired")
    elsewhere = gitsnap(salt, "check", f"--cachedir={salt.root}/elsewhere")
    assert (elsewhere.returncode, elsewhere.stdout) == (1, "")
    assert "has no gitsnap cache" in elsewhere.stderr
    assert not (salt.root / "elsewhere").exists()


@pytest.mark.usefixtures("open_to_all")
def test_root_checks_the_cache_of_a_master_that_is_another_user(repo, serve, stranger):
    salt = serve(repo.url, user=stranger.name)
    stranger.give(salt.root.parent)
    assert salt.read("a") == b"1"
    system.kill(salt.daemon())
    halve(next(salt.cache.glob("*/stores/*/packs/*.idx")))

    assert gitsnap(salt, "check").stdout.endswith("\nrepaired\n")

    assert {path.owner() for path in salt.cache.rglob("*")} == {stranger.name}
