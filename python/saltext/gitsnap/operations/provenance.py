"""Finds what sets a pillar key. Beside the compile it merges a twin, whose values name sources."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import salt.utils.aggregation
import salt.utils.data

from saltext.gitsnap.salt_internals import merging
from saltext.gitsnap.salt_internals.observing import Observer, Source

_ABSENT = object()


@dataclasses.dataclass(frozen=True, eq=False)
class _Value:
    """It equals its value, since a merge of lists leaves out what is there already."""

    source: Source
    value: Any = dataclasses.field(repr=False)

    def __eq__(self, other: object) -> bool:
        value = other.value if isinstance(other, _Value) else other
        return self.value is value or bool(self.value == value)

    __hash__ = None  # type: ignore[assignment]

    def __deepcopy__(self, _memo: Any) -> "_Value":
        return self


@dataclasses.dataclass
class _Twin:
    data: Any
    #: What each source gave, at its place in data, in the order of the merge.
    parts: list[tuple[Source, Any]]


class Provenance(Observer):
    def __init__(self) -> None:
        #: By the id of what the compile holds, which is kept so that no other object gets that.
        self._twins: dict[int, tuple[Any, _Twin]] = {}
        self._merger, self._whole = merging.Merger(), _Twin({}, [])

    def read(self, source: Source, produce: Callable[[], Any]) -> Any:
        data = produce()
        if isinstance(data, Mapping):
            marked, own = _marked(data, source, {}), _marked(data, source, {})
            if source.file and isinstance(data.get("include"), list):
                del marked["include"], own["include"]
            self._twins[id(data)] = data, _Twin(marked, [(source, own)])
        return data

    def merge(self, merge: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        earlier, later, *how = args
        twins = self._twin(earlier), self._twin(later)
        result = merge(*args, **kwargs)
        self._twins[id(result)] = result, self._merged(*twins, *how, **kwargs)
        return result

    def copied(self, data: Any, original: Any) -> None:
        self._twins[id(data)] = data, self._twin(original)

    def added(self, data: Any, strategy: str, renderer: str, merge_lists: bool) -> None:
        if data and isinstance(data, Mapping):
            twin = self._twin(data)
            self._whole = self._merged(self._whole, twin, strategy, renderer, merge_lists)

    def _merged(self, earlier: _Twin, later: _Twin, *args: Any, **kwargs: Any) -> _Twin:
        data = self._merger.merge(earlier.data, later.data, *args, **kwargs)
        return _Twin(data, earlier.parts + later.parts)

    def _twin(self, data: Any) -> _Twin:
        if id(data) in self._twins:
            return self._twins[id(data)][1]
        # Salt begins with an empty mapping, and puts one around an include that has a key.
        items = data.items() if isinstance(data, Mapping) else ()
        inner = {key: self._twin(value) for key, value in items}
        parts = [(source, {key: own}) for key, twin in inner.items() for source, own in twin.parts]
        return _Twin({key: twin.data for key, twin in inner.items()}, parts)

    def explain(self, key: str, pillar: Any) -> dict[str, Any]:
        """pillar is what the compile has returned."""
        value, twin = _at(pillar, key), _at(self._whole.data, key)
        holders = [
            (s, own) for s, part in self._whole.parts if (own := _at(part, key)) is not _ABSENT
        ]
        setters = set(_sources(twin))
        if twin is not _ABSENT and holders and not any(_sources(holders[-1][1])):
            setters.add(holders[-1][0])  # it gave an empty list or mapping
        lost = [source for source, _ in reversed(holders) if source not in setters]
        answer: dict[str, Any] = {"is_set": value is not _ABSENT}
        answer["set_by"] = self._latest_first(setters)
        answer["overrides"] = [source.described() for source in dict.fromkeys(lost)]
        if holders and twin is _ABSENT:
            answer["removed_by"] = self._latest_first(set(_sources(self._parent(key))))
        if twin is not value and twin != value:
            answer["changed_later"] = True
        return answer

    def _parent(self, key: str) -> Any:
        found = _ABSENT
        while found is _ABSENT and (key := key.rpartition(":")[0]):
            found = _at(self._whole.data, key)
        return found

    def _latest_first(self, sources: set[Source]) -> list[dict[str, str]]:
        order = dict.fromkeys(source for source, _ in reversed(self._whole.parts))
        return [source.described() for source in order if source in sources]


def _at(data: Any, key: str) -> Any:
    """As pillar.get does."""
    return salt.utils.data.traverse_dict_and_list(data, key, _ABSENT)


def _marked(data: Any, source: Source, done: dict[int, Any]) -> Any:
    """The copy keeps the types and the anchors, on which a merge depends."""
    if id(data) in done:
        return done[id(data)]
    if isinstance(data, Mapping):
        mapping = done[id(data)] = _empty(data, dict)
        mapping.update((key, _marked(item, source, done)) for key, item in data.items())
        return mapping
    if isinstance(data, list):
        items = done[id(data)] = _empty(data, list)
        items.extend(_marked(item, source, done) for item in data)
        return items
    return _Value(source, data)


def _empty(data: Any, plain: type) -> Any:
    return type(data)() if isinstance(data, salt.utils.aggregation.Aggregate) else plain()


def _sources(twin: Any) -> Iterator[Source]:
    if isinstance(twin, _Value):
        yield twin.source
    elif isinstance(twin, (dict, list)):
        for item in twin.values() if isinstance(twin, dict) else twin:
            yield from _sources(item)
