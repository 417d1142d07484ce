"""Updates with and without a push over each transport, and starts from an empty cache."""

from benchmark import cold, transports, workloads
from benchmark.results import BEST_STOCK, OURS, Row, Target

NO_OP, PUSH = "No-op update, ms", "Push to served, ms"
COLD = "Cold start to first file, ms"


def run(bench, shapes=workloads.SHAPES):
    for case, shape in shapes.items():
        with bench.directory() as root:
            site = workloads.Site(root, shape)
            for name, transport in transports.ALL.items():
                with transport(site) as config:
                    if name in ("file://", "https", "ssh"):
                        yield first_file(bench, f"{case}, {name}", site, config)
                    yield from warm(bench, f"{case}, {name}", site, config)


def first_file(bench, case, site, config):
    (expected,) = site.expected(site.shape.sample()[-1:]).items()
    samples = cold.starts(bench, config, lambda p: p.time("update_and_read", site.shape, *expected))
    return Row(COLD, case, samples, [Target(BEST_STOCK, None if case.startswith("small") else 1)])


def warm(bench, case, site, config):
    names, paths = [OURS, *bench.stock], site.shape.sample()
    with bench.peers({name: config(name) for name in names}) as peers:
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
