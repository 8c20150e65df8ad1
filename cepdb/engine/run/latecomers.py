"""Noticing the late events that belong to a version which has been replaced.

The running net cannot: the version that runs now may not read the event's type, or its tests may turn the event away.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from cepdb.engine.expressions.attributes import key_reader
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key, find, time_in
from cepdb.engine.run.pending import Pending
from cepdb.engine.state.partition import keyspace_name
from cepdb.net import ANY_TYPE, canonical_name
from cepdb.net.graph import Graph


class _Reader(NamedTuple):
    pending: Pending
    until: int
    attributes: list[str]
    key_of: Callable[[Token], Key]


class Latecomers:
    def __init__(self, graph: Graph, pendings: Iterable[Pending]) -> None:
        self._readers: dict[str, list[_Reader]] = {}
        self._until = -FOREVER
        for pending in pendings:
            for version in pending.family.members.retired:
                if version.is_dropped or version.stopped:
                    continue
                key = graph.key(version.final)
                key = key if pending.family.members.keyspaces == [keyspace_name(key)] else None
                attributes = [path[0] for path in key["paths"]] if key else []
                key_of = key_reader(key, time_in(graph.output(version.final)["timezone"]))
                for name in graph.types(version.final):
                    self._readers.setdefault(name, []).append(_Reader(pending, version.ends_at, attributes, key_of))
                self._until = max(self._until, version.ends_at)

    def note(self, events: Events) -> None:
        if not self._readers or not (count := bisect_right(events.times, self._until)):
            return
        for time, event_id, _, kind, attrs, _ in events.take(list(range(count))).whole():
            readers = *self._readers.get(canonical_name(kind), ()), *self._readers.get(ANY_TYPE, ())
            for pending, until, attributes, key_of in readers:
                key = key_of(Token(time, 0, 0, {name: find(attrs, name) for name in attributes}, None))
                if time <= until and key is not None and (key == () or pending.family.home.has(key)):
                    pending.family.moment.id = event_id
                    pending.note_late(pending.family.home.partition(key, time), time)
