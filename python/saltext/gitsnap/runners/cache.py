"""Salt's cache runner, whose ``clear_git_lock`` also clears gitsnap's locks."""

import functools
from typing import TYPE_CHECKING, Any

import salt.runners.cache
import salt.utils.args

from saltext.gitsnap import actor, client, options, shadow

if TYPE_CHECKING:
    __salt_loader__: Any

_stock = shadow.adopt(salt.runners.cache, globals())["clear_git_lock"]


@functools.wraps(_stock)
def clear_git_lock(role: str, remote: Any = None, **kwargs: Any) -> Any:
    opts = __salt_loader__.loader().opts
    if role != "gitfs" or not options.has_fileserver(opts):
        return _stock(role, remote, **kwargs)
    stock = _stock(role, remote, **kwargs) if options.has_stock_fileserver(opts) else None
    answer = stock if isinstance(stock, dict) else {}
    if "update" in salt.utils.args.split_input(kwargs.get("type", "update")):
        daemon = client.for_opts(opts)
        locks = daemon.command("unlock", pattern=str(remote or ""), **actor.of(globals()))
        for key, messages in (("cleared", locks["done"]), ("errors", locks["errors"])):
            if messages:
                answer.setdefault(key, []).extend(messages)
    return answer or "No locks were removed"
