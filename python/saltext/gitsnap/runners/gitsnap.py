"""Update and inspect the git remotes that gitsnap serves."""

from typing import TYPE_CHECKING, Any

from saltext.gitsnap import client, report
from saltext.gitsnap.errors import GitsnapError

if TYPE_CHECKING:
    __context__: dict[str, Any]
    __salt_loader__: Any

__virtualname__ = "gitsnap"


def update() -> dict[str, Any]:
    """
    Fetch every fileserver and pillar remote, and return once the new commits are being served.

    Each remote's ``result`` is ``changed``, ``unchanged`` or ``failed``. The
    exit code is 1 if any failed.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.update
    """
    answer = _call("update", fileserver=True, pillar=True)
    return _finish(answer, failed=bool(report.failures(answer)))


def status() -> dict[str, Any]:
    """
    Show each remote's state, served commits, last success and last error.

    The exit code is 1 only if the config is wrong or the daemon cannot start.

    CLI Example:

    .. code-block:: bash

        salt-run gitsnap.status
    """
    answer = _call("status")
    return _finish(answer, failed="errors" in answer)


def _call(op: str, **args: Any) -> dict[str, Any]:
    try:
        answer: dict[str, Any] = client.for_opts(__salt_loader__.loader().opts).call(
            op, None, **args
        )
    except GitsnapError as error:
        return {"errors": [str(error)]}
    return answer


def _finish(answer: dict[str, Any], *, failed: bool) -> dict[str, Any]:
    # salt-run takes its exit code from the key; events and orchestration look at the context.
    __context__["retcode"] = int(failed)
    return {**answer, "retcode": int(failed)}
