"""What a pillar template finds on disk, against stock's checkout."""

import pytest

from harness import stock
from harness.repo import Executable, Link

PROBE = """#!py
import os
import subprocess


def run():
    own, mounted = __opts__["pillar_roots"][__env__]

    def tree(top):
        found = {}
        for directory, dirs, files in os.walk(top):
            dirs[:] = [name for name in dirs if name != ".git"]
            for name in dirs + files:
                path = os.path.join(directory, name)
                kind = [os.path.islink(path), os.path.isdir(path), os.access(path, os.X_OK)]
                text = open(path).read() if os.path.isfile(path) else ""
                if "__pycache__" not in path:
                    found[os.path.relpath(path, top)] = [kind, text]
        return found

    def git(*args):
        return subprocess.run(["git", *args], cwd=own, capture_output=True, text=True).stdout

    return {
        "beside": tree(os.path.join(own, "..")),
        "beside the mounted": tree(os.path.join(mounted, "a/b/..")),
        "revision": __salt__["git.revision"](own),
        "branch": __salt__["git.current_branch"](own),
        "describe": __salt__["git.describe"](own),
        "url": git("config", "remote.origin.url"),
        "log": git("log", "--format=%H %an %at %s", "--", "."),
        "prefix": git("rev-parse", "--show-prefix"),
        "other": git("show", "origin/dev:keys/m1"),
    }
"""
JINJA = """
{% set path = opts['pillar_roots'][saltenv][0] ~ '/../keys/m1' %}
{% if salt['file.file_exists'](path) %}
key: {{ salt['file.read'](path) }}
{% endif %}
"""


@pytest.mark.once
@pytest.mark.parametrize("ref", ["master", "v1"])
def test_a_template_finds_what_it_did_in_stocks_checkout(make_repo, make_master, ref):
    files = {
        "pillar/top.sls": "base:\n  '*': [probe, key]",
        "pillar/probe.sls": PROBE,
        "pillar/key.sls": JINJA,
        "pillar/common": Link("../keys"),
        "keys/m1": "the key",
        "keys/latest": Link("m1"),
        "bin/run": Executable("#!/bin/sh"),
    }
    repo, mounted = make_repo(files), make_repo({"sls/x.sls": "", "beside": "text"})
    repo.tag("v1")
    repo.push({"keys/m1": "of dev"}, "dev")
    repo.push({"pillar/later": ""})
    entries = [
        {f"{ref} {repo.url}": [{"root": "pillar"}, {"env": "base"}]},
        {f"master {mounted.url}": [{"root": "sls"}, {"mountpoint": "a/b"}]},
    ]
    config = {"fileserver_backend": ["roots"], "ext_pillar": [{"git": entries}]}

    def pillar(config):
        master = make_master(stock.ENV, **config, pillar_mask_output=False)
        assert master.run("git_pillar.update").code == 0
        return master.run("pillar.show_pillar", "web1").data

    expected = pillar(config)

    assert pillar(stock.switched(config)) == expected
    assert (expected["key"], expected["revision"]) == ("the key", repo.tip(ref + "^{commit}"))
    assert "beside" in expected["beside the mounted"]
