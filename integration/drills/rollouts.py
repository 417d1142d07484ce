"""The swarm's drill, in which trials begin and end, orchestrations run and the daemon is killed."""

import collections
import contextlib
import math
import random
import time
from datetime import datetime

from drills import swarm, swarm_site
from harness import churn, system
from saltext.gitsnap.salt_internals import request, steps

#: The first version of the branch that is tried.
BRANCH = 500_000


class _Drill(swarm.Drill):
    """A third of its minions are never in a trial, and take the steps of orchestrations."""

    def __init__(self, root, stack, minions, seed, config):
        super().__init__(root, stack, minions, seed, config)
        self._dice = random.Random(seed)
        self._triable = [name for n, name in enumerate(self.swarm.names) if n % 3]
        #: For each minion, from when until when it may be in a trial, and surely is.
        self._maybe, self._surely = collections.defaultdict(list), collections.defaultdict(list)
        self._branch, self._commits = BRANCH - 1, {}
        #: For each job's id, when it was published, the branch's version then and the step's.
        self._published = {}
        #: For each version, the minions that have run it to the end, and those that got any of it.
        self._ran, self._got = collections.defaultdict(set), collections.defaultdict(set)
        self._had = collections.defaultdict(list)
        self.stories = [self._orchestration]
        self.push_to_branch()

    def push_to_branch(self):
        with self.deploying:
            self._commits[self._branch + 1] = self.site.commit(self._branch + 1, "fix")
            self.daemon.call("update", fileserver=True, pillar=True)
            self._branch += 1

    def publish(self, target, fun, *args, step=None, **options):
        known = time.monotonic(), self._branch, step
        jobs = super().publish(target, fun, *args, **options)
        self._published[jobs[0][0].jid] = known
        return jobs

    def _orchestration(self, _drill, minion, dice):
        if minion in self._triable:
            return self.publish(minion, "state.apply")
        jobs = []
        with steps.of_orchestration(self.opts, "drill", ""):
            listing = self.daemon.call("list", env="base", caller=request.caller())
            (version,) = (int(p[8:]) for p in listing["files"] if p.startswith("only_in_"))
            for _ in range(3):
                if dice.random() < 0.5:
                    self.deploy()
                jobs += self.publish(minion, "state.apply", step=version)
                jobs[-1][0].wait()
        return jobs

    def change_trials(self):
        dice = self._dice
        some = dice.sample(self._triable, dice.randint(1, max(2, len(self._triable) // 10)))
        if dice.random() < 0.6:
            self._try(some, dice.choice(["4h", "4h", "3s", "10s"]))
        else:
            self._untry(some)
        if self.figures["changes of trials"] % 4 == 0:
            system.kill(self.master.daemon())
            self.figures["kills of the daemon"] += 1
        self.figures["changes of trials"] += 1

    def _end(self, spans, minions):
        now = time.monotonic()
        for span in (span for minion in minions for span in spans[minion]):
            span[1] = min(span[1], now)

    def _try(self, minions, ttl):
        self._end(self._surely, minions)
        for minion in minions:
            self._maybe[minion].append([time.monotonic(), math.inf])
        answer = self.daemon.call("try", None, ref="fix", env="base", minions=minions, ttl=ttl)
        assert answer["minions"] == sorted(minions), answer
        # It may have expired by the time that its minions have refreshed.
        until = [t["until"] for t in answer.get("trials", ()) if t["minions"] == sorted(minions)]
        ends = max([time.time() * (not until), *map(_seconds, until)]) - self._clock_offset
        for minion in minions:
            for span in self._maybe[minion]:
                span[1] = min(span[1], max(ends + 0.01, time.monotonic()))
            self._surely[minion].append([time.monotonic(), ends - 0.01])

    def _untry(self, minions):
        self._end(self._surely, minions)
        self.daemon.call("untry", None, minions=minions)
        self._end(self._maybe, minions)

    def faults(self, job, oldest):
        published, branch, step = self._published[job.jid]
        versions = swarm_site.versions_of(job)
        is_tried = max(versions, default=0) >= BRANCH
        found = swarm_site.faults(job, branch if is_tried else oldest if step is None else step)
        self._had[job.minion].append((job.fun, job.outcome, list(versions), len(job.requests)))
        if job.fun == "state.apply":
            for version in versions:
                self._got[version].add(job.minion)
        if is_tried and job.minion not in self._triable:
            found["wrong"] = f"it was never in a trial: {versions}"
        if job.fun != "state.apply" or job.outcome != "succeeded":
            return found
        self._ran[min(versions)].add(job.minion)
        self.figures["runs in a trial"] += is_tried
        self.figures["steps"] += step is not None
        # A run takes its commits by its first request after its pillar.
        names = [name for _, name in job.requests]
        taken = job.requests[names.index("_file_envs")][0]
        may = any(a <= taken and published <= b for a, b in self._maybe[job.minion])
        must = any(a <= published and taken <= b for a, b in self._surely[job.minion])
        if (is_tried and not may) or (must and not is_tried):
            found["wrong"] = f"{versions}, and its trials were {self._maybe[job.minion]}"
        if step is not None and list(versions) != [step]:
            found["wrong"] = f"{versions}, and its orchestration had {step}"
        return found

    def check_the_end(self):
        """Each minion comes to have what it is served, and the record knows who ran what."""
        self._untry(self._triable)

        def has_trial(minion):
            modules = [file.content for file in minion.modules.values()]
            stamps = [int(content.split()[2]) for content in modules]
            return max([minion.pillar.get("version", 0), *stamps]) >= BRANCH

        with contextlib.suppress(TimeoutError):
            system.wait_for(
                lambda: not any(map(has_trial, self.swarm.minions.values())), "refreshes"
            )
        self.figures["left with a trial's modules or pillar: wrong"] = sum(
            map(has_trial, self.swarm.minions.values())
        )
        missed = invented = 0
        for version, commit in self._commits.items():
            listed = set(self.daemon.call("fleet", commits=[commit]).get("minions", ()))
            missed += len(self._ran[version] - listed)
            invented += len(listed - self._got[version])
            for minion in listed - self._got[version]:
                print(f"fleet names {minion} for {version}, and it had:", self._had[minion])
        self.figures["missed by fleet: wrong"] = missed
        self.figures["named by fleet and never had it: wrong"] = invented
        self.judge(self.publish("*", "state.apply"))
        current = self.daemon.call("fleet")["counts"]["current"]
        self.figures["not current in the end: wrong"] = len(self.swarm.names) - current


def _seconds(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


def run(root, minions, runs, seed, seconds=3600):
    with swarm.started(root, minions, seed, {}, _Drill) as drill:
        with (
            churn.every(1, drill.deploy),
            churn.every(2, drill.push_to_branch),
            churn.every(1, drill.change_trials),
        ):
            swarm.play(drill, "runs", runs, seed, seconds)
        drill.check_the_end()
    return {**drill.figures, "pushes": len(drill.updates) - 1}
