"""The benchmark's checks and tables. Its times are judged only by integration/bench.py."""

import os
import subprocess
import sys
from pathlib import Path
from xml.dom import minidom

import pytest

from benchmark import polls, updates, workloads
from benchmark.peers import Bench, file_config
from benchmark.results import BEST_STOCK, OURS, Row, Target, table
from harness import stock

pytestmark = pytest.mark.once


def test_a_stale_answer_is_counted_as_wrong(root):
    bench, site = Bench(root, is_quick=True), workloads.Site(root, workloads.Shape(2, 100, 3))
    paths = site.shape.sample()
    with bench.peers({OURS: file_config(OURS, site)}) as peers:
        peers[OURS].time("highstate", site.shape, site.expected(paths))
        peers[OURS].time("read_every_env", site.shape)
        assert bench.wrong[OURS] == 0

        site.push(paths[-1:])
        peers[OURS].time("highstate", site.shape, site.expected(paths))

    assert (bench.wrong[OURS], bench.checked[OURS]) == (1, 3)


@pytest.mark.drill
def test_each_transport_is_timed_and_an_idle_poll_is_small(root):
    bench, shape = Bench(root, is_quick=True), workloads.Shape(1, 100, 2)
    bench.stock = []

    rows = list(updates.run(bench, {"tiny": shape}))
    (poll,) = polls.run(bench, shape, pull_requests=100)

    for transport in ("https", "ssh"):
        tables = [row.table for row in rows if row.case == f"tiny, {transport}"]
        assert tables == [updates.COLD, updates.NO_OP, updates.PUSH]
    assert (bench.wrong[OURS], bench.checked[OURS] > 0) == (0, True)
    assert 0 < poll.median(OURS) < 2000


def test_a_table_gives_medians_spread_and_misses():
    samples = {OURS: [9, 10, 11], "pygit2": [50], "gitcli": [20]}
    row = Row("Time, ms", "small", samples, [Target(BEST_STOCK, 0.25), Target(None, 100)])

    assert table([row]).splitlines()[2] == (
        "| small | 10.0 ±5% | 50.0 | 20.0 | 0.50 of best stock (≤ 0.25, **missed**); 10 (≤ 100) |"
    )


@pytest.mark.drill
def test_a_quick_part_runs_and_draws_its_chart(root):
    command = [sys.executable, Path(__file__).with_name("bench.py"), "--quick", "--only", "pillar"]
    output = subprocess.check_output(
        [*command, "--chart", root / "chart.svg"], env=os.environ | stock.ENV, text=True
    )

    assert "wrong answer: gitsnap 0 of" in output
    assert "pygit2 0 of" in output
    assert len(minidom.parse(str(root / "chart.svg")).getElementsByTagName("rect")) == 4
