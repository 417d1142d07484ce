"""Stock gitfs and git_pillar, which need pygit2. tox keeps that off the path of all other tests."""

import sys
from pathlib import Path

PYGIT2 = Path(sys.prefix) / "stock"
ENV = {"PYTHONPATH": str(PYGIT2)}


def switched(config):
    """Return a config with the two words changed."""
    backends = ["gitsnap" if "git" in name else name for name in config["fileserver_backend"]]
    blocks = [{"gitsnap": block["git"]} for block in config["ext_pillar"]]
    return {**config, "fileserver_backend": backends, "ext_pillar": blocks}
