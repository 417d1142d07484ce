"""Counts wrong answers under continuous pushes, for gitsnap and for stock gitfs and git_pillar.

Exits non-zero if gitsnap gives any. docs/internals/drills.md has the method and the results.
"""

import argparse
import collections
import contextlib
import logging
import multiprocessing
import sys
from pathlib import Path

import salt.config
import salt.daemons.masterapi
import salt.pillar
import salt.version

from harness import churn
from harness.bus import Bus
from harness.daemons import Master, Minion
from harness.local import LocalSalt
from harness.repo import Repo
from harness.system import scratch

PROCESSES = 8
BRANCHES = [f"env{n}" for n in range(8)]
SUBJECTS = {
    "gitsnap": {"backend": "gitsnap", "pillar": "gitsnap"},
    "stock": {"backend": "gitfs", "pillar": "git"},
}
SPELLINGS = {
    "__env__ URL": ("__env__ {}", {}),
    "git_pillar_branch: __env__": ("{}", {"git_pillar_branch": "__env__"}),
}
VERDICTS = ("right", "wrong", "mixed", "empty", "stale", "error")


def compile_pillars(config_file, deployed, first, count):
    logging.disable(logging.CRITICAL)
    opts, verdicts = salt.config.master_config(config_file), collections.Counter()
    for n in range(first, first + count):
        branch, oldest = BRANCHES[n % len(BRANCHES)], deployed.value
        compiler = salt.pillar.Pillar(opts, {}, f"minion{first}", None, pillarenv=branch)
        pillar = compiler.compile_pillar()
        compiler.destroy()
        verdict = churn.judge(pillar, ["app"], branch)
        if verdict == "right" and int(pillar["app"]["direct"].split()[1]) < oldest:
            verdict = "stale"
        verdicts[verdict] += 1
    return verdicts


def stress_pillar(root, subject, spelling, compiles):
    repo, spawn = Repo(root / "pillar.git"), multiprocessing.get_context("spawn")

    def push(version):
        for branch in BRANCHES:
            repo.replace(churn.stamped_pillar("app", branch, version), branch)

    push(0)
    repo.replace({"README": ""})
    entry, config = SPELLINGS[spelling]
    config = {**config, "ext_pillar": [{subject["pillar"]: [entry.format(repo.url)]}]}
    with (
        contextlib.closing(LocalSalt(root / "master", config)) as master,
        spawn.Manager() as shared,
    ):
        deployed = shared.Value(int, 0)
        # Stock is updated as its master's poll does it. The runner git_pillar.update
        # reports success and leaves the branches of an __env__ entry as they were.
        stock_pillars = salt.daemons.masterapi.init_git_pillar(master.opts)

        def deploy():
            push(deployed.value + 1)
            for stock_pillar in stock_pillars:
                stock_pillar.fetch_remotes()
            if not stock_pillars:
                assert master.runner("gitsnap.update")["retcode"] == 0
            deployed.value += 1

        deploy()
        shares = [
            (str(master.config_dir / "master"), deployed, n, len(range(n, compiles, PROCESSES)))
            for n in range(PROCESSES)
        ]
        with spawn.Pool(PROCESSES) as pool, churn.every(0.2, deploy):
            verdicts = sum(pool.starmap(compile_pillars, shares), collections.Counter())
        commits = deployed.value * len(BRANCHES)
    return {"commits": commits, **{name: verdicts[name] for name in VERDICTS}}


def stress_modules(root, subject, rounds):
    """Each round edits a runner and a module, and renames and edits another of each."""
    repo, stale = Repo(root / "states.git"), collections.Counter()

    def push(number):
        files = dict.fromkeys(["edited.py", f"added{number}.py"], f"ROUND = {number}\n")
        both = {f"_{kind}/{name}": files[name] for kind in ("runners", "modules") for name in files}
        repo.replace({"top.sls": "base:\n  '*': []\n", **both})
        return files

    def synced(directory):
        return {path.name: path.read_text() for path in Path(directory).glob("*.py")}

    push(0)
    config = {
        "fileserver_backend": [subject["backend"]],
        "gitfs_remotes": [repo.url],
    }
    with contextlib.ExitStack() as stack:
        master = stack.enter_context(contextlib.closing(Master(root / "master", config)))
        minion = stack.enter_context(contextlib.closing(Minion(root / "minion", master)))
        master.start()
        minion.start()
        bus = stack.enter_context(contextlib.closing(Bus(master)))
        on_minion = bus.call("config.get", "extension_modules")
        for number in range(1, rounds + 1):
            wanted = push(number)
            assert master.run("fileserver.update").data is True
            jid = bus.publish("saltutil.sync_all")
            assert master.run("saltutil.sync_all").code == 0
            bus.result(jid)
            stale["master"] += synced(f"{bus.opts['extension_modules']}/runners") != wanted
            stale["minion"] += synced(f"{on_minion}/modules") != wanted
    return {"stale on the master": stale["master"], "stale on the minion": stale["minion"]}


def show(name, title, figures):
    print(f"{name}, {title}:", ", ".join(f"{n} {what}" for what, n in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SUBJECTS)
    parser.add_argument("--compiles", type=int, default=2000, help="over both spellings")
    parser.add_argument("--rounds", type=int, default=200)
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    print(f"Salt {salt.version.__version__}", flush=True)

    faults = collections.Counter()
    for name in [args.only] if args.only else SUBJECTS:
        with scratch() as root:
            for number, spelling in enumerate(SPELLINGS):
                compiles = len(range(number, args.compiles, len(SPELLINGS)))
                figures = stress_pillar(root / str(number), SUBJECTS[name], spelling, compiles)
                show(name, f"{compiles} compiles with {spelling}", figures)
                faults[name] += compiles - figures["right"]
            figures = stress_modules(root, SUBJECTS[name], args.rounds)
            show(name, f"{args.rounds} rounds of push, update and sync", figures)
            faults[name] += sum(figures.values())
    return 1 if faults["gitsnap"] else 0


if __name__ == "__main__":
    sys.exit(main())
