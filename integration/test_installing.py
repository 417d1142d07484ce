"""Installing gitsnap changes nothing by itself, and upgrading it under a master fails closed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import salt.loader
import salt.runners

import saltext.gitsnap

pytestmark = pytest.mark.internals

OVERRIDDEN = ["cache.clear_git_lock", "fileserver.update", "git_pillar.update"]


def salts_own(master):
    functions = salt.loader.runner(master.opts)
    files = {name: Path(functions[name].__globals__["__file__"]) for name in OVERRIDDEN}
    return [name for name in files if files[name].parent == Path(salt.runners.__file__).parent]


def test_a_master_that_does_not_name_gitsnap_has_salts_own_runners(make_repo, local_salt):
    url = make_repo({"a": ""}).url
    stock = local_salt(gitfs_remotes=[url], ext_pillar=[{"git": [f"master {url}"]}])

    assert salts_own(stock) == OVERRIDDEN
    assert "summary" in stock.runner("gitsnap.doctor")
    assert salts_own(local_salt(fileserver_backend=["roots", "gitsnap"])) == []
    assert salts_own(local_salt(ext_pillar=[{"gitsnap": [url]}])) == []


# Stands for a master, of which one worker has built its loaders before each install.
MASTER = """
import json, sys
from harness.local import LocalSalt, MasterWorker
from salt.loader import runner
from salt.utils.lazy import verify_fun

def attempt(function):
    try:
        return repr(function())
    except Exception as error:
        return f"raised {error}"

def start():
    return LocalSalt(sys.argv[1], json.loads(sys.argv[2]))

first = start()
for _ in sys.stdin:
    salt = start()
    worker, path = MasterWorker(salt.fileserver), {"path": "top.sls"}
    replies = {
        "list": attempt(lambda: worker.send("file_list")),
        "hash": attempt(lambda: worker.send("file_hash", **path)),
        "chunk": attempt(lambda: worker.send("serve_file", **path, loc=0)),
        "pillar": attempt(salt.pillar),
        "runner": attempt(lambda: verify_fun(runner(salt.opts), "gitsnap.status")),
        "earlier loader": attempt(first.files),
    }
    print(json.dumps(replies), flush=True)
"""


def test_an_upgrade_under_a_running_master_is_refused_until_it_restarts(root, make_repo, serve):
    url = make_repo({"top.sls": "base:\n  '*': [a]\n", "a.sls": "from: git"}).url
    config = serve(url, ext_pillar=[{"gitsnap": [url]}]).config
    original, installed = Path(saltext.gitsnap.__file__).parents[1], root / "install" / "saltext"

    def install():
        shutil.rmtree(installed, ignore_errors=True)
        shutil.copytree(original, installed, copy_function=shutil.copy)

    def ask():
        print(file=master.stdin, flush=True)
        return json.loads(master.stdout.readline())

    install()
    script = f"import sys; sys.path[:0] = {[str(installed.parent), str(Path(__file__).parent)]}"
    command = [sys.executable, "-c", script + MASTER, root / "master", json.dumps(config)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as master:
        before = ask()
        assert "raised" not in str(before)
        assert before["pillar"] == "{'from': 'git'}"

        install()
        assert ask() == before, "the same code, installed again"

        install()
        for package in ("backend", "client", "operations"):  # as if they had moved
            shutil.rmtree(installed / "gitsnap" / package)
        after = ask()

    assert after.pop("earlier loader") == "['a.sls', 'top.sls']"
    assert after["pillar"].startswith("{'_errors': ")
    for kind, reply in after.items():
        assert "Restart the master" in reply, kind
        assert kind == "pillar" or reply.startswith("raised")
