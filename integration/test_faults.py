"""A small seeded slice of integration/faults.py. Time and memory are judged only there."""

import pytest

from drills import kills, large, limits, memory, remotes, soak, tickets

pytestmark = [pytest.mark.once, pytest.mark.drill]


def test_kills(root):
    figures = kills.run(root, kills=30, master_kills=1, seed=1)

    assert (figures["wrong"], figures["runs on two commits"]) == (0, 0), figures
    assert (figures["manual repairs"], figures["check"]) == (0, "clean"), figures
    assert figures["right"] > 0
    assert figures["runs"] > figures.get("runs that failed without a master", 0)
    assert "runs that failed" not in figures


def test_tickets_under_pushes_and_kills(root):
    figures = tickets.run(root, pushes=30, seed=1)

    assert (figures["wrong"], figures.get("refused", 0)) == (0, 0), figures
    assert min(figures["right"], figures["kills"], figures["requests repeated"]) > 0


def test_remotes_that_misbehave(root):
    faulty, healthy = remotes.run(root, seconds=0)

    for fault, figures in faulty.items():
        assert (figures["wrong"], figures["false successes"]) == (0, 0), fault
        assert figures["reads"] > 0
    assert 0 < faulty[remotes.REJECTED]["passwords sent"] <= faulty[remotes.REJECTED]["attempts"]
    assert healthy["check"] == "clean"


def test_push_and_update_cycles(root):
    figures = soak.run(root, cycles=50, seed=1, settle=False)

    assert (figures["wrong"], figures["check"]) == (0, "clean")


def test_pushes_of_pillar(root):
    assert memory.run(root, pushes=10)["wrong"] == 0


def test_each_limit(root):
    for number, (name, case) in enumerate(limits.cases(full=False).items()):
        figures = limits.run(root / str(number), *case)

        assert (figures["refused"], figures["last good served"]) == (True, True), name


def test_a_large_file(root):
    assert large.run(root, mebibytes=3)["wrong"] == 0
