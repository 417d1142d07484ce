"""State runs on a swarm of light minions, among syncs, killed jobs and steady pushes."""

import collections
import contextlib
import random
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import salt.client
import salt.config

from drills import swarm_site
from harness import churn
from harness.daemons import Master
from harness.swarm import Swarm
from saltext.gitsnap import options

FAULTS = ("stale", "mixed", "refused", "failed", "poisoned", "wrong")
#: A highstate makes about this many requests.
_REQUESTS = 45


class Drill:
    #: What is played on single minions, beside the usual.
    stories = ()

    def __init__(self, root, stack, minions, seed, config):
        self.site = swarm_site.Site(root)
        self.master = Master(root / "master", self.site.config | config)
        stack.callback(self.master.close)
        self.master.start()
        self.opts = salt.config.master_config(str(self.master.config_dir / "master"))
        self.daemon = options.client_for(self.opts)
        #: When the update to each version returned.
        self.updates = [time.monotonic()]
        self.figures = collections.Counter(dict.fromkeys(["runs", *FAULTS], 0))
        #: Each minion's last jobs, to show beside a bad one.
        self.recent = collections.defaultdict(lambda: collections.deque(maxlen=4))
        self.deploying, self._counting = threading.Lock(), threading.Lock()
        self._per_thread, self._stack = threading.local(), stack
        self._clock_offset = time.time() - time.monotonic()
        lags = random.Random(seed)
        names = [f"m{number:03}" for number in range(minions)]
        self.swarm = Swarm(self.master, names, lag=lambda: lags.choice([0, lags.uniform(0, 0.1)]))
        stack.callback(self.swarm.close)
        self.swarm.start()

    def deploy(self):
        with self.deploying:
            self.site.commit(len(self.updates))
            report = self.daemon.call("update", fileserver=True, pillar=True)
            assert "error" not in str(report), report
            self.deployed()

    def deployed(self):
        self.updates.append(time.monotonic())

    def publish(self, target, fun, *args, **options):
        """Return the job on each minion, with the oldest version that it may get."""
        if not hasattr(self._per_thread, "salt"):
            salt_client = salt.client.get_local_client(mopts=self.opts, listen=False)
            self._per_thread.salt = self._stack.enter_context(salt_client)
        oldest = len(self.updates) - 1
        jid = self._per_thread.salt.run_job(target, fun, args, timeout=120, **options)["jid"]
        jobs = self.swarm.claim(jid)
        with self._counting:
            for job in jobs:
                self.recent[job.minion].append(job)
        return [(job, oldest) for job in jobs]

    def judge(self, published):
        for job, oldest in published:
            job.wait()
            with self._counting:
                self._count(job, oldest)

    def _count(self, job, oldest):
        is_run = job.fun == "state.apply"
        if job.outcome in ("killed", "turned away"):
            self.figures[job.outcome] += 1
        elif is_run:
            self.figures["runs"] += 1
            self.figures["runs that spanned a push"] += any(
                job.requests[0][0] < update < job.requests[-1][0]
                for update in self.updates[oldest:]
            )
        elif job.fun == "saltutil.sync_all":
            self.figures["syncs"] += 1
        self.figures["requests put off"] += sum(map(swarm_site.is_put_off, job.refusals))
        faults = self.faults(job, oldest)
        self.figures.update(kind if is_run else f"other jobs {kind}" for kind in faults)
        if faults:
            self._report(job, oldest, faults)

    def faults(self, job, oldest):
        return swarm_site.faults(job, oldest)

    def _report(self, job, oldest, faults):
        lines = [f"BAD {job}, published after the update to {oldest}"]
        lines += [f"  {kind}: {detail}" for kind, detail in faults.items()]
        lines += [
            f"  the update to {version} returned at {self._clock(moment)}"
            for version, moment in list(enumerate(self.updates))[oldest : oldest + 3]
        ]
        for other in self.recent[job.minion]:
            ended = f"{other.outcome} at {self._clock(other.ended)}" if other.ended else "running"
            lines.append(f"  {other}: taken at {self._clock(other.began)}, {ended}")
            lines += [
                f"    {self._clock(moment)} {request}"
                for moment, request in other.requests
                if request != "_file_list"
            ]
        print("\n".join(lines), flush=True)

    def _clock(self, moment):
        """Return the time of day, as the master's log has it."""
        seconds = moment + self._clock_offset
        return time.strftime("%H:%M:%S", time.localtime(seconds)) + f",{int(seconds % 1 * 1000):03}"


def _plain(drill, minion, dice):
    return drill.publish(minion, "state.apply")


