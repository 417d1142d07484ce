"""The quick merge beside Salt's own, on generated files that share objects and include others."""

import collections
import copy
import functools
import random

import pytest
import salt.utils.dictupdate
from salt.serializers.yamlex import AggregatedMap, AggregatedSequence

from saltext.gitsnap.salt_internals.merging import Merger

pytestmark = pytest.mark.internals

STRATEGIES = ["smart", "recurse", "overwrite", "aggregate", "list", "none", "mistyped"]
MAPS = [dict, collections.OrderedDict, AggregatedMap]


def some_file(dice):
    anchors = []

    def value(depth):
        roll = dice.random()
        if anchors and roll < 0.25:
            return dice.choice(anchors)
        if depth > 2 or roll < 0.4:
            return dice.choice([1, 2, "x", None])
        if roll < 0.55:
            items = (value(depth + 1) for _ in range(dice.randint(0, 2)))
            anchors.append(dice.choice([list, AggregatedSequence])(items))
        else:
            anchors.append(mapping(depth + 1))
        return anchors[-1]

    def mapping(depth):
        keys = dice.sample("abc", dice.randint(0, 3))
        return dice.choice(MAPS)((key, value(depth)) for key in keys)

    return mapping(0)


def compiled(seed, merge):
    """Merge as Pillar does. Return the result, and the files as that has left them."""
    dice, files = random.Random(seed), []

    def state(depth):
        if files and dice.random() < 0.4:
            return dice.choice(files)
        files.append(own := some_file(dice))
        return fold(own, depth + 1, dice.choice([0, 0, 1, 3]) if depth < 2 else 0)

    def fold(merged, depth, count):
        for _ in range(count):
            later = state(depth)
            merged = merge(merged, {dice.choice("abc"): later} if dice.random() < 0.3 else later)
        return merged

    return fold({}, 0, 6), files


def shape(data, seen):
    """Spell out types, order, and which places hold the same object."""
    if not isinstance(data, (dict, list)):
        return data
    if id(data) in seen:
        return f"same as {seen[id(data)]}"
    seen[id(data)] = len(seen)
    items = data.items() if isinstance(data, dict) else enumerate(data)
    return type(data), [(key, shape(item, seen)) for key, item in items]


def outcome(seed, merge, **how):
    try:
        return shape(list(compiled(seed, functools.partial(merge, **how))), {})
    except RuntimeError as error:  # Salt merges a file into itself, or makes a cycle
        return type(error)


@pytest.mark.parametrize("merge_lists", [False, True])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_result_is_salts(strategy, merge_lists):
    # In the last three, a merge changes the file that it is reading, or makes a cycle.
    for seed in [*range(200), 5367, 9783, 17728]:
        renderer = {0: "jinja|yamlex", 1: "yamlex_jinja"}.get(seed % 4, "yaml")
        how = {"strategy": strategy, "renderer": renderer, "merge_lists": merge_lists}
        expected = outcome(seed, salt.utils.dictupdate.merge, **how)

        assert outcome(seed, Merger().merge, **how) == expected, f"seed {seed}"


@pytest.mark.parametrize("strategy", ["recurse", "overwrite", "none"])
def test_each_value_is_copied_once(strategy):
    copies = []

    class Value:
        def __deepcopy__(self, memo):
            copies.append(self)
            return copy.copy(self)

    merge, merged = Merger().merge, {}
    for n in range(100):
        merged = merge(merged, {f"app{n}": {"key": Value()}, "all": {n: 1}}, strategy)

    assert (len(merged), len(copies)) == (101, 99)
