"""Has Salt render pillar from the daemon's directories, and merges it as stock git_pillar does."""

from typing import Any

import salt.loader.context
import salt.utils.dictupdate
import salt.utils.url

from saltext.gitsnap import on_demand, pillar_dirs, shortcuts


def render_all(
    opts: Any, minion_id: str, renders: list[dict[str, Any]], earlier_errors: list[str]
) -> dict[str, Any]:
    with pillar_dirs.held(root for render in renders for root in render["roots"]):
        builder = shortcuts.Builder(_outer_loaders())
        rendered = [_render(opts, minion_id, render, builder) for render in renders]

    merged: dict[str, Any] = {}
    errors: list[str] = []
    for data in rendered:
        # Merged like any key, a later remote's errors would replace these.
        errors.extend(data.pop("_errors", ()))
        merged = salt.utils.dictupdate.merge(
            merged,
            data,
            strategy=opts.get("pillar_source_merging_strategy", "smart"),
            merge_lists=opts.get("pillar_merge_lists", False),
        )
    if errors:
        merged["_errors"] = [*([] if opts.get("pillar_merge_lists") else earlier_errors), *errors]
    return merged


def _outer_loaders() -> list[Any]:
    """Return the loaders of the compile that has called ext_pillar."""
    pillars = salt.loader.context.loader_ctxvar.get(None)
    pack = getattr(pillars, "pack", {})
    return [pillars, pack.get("__salt__"), pack.get("__utils__")]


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
            if (dest := files.cache_file(source, saltenv)) and dest.startswith(own_root):
                return {"source": source, "dest": dest}
        return found

    files.get_state = get_own_state
