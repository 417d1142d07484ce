"""Has Salt render pillar from the daemon's directories. Pinned by test_cases.py."""

from typing import Any

import salt.utils.url

from saltext.gitsnap.salt_internals import loaders, on_demand, shortcuts


def render_each(opts: Any, minion_id: str, renders: list[dict[str, Any]]) -> list[dict[str, Any]]:
    builder = shortcuts.Builder(loaders.of_compile())
    return [_render(opts, minion_id, render, builder) for render in renders]


def _render(
    opts: Any, minion_id: str, render: dict[str, Any], builder: shortcuts.Builder
) -> dict[str, Any]:
    env, roots = render["env"], [root["path"] for root in render["roots"]]
    own = builder.copy(opts)
    own["pillar_roots"] = {env: roots}
    own["__git_pillar"] = True
    if own.get("pillarenv"):
        own["pillarenv"] = env  # the same name, but text even if the minion sent a number
    if render.get("data_only"):
        own["renderer"], own["renderer_whitelist"] = "yaml", on_demand.DATA_RENDERERS
    compiler = builder.pillar(own, own["grains"], minion_id, env)
    try:
        if render.get("data_only"):
            on_demand.contain(compiler.client, roots)
        if len(roots) > 1:
            _prefer_own_sls(compiler.client, roots[0] + "/")
        data: dict[str, Any] = compiler.compile_pillar(ext=False)
    finally:
        compiler.destroy()
    return data


def _prefer_own_sls(files: Any, own_root: str) -> None:
    """Salt seeks foo.sls in all roots before foo/init.sls in any, so another remote's would win."""
    get_state = files.get_state

    def get_own_state(sls: str, saltenv: str, *args: Any, **kwargs: Any) -> Any:
        found = get_state(sls, saltenv, *args, **kwargs)
        if found and not found["dest"].startswith(own_root):
            source = salt.utils.url.create(sls.replace(".", "/") + "/init.sls")
            dest = files.cache_file(source, saltenv)
            if dest and dest.startswith(own_root):
                return {"source": source, "dest": dest}
        return found

    files.get_state = get_own_state
