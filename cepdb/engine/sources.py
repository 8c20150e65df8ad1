"""The places that events first mark, and the transitions that take them from there one at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from cepdb.engine.expressions import Compiler, Value, key_reader
from cepdb.engine.firing import Firing, Runner
from cepdb.engine.marking import Keyspace, Partition
from cepdb.engine.places import Place
from cepdb.engine.tokens import Token
from cepdb.engine.values import Key, find, loose_key
from cepdb.engine.versions import View
from cepdb.engine.zones import Lookup
from cepdb.net import Json
from cepdb.net.model import spelling

Marked = list[tuple[Place, Partition]]
_FEW = 4


class Taker(Runner, ABC):
    """A transition with one input place."""

    key: Json = None
    constants: tuple[Json, set[Key]] | None = None
    """An attribute, and the values of it without which the transition does nothing."""

    def __init__(self, node: str, view: View) -> None:
        Runner.__init__(self, node, view)
        self.sees = view.sees
        self.sees_from_id = view.mark.event_id if view.mark.batch == 0 else float("inf")
        """Above this id there is no need to ask `sees`."""

    @abstractmethod
    def fire(self, token: Token, marked: Marked) -> None: ...


class Source:
    """The place of an event type, or of a fence's or a zone lookup's events. It holds nothing."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.takers: list[Taker] = []
        self.attributes: set[str] = set()
        """The names that some rule reads."""
        self.lookups: dict[Any, Lookup] = {}
        self.by_constant: list[tuple[Value, dict[Key, list[Taker]]]] = []
        self.batch: list[Token] = []
        """Its stored events in the batch being detected."""
        self._blank: dict[str, Any] = {}

    def index(self, compiler: Compiler) -> None:
        """Make one lookup of the transitions that differ by a constant."""
        self._blank = _sharing_keys(self.attributes)
        alike: dict[str, list[tuple[Taker, Json, set[Key]]]] = {}
        for taker in self.takers:
            if taker.constants:
                alike.setdefault(spelling(taker.constants[0]), []).append((taker, *taker.constants))
        for group in alike.values():
            if len(group) > _FEW:
                table: dict[Key, list[Taker]] = {}
                for taker, _, values in group:
                    for value in values:
                        table.setdefault(value, []).append(taker)
                self.by_constant.append((compiler.value(group[0][1]), table))
                indexed = {taker for taker, *_ in group}
                self.takers = [taker for taker in self.takers if taker not in indexed]

    def takers_of(self, token: Token) -> list[Taker]:
        takers = self.takers
        for read, table in self.by_constant:
            takers = takers + table.get(loose_key(read([token])), [])
        return takers

    def prepare(self, tokens: list[Token]) -> None:
        """Take the stored events of its type in a batch, before any is detected."""
        self.batch = tokens
        self.project(tokens)
        for lookup in self.lookups.values():
            lookup.prepare(tokens)

    def project(self, tokens: list[Token]) -> None:
        """Leave them only the attributes that are read, under the names that they are read by."""
        blank, names = self._blank, tuple(self.attributes)
        for token in tokens:
            attrs = token.attrs
            token.attrs = projected = blank.copy()
            for name in names:
                projected[name] = attrs[name] if name in attrs else find(attrs, name)


class Select(Taker):
    """Tests one event, and finds the partition of its key."""

    def __init__(self, node: str, view: View, spec: Json, firing: Firing, keyspace: Keyspace) -> None:
        super().__init__(node, view)
        compiler = Compiler(firing.zones, spec["timezone"], view)
        self.firing = firing
        self.places: list[Place] = []
        self.key = spec["key"]
        self.constants = next(filter(None, map(_constants, spec["tests"])), None)
        self.keyspace = keyspace
        self.admit: Callable[[Key, int], Partition | None] = keyspace.admit
        self._tests = [(test, compiler.value(test)) for test in spec["tests"]]
        self._test = compiler.test(spec["tests"])
        self._key_of = key_reader(spec["key"])

    def fire(self, token: Token, marked: Marked) -> None:
        if self._test is not None and self._test([token]) is not True:
            if self.firing.trace:
                failed = next(test for test, passes in self._tests if passes([token]) is not True)
                self.firing.note("failed", self, self._key_of(token), [token], failed)
            return
        key = self._key_of(token) if self.key else ()
        if key is not None and (partition := self.admit(key, token.time)) is not None:
            for place in self.places:
                marked.append((place, partition))


class Locate(Taker):
    """Makes an event of its own for each zone that an event is related to."""

    def __init__(self, node: str, view: View, lookup: Lookup, firing: Firing) -> None:
        super().__init__(node, view)
        self.output = Source()
        self._lookup = lookup
        self._firing = firing

    def fire(self, token: Token, marked: Marked) -> None:
        zones = self._lookup.of(token) if token.geom is not None else ()
        if self._firing.trace and not zones:
            self._firing.note("skipped", self, None, [token], f"it is not {self._lookup.relation} any zone")
        for zone in zones:
            rank = (0, 4, zone.name, zone.id, self.node)
            self._firing.derived.append((rank, self.output, token.derive(self.node, zone)))


def _sharing_keys(names: set[str]) -> dict[str, Any]:
    """A dict whose copies are half the usual size, since CPython stores the keys of a class's instances only once."""
    holder = type("Attributes", (), {})
    for _ in range(32):  # The room that it leaves for further keys shrinks with each instance.
        blank: dict[str, Any] = vars(holder())
        for name in names:
            blank[name] = None
    return blank


def _constants(test: Json) -> tuple[Json, set[Key]] | None:
    attributes = [side for side in test[2:] if side[0] == "attr"]
    values: Iterable[Json] = [side for side in test[2:] if side[0] != "attr"]
    if test[0] in ("=", "in") and attributes == [test[2]] and all(value[0] == "const" for value in values):
        return attributes[0], {loose_key(value[1]) for value in values}
    return None
