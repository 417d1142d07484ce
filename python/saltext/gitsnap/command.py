"""The ``gitsnap`` command that pip puts on the PATH."""

import os
import sys

from saltext.gitsnap.client import launcher


def main() -> None:
    """Become the binary, and tell it which Python has Salt."""
    env = {"GITSNAP_PYTHON": sys.executable, **os.environ}
    os.execve(launcher.BINARY, [str(launcher.BINARY), *sys.argv[1:]], env)
