"""Injects faults at full size, and exits non-zero if a target is missed.

docs/internals/drills.md has the method and the results.
"""

import argparse
import logging
import subprocess
import sys
import time
from pathlib import Path

import salt.version
import yaml

from drills import kills, large, limits, memory, reloads, remotes, rollouts, soak, swarm, tickets
from harness.system import scratch


def show(title, figures):
    print(f"{title}:", "; ".join(f"{name} {value}" for name, value in figures.items()), flush=True)


def try_kills(root, args):
    figures = kills.run(root, args.kills - args.kills // 50, args.kills // 50, args.seed)
    show("kills", figures)
    faults = ("wrong", "runs on two commits", "runs that failed", "manual repairs")
    return not any(figures.get(name) for name in faults) and figures["check"] == "clean"


def try_swarm(root, args):
    config = yaml.safe_load(args.master_config)
    figures = swarm.run(root, args.minions, args.runs, args.seed, args.seconds, config)
    show(f"{args.minions} light minions", figures)
    return swarm.count_faults(figures) == 0 and figures["runs"] >= args.runs


def try_reloads(root, args):
    figures = reloads.run(root, args.minions, args.reloads, args.seed, args.seconds)
    show(f"reloads under {args.minions} light minions", figures)
    return swarm.count_faults(figures) == 0 and figures["reloads"] >= args.reloads


def try_tickets(root, args):
    figures = tickets.run(root, pushes=1000, seed=args.seed)
    show("tickets", figures)
    return figures["wrong"] + figures.get("refused", 0) == 0 and figures["requests repeated"] > 0


def try_remotes(root, _args):
    faulty, healthy = remotes.run(root, seconds=60)
    for fault, figures in {**faulty, "the healthy remote": healthy}.items():
        show(fault, figures)
    rejected = faulty[remotes.REJECTED]
    return (
        not any(figures["wrong"] + figures["false successes"] for figures in faulty.values())
        and rejected["passwords sent"] <= rejected["attempts"]
        and healthy["slowest push to served, s"] <= 2 * remotes.INTERVAL
        and healthy["check"] == "clean"
    )


def try_rollouts(root, args):
    figures = rollouts.run(root, args.minions, args.runs, args.seed, args.seconds)
    show(f"{args.minions} minions, with trials and orchestrations", figures)
    return swarm.count_faults(figures) == 0 and figures["runs"] >= args.runs


def try_soak(root, args):
    figures = soak.run(root, args.cycles, args.seed, settle=True)
    show(f"{args.cycles} cycles, with the level at each tenth", figures)
    levels = [figures["memory, MB"], figures["descriptors"]]
    return (
        (figures["wrong"], figures["check"]) == (0, "clean")
        and all(abs(level / series[0] - 1) <= 0.2 for series in levels for level in series)
        and figures["cache, KiB"] <= 3 * figures["fresh cache, KiB"]
    )


def try_memory(root, args):
    figures = memory.run(root, args.cycles)
    show(f"a worker over {args.cycles} pushes of pillar, at each tenth", figures)
    return figures["wrong"] == 0 and 0 < max(figures["growth, MB"]) <= memory.BOUND


def try_large(root, _args):
    figures = large.run(root, mebibytes=1024)
    show("1 GiB file", figures)
    return figures["wrong"] == 0 and figures["ratio"] <= 1.5 and figures["daemon's peak, MB"] < 100


def try_limits(root, _args):
    held = True
    for number, (name, case) in enumerate(limits.cases(full=True).items()):
        figures = limits.run(root / str(number), *case)
        show(name, figures)
        held &= (
            figures["refused"] is True and figures["last good served"] and figures["seconds"] <= 5
        )
    return held


def try_tests(_root, _args):
    """These have only one size."""
    names = ("crashes", "containment", "fail_closed", "secrets")
    files = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    return (
        subprocess.run([sys.executable, "-m", "pytest", "-q", *files], check=False).returncode == 0
    )


DRILLS = {
    "limits": try_limits,
    "large": try_large,
    "remotes": try_remotes,
    "soak": try_soak,
    "memory": try_memory,
    "tickets": try_tickets,
    "swarm": try_swarm,
    "reloads": try_reloads,
    "rollouts": try_rollouts,
    "kills": try_kills,
    "tests": try_tests,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=DRILLS, action="append")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kills", type=int, default=1000, help="one in 50 is of the master")
    parser.add_argument("--cycles", type=int, default=5000)
    sizes = parser.add_argument_group("swarm")
    sizes.add_argument("--minions", type=int, default=200)
    sizes.add_argument("--runs", type=int, default=2000)
    sizes.add_argument("--reloads", type=int, default=100)
    sizes.add_argument("--seconds", type=int, default=3600, help="after which no job is started")
    sizes.add_argument("--master-config", default="{}", help="more options, as YAML")
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    print(f"Salt {salt.version.__version__}, seed {args.seed}", flush=True)

    missed = 0
    for name in args.only or DRILLS:
        began = time.monotonic()
        with scratch() as root:
            held = DRILLS[name](root, args)
        missed += not held
        print(
            f"== {name}: {'held' if held else 'MISSED'}, in {time.monotonic() - began:.0f} s",
            flush=True,
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
