"""The record of a large fleet under a real master, and what a trial costs the other minions."""

import contextlib
import json
import random
import shutil
import subprocess
import time

import salt.config

from benchmark import workloads
from benchmark.driver import Clock
from benchmark.peers import Peer, file_config
from benchmark.results import OURS, Row, Target
from harness import system
from harness.swarm.wire import Key
from saltext.gitsnap import options

MINIONS, ROLES, PUSHES, FAILING = 10_000, 50, 5, 200


def run(bench):
    with bench.directory() as root:
        site = workloads.Site(root, workloads.SHAPES["fleet"])
        yield from record(bench, site, MINIONS // 20 if bench.is_quick else MINIONS)
        yield beside_a_trial(bench, site)


class Runs:
    """Tells the daemon what the relay and the shims would. Two cores run no such fleet."""

    def __init__(self, master, site):
        self.opts = salt.config.master_config(str(master.config_dir / "master"))
        self._daemon, self._jobs = options.client_for(self.opts), 0
        remotes = range(1, site.shape.remotes)
        #: Each role reads the first remote, and five others.
        self._roles = [[0, *random.Random(n).sample(remotes, 5)] for n in range(ROLES)]

    def highstate(self, names, failing=()):
        call, self._jobs = self._daemon.call, self._jobs + 1
        job = {"jid": str(self._jobs), "funs": ["state.apply"], "applies": "highstate"}
        call(
            "heard", heard=[{"kind": "published", "minions": names, "job": job, "at": time.time()}]
        )
        for name in names:
            call("envs", caller={"minion": name, "step": "start"})
            for remote in self._roles[int(name[-5:]) % ROLES]:
                caller = {"minion": name, "step": "files"}
                call("find", env="base", path=workloads.path(remote, 0), caller=caller)
        for name in names:
            states = ["nginx: nginx (service.running)"] * (name in failing)
            own = job | {"result": {"failed": bool(states), "failing": states}}
            call(
                "heard", heard=[{"kind": "returned", "minion": name, "job": own, "at": time.time()}]
            )

    def update(self):
        self._daemon.call("update", fileserver=True)


def record(bench, site, count):
    names = [f"minion-{n:05}" for n in range(count)]
    table = f"The record of {count:,} minions"
    with bench.master(file_config(OURS, site)) as master:
        keys = master.root / "pki" / "minions"
        keys.mkdir(parents=True)
        (keys / names[0]).write_text(Key().public)
        for name in names[1:]:
            shutil.copy(keys / names[0], keys / name)
        master.start()
        runs = Runs(master, site)
        system.wait_for(master.relays, "the relay")
        runs.update()
        # Each push reaches fewer minions than the last, and the last breaks some.
        for number in range(PUSHES):
            site.push([workloads.path(remote, 0) for remote in range(site.shape.remotes)])
            runs.update()
            reached = names[: count - number * count // 10]
            runs.highstate(reached, set(names[:FAILING]) if number == PUSHES - 1 else ())
        first = site.repos[0].git("rev-parse", f"master~{PUSHES - 1}")
        behind = count - len(reached)

        def timed(program, *args, is_right):
            def measure(_name):
                with Clock() as clock:
                    done = master.cli(program, *args)
                bench.check(OURS, done.code == 0 and is_right(done.stdout))
                return clock.ms / 1000

            return bench.turns([OURS], measure, rounds=7, seconds=15)

        summary = f"{count} minions: {len(reached) - FAILING} current, {behind} behind, {FAILING} f"
        for case, args, is_right in [
            ("", [], lambda out: out.startswith(summary)),
            (" --failed", ["--failed"], lambda out: out.startswith(f"{FAILING} minions")),
            (" --commit, which all have run", ["--commit", first], lambda o: o.startswith(summary)),
            (" --behind --ids", ["--behind", "--ids"], lambda out: out.count(",") == behind - 1),
            (" '*'", ["*"], lambda out: out.startswith(summary)),
            (" '*' --json", ["*", "--json"], lambda o: len(json.loads(o)["minions"]) == count),
        ]:
            samples = timed("gitsnap", "fleet", *args, is_right=is_right)
            yield Row(table, f"`gitsnap fleet{case}`, s", samples, [Target(None, 1)])
        for function, word in [("gitsnap.fleet", "counts"), ("test.arg", "args")]:
            samples = timed("salt-run", "--out=json", function, is_right=lambda o, w=word: w in o)
            yield Row(table, f"`salt-run {function}`, s", samples)
        peak = system.peak_megabytes(master.daemon())
        yield Row(table, "Daemon's peak memory, MB", {OURS: [peak]}, [Target(None, 250)])
        size = subprocess.check_output(["du", "-sk", *master.cache.glob("*/fleet.jsonl")])
        yield Row(table, "Its file, MB", {OURS: [int(size.split()[0]) * 1024 / 1e6]})


def beside_a_trial(bench, site):
    """One worker answers both minions. The branch changes every file that they read."""
    paths, cases = site.shape.sample(), ["no trial", "a trial"]
    tried = {path: workloads.content(path, "fix") for path in paths}
    for remote, repo in enumerate(site.repos):
        repo.branch("branch1")
        repo.push(
            {p: data for p, data in tried.items() if p.startswith(f"app{remote}/")}, "branch1"
        )
    with contextlib.ExitStack() as stack:
        peers = {}
        for case in cases:
            master = stack.enter_context(bench.master(file_config(OURS, site)))
            peers[case] = stack.enter_context(contextlib.closing(Peer(bench, OURS, master)))
            peers[case].call("start")
            peers[case].call("update")
        opts = salt.config.master_config(str(master.config_dir / "master"))
        options.client_for(opts).call("try", ref="branch1", env="base", minions=["canary"])

        def highstate(case):
            peers[case].call("become", "canary")
            peers[case].time(
                "highstate", site.shape, tried if case == cases[1] else site.expected(paths)
            )
            peers[case].call("become", "minion")
            return peers[case].time("highstate", site.shape, site.expected(paths))

        samples = bench.turns(cases, highstate, rounds=101, seconds=30)
    case = "Right after that of the minion in the trial"
    return Row("A highstate's file calls, ms", case, samples, [Target(cases[0], 1.1)], cases[1])
