"""The compiles of one process, and the remotes of one compile, share only lists of names."""

import os

import pytest
import salt.pillar
import salt.utils.path
import salt.version

from saltext.gitsnap.salt_internals import shortcuts

TOP = "base:\n  'os:Plan9': [{match: grain}, data]\n  'os:Haiku': [{match: grain}, data, haiku]\n"
DATA = """
{% from 'name.j2' import name %}
{{ name }}:
  os: {{ salt['grains.get']('os') }}
  calls: {{ salt['probe.count']() }}
  sees: {{ salt['pillar.raw']() | list }}
  own: {{ salt['slsutil.renderer'](opts['pillar_roots']['base'][0] ~ '/own.sls') | json }}
"""
PROBE = """
def count():
    __context__["calls"] = __context__.get("calls", 0) + 1
    return __context__["calls"]
"""


@pytest.fixture
def modules(root):
    (path := root / "master" / "extmods" / "modules").mkdir(parents=True)
    (path / "probe.py").write_text(PROBE)
    return path


@pytest.fixture
def site(modules, make_repo, local_salt):
    files = {"top.sls": TOP, "data.sls": DATA, "haiku.sls": "haiku: true"}
    repos = [
        make_repo({**files, "name.j2": f"{{% set name = '{name}' %}}", "own.sls": f"is: {name}"})
        for name in ("first", "second")
    ]
    return local_salt(
        extension_modules=str(modules.parent),
        ext_pillar=[{"gitsnap": [f"master {repo.url}" for repo in repos]}],
    )


def compile_for(site, os_name):
    return salt.pillar.Pillar(site.opts, {"os": os_name}, os_name.lower(), None).compile_pillar()


def expected(os_name):
    remotes = ("first", "second")
    return {name: {"os": os_name, "calls": 1, "sees": [], "own": {"is": name}} for name in remotes}


@pytest.mark.internals
def test_nothing_passes_between_minions_or_remotes(site):
    assert compile_for(site, "Haiku") == {**expected("Haiku"), "haiku": True}
    assert compile_for(site, "Plan9") == expected("Plan9")


@pytest.mark.internals
def test_a_module_that_is_synced_between_two_compiles_replaces_salts_own(site, modules):
    compile_for(site, "Plan9")
    (modules / "grains.py").write_text("def get(key):\n    return 'synced'\n")

    assert compile_for(site, "Plan9") == expected("synced")


def test_an_unknown_salt_gets_a_plain_pillar(site, modules, monkeypatch):
    listed, listdir = [], os.listdir

    def scans_of_a_compile():
        listed.clear()
        assert compile_for(site, "Plan9") == expected("Plan9")
        return listed.count(str(modules))

    monkeypatch.setattr(os, "listdir", lambda path=".": listed.append(path) or listdir(path))
    shared = scans_of_a_compile()
    assert salt.version.__version_info__[0] in shortcuts.KNOWN_RELEASES
    monkeypatch.setattr(shortcuts, "KNOWN_RELEASES", ())

    assert scans_of_a_compile() >= shared + 4, "two scans by each remote's loader"


@pytest.mark.internals
def test_remotes_that_see_the_same_directories_list_them_once(make_repo, local_salt, monkeypatch):
    def entry(name, env):
        files = {"top.sls": f"{env}:\n  '*': ['{name}.*']\n", f"{name}/a.sls": f"{name}: true"}
        return {f"master {make_repo(files).url}": [{"env": env}]}

    entries = [entry("one", "base"), entry("two", "base"), entry("three", "other")]
    site = local_salt(ext_pillar=[{"gitsnap": entries}])
    walked, walk = [], salt.utils.path.os_walk
    monkeypatch.setattr(
        salt.utils.path, "os_walk", lambda top, **how: walked.append(top) or walk(top, **how)
    )

    assert compile_for(site, "Plan9") == {"one": True, "two": True, "three": True}
    assert [walked.count(top) for top in walked if os.path.exists(f"{top}/top.sls")] == [1, 1, 1]
