"""From a batch of stored events to tokens. What can be done for all of a type at once is done here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeVar

from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.source import TypeSource
from cepdb.net import canonical_name

Item = TypeVar("Item")
_canonical = lru_cache(maxsize=1000)(canonical_name)


def arrivals(events: Events, types: Mapping[str, TypeSource]) -> Iterator[tuple[TypeSource, Token]]:
    """The events that some rule reads, each with the place of its type."""
    if (kind := events.sole_type()) is None:
        return _of_several_types(events, types)
    own = types.get(_canonical(kind))
    tokens: Iterable[Token] = events.tokens(own.blank) if own else ()
    for source in types.values():
        if source is own and source.works_ahead:
            source.prepare(tokens := list(tokens))
        elif source.batch:
            source.prepare([])
    return zip(repeat(own), tokens)  # type: ignore[arg-type]


def _of_several_types(events: Events, types: Mapping[str, TypeSource]) -> Iterator[tuple[TypeSource, Token]]:
    kinds = events.each_type()
    named = {kind: types.get(_canonical(kind)) for kind in set(kinds)}
    present: set[Any] = {*named.values()}
    if None in present:
        return arrivals(events.take([row for row, kind in enumerate(kinds) if named[kind]]), types)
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
