"""What a process remembers from one compile to the next, and what it must not."""

import json
import os
import subprocess
import tracemalloc

import jinja2
import pytest
import salt.fileclient
import salt.pillar
import salt.utils.dictupdate
import salt.utils.yamlloader
from salt.utils.decorators.jinja import JinjaFilter

from saltext.gitsnap import memory
from saltext.gitsnap.salt_internals import shortcuts

pytestmark = pytest.mark.internals

TOP = "base: {'*': [app]}"
RENDERER = """
def render(text, saltenv, sls, **kwargs):
    return {"os": __grains__["os"]} if sls else {"base": {"*": ["app"]}}
"""


@pytest.fixture(autouse=True)
def _empty_memory(monkeypatch):
    monkeypatch.setattr(memory, "STEPS", memory.Memory(1_000_000))


@pytest.fixture
def site(make_repo, local_salt):
    def make(files, **config):
        make.repo = make_repo({"top.sls": TOP, **files})
        return local_salt(ext_pillar=[{"gitsnap": [f"master {make.repo.url}"]}], **config)

    return make


@pytest.fixture
def steps(monkeypatch):
    """Notes each time that Salt or Jinja does a pure step."""
    done = []

    def note(owner, name, step, applies=lambda *args: True):
        function = getattr(owner, name)

        def noted(*args, **kwargs):
            done.extend([step] * applies(*args))
            return function(*args, **kwargs)

        monkeypatch.setattr(owner, name, noted)

    note(jinja2.Environment, "_generate", "compile")
    note(salt.utils.yamlloader.SaltYamlSafeLoader, "get_single_data", "parse")
    note(salt.utils.dictupdate, "merge_recurse", "copy", lambda earlier, *_: "app" in earlier)
    note(subprocess.Popen, "__init__", "gpg", lambda _, command, *__: "--status-fd" in command)
    return done


def encrypted(keyring):
    return f"#!jinja|yaml|gpg\nsecret: {json.dumps(keyring.encrypt('hunter2'))}\n"


@pytest.fixture
def everything(keyring):
    return {
        "top.sls": "base: {'*': [app, db, more]}",
        "app.sls": "{% import_yaml 'defaults.yaml' as d %}app: {{ d | json }}\ninclude: [db]",
        "defaults.yaml": "port: 80",
        "db.sls": encrypted(keyring),
        "more.sls": "more: true",
    }


EVERYTHING = {"app": {"port": 80}, "secret": "hunter2", "more": True}


def test_no_pure_step_is_done_twice(site, everything, keyring, steps):
    master = site(everything, gpg_keydir=str(keyring.path))
    assert master.pillar(minion="first") == EVERYTHING
    assert {"compile", "parse", "gpg"} <= set(steps)
    steps.clear()

    assert master.pillar(minion="second") == EVERYTHING
    assert steps == []


@pytest.mark.parametrize("reason", ["option", "release", "pillar_roots"])
def test_salt_does_every_step_elsewhere(site, everything, keyring, steps, reason, monkeypatch):
    config = {"gpg_keydir": str(keyring.path)}
    master = site(everything, **config)
    master.pillar()
    if reason == "option":
        master = site(everything, **config, gitsnap_pillar_shortcuts=False)
    elif reason == "release":
        monkeypatch.setattr(shortcuts, "KNOWN_RELEASES", ())
    else:
        master.opts.update({"ext_pillar": [], "pillar_roots": {"base": [str(site.repo.checkout)]}})
    master.pillar()
    steps.clear()

    assert master.pillar() == EVERYTHING
    assert set(steps) == {"compile", "parse", "gpg", "copy"}


def test_a_template_runs_for_every_minion_and_so_do_its_filters(site, root):
    path = root / "changing"
    text = f"""
{{% import 'lib.j2' as lib %}}
id: {{{{ opts.id }}}}
read: {{{{ salt['file.read']('{path}') }}}}
hash: x{{{{ '{path}' | file_hashsum }}}}
imported: x{{{{ lib.hash }}}}
"""
    library = f"{{% set hash = '{path}' | file_hashsum %}}"
    master, seen = site({"app.sls": text, "lib.j2": library}), []
    for name in ("first", "second"):
        path.write_text(name)
        seen.append(master.pillar(minion=name))

    assert [(pillar["id"], pillar["read"]) for pillar in seen] == [("first",) * 2, ("second",) * 2]
    assert seen[0]["hash"] == seen[0]["imported"] != seen[1]["hash"] == seen[1]["imported"]


def test_what_one_minion_changes_reaches_no_other(site):
    text = """
{% import_yaml 'defaults.yaml' as d %}
{% set literal = {'seen': []} %}
{% do d.seen.append(opts.id) %}{% do literal.seen.append(opts.id) %}
seen: {{ d.seen + literal.seen }}
include: [same]
"""
    master = site({"app.sls": text, "defaults.yaml": "seen: []", "same.sls": "same: {list: [1]}"})
    for name in ("first", "second", "third"):
        pillar = master.pillar(minion=name)
        assert pillar == {"seen": [name, name], "same": {"list": [1]}}
        pillar["same"]["list"].append(name)


