"""Shows Salt's loader where gitsnap's modules are.

salt-ssh copies each entry point's whole package to every target. This one is
apart from ``saltext.gitsnap``, so that the binary stays on the master.
"""

import os

__path__ = [os.path.join(os.path.dirname(os.path.dirname(__file__)), "gitsnap")]

#: Salt imports this before it forks, so all processes of one command share the token.
COMMAND_TOKEN = os.urandom(8).hex()
