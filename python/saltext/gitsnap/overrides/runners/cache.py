"""Salt's cache runner, whose ``clear_git_lock`` also clears gitsnap's locks."""

import functools
from typing import Any

import salt.utils.args

from saltext.gitsnap.salt_internals import upgrade

upgrade.check()

from saltext.gitsnap import options
from saltext.gitsnap.operations import actor
from saltext.gitsnap.salt_internals import loaders, shadow

_stock = shadow.adopt("cache", globals())["clear_git_lock"]


@functools.wraps(_stock)
def clear_git_lock(role: str, remote: Any = None, **kwargs: Any) -> Any:
    opts = loaders.opts()
    if role != "gitfs" or not options.has_fileserver(opts):
        return _stock(role, remote, **kwargs)
    stock = _stock(role, remote, **kwargs) if options.has_stock_fileserver(opts) else None
    answer = stock if isinstance(stock, dict) else {}
    if "update" in salt.utils.args.split_input(kwargs.get("type", "update")):
        daemon = options.client_for(opts)
        locks = daemon.command("unlock", pattern=str(remote or ""), **actor.of(globals()))
        for key, messages in (("cleared", locks["done"]), ("errors", locks["errors"])):
            if messages:
                answer.setdefault(key, []).extend(messages)
    return answer or "No locks were removed"