def test_one_text_is_compiled_anew_for_other_settings(site):
    master = site({"app.sls": "a: '{% if true %}\n{% endif %}b'"})
    assert master.pillar() == {"a": " b"}
    master.opts["jinja_sls_env"] = {"trim_blocks": True}

    assert master.pillar() == {"a": "b"}


def test_a_filter_may_be_replaced_by_one_that_is_called_otherwise(site, monkeypatch):
    master = site({"app.sls": "a: {{ opts.id | mine }}"})
    monkeypatch.setitem(JinjaFilter.salt_jinja_filters, "mine", lambda *args: len(args))
    assert master.pillar() == {"a": 1}
    with_context = jinja2.pass_context(lambda *args: len(args))
    monkeypatch.setitem(JinjaFilter.salt_jinja_filters, "mine", with_context)

    assert master.pillar() == {"a": 2}


def test_a_yaml_tag_of_the_users_is_read_each_time(site, monkeypatch):
    master, loader = site({"app.sls": "a: !next x"}), salt.utils.yamlloader.SaltYamlSafeLoader
    numbers = iter(range(2))
    tags = loader.yaml_constructors | {"!next": lambda *_: next(numbers)}
    monkeypatch.setattr(loader, "yaml_constructors", tags)

    assert [master.pillar(), master.pillar()] == [{"a": 0}, {"a": 1}]


def test_a_synced_renderer_runs_each_time(site, root):
    (root / "master" / "extmods" / "renderers").mkdir(parents=True)
    (root / "master" / "extmods" / "renderers" / "yaml.py").write_text(RENDERER)
    master = site({"app.sls": "same"}, extension_modules=str(root / "master" / "extmods"))

    assert [master.pillar(grains={"os": name})["os"] for name in "ab"] == ["a", "b"]


def test_a_decryption_ends_with_its_key_and_is_never_on_disk(site, keyring, root):
    master = site({"app.sls": encrypted(keyring)}, gpg_keydir=str(keyring.path))
    master.opts["gpg_decrypt_must_succeed"] = True
    assert master.pillar() == master.pillar() == {"secret": "hunter2"}
    assert not [
        path for path in root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]
    keys = keyring.gpg("--export-secret-keys", "--armor")

    for key in (keyring.path / "private-keys-v1.d").iterdir():
        key.unlink()
    assert list(master.pillar()) == ["_errors"]

    keyring.gpg("--import", stdin=keys)
    assert master.pillar() == {"secret": "hunter2"}


def test_a_decryption_serves_no_other_keyring(site, keyring, root):
    master = site({"app.sls": encrypted(keyring)}, gpg_keydir=str(keyring.path))
    master.pillar()
    master.opts.update({"gpg_keydir": str(root / "absent"), "gpg_decrypt_must_succeed": False})

    assert master.pillar()["secret"].startswith("-----BEGIN PGP")


def test_what_a_killed_gpg_has_written_is_not_remembered(site, keyring, root, monkeypatch):
    master = site({"app.sls": encrypted(keyring)}, gpg_keydir=str(keyring.path))
    program = root / "bin" / "gpg"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\nprintf hunt; kill -9 $$\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    assert master.pillar() == {"secret": "hunt"}
    program.write_text('#!/bin/sh\nPATH=${PATH#*:} exec gpg "$@"\n')

    assert master.pillar() == {"secret": "hunter2"}


def test_a_list_of_files_from_a_damaged_directory_is_forgotten_with_it(site, monkeypatch):
    master = site(
        {"top.sls": "base: {'*': ['apps.*']}", "apps/a.sls": "a: 1", "apps/b.sls": "b: 1"}
    )
    list_states = salt.fileclient.PillarClient.list_states

    def lose_a_file(client, env):
        for lost in master.cache.glob("*/stores/*/pillar/*/_/apps/b.sls"):
            lost.parent.chmod(0o700)
            lost.unlink()
        return list_states(client, env)

    with monkeypatch.context() as patch:
        patch.setattr(salt.fileclient.PillarClient, "list_states", lose_a_file)
        assert list(master.pillar()) == ["_errors"]
    master.runner("gitsnap.check")

    assert master.pillar() == {"a": 1, "b": 1}


@pytest.mark.parametrize("size", [1, 100, 10_000])
def test_memory_keeps_to_its_limit_and_to_what_is_in_use(size):
    kept, used = memory.Memory(100_000), memory.key_of("used")
    kept.put(used, b"value")
    tracemalloc.start()
    for n in range(3000):
        kept.put(memory.key_of(str(n)), os.urandom(size))
        assert kept.get(used) == b"value"
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    kept.put(memory.key_of("huge"), bytes(99_000))

    assert 30_000 < held <= 100_000
    assert (kept.get(used), kept.get(memory.key_of("0"))) == (b"value", None)
