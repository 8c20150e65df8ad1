"""From a batch of stored events to tokens. What can be done for all of a type at once is done here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TypeVar

from cepdb.engine.model.tokens import OP, TYPE, Events, Token
from cepdb.engine.operators.source import TypeSource
from cepdb.net import canonical_name

Item = TypeVar("Item")


def arrivals(events: Events, types: Mapping[str, TypeSource]) -> Iterator[tuple[TypeSource, Token]]:
    """The events that some rule reads, each with the place of its type."""
    named = {kind: types[name] for kind in set(events.types) if (name := canonical_name(kind)) in types}
    if len(named) < len(set(events.types)):
        is_read = list(map(named.__contains__, events.types))
        events = Events._make([*(list(compress(column, is_read)) for column in events[:-1]), events.is_narrow])
    sources, present = list(map(named.__getitem__, events.types)), set(named.values())
    attrs = events.attrs
    if any(OP in source.attributes for source in present):
        attrs = [{**given, OP: op} for given, op in zip(attrs, events.ops or [None] * len(attrs), strict=True)]
    if any(TYPE in source.attributes for source in present):
        attrs = [{**given, TYPE: kind} for given, kind in zip(attrs, events.types, strict=True)]
    if not events.is_narrow:
        kept = {source: iter(source.project(given)) for source, given in _by_source(attrs, sources, present).items()}
        attrs = list(map(next, map(kept.__getitem__, sources)))
    # A token that is made only when its turn comes is still in the cache, and often freed at once.
    tokens: Iterable[Token] = map(Token, events.times, events.ids, events.batches, attrs, events.geoms)
    if ahead := [source for source in types.values() if (source in present and source.works_ahead) or source.batch]:
        batches = _by_source(tokens := list(tokens), sources, present)
        for source in ahead:
            source.prepare(batches.get(source, []))
    return zip(sources, tokens, strict=True)


def _by_source(
    items: Sequence[Item], sources: list[TypeSource], present: set[TypeSource]
) -> dict[TypeSource, list[Item]]:
    if len(present) == 1:
        return {sources[0]: list(items)}
    grouped: dict[TypeSource, list[Item]] = {source: [] for source in present}
    for source, item in zip(sources, items, strict=True):
        grouped[source].append(item)
    return grouped
