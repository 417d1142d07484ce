"""The first fileserver.update of 20 remotes, as a call and as a command."""

import contextlib

from benchmark import transports, workloads
from benchmark.driver import Clock
from benchmark.peers import Peer
from benchmark.results import BEST_STOCK, OURS, Row, Target
from harness.daemons import Master

TABLE = "A first fileserver.update of 20 remotes, ms"
SHAPES = {"fleet": workloads.SHAPES["fleet"], "20 files in each": workloads.Shape(20, 20, 1)}


def run(bench):
    for size, shape in SHAPES.items():
        for way in ("file://", "HTTP"):
            with bench.directory() as root:
                site = workloads.Site(root, shape)
                with transports.ALL[way](site) as config:
                    yield from measure(bench, f"{size}, {way}", shape, config)


def measure(bench, case, shape, config):
    is_fleet = case.startswith("fleet")
    samples = starts(bench, config, lambda peer: peer.time("start_and_update", shape))
    yield Row(TABLE, case, samples, [Target(BEST_STOCK, 0.5 if is_fleet else None)])

    def command(peer):
        peer.master.run("test.arg")  # which collects the grains
        with Clock() as clock:
            peer.master.run("fileserver.update")
        peer.call("start")
        peer.time("lists", shape)
        return clock.ms

    if is_fleet:
        samples = starts(bench, config, command)
        yield Row(TABLE, f"{case}, by `salt-run`", samples, [Target(BEST_STOCK)])


def starts(bench, config, timed):
    """Give each turn an empty cache. None is deleted meanwhile, which slows ext4's next files."""
    with contextlib.ExitStack() as caches:

        def start(name):
            master = Master(caches.enter_context(bench.directory()), config(name))
            with contextlib.closing(master), contextlib.closing(Peer(bench, name, master)) as peer:
                return timed(peer)

        return bench.turns([OURS, *bench.stock], start, rounds=9, seconds=8)
