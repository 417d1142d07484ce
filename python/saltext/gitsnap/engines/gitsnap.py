"""Start gitsnap with a master that uses it only for pillar, and not at its first compile.

Name ``gitsnap`` in the master's ``engines``. Any other master needs no engine.
"""

import logging
from typing import TYPE_CHECKING, Any

from saltext.gitsnap.salt_internals import loaders, upgrade

upgrade.check()

from saltext.gitsnap.relay import supervisor

if TYPE_CHECKING:
    __opts__: dict[str, Any]

log = logging.getLogger(__name__)

__virtualname__ = "gitsnap"


def __virtual__() -> str | tuple[bool, str]:
    if __opts__.get("__role") == "master":
        return __virtualname__
    return False, "the gitsnap engine runs on a master"


def start(**settings: Any) -> None:
    """Run for as long as the master does."""
    for name in settings:
        log.error(
            "gitsnap: ignoring %r under engines. Write options at the top of the config, "
            "as in gitsnap_auto_sync: true",
            name,
        )
    supervisor.run(loaders.opts())
