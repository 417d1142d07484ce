"""A highstate on each of 1,000 light minions under a real master, right after a push."""

import collections
import contextlib
import statistics
import time

import salt.client
import salt.config

from benchmark import end_to_end, pillar, workloads
from benchmark.results import BEST_STOCK, OURS, Row, Target
from drills.source import Source
from harness.swarm import Swarm

MINIONS, FILES, PILLAR_FILES = 1000, 20, 30
#: As with salt --batch-size. A job is published to one group at a time.
AT_ONCE, GROUP = 100, 10
UPDATES = {
    OURS: ["gitsnap.update"],
    "roots": ["fileserver.clear_file_list_cache"],
    "pygit2": ["fileserver.update", "git_pillar.update"],
}


def run(bench):
    count = MINIONS // 10 if bench.is_quick else MINIONS
    figures = {name: measure(bench, name, count) for name in UPDATES}
    for case in figures[OURS]:
        samples = {name: [figures[name][case]] for name in figures}
        yield Row(f"{count:,} minions", case, samples, [Target("roots"), Target(BEST_STOCK)])


def measure(bench, name, count):
    with contextlib.ExitStack() as stack:
        site = workloads.Site(stack.enter_context(bench.directory()), workloads.SHAPES["small"])
        data = Source(site.root / "pillar.git")
        data.push({"top.sls": "base: {}"})
        # Salt's default, where the tests make do with three.
        config = end_to_end.configs(site, data)[name] | {"worker_threads": 5}
        master = stack.enter_context(bench.master(config))
        master.start()
        names = [f"m{number:04}" for number in range(count)]
        swarm = stack.enter_context(contextlib.closing(Swarm(master, names)))
        swarm.start()
        expected = _push(site, data)
        for runner in UPDATES[name]:
            master.run(runner)

        seconds, before, began = [], master.cpu_seconds(), time.monotonic()
        for job in _highstates(master, swarm):
            bench.check(name, _is_right(job, expected))
            seconds.append(job.ended - job.began)
        return {
            "Highstates a minute": count * 60 / (time.monotonic() - began),
            "A highstate's median, s": statistics.median(seconds),
            "Its 99th percentile, s": statistics.quantiles(seconds, n=100)[-1],
            "The master's CPU for each, ms": (master.cpu_seconds() - before) * 1000 / count,
        }


def _push(site, data):
    """Every file and all pillar is new, to the master and to the minions."""
    paths = site.shape.sample(FILES)
    site.push(paths)
    states = "".join(f"/{path}:\n  file.managed: [source: 'salt://{path}']\n" for path in paths)
    site.repos[0].push({"top.sls": "base:\n  '*': [site]\n", "site.sls": states})
    data.push(pillar.files_of(range(PILLAR_FILES), more_keys=pillar.MORE_KEYS))
    for repo in (site.repos[0], data):
        repo.check_out()
    return site.expected(paths)


def _highstates(master, swarm):
    """Yield each job once it has ended."""
    opts, running = (
        salt.config.master_config(str(master.config_dir / "master")),
        collections.deque(),
    )
    with salt.client.get_local_client(mopts=opts, listen=False) as client:
        for first in range(0, len(swarm.names), GROUP):
            while len(running) > AT_ONCE - GROUP:
                yield running.popleft().wait()
            group = swarm.names[first : first + GROUP]
            published = client.run_job(group, "state.apply", tgt_type="list", timeout=120)
            running.extend(swarm.claim(published["jid"]))
    yield from (job.wait() for job in running)


def _is_right(job, expected):
    wanted = pillar.expected(minion=job.minion, files=PILLAR_FILES, more_keys=pillar.MORE_KEYS)
    files = {file.path: file.content for file in job.files}
    return (
        job.outcome == "succeeded" and job.pillars == [wanted] and expected.items() <= files.items()
    )
