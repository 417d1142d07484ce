"""A real master and minion, and a highstate of 200 files with its pillar."""

import contextlib
import shutil
import time

from benchmark import pillar, workloads
from benchmark.peers import file_config
from benchmark.results import BEST_STOCK, OURS, Row, Target
from drills.source import Source
from harness import system
from harness.bus import Bus
from harness.daemons import Minion, succeeded

TABLE = "A real highstate of 200 files"
#: Seconds between two highstates of a minion, for the count of minions that a core serves.
INTERVAL = 1800


def run(bench):
    for case in ["small"] if bench.is_quick else ["small", "fleet"]:
        with bench.directory() as root, contextlib.ExitStack() as stack:
            yield from measure(bench, case, workloads.Site(root, workloads.SHAPES[case]), stack)


def measure(bench, case, site, stack):
    expected, target = site.expected(site.shape.sample(200)), site.root / "target"
    states = "".join(
        f"{target}/{path}:\n  file.managed: [source: 'salt://{path}', makedirs: True]\n"
        for path in expected
    )
    site.repos[0].push({"top.sls": "base:\n  '*': [site]\n", "site.sls": states})
    data = Source(site.root / "pillar.git")
    data.push(pillar.files_of(range(pillar.FILES)))
    entries = [f"master {data.url}"]
    configs = {
        OURS: pillar.config(OURS, entries),
        "roots": {"pillar_roots": {"base": [data.check_out()]}},
        "pygit2": pillar.config("pygit2", entries),
    }
    fleets = {name: Pair(bench, file_config(name, site) | c, stack) for name, c in configs.items()}

    def highstate(name):
        shutil.rmtree(target, ignore_errors=True)
        result, figures = fleets[name].highstate()
        is_right = succeeded(result) and all(
            (target / path).read_bytes() == content for path, content in expected.items()
        )
        bench.check(name, is_right)
        return figures

    for name in fleets:
        highstate(name)
    runs = bench.turns(fleets, highstate, rounds=5, seconds=40)
    ratios = [Target("roots"), Target(BEST_STOCK)]
    for figure, convert in {
        "the job, s": lambda wall, _cpu: wall,
        "the master's CPU, s": lambda _wall, cpu: cpu,
        "minions for each core": lambda _wall, cpu: INTERVAL / cpu,
    }.items():
        samples = {name: [convert(*run) for run in runs[name]] for name in runs}
        yield Row(TABLE, f"{case}: {figure}", samples, ratios)


class Pair:
    def __init__(self, bench, config, stack):
        self.master = stack.enter_context(bench.master(config))
        self.minion = Minion(stack.enter_context(bench.directory()), self.master, keysize=2048)
        stack.callback(self.minion.close)
        # Or it would ask every environment for a top file, which costs stock far more than roots.
        self.minion.config["saltenv"] = "base"
        self.minion.write_config(self.minion.config_dir)
        self.master.start()
        self.minion.start()
        self.bus = stack.enter_context(contextlib.closing(Bus(self.master)))
        self.master.run("fileserver.update")
        system.wait_for(lambda: len(self.bus.call("pillar.items")) == pillar.FILES, "pillar")

    def highstate(self):
        """Return its result, its seconds and the CPU seconds of the master and of gitsnap."""
        processes = [self.master.process, *filter(None, [self.master.daemon()])]
        before, began = system.cpu_seconds(*processes), time.monotonic()
        result = self.bus.call("state.apply")
        return result, (time.monotonic() - began, system.cpu_seconds(*processes) - before)
