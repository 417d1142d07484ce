"""Salt's jinja, yaml and gpg renderers, with their pure steps remembered.

Pinned by test_pillar_shortcuts.py.
"""

import contextlib
import functools
import pickle
from collections.abc import Callable
from typing import Any

import jinja2.environment
import salt.loader.lazy
import salt.utils.templates
import salt.utils.yamlloader

from saltext.gitsnap import memory
from saltext.gitsnap.salt_internals import decryption, templates
from saltext.gitsnap.salt_internals.rebinding import rebind


class Renderers(salt.loader.lazy.FilterDictWrapper):  # type: ignore[misc]
    """Takes over the renderers of one Pillar. One that was synced under such a name stays."""

    def __init__(self, plain: Any) -> None:
        super().__init__(plain._dict, plain.suffix)
        self._changes = {"jinja": _jinja, "yaml": _yaml, "gpg": _gpg}
        if self._dict.opts.get("use_yamlloader_old"):
            del self._changes["yaml"]

    def __getitem__(self, name: str) -> Any:
        render = super().__getitem__(name)
        change = self._changes.pop(name, None)
        if change and render.func.__module__ == f"salt.loaded.int.render.{name}":
            self._dict._dict[render.name] = change(render.func)
        return render


def _jinja(render: Any) -> Any:
    return rebind(render, {"salt.utils.templates.JINJA": _JINJA})


def _gpg(render: Any) -> Any:
    callees = ("_decrypt_object", "_decrypt_ciphertexts", "_decrypt_ciphertext")
    return rebind(render, {"Popen": decryption.Gpg}, *callees)


def _yaml(render: Any) -> Any:
    @functools.wraps(render)
    def parse(data: Any, *args: Any, **kwargs: Any) -> Any:
        text = data if isinstance(data, str) else data.read()
        return _parsed(text, "sls", lambda: render(text, *args, **kwargs))

    return parse


def _parsed(text: Any, kind: str, parse: Callable[[], Any]) -> Any:
    """Each caller gets objects of its own, in which anchors share what they shared at first."""
    if not isinstance(text, str) or not _is_yaml_pure():
        return parse()
    key = memory.key_of(text, kind)
    if kept := memory.STEPS.get(key):
        return pickle.loads(kept)
    data = parse()
    # A merge of lists knows NaN only by its identity, which pickle does not keep.
    if ".nan" not in text.lower():
        with contextlib.suppress(RecursionError):
            memory.STEPS.put(key, pickle.dumps(data))
    return data


def _is_yaml_pure() -> bool:
    """A synced module may have added a tag, such as !env, which reads more than the text."""
    loader = salt.utils.yamlloader.SaltYamlSafeLoader
    return not loader.yaml_multi_constructors and all(
        getattr(construct, "__module__", "") in ("yaml.constructor", loader.__module__)
        for construct in loader.yaml_constructors.values()
    )


class _Environment(templates.Environment):
    """Also remembers what import_yaml and load_yaml parse."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        load = self.filters["load_yaml"]

        def load_yaml(value: Any) -> Any:
            is_import = isinstance(value, jinja2.environment.TemplateModule)
            return _parsed(str(value) if is_import else value, "filter", lambda: load(value))

        self.filters["load_yaml"] = load_yaml


_JINJA = salt.utils.templates.wrap_tmpl_func(
    rebind(
        salt.utils.templates.render_jinja_tmpl,
        {"jinja2.sandbox.SandboxedEnvironment": _Environment},
    )
)
