"""Salt's git_pillar runner, for ``gitsnap`` blocks as well as ``git`` ones."""

from typing import TYPE_CHECKING, Any

from salt.exceptions import SaltRunnerError

from saltext.gitsnap.salt_internals import upgrade

upgrade.check()

from saltext.gitsnap import logs, options
from saltext.gitsnap.salt_internals import loaders, shadow

if TYPE_CHECKING:
    __context__: dict[str, Any]

_stock = shadow.adopt("git_pillar", globals())

_RESULTS = {"changed": True, "unchanged": None, "held": None, "failed": False}


def update(branch: Any = None, repo: Any = None) -> dict[str, bool | None]:
    """
    Fetch the pillar remotes, or those with this branch, or this URL or name.

    Each entry maps to True (changed), None (unchanged) or False (failed).

    CLI Example:

    .. code-block:: bash

        salt-run git_pillar.update branch=main repo=https://example.com/ops/pillar.git
    """
    opts = loaders.opts()
    results: dict[str, bool | None] = {}
    if options.pillar_blocks(opts):
        wanted = {"branch": branch, "repo": repo}
        given = {name: str(value) for name, value in wanted.items() if value is not None}
        for entry, outcome in options.client_for(opts).command("update_pillar", **given).items():
            results[entry] = _RESULTS[outcome["result"]]
            if "error" in outcome:
                logs.error(outcome["error"])
                __context__["retcode"] = 1
    try:
        stock_results = _stock["update"](branch, repo)
    except SaltRunnerError:  # no git block matches
        if not results:
            raise
        return results
    # An entry that is in both kinds of block shows the worse or newer of its two results.
    for entry, result in stock_results.items():
        results[entry] = max(result, results.get(entry), key=[None, True, False].index)
    return results
