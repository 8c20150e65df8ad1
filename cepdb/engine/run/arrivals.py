"""From a batch of stored events to tokens. What can be done for all of a type at once is done here."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeVar

from cepdb.engine.model.attributes import sharing_keys
from cepdb.engine.model.columns import listed
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import OP, Token
from cepdb.engine.operators.source import Source, TypeSource
from cepdb.net import ANY_TYPE, canonical_name

Item = TypeVar("Item")
_canonical = lru_cache(maxsize=1000)(canonical_name)

ACKNOWLEDGEMENTS = "acknowledgements"
"""Stands among the types that are read for `TELLING`. No type's canonical name is in lower case."""
TELLING = (OP, "composite_id", "old")
"""An acknowledgement is an update that names a match and, unlike a watched row's, has no old values.

Its type would not do: the setting `ack_type` may change, and a replay must leave out the same events.
"""


def arrivals(events: Events, kinds: Collection[str], types: Mapping[str, TypeSource]) -> Iterator[tuple[Source, Token]]:
    """The events that some rule reads, each with the place of its type. `kinds` are the types that they have."""
    if ANY_TYPE in types:
        return _also_of_any_type(events, types)
    if len(kinds) != 1:
        return _of_several_types(events, {kind: types.get(_canonical(kind)) for kind in kinds}, types)
    (kind,) = kinds
    own = types.get(_canonical(kind))
    tokens: Iterable[Token] = events.tokens(own.blank) if own else ()
    for source in types.values():
        if source is own and source.works_ahead:
            source.prepare(tokens := list(tokens))
        elif source.batch:
            source.prepare([])
    return zip(repeat(own), tokens)  # type: ignore[arg-type]


def _also_of_any_type(events: Events, types: Mapping[str, TypeSource]) -> Iterator[tuple[Source, Token]]:
    """One token marks the place of `*` and that of its own type at once, so that it is one event in both."""
    any_type, kinds = types[ANY_TYPE], events.each_type()
    own = {kind: source for kind in set(kinds) if (source := types.get(canonical_name(kind), any_type)) is not any_type}
    joint = {kind: source.beside(any_type) for kind, source in own.items()}
    sources: list[Source | None] = [joint.get(kind, any_type) for kind in kinds]
    acknowledging = _acknowledging(events)
    for row in acknowledging:
        sources[row] = own.get(kinds[row])
    tokens = list(events.tokens(sharing_keys(any_type.attributes.union(*(one.attributes for one in own.values())))))
    for source in types.values():
        if source is any_type:
            source.prepare([token for row, token in enumerate(tokens) if row not in acknowledging])
        elif source.works_ahead:
            source.prepare([token for kind, token in zip(kinds, tokens, strict=True) if own.get(kind) is source])
    return ((source, token) for source, token in zip(sources, tokens, strict=True) if source)


def _acknowledging(events: Events) -> set[int]:
    told = enumerate(zip(*(listed(events.column(name)) for name in TELLING), strict=True))
    return {row for row, (op, match, old) in told if op == "update" and match is not None and old is None}


def _of_several_types(
    events: Events, named: Mapping[str, TypeSource | None], types: Mapping[str, TypeSource]
) -> Iterator[tuple[Source, Token]]:
    kinds = events.each_type()
    present: set[Any] = {*named.values()}
    if None in present:
        read = events.take([row for row, kind in enumerate(kinds) if named[kind]])
        return arrivals(read, [kind for kind in named if named[kind]], types)
    sources: list[Any] = list(map(named.__getitem__, kinds))
    if sources and all(source.attributes == sources[0].attributes for source in present):
        tokens: Iterable[Token] = events.tokens(sources[0].blank)
    else:
        rows = _by_source(range(len(sources)), sources, present)
        kept = {source: iter(events.objects(source.blank, rows[source])) for source in present}
        tokens = events.tokens({}, map(next, map(kept.__getitem__, sources)))
    if ahead := [source for source in types.values() if (source in present and source.works_ahead) or source.batch]:
        batches = _by_source(tokens := list(tokens), sources, present)
        for source in ahead:
            source.prepare(batches.get(source, []))
    return zip(sources, tokens)  # noqa: B905 - the keyword is slow


def _by_source(
    items: Sequence[Item], sources: list[TypeSource], present: set[TypeSource]
) -> dict[TypeSource, list[Item]]:
    grouped: dict[TypeSource, list[Item]] = {source: [] for source in present}
    for source, item in zip(sources, items, strict=True):
        grouped[source].append(item)
    return grouped
