"""Refuses to mix two releases of gitsnap in one process.

Salt runs the shims from disk again for every loader, but keeps the modules that they imported.
And it takes a backend or an ext_pillar that fails to import for an empty one. So those two shims
import only the following at their top, and call ``check`` before they import the rest:

    upgrade.check, loaders.opts, loaders.context, refusals.refuse, refusals.announce, logs.error,
    errors.GitsnapError

A later release's shims meet this release's versions of these, so their names and arguments must
stay. Pinned by test_installing.py.
"""

from saltext import gitsnap_entry
from saltext.gitsnap.errors import GitsnapError


def check() -> None:
    """Raise if gitsnap's code has changed on disk since this process started."""
    if not getattr(gitsnap_entry, "is_current", lambda: False)():
        raise GitsnapError(
            "gitsnap was upgraded while Salt was running. Restart the master, "
            "and salt-api or a masterless salt-minion if you run one"
        )
