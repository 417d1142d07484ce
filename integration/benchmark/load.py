"""Sixteen processes that download as fast as they can, at rest and during a big fetch."""

import contextlib
import os
import statistics
import time

from benchmark import workloads
from benchmark.peers import Peer, file_config
from benchmark.results import NULL, OURS, Row, Target

CLIENTS = 16
CORES = len(os.sched_getaffinity(0))


def run(bench):
    with bench.directory() as root, contextlib.ExitStack() as stack:
        site, crowds = workloads.Site(root, workloads.SHAPES["fleet"]), {}
        for name in [OURS, NULL, "roots"]:
            master = stack.enter_context(bench.master(file_config(name, site)))
            crowds[name] = [
                stack.enter_context(contextlib.closing(Peer(bench, name, master, f"minion{n}")))
                for n in range(CLIENTS + 1)
            ]
            for peer in crowds[name]:
                peer.call("start")
                peer.time("look_ups", site.expected(site.shape.sample()))
        updater, *clients = crowds[OURS]
        for name, crowd in crowds.items():
            yield throughput(bench, name, site, crowd[1:])
        yield latency(bench, site, clients, updater)


def hammer(site, clients, seconds, meanwhile=None):
    """Return the seconds that each download took, of those that began during meanwhile."""
    begin, expected = time.monotonic() + 0.2, site.expected(site.shape.sample())
    for client in clients:
        client.send("hammer", expected, begin, begin + seconds)
    end = begin + seconds
    if meanwhile:
        time.sleep(max(0, begin - time.monotonic()))
        meanwhile()
        end = time.monotonic()
    return [took for client in clients for at, took in client.receive_checked() if at < end]


def throughput(bench, name, site, clients):
    crowds, seconds = {"1 client": clients[:1], f"{CLIENTS} clients": clients}, 1.5
    samples = bench.turns(crowds, lambda n: len(hammer(site, crowds[n], seconds)) / seconds, 9, 20)
    target = Target("1 client", least=0.8 * min(CORES, CLIENTS) if name == OURS else None)
    return Row("Downloads a second", name, samples, [target], subject=f"{CLIENTS} clients")


def latency(bench, site, clients, updater):
    files = 2000 if bench.is_quick else 20_000

    def percentile(name):
        if name == "at rest":
            times = hammer(site, clients, 3)
        else:
            branch = f"bulk{time.monotonic_ns()}"
            names = [workloads.path(0, n) for n in range(files)]
            site.repos[0].push({name: workloads.content(name, branch) for name in names}, branch)
            times = hammer(site, clients, files / 2500, lambda: updater.time("update"))
        return 1000 * statistics.quantiles(times, n=100)[-1]

    samples = bench.turns(["at rest", "fetching"], percentile, rounds=3, seconds=60)
    case = f"{CLIENTS} clients, a fetch of {files:,} new files"
    return Row(
        "A download's 99th percentile, ms", case, samples, [Target("at rest", 3)], "fetching"
    )
