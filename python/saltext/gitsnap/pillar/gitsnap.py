"""Pillar from git. Name ``gitsnap`` in ``ext_pillar``; git_pillar's entries and options apply.

``upgrade`` says what may be imported here.
"""

from typing import Any

from saltext.gitsnap import logs
from saltext.gitsnap.errors import GitsnapError
from saltext.gitsnap.salt_internals import loaders, refusals, upgrade

# No __virtual__: Salt takes an ext_pillar that does not load for an empty pillar.
__virtualname__ = "gitsnap"


def ext_pillar(
    minion_id: str, pillar: dict[str, Any], /, *entries: Any, **unlisted: Any
) -> dict[str, Any]:
    """Render one block of ext_pillar. Salt turns an exception into ``_errors``."""
    opts = loaders.opts()
    try:
        upgrade.check()
        from saltext.gitsnap.backend import blocks  # noqa: PLC0415

        return blocks.render(opts, minion_id, entries or [unlisted], pillar)
    except GitsnapError as error:
        logs.error(f"refusing pillar to {minion_id!r}: {error}")
        refusals.announce(opts, None, error)
        raise
