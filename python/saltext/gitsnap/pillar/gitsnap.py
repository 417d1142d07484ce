"""Pillar from git. Name ``gitsnap`` in ``ext_pillar``; git_pillar's entries and options apply."""

import contextlib
from typing import TYPE_CHECKING, Any

from saltext.gitsnap import (
    client,
    logs,
    on_demand,
    one_run,
    options,
    refusals,
    rendering,
    report,
    request,
    request_context,
    supervisor,
)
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
        if on_demand.is_allowed(opts, options.BACKEND) and not on_demand.compiles():
            raise GitsnapError(
                "cannot tell a minion's entries from the config's in this release of Salt. "
                "Remove gitsnap from on_demand_ext_pillar"
            )
        block, blocks = options.plain(entries or [unlisted]), options.pillar_blocks(opts)
        renders = _plan(opts, blocks.index(block)) if block in blocks else _plan_own(opts, block)
        return rendering.render_all(opts, minion_id, renders, pillar.get("_errors", []))
    except GitsnapError as error:
        logs.error(f"refusing pillar to {minion_id!r}: {error}")
        refusals.announce(opts, None, error)
        raise


def _plan(opts: Any, index: int) -> list[dict[str, Any]]:
    daemon = client.for_opts(opts)
    if error := daemon.configured()["pillar_error"]:
        raise GitsnapError(error)
    if index == 0:
        __context__[_GENERATION] = ""
    if index == 0 and (opts.get("__role") == "minion" or one_run.name(opts)):
        one_run.fetch(daemon, pillar=True)
    elif daemon.master_pid and not options.has_fileserver(opts) and request.caller():
        supervisor.run_in_background(request_context.current()["opts"])
    generation = __context__.get(_GENERATION, "")
    renders = _ask(daemon, opts, block=index, caller=request.caller(), generation=generation)
    if renders:
        # The later blocks of this compile read the same commits.
        __context__[_GENERATION] = renders[0].get("generation", "")
    return renders


def _plan_own(opts: Any, block: list[Any]) -> list[dict[str, Any]]:
    """Plan a block that the minion supplied."""
    with contextlib.closing(client.for_on_demand(opts, block)) as daemon:
        # No last good commit here: it may have been fetched with another minion's password.
        if failures := report.failures(daemon.call("update", pillar=True, once_per_run=True)):
            raise GitsnapError("; ".join(failures))
        return _ask(daemon, opts, block=0)


def _ask(daemon: client.Client, opts: Any, **args: Any) -> list[dict[str, Any]]:
    renders: list[dict[str, Any]] = daemon.call(
        "pillar",
        pillarenv=str(opts.get("pillarenv") or ""),
        saltenv=str(opts.get("saltenv") or ""),
        pillarenv_from_saltenv=bool(opts.get("pillarenv_from_saltenv")),
        **args,
    )
    return renders