def _run_during_sync(drill, minion, dice):
    sync = drill.publish(minion, "saltutil.sync_all")
    sync[0][0].wait(dice.randrange(1, 30))
    return sync + _next_run(drill, minion, dice)


def _job_during_run(drill, minion, dice):
    """A second run is turned away, unless it comes just as the first one ends."""
    first = drill.publish(minion, "state.apply")
    first[0][0].wait(dice.choice([dice.randrange(1, _REQUESTS), _REQUESTS - 3]))
    return first + drill.publish(minion, dice.choice(["saltutil.sync_all", "state.apply"]))


def _run_after_silent_death(drill, minion, dice):
    place = dice.choice(
        [["", dice.randrange(1, _REQUESTS)], ["_serve_file", dice.randrange(1, 14)]]
    )
    doomed = drill.publish(minion, "state.apply", metadata={"dies_at": place})
    doomed[0][0].wait()
    return doomed + _next_run(drill, minion, dice)


def _run_after_kill_job(drill, minion, dice):
    doomed = drill.publish(minion, "state.apply")
    victim = doomed[0][0].wait(dice.randrange(1, _REQUESTS - 10))
    kill = drill.publish(minion, "saltutil.kill_job", victim.jid)
    victim.wait()
    return doomed + kill + _next_run(drill, minion, dice)


def _next_run(drill, minion, dice):
    """Half of them come after a push that the job before cannot have seen."""
    if dice.random() < 0.5:
        drill.deploy()
    return drill.publish(minion, "state.apply")


def _whole_fleet(drill, dice):
    syncs = drill.publish("*", "saltutil.sync_all")
    dice.choice(syncs)[0].wait(dice.randrange(1, 30))
    drill.deploy()
    return syncs + drill.publish("*", "state.apply")


def _whole_fleet_after_deaths(drill, dice):
    """As when a bad run is killed everywhere, and the fix is applied at once."""
    doomed = drill.publish("*", "state.apply", metadata={"dies_at": ["", dice.randrange(3, 9)]})
    for job, _ in doomed:
        job.wait()
    drill.deploy()
    return doomed + drill.publish("*", "state.apply")


_STORIES = [
    _plain,
    _run_during_sync,
    _job_during_run,
    _run_after_silent_death,
    _run_after_kill_job,
]


def play(drill, figure, count, seed, seconds):
    """Go on until one of the figures has reached count.

    Each thread plays stories on minions of its own. The fleet's jobs cut across them all.
    """
    deadline, stopped = time.monotonic() + seconds, threading.Event()
    names, stories = drill.swarm.names, [*_STORIES, *drill.stories]
    at_once = min(len(names), 10)
    # They make about a third of the runs.
    rounds = max(2, count // (3 * len(names)))

    def goes_on(until):
        return (
            drill.figures[figure] < until and time.monotonic() < deadline and not stopped.is_set()
        )

    def play_stories(number):
        dice = random.Random(f"{seed} {number}")
        turn = number
        while goes_on(count):
            story, turn = stories[turn % len(stories)], turn + 1
            drill.judge(story(drill, dice.choice(names[number::at_once]), dice))

    def play_fleet():
        dice = random.Random(seed)
        for number in range(rounds):
            while goes_on(count * (number + 0.25) / rounds):
                stopped.wait(0.1)
            if goes_on(float("inf")):
                drill.judge([_whole_fleet, _whole_fleet_after_deaths][number % 2](drill, dice))
                drill.figures["rounds of the whole fleet"] += 1

    with ThreadPoolExecutor(at_once + 1) as pool:
        players = [pool.submit(play_fleet), *(pool.submit(play_stories, n) for n in range(at_once))]
        try:
            for player in as_completed(players):
                player.result()
        finally:
            stopped.set()


def count_faults(figures):
    return sum(count for name, count in figures.items() if name.endswith(FAULTS))


@contextlib.contextmanager
def started(root, minions, seed, config, kind=Drill):
    """Yield a master and its swarm, and keep the master's log unless all was well."""
    is_clean = False
    try:
        with contextlib.ExitStack() as stack:
            drill = kind(root, stack, minions, seed, config)
            yield drill
        is_clean = count_faults(drill.figures) == 0
    finally:
        if not is_clean and (log := root / "master" / "log").exists():
            kept = shutil.copy(log, tempfile.mkdtemp(prefix="gitsnap-swarm-"))
            print(f"The master's log is kept in {kept}", flush=True)


def run(root, minions, runs, seed, seconds=3600, config=None):
    """Stop starting jobs after that many runs or seconds. config adds to the master's."""
    with started(root, minions, seed, config or {}) as drill, churn.every(0.5, drill.deploy):
        play(drill, "runs", runs, seed, seconds)
    return {**drill.figures, "pushes": len(drill.updates) - 1}
