"""Each difference from stock that docs/migration.md lists is one that gitsnap.compare finds."""

import contextlib
import hashlib
import os
import re

import pytest

from harness import manual, stock, system
from harness.https import HttpsServer
from harness.lfs import LfsForge
from harness.local import LocalSalt
from harness.repo import Link, Repo
from harness.sshd import SshServer

pytestmark = pytest.mark.once

FILES, PILLAR = ("differences", "fileserver"), ("differences", "pillar", "gitsnap-compare")


def top(*names):
    return {"top.sls": f"'{{{{ saltenv }}}}':\n  '*': {list(names)}"}


def template(text):
    return top("data") | {"data.sls": "{% set root = opts.pillar_roots[saltenv][0] %}\n" + text}


class Site:
    """One master's config, to which each case adds what only it touches."""

    def __init__(self, root, stack):
        self.root, self.stack, self.count = root, stack, 0
        self.remotes, self.blocks, self.later = [], [], []
        self.config = {"file_roots": {"base": [], "of_roots": []}}
        self.env = {"HOME": str(root), "GIT_CONFIG_NOSYSTEM": "1"}

    def repo(self, files, branch="master"):
        self.count += 1
        repo = Repo(self.root / f"repo{self.count}.git")
        repo.push(files, branch)
        return repo

    def serve(self, files, url=None, **options):
        repo = files if isinstance(files, Repo) else self.repo(files)
        options = [{name: value} for name, value in options.items()]
        self.remotes.append({url or repo.url: options} if options else url or repo.url)
        return repo

    def pillar(self, *repos, env):
        entries = [{f"master {self.repo(files).url}": [{"env": env}]} for files in repos]
        self.blocks.append({"git": entries})

    def compare(self, *args):
        config = {"gitfs_remotes": self.remotes, "ext_pillar": self.blocks, **self.config}
        master = LocalSalt(self.root / "master", {"fileserver_backend": ["roots", "git"], **config})
        self.stack.callback(master.close)
        master.env |= stock.ENV | self.env
        if self.later:
            master.run("fileserver.update")
            master.run("gitsnap.compare", *args)
            for change in self.later:
                change(master)
            master.run("fileserver.update")
        return master.run("gitsnap.compare", *args)


#: Each returns the keys under which the answer has it, and some of the words there.
CASES = {}


def case(row, group="served"):
    def note(function):
        CASES[row] = group, function

    return note


@case("A remote was never fetched")
def _(site):
    site.remotes.append(f"file://{site.root}/missing.git")
    return ["dead_entries"], "missing.git"


@case("A fixed pillar branch or `root` is missing")
def _(site):
    site.blocks.append({"git": [f"mistyped {site.repo({}).url}"]})
    return ["dead_entries"], "mistyped"


@case("Several pillar remotes fail to render")
def _(site):
    site.pillar(top("a") | {"a.sls": "{{"}, top("b") | {"b.sls": "{{"}, env="failing")
    return [*PILLAR, "failing", "_errors"], "other count"


@case("Pillar remotes have `foo.sls` and `foo/init.sls`")
def _(site):
    site.pillar(top("foo") | {"foo.sls": "a: 1"}, top("foo") | {"foo/init.sls": "b: 1"}, env="foo")
    return [*PILLAR, "foo", "b"], "only in gitsnap"


@case("`.gitattributes` has `eol=crlf` or `ident`")
def _(site):
    files = {".gitattributes": "key eol=crlf", "key": "a\n"}
    site.pillar(template("key: {{ salt.file.read(root ~ '/key') | length }}") | files, env="eol")
    return [*PILLAR, "eol", "key"], "other value"


@case("A template writes to its checkout, or asks git for its status")
def _(site):
    site.pillar(template("changes: {{ salt.git.status(root) | length }}"), env="status")
    return [*PILLAR, "status", "changes"], "other value"


@case("A ref that the config names is deleted", "changed")
def _(site):
    repo = site.repo({})
    repo.push({"only": ""}, "doomed")
    site.serve(repo, base="doomed")
    site.later.append(lambda _: repo.delete("doomed"))
    return ["errors"], "it is gone from the remote"


