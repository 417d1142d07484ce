import contextlib
import importlib
import itertools

import pytest

from harness.bus import Bus
from harness.daemons import Master, Minion
from harness.fleet import Fleet
from harness.live import Live
from harness.local import LocalSalt
from harness.repo import Repo
from harness.system import scratch


@pytest.fixture
def root():
    with scratch() as path:
        yield path


@pytest.fixture
def open_to_all(root, monkeypatch):
    """Lets another user run the daemon, to whom the checkout may be closed."""
    launcher = importlib.import_module("saltext.gitsnap.launcher")
    binary = root / "gitsnap"
    binary.write_bytes(launcher.BINARY.read_bytes())
    binary.chmod(0o755)
    monkeypatch.setattr(launcher, "BINARY", binary)
    root.chmod(0o755)


@pytest.fixture
def make_repo(root):
    numbers = itertools.count()

    def make(files, branch="master"):
        repo = Repo(root / f"repo{next(numbers)}.git")
        repo.push(files, branch)
        return repo

    return make


@pytest.fixture
def closing(root):
    """Registers a Salt node whose processes end with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda node: stack.enter_context(contextlib.closing(node))


@pytest.fixture
def local_salt(root, closing):
    """Makes an in-process Salt. All of one test share a cache."""
    return lambda **config: closing(LocalSalt(root / "master", config))


@pytest.fixture
def make_master(root, closing):
    return lambda env=None, **config: closing(Master(root / "master", config, env))


@pytest.fixture
def make_minion(root, closing):
    return lambda master: closing(Minion(root / "minion", master))


@pytest.fixture(scope="session")
def fleet():
    with scratch() as path, contextlib.ExitStack() as stack:
        yield Fleet(path, stack)


@pytest.fixture(scope="session")
def fleet_bus(fleet):
    with contextlib.closing(Bus(fleet.master)) as bus:
        yield bus


@pytest.fixture(scope="session")
def live():
    with scratch() as path, contextlib.ExitStack() as stack:
        yield Live(path, stack)
