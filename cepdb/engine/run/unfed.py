"""Noting the changes to the past that the running net cannot notice.

It is never fed an event as it was before a correction. And of a late event that belongs to a version which has been
replaced, the version that runs now may not read the type, or its tests may turn it away.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from cepdb.engine.expressions.attributes import key_reader
from cepdb.engine.model.events import Correction, Events
from cepdb.engine.model.tokens import TYPE, Token
from cepdb.engine.model.values import FOREVER, Key, find, time_in
from cepdb.engine.model.versions import Version
from cepdb.engine.run.pending import Pending
from cepdb.engine.state.partition import keyspace_name
from cepdb.net import ANY_TYPE, canonical_name
from cepdb.net.graph import Graph
from cepdb.net.model import spelling
from cepdb.net.specs import KeySpec


class _Reader(NamedTuple):
    pending: Pending
    until: int
    attributes: list[str]
    key_of: Callable[[Token], Key]
    reads: frozenset[str]

    def key(self, time: int, attrs: dict[str, Any]) -> Key:
        """None if the event is nothing to it."""
        key = self.key_of(Token(time, 0, 0, {name: find(attrs, name) for name in self.attributes}, None))
        home = self.pending.family.home
        return key if time <= self.until and key is not None and (key == () or home.has(key)) else None


class Unfed:
    def __init__(self, graph: Graph, pendings: Iterable[Pending]) -> None:
        self._graph, self._pendings = graph, list(pendings)
        self._retired = self._readers(lambda pending: pending.family.members.retired)
        self._until = max((r.until for readers in self._retired.values() for r in readers), default=-FOREVER)
        self._every: dict[str, list[_Reader]] | None = None

    def note_late(self, events: Events) -> None:
        if not self._retired or not (count := bisect_right(events.times, self._until)):
            return
        for time, event_id, _, kind, attrs, _ in events.take(list(range(count))).whole():
            for reader in _of_type(self._retired, kind):
                if (key := reader.key(time, attrs)) is not None:
                    family = reader.pending.family
                    family.moment.id = event_id
                    reader.pending.note_late(family.home.partition(key, time), time)

    def affected(self, correction: Correction) -> Iterator[tuple[Pending, Key]]:
        """The keys that the event had or has, in the families to which the change can matter."""
        if self._every is None:
            self._every = self._readers(lambda pending: pending.family.all_versions)
        before, after = correction.before, correction.after
        is_alike = after and after.type == before.type and correction.keeps_place
        for form in filter(None, (before, after)):
            for reader in _of_type(self._every, form.type):
                if after and is_alike and all(_is_same(before.attrs, after.attrs, name) for name in reader.reads):
                    continue
                if (key := reader.key(correction.time, form.attrs)) is not None:
                    yield reader.pending, key

    def _readers(self, versions: Callable[[Pending], Iterable[Version]]) -> dict[str, list[_Reader]]:
        found: dict[str, dict[object, _Reader]] = {}
        for pending in self._pendings:
            for version in (v for v in versions(pending) if not v.stopped and (not v.is_dropped or _runs(pending, v))):
                timezone, reads = self._graph.output(version.final)["timezone"], self._graph.reads(version.final)
                for kind, given in self._keys(version):
                    key = given if pending.family.members.keyspaces == [keyspace_name(given)] else None
                    attributes = [path[0] for path in key["paths"]] if key else []
                    read = frozenset([*attributes, *(name for of_kind, name in reads if of_kind == kind)]) - {TYPE}
                    reader = _Reader(pending, version.ends_at, attributes, key_reader(key, time_in(timezone)), read)
                    found.setdefault(kind, {})[pending, reader.until, spelling(key), timezone, read] = reader
        return {kind: list(readers.values()) for kind, readers in found.items()}

    def _keys(self, version: Version) -> Iterator[tuple[str, KeySpec | None]]:
        """A key made from equalities may have other attributes for each member of a pattern."""
        for node in self._graph.transitions(version.final):
            if "key" in node.spec:
                yield from ((kind, node.spec["key"]) for kind in self._graph.types(node.id))


def _of_type(readers: dict[str, list[_Reader]], kind: str) -> list[_Reader]:
    return [*readers.get(canonical_name(kind), ()), *readers.get(ANY_TYPE, ())]


def _runs(pending: Pending, version: Version) -> bool:
    return version in pending.family.versions


def _is_same(before: dict[str, Any], after: dict[str, Any], name: str) -> bool:
    return repr(find(before, name)) == repr(find(after, name))  # In Python, true equals 1.
