"""The ``gitsnap`` command that pip puts on the PATH."""

import os
import sys

from saltext.gitsnap import launcher


def main() -> None:
    os.execv(launcher.BINARY, [str(launcher.BINARY), *sys.argv[1:]])
