"""Gives what Salt's merge gives, without its copy of all earlier pillar for each file.

The result of a merge is changed in place by the next, and only what it took from the later side is
copied first. That happens when Salt would copy it, so YAML anchors and files that are included
twice share just what they share in Salt. Pinned by test_pillar_merging.py.
"""

import copy
from collections.abc import Mapping
from typing import Any

import salt.utils.dictupdate

_RECURSIVE = ("recurse", "overwrite", "none")

#: The places in a result that still hold objects of the later side: a mapping, by its id and a key.
_Borrowed = dict[tuple[int, Any], Any]


class Merger:
    """A caller gives up the earlier side, if that is the result of an earlier call."""

    def __init__(self) -> None:
        self._results: dict[int, tuple[Any, _Borrowed]] = {}

    def merge(
        self,
        earlier: Any,
        later: Any,
        strategy: str = "smart",
        renderer: str = "yaml",
        merge_lists: bool = False,
    ) -> Any:
        _, borrowed = self._results.pop(id(earlier), (None, None))
        self._results.pop(id(later), None)  # which is shared from now on
        if strategy == "smart":
            is_yamlex = renderer.rpartition("|")[2] == "yamlex" or renderer.startswith("yamlex_")
            strategy = "aggregate" if is_yamlex else "recurse"
        are_dicts = isinstance(earlier, dict) and isinstance(later, dict)
        if not are_dicts or strategy not in (*_RECURSIVE, "aggregate"):
            return salt.utils.dictupdate.merge(earlier, later, strategy, renderer, merge_lists)

        taken: _Borrowed = {}
        if strategy == "aggregate":
            result = _aggregate(earlier, later, is_own=borrowed is not None)
        else:
            result = _detach(earlier, borrowed, later if strategy == "overwrite" else {})
            _update(result, later, taken, merge_lists and strategy != "none")
        self._results[id(result)] = result, taken
        return result


def _aggregate(earlier: Any, later: Any, *, is_own: bool) -> Any:
    if not is_own:
        return salt.utils.dictupdate.merge_aggregate(earlier, later)
    common = {key: earlier[key] for key in later if key in earlier}
    combined = salt.utils.dictupdate.merge_aggregate(common, later)
    earlier.update((key, combined[key]) for key in later)
    return earlier


def _detach(data: Any, borrowed: _Borrowed | None, overwriting: Any) -> Any:
    """Return data that shares nothing with any file."""
    replaced = {key: value for key, value in overwriting.items() if key in data}
    data.update(replaced)
    if borrowed is None:
        return copy.deepcopy(data)
    copies: dict[int, Any] = {}
    places = borrowed | {(id(data), key): data for key in replaced}
    for (_, key), mapping in places.items():
        mapping[key] = copy.deepcopy(mapping[key], copies)
    return data


def _update(into: Any, later: Any, borrowed: _Borrowed, merge_lists: bool) -> None:
    for key in list(later):
        old, value = into.get(key), later[key]
        place = id(into), key
        if not (isinstance(old, Mapping) and isinstance(value, Mapping)):
            if merge_lists and isinstance(old, list):
                value = salt.utils.dictupdate.update({0: old}, {0: value}, merge_lists=True)[0]
            into[key], borrowed[place] = value, into
        elif place in borrowed:  # a moment ago, through an anchor
            _update(old, value, {}, merge_lists)
            into[key] = old
        else:
            _update(old, value, borrowed, merge_lists)
            into[key] = old  # a cycle of anchors may have replaced it
            borrowed.pop(place, None)
