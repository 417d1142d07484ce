"""gitsnap on a workload, taking turns with itself on one that is ten times as large in one way."""

import contextlib
import dataclasses

from benchmark import workloads
from benchmark.driver import Clock
from benchmark.peers import file_config
from benchmark.results import NULL, OURS, Row, Target

BASE, GROWN = "base", "ten times"
FLEET, BIG = workloads.SHAPES["fleet"], workloads.SHAPES["big"]
LONG = dataclasses.replace(workloads.SHAPES["small"], commits=1000)
PAIRS = {
    "remotes": (FLEET, dataclasses.replace(FLEET, remotes=200)),
    "refs": (FLEET, dataclasses.replace(FLEET, branches=500, tags=5000)),
    "files": (BIG, dataclasses.replace(BIG, files=100_000)),
    "history": (LONG, dataclasses.replace(LONG, commits=10_000)),
}
#: The ways to grow that add no file.
SAME_LIST = ("refs", "history")
#: What "stays flat" allows for noise and for the CPU's caches.
FLAT = 1.5


def run(bench):
    for way in ["history"] if bench.is_quick else PAIRS:
        with contextlib.ExitStack() as stack:
            sites = {
                size: workloads.Site(stack.enter_context(bench.directory()), shape)
                for size, shape in zip([BASE, GROWN], PAIRS[way], strict=True)
            }
            peers = start(bench, OURS, sites, stack)
            nulls = {} if way in SAME_LIST else start(bench, NULL, sites, stack)
            for figure, (measure, is_flat) in figures(way, sites, peers, nulls).items():
                for size in sites:
                    measure(size)
                samples = bench.turns(sites, measure, rounds=21)
                target = Target(BASE, {True: FLAT, False: 10 * FLAT, None: None}[is_flat])
                yield Row("Growth", f"{way}: {figure}", samples, [target], subject=GROWN)


def start(bench, name, sites, stack):
    return {
        size: stack.enter_context(bench.peers({name: file_config(name, site)}))[name]
        for size, site in sites.items()
    }


def figures(way, sites, peers, nulls):
    """Return how to measure each, and whether what it has to do stays the same, if it is ours."""

    def look_up(size):
        paths = sites[size].shape.sample()
        misses = dict.fromkeys(path.replace(".sls", "/init.sls") for path in paths)
        return 1000 * peers[size].time("look_ups", sites[size].expected(paths) | misses)

    def push(size):
        site, paths = sites[size], sites[size].shape.sample()[:1]
        site.push(paths)
        return peers[size].time("update_one", site.urls()[0], *site.expected(paths).popitem())

    def pack(size):
        with Clock() as clock:
            sites[size].repos[0].git(
                "pack-objects",
                "--revs",
                "-q",
                sites[size].root / "pack",
                stdin=b"master\n^master~\n",
            )
        return clock.ms

    def ask(method, scale=1, of=peers):
        return lambda size: scale * of[size].time(method, sites[size].shape)

    is_list_same = way in SAME_LIST
    return {
        "look-up, µs": (look_up, True),
        "list, ms": (ask("lists"), is_list_same),
        **({} if is_list_same else {"the do-nothing list, ms": (ask("lists", of=nulls), None)}),
        "top file of each environment, µs": (ask("tops", 1000), True),
        # Every remote is asked, and names all its refs.
        "no-op update, ms": (lambda size: peers[size].time("update"), way in ("files", "history")),
        "push to one remote, ms": (push, way != "refs"),
        **({"of that, the server's git pack-objects, ms": (pack, None)} if way == "files" else {}),
    }
