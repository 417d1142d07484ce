"""What Salt keeps of the request that this thread is answering."""

import salt.utils.ctx

# Salt 3006 has only the class.
current = getattr(
    salt.utils.ctx, "get_request_context", lambda: salt.utils.ctx.RequestContext.current
)
