"""Pillar from git. Name ``gitsnap`` in ``ext_pillar``; git_pillar's entries and options apply."""

import copy
from typing import TYPE_CHECKING, Any

import salt.pillar
import salt.utils.dictupdate

from saltext.gitsnap import client, options, pillar_dirs, request
from saltext.gitsnap.errors import GitsnapError

if TYPE_CHECKING:
    __context__: dict[str, Any]
    __salt_loader__: Any

# No __virtual__: Salt takes an ext_pillar that does not load for an empty pillar.
__virtualname__ = "gitsnap"

_GENERATION = "gitsnap.generation"


def ext_pillar(
    minion_id: str, pillar: dict[str, Any], /, *entries: Any, **unlisted: Any
) -> dict[str, Any]:
    """Render one block of ext_pillar. Salt turns an exception into ``_errors``."""
    # All compiles of a process share this module, and __opts__ is the latest one's.
    opts = __salt_loader__.loader().opts
    try:
        renders = _plan(opts, options.plain(entries or [unlisted]))
        with pillar_dirs.held(root for render in renders for root in render["roots"]):
            rendered = [_render(opts, minion_id, render) for render in renders]
    except GitsnapError as error:
        client.log_error(f"refusing pillar to {minion_id!r}: {error}")
        raise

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
        earlier = [] if opts.get("pillar_merge_lists") else pillar.get("_errors", [])
        merged["_errors"] = [*earlier, *errors]
    return merged


def _plan(opts: Any, block: list[Any]) -> list[dict[str, Any]]:
    daemon = client.for_opts(opts)
    if error := daemon.config_errors()["pillar_error"]:
        raise GitsnapError(error)
    index = options.pillar_blocks(opts).index(block)
    if index == 0:
        __context__[_GENERATION] = ""
    if opts.get("__role") == "minion" and index == 0:
        # A masterless run has nobody polling for it. If this fails, the last commits serve.
        daemon.call("update", None, pillar=True)
    elif not options.has_fileserver(opts):
        daemon.keep_alive_in_background()
    renders: list[dict[str, Any]] = daemon.call(
        "pillar",
        block=index,
        pillarenv=str(opts.get("pillarenv") or ""),
        saltenv=str(opts.get("saltenv") or ""),
        pillarenv_from_saltenv=bool(opts.get("pillarenv_from_saltenv")),
        caller=request.caller(),
        generation=__context__.get(_GENERATION, ""),
    )
    if renders:
        # The later blocks of this compile read the same commits.
        __context__[_GENERATION] = renders[0].get("generation", "")
    return renders


def _render(opts: Any, minion_id: str, render: dict[str, Any]) -> dict[str, Any]:
    env = render["env"]
    own = copy.deepcopy(opts)
    own["pillar_roots"] = {env: [root["path"] for root in render["roots"]]}
    own["__git_pillar"] = True
    if own.get("pillarenv"):
        own["pillarenv"] = env  # the same name, but text even if the minion sent a number
    compiler = salt.pillar.Pillar(own, own["grains"], minion_id, env)
    try:
        data: dict[str, Any] = compiler.compile_pillar(ext=False)
    finally:
        compiler.destroy()
    return data
