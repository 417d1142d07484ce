"""No path, link, ref or URL leaves its commit, and no other user gets in."""

import hashlib
import os
import shlex
import shutil

import pytest
import salt.payload

from harness.repo import Link

SECRET = "TOP-SECRET"
TOP = "'{{ saltenv }}':\n  '*': [data]\n"


def answers(master, **load):
    """Return all that the fileserver says to a load, as a minion would receive it."""
    fileserver = master.fileserver
    load = {"saltenv": "base", "loc": 0, **load}
    replies = [
        fileserver.serve_file(dict(load)),
        fileserver.file_hash(dict(load)),
        fileserver.file_hash_and_stat(dict(load)),
    ]
    return salt.payload.dumps(replies)


def reveals(reply, content):
    marks = content, hashlib.sha256(content.encode()).hexdigest()
    return [mark.encode() in reply for mark in marks]


@pytest.fixture
def site(root, make_repo, serve):
    """A secret beside the served root, in that repository's pillar, in another's, and on disk."""
    files = {"pillar/top.sls": TOP, "pillar/data.sls": f"key: {SECRET}", "salt/web/f": "public"}
    shared = make_repo(files)
    own = make_repo({"top.sls": TOP, "data.sls": f"key: {SECRET}"}, "vault")
    (root / "data.sls").write_text(f"key: {SECRET}")
    entries = [{shared.url: [{"root": "pillar"}]}, {f"vault {own.url}": [{"env": "base"}]}]
    master = serve({shared.url: [{"root": "salt"}]}, ext_pillar=[{"gitsnap": entries}])
    assert master.pillar() == {"key": SECRET}
    assert reveals(answers(master, path="web/f"), "public") == [True, True]
    return master, shared, own


def test_no_path_leaves_the_served_root(root, site):
    master, *_ = site
    cached = next(master.cache.rglob("data.sls"))
    paths = [
        "../pillar/data.sls",
        "web/../../pillar/data.sls",
        "..\\pillar\\data.sls",
        "%2e%2e/pillar/data.sls",
        "..\0/pillar/data.sls",
        "web/f\0/../../../pillar/data.sls",
        "web/f\0",
        "|../pillar/data.sls",
        "..",
        "/pillar/data.sls",
        "../" * 20 + f"{root}/data.sls",
        f"{root}/data.sls",
        f"|{root}/data.sls",
        str(cached),
    ]
    # Salt turns some away itself, by rules that differ between releases.
    find_file = master.fileserver.servers["gitsnap.find_file"]

    for path in paths:
        assert master.read(path) is None, path
        assert master.fileserver.file_hash({"path": path, "saltenv": "base"}) == "", path
        assert find_file(path, "base") == {"path": "", "rel": ""}, path
        assert master.fileserver.file_list({"saltenv": "base", "prefix": path}) == [], path


def test_no_environment_leads_to_pillar(site):
    master, shared, own = site
    trees = [shared.git("rev-parse", name) for name in ("master^{tree}", "master:pillar")]
    envs = ["vault", own.tip("vault"), *trees, "master:pillar", "base/../pillar", "..", "base\0"]

    for env in envs:
        assert master.files(env) == [], env
        for path in ("data.sls", "pillar/data.sls"):
            assert master.read(path, env) is None, env
            assert master.read(f"{path}?saltenv={env}") is None, env


def test_a_forged_load_gets_only_the_file_that_it_names(site):
    master, _, own = site
    blob = own.git("rev-parse", "vault:data.sls")
    stored = next(master.cache.rglob("data.sls"))
    genuine = answers(master, path="web/f")

    for store in master.cache.glob("*/stores/*"):
        found = master.fileserver.find_file("web/f", "base")["gitsnap"]
        found |= {"store": store.name, "blob": blob, "size": 100}
        fnd = {"path": str(stored), "rel": "data.sls", "back": "gitsnap", "gitsnap": found}
        forged = {**found, **fnd, "fnd": fnd, "dest": str(stored), "fsbackend": "gitsnap"}
        query = "&".join(f"{name}={value}" for name, value in {**found, "tgt_env": "vault"}.items())

        assert answers(master, **forged | {"path": "web/f"}) == genuine
        assert answers(master, path=f"web/f?{query}") == genuine
        for path in ("missing", "data.sls", blob, str(stored)):
            assert not any(reveals(answers(master, **forged | {"path": path}), f"key: {SECRET}"))


LOOPS = {
    "self.sls": Link("self.sls"),
    "ping.sls": Link("pong.sls"),
    "pong.sls": Link("ping.sls"),
    "deep/up": Link(".."),
    "deep/here": Link("."),
}


@pytest.mark.once
def test_links_that_loop_or_leave_are_not_served_and_the_rest_is(root, make_repo, serve):
    (root / "outside").write_text(SECRET)
    leaving = {
        "absolute": Link(f"{root}/outside"),
        "relative": Link("../" * 20 + f"{root}/outside"),
        "chained": Link("absolute"),
        "through": Link(f"deep/up/{'../' * 20}{root}/outside"),
        "directory": Link(str(root)),
        "git": Link(".git/config"),
    }
    master = serve(make_repo({"deep/f": "1", "good": Link("deep/f"), **LOOPS, **leaving}).url)

    # A link that leads nowhere is listed, for keep_symlinks.
    assert master.files() == ["deep/f", "git", "good", "ping.sls", "pong.sls", "self.sls"]
    assert master.read("good") == b"1"
    for path in [*LOOPS, *leaving, "directory/outside", "self.sls/x"]:
        assert master.read(path) is None, path