@case("A tag is moved", "changed")
def _(site):
    repo = site.serve({"moved": "1"}, mountpoint="tag")
    repo.tag("v1")

    def move(_):
        repo.push({"moved": "2"})
        repo.git("tag", "-f", "v1")
        repo.git("push", "-qf", "origin", "v1")

    site.later.append(move)
    return [*FILES, "v1", "tag/moved"], "other content"


@case("`fileserver.lock`", "changed")
def _(site):
    repo = site.serve({"locked": ""})

    def lock(master):
        config_dir = master.write_config(site.root / "switched", fileserver_backend=["gitsnap"])
        master.run("fileserver.lock", f"remote={repo.url}", config_dir=config_dir)

    site.later.append(lock)
    return ["pins"], "is locked"


@case("An [LFS file](lfs.md)")
def _(site):
    forge = site.stack.enter_context(contextlib.closing(LfsForge(site.root)))
    oid = hashlib.sha256(b"large").hexdigest()
    forge.files[oid] = b"large"
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 5\n"
    repo = site.repo({"large.bin": pointer, ".gitattributes": "*.bin filter=lfs"})
    site.serve(repo, forge.url(repo), user=forge.user, password=forge.password, ssl_verify=False)
    return [*FILES, "base", "large.bin"], "other content"


@case("A symlink to a directory")
def _(site):
    site.serve({"v2/a": "", "current": Link("v2")})
    return [*FILES, "base", "current"], "file in stock, directory in gitsnap"


@case("A symlink is absolute or leaves the repository")
def _(site):
    (site.root / "outside").write_text("text")
    files = template("there: {{ salt.file.file_exists(root ~ '/out') }}")
    site.pillar(files | {"out": Link(str(site.root / "outside"))}, env="outside")
    return [*PILLAR, "outside", "there"], "other value"


@case("Two remotes hold one path")
def _(site):
    site.serve({"contested": "file"})
    site.serve({"contested": Link("target"), "target": ""})
    return [*FILES, "base", "contested"], "other link"


@case("Only `fallback` serves an environment")
def _(site):
    site.serve({"aim": "", "alias": Link("aim")}, fallback="master")
    return [*FILES, "(any other)", "alias"], "link only in gitsnap"


@case("`all_saltenvs`")
def _(site):
    site.serve({"everywhere": ""}, all_saltenvs="master")
    return [*FILES, "of_roots", "everywhere"], "only in gitsnap"


@case("`base` and another environment name one branch", "alone")
def _(site):
    saltenv = [{"base": [{"mountpoint": "m"}]}, {"prod": [{"ref": "master"}]}]
    site.serve({"shared": ""}, saltenv=saltenv)
    site.config["fileserver_backend"] = ["git"]  # roots would list base
    return [*FILES, "base", "/"], "environment only in gitsnap"


@case("A mountpoint `a/b`")
def _(site):
    site.serve({"x": ""}, mountpoint="outer/inner")
    return [*FILES, "base", "outer"], "directory only in gitsnap"


@case("A bare or relative path, `host:path` or `git://`")
def _(site):
    repo = site.repo({"bare": ""})
    site.serve(repo, str(repo.path))
    return [*FILES, "base", "bare"], "only in gitsnap"


@case("A URL is a bundle, or needs a remote helper, ftp, dumb HTTP, Kerberos or SHA-256")
def _(site):
    repo = site.repo({})
    repo.git("bundle", "create", "-q", str(site.root / "site.bundle"), "master")
    site.remotes.append(f"file://{site.root}/site.bundle")
    return ["dead_entries"], "site.bundle"


@case("An https server or proxy needs what [gitsnap leaves out](authentication.md#https)")
def _(site):
    (site.root / "tls").mkdir()
    server = site.stack.enter_context(contextlib.closing(HttpsServer(site.root / "tls")))
    (site.root / ".gitconfig").write_text("[http]\nsslVerify = false\n")
    site.remotes.append(f"https://127.0.0.1:{server.server_port}/unverified.git")
    return ["dead_entries"], "gitsnap heeds only ssl_verify: false"


