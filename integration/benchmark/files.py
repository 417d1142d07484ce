"""One highstate's file calls, warm and after a push."""

from benchmark import workloads
from benchmark.peers import file_config
from benchmark.results import BEST_STOCK, NULL, OURS, Row, Target

WARM = "A highstate's file calls, ms"
PUSHED = "The same after a push that changes all 100 files, ms"


def run(bench):
    for case, shape in workloads.SHAPES.items():
        with bench.directory() as root:
            yield from measure(bench, case, workloads.Site(root, shape))


def measure(bench, case, site):
    shape, paths = site.shape, site.shape.sample()
    names = [OURS, NULL, "roots", *bench.stock]
    with bench.peers({name: file_config(name, site) for name in names}) as peers:
        expected = site.expected(paths)
        for peer in peers.values():
            peer.time("look_ups", expected)

        def warm(name):
            peers[name].time("lists", shape)  # the peers' cached lists expire while they wait
            return peers[name].time("highstate", shape, expected)

        targets = [Target("roots", 0.8), Target(NULL, 1.5), Target(BEST_STOCK)]
        yield Row(WARM, case, bench.turns(names, warm, rounds=21, seconds=10), targets)

        def around_a_push(name):
            if name == "first run":
                site.push(paths)
                peers[OURS].time("update")
            return peers[OURS].time("highstate", shape, site.expected(paths))

        samples = bench.turns(["first run", "warm"], around_a_push, rounds=9, seconds=10)
        yield Row(PUSHED, case, samples, [Target("warm", 2)], subject="first run")