@pytest.mark.once
@pytest.mark.parametrize("name", ["self", "ping", "absolute", "relative", "directory.outside"])
def test_pillar_that_needs_a_link_that_loops_or_leaves_is_an_error(root, make_repo, serve, name):
    (root / "outside.sls").write_text(f"leak: {SECRET}")
    leaving = {
        "absolute.sls": Link(f"{root}/outside.sls"),
        "relative.sls": Link("../" * 20 + f"{root}/outside.sls"),
        "directory": Link(str(root)),
    }
    files = {
        "top.sls": f"base:\n  '*': [good, {name}]",
        "deep/f": "a: 1",
        "good.sls": Link("deep/f"),
    }
    master = serve(ext_pillar=[{"gitsnap": [make_repo(files | LOOPS | leaving).url]}])

    pillar = master.pillar()

    (error,) = pillar.pop("_errors")
    assert f"'{name}'" in error
    assert pillar == {"a": 1}
    assert all(path.resolve().is_relative_to(master.cache) for path in master.cache.rglob("*"))


@pytest.fixture
def commands(root, ssh, monkeypatch):
    """Returns the arguments with which gitsnap has run git and ssh."""
    (root / "bin").mkdir()
    (root / "commands").touch()
    for name in ("git", "ssh"):
        record = f"""printf '%s\\n' "$(printf '%s\\t' {name} "$@")" >> {root}/commands"""
        (root / "bin" / name).write_text(f'#!/bin/sh\n{record}\nexec {shutil.which(name)} "$@"\n')
        (root / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{root}/bin:{os.environ['PATH']}")
    return lambda: [line.split("\t")[:-1] for line in (root / "commands").read_text().splitlines()]


@pytest.mark.once
def test_refs_that_look_like_options_are_served_and_reach_no_command(
    root, ssh, make_repo, serve, commands
):
    names = ["--upload-pack=odd", "-oProxyCommand=odd", "$(odd)", "a;odd", "`odd`"]
    repo = make_repo({"top.sls": TOP, "data.sls": "a: 1"})
    for name in names:
        repo.git("--git-dir", str(repo.path), "update-ref", f"refs/heads/{name}", "master")

    for url in (repo.url, ssh.url(repo)):
        master = serve(
            {url: [{"base": names[0]}]},
            ext_pillar=[{"gitsnap": [{f"{names[1]} {url}": [{"env": "base"}]}]}],
            gitfs_privkey=str(ssh.key),
            git_pillar_privkey=str(ssh.key),
        )
        assert {master.read("data.sls", env) for env in ["base", *names[1:]]} == {b"a: 1"}
        assert master.pillar() == {"a": 1}

    assert {command[0] for command in commands()} == {"git", "ssh"}
    assert "odd" not in str(commands())


@pytest.mark.once
def test_urls_that_look_like_options_or_commands_are_only_text(
    root, ssh, make_repo, serve, commands
):
    ran, trap = root / "ran", root / "bin" / "trap-me"
    trap.write_text(f"#!/bin/sh\ntouch {ran}\n")
    trap.chmod(0o755)
    server = f"127.0.0.1:{ssh.port}"
    urls = [
        "--upload-pack=trap-me",
        "-oProxyCommand=trap-me:a.git",
        "-oProxyCommand=trap-me@127.0.0.1:a.git",
        "ssh://-oProxyCommand=trap-me/a.git",
        f"ssh://-oProxyCommand=trap-me@{server}/a.git",
        f"ssh://%2doProxyCommand=trap-me@{server}/a.git",
        f"ssh://{server}/$({trap})`{trap}`';{trap};'",
        f"ext::{trap}",
        "file://--upload-pack=trap-me",
        f"file://{root}/$(trap-me);trap-me",
    ]

    for url in urls:
        assert serve(url, gitfs_privkey=str(ssh.key)).refusal(), url

    assert not ran.exists()
    with_text = [command for command in commands() if "trap-me" in str(command)]
    assert "ssh" in [command[0] for command in with_text]
    for command in with_text:
        options = command[: command.index("--")] if "--" in command else command
        assert not [word for word in options if word.startswith("-") and "trap-me" in word], command
        if command[0] == "ssh":
            assert "trap-me" not in str(options), command
            program, path = shlex.split(command[-1])
            assert (program, path[:1] == "-") == ("git-upload-pack", False), command


PROBE = """
import os, socket, sys
for path in sys.argv[1:]:
    try:
        if path.endswith(".sock"):
            socket.socket(socket.AF_UNIX).connect(path)
        else:
            os.close(os.open(path, os.O_RDONLY))
        print(path)
    except PermissionError:
        pass
"""


@pytest.mark.once
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_reaches_neither_socket_nor_cache(root, make_repo, serve, stranger):
    repo = make_repo({"top.sls": TOP, "data.sls": f"key: {SECRET}"})
    # The worst case: a lax umask, and directories that somebody had opened to all.
    directories = [root / "master" / name / "gitsnap" for name in ("cache", "sock")]
    umask = os.umask(0)
    try:
        for directory in directories:
            directory.mkdir(parents=True)
        master = serve(repo.url, ext_pillar=[{"gitsnap": [repo.url]}])
        assert master.pillar() == {"key": SECRET}
        assert master.files()
    finally:
        os.umask(umask)
    root.chmod(0o755)
    private = [path for directory in directories for path in [directory, *directory.rglob("*")]]
    assert {".sock", ".pack", ".sls"} <= {path.suffix for path in private}
    salts_own = [str(directory.parent) for directory in directories]

    reached = stranger.python(PROBE, *salts_own, *private, f"/proc/{master.daemon().pid}/environ")

    assert reached.split() == salts_own