@case("A refspec has a short name, or a pattern without `refs/`", "git")
def _(site):
    site.config["gitfs_provider"] = "gitcli"  # pygit2 takes the branch too
    repo = site.serve({}, refspecs="+twin:refs/remotes/origin/twin")
    repo.tag("twin")
    repo.push({"of-the-branch": ""})
    repo.git("push", "-q", "origin", "master:refs/heads/twin")
    return [*FILES, "twin"], "only in gitsnap"


@case("`root: .`")
def _(site):
    site.serve({"dotted": ""}, root=".")
    return [*FILES, "base", "dotted"], "only in gitsnap"


@case("A source has `//` or `/./`")
def _(site):
    site.serve({"app/init.sls": "- source: salt://app//conf", "app/conf": ""})
    return [*FILES, "base", "app//conf"], "only in gitsnap"


@case("A pillar entry has extra spaces", "alone")
def _(site):
    repo = site.repo(top("data") | {"data.sls": "spaced: 1"})
    site.blocks.append({"git": [{f"master   {repo.url}": [{"env": "spaced"}]}]})
    return [*PILLAR, "spaced", "spaced"], "only in gitsnap"


@case("`refspecs` has none for tags")
def _(site):
    site.serve({}, refspecs="+refs/heads/*:refs/remotes/origin/*").tag("unfetched")
    return [*FILES, "unfetched", "/"], "environment only in stock"


@case("The `sha` ref type")
def _(site):
    repo = site.repo({"earlier": ""})
    repo.push({})
    site.serve(repo, ref_types="sha", saltenv=[{"relative": [{"ref": "origin/master~1"}]}])
    return [*FILES, "relative", "earlier"], "only in stock"


@case("A quoted `'False'`")
def _(site):
    site.serve({}, disable_saltenv_mapping="False").push({}, "mapped")
    return [*FILES, "mapped", "/"], "environment only in gitsnap"


@case("A name is not UTF-8", "undecodable")
def _(site):
    site.serve({os.fsdecode(b"caf\xe9"): ""})
    return ["errors"], "the fileserver of stock cannot be read"


@case("A commit has `..`, `.git` or a duplicate name, or is over a limit")
def _(site):
    site.config["gitsnap_max_entries"] = 20
    site.serve({f"many/{number}": "" for number in range(21)})
    return ["dead_entries"], "max_entries"


@case("An ssh host is not in `known_hosts`")
def _(site):
    server = SshServer(site.root / "ssh")
    site.stack.callback(server.stop)
    repo = site.repo({})
    site.serve(repo, server.url(repo), privkey=str(server.key), pubkey=f"{server.key}.pub")
    return ["dead_entries"], "host key is not known"


@case("Another option reads stock's pillar checkout")
def _(site):
    site.config["pillar_roots"] = {"base": [str(site.root / "master/cache/git_pillar/x/_")]}
    return ["errors"], "pillar_roots reads a checkout"


@case("A value that stock misreads", "refused")
def _(site):
    site.serve({}, root=1.10)
    return ["errors"], "root is a decimal number"


def test_every_row_has_a_case():
    table = (manual.DOCS / "migration.md").read_text().partition("## Differences from stock")[2]

    assert set(re.findall(r"^\| (.+?) \|", table, re.MULTILINE)) - {"Case"} == set(CASES)


@pytest.mark.parametrize("group", sorted({group for group, _ in CASES.values()}))
def test_compare_finds_each(group):
    with system.scratch() as root, contextlib.ExitStack() as stack:
        site = Site(root, stack)
        wanted = {row: add(site) for row, (its, add) in CASES.items() if its == group}

        result = site.compare()

    def has(keys, words):
        found = result.data
        for key in keys:
            found = found.get(key, {})
        return words in str(found)

    assert result.code == 1
    assert [row for row, where in wanted.items() if not has(*where)] == [], result.stdout
