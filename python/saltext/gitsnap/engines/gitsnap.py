"""Keep each state run on one commit, fire events, and sync the master's modules.

Name ``gitsnap`` in the master's ``engines``.
"""

import logging
from typing import TYPE_CHECKING, Any

from saltext.gitsnap import relay

if TYPE_CHECKING:
    __opts__: dict[str, Any]
    __salt_loader__: Any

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
    relay.Relay(__salt_loader__.loader().opts).run()
