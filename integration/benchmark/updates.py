"""Updates with and without a push over each transport, and starts from an empty cache."""

import contextlib

from benchmark import workloads
from benchmark.peers import file_config
from benchmark.results import BEST_STOCK, OURS, Row, Target
from benchmark.server import Server

NO_OP, PUSH = "No-op update, ms", "Push to served, ms"
COLD = "Cold start to first file, ms"
#: The seconds that each adds to a request, or None for no server.
TRANSPORTS = {"file://": None, "HTTP": 0, "HTTP + 50 ms": 0.05}


def run(bench):
    for case, shape in workloads.SHAPES.items():
        with bench.directory() as root:
            site = workloads.Site(root, shape)
            yield cold(bench, case, site)
            for transport, delay in TRANSPORTS.items():
                with contextlib.closing(Server(root, delay)) as server:
                    base_url = None if delay is None else server.url
                    yield from warm(bench, f"{case}, {transport}", site, base_url)


def cold(bench, case, site):
    (expected,) = site.expected(site.shape.sample()[-1:]).items()

    def start(name):
        with bench.peer(name, file_config(name, site)) as peer:
            return peer.time("update_and_read", site.shape, *expected)

    samples = bench.turns([OURS, *bench.stock], start, rounds=5, seconds=7)
    return Row(COLD, case, samples, [Target(BEST_STOCK, None if case == "small" else 1)])


def warm(bench, case, site, base_url):
    names, paths = [OURS, *bench.stock], site.shape.sample()
    with bench.peers({name: file_config(name, site, base_url) for name in names}) as peers:
        # Stock's update also looks up each file that it has served.
        for peer in peers.values():
            peer.time("look_ups", site.expected(paths))
        samples = bench.turns(names, lambda name: peers[name].time("update"), 9, 2.5)
        yield Row(NO_OP, case, samples, [Target(BEST_STOCK, 0.25)])

        def deploy(name):
            return peers[name].time(
                "update_and_read", site.shape, *site.expected(paths[-1:]).popitem()
            )

        samples = bench.turns(names, deploy, 9, 2.5, before=lambda: site.push(paths[-1:]))
        yield Row(PUSH, case, samples, [Target(BEST_STOCK, 0.25)])
