"""The places that events first mark. They hold nothing."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from copy import copy
from typing import Any

from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.expressions.zones import Distance, Narrowing, ZoneFinder
from cepdb.engine.model.attributes import sharing_keys
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import Key, Time, find, loose_key
from cepdb.engine.model.versions import EVERYTHING
from cepdb.engine.operator import Builder, Operator, Taker
from cepdb.net import Node, overlap
from cepdb.net.model import spelling
from cepdb.net.specs import Expression

Constants = tuple[Expression, set[Key]]
"""An attribute, and the values of it without which a transition does nothing."""
_FEW = 4


class Source(Operator):
    """The place of the events that a fence or a zone relation gives."""

    is_derived = True
    """Whether each is an event of its own, made of a report."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self.of_type: TypeSource = build.types.get(build.graph.first_type(node.id), self)
        self.takers: list[Taker] = []
        self.by_constant: list[tuple[Value, dict[Key, list[Taker]]]] = []
        self._subscribed: dict[Taker, Constants | None] = {}
        self._evaluator = build.evaluator("UTC")

    def shares_reports(self, other: Source) -> bool:
        """Whether an event of one may be the report that an event of the other is made of."""
        return self.is_derived != other.is_derived and overlap(self.of_type.name, other.of_type.name)

    def evaluator(self, build: Builder, timezone: str) -> Evaluator:
        """For the tests of an event as it comes."""
        evaluator = build.evaluator(timezone)
        evaluator.zones_of = lambda relation, distance: self.of_type.finder(build, relation, distance).of
        return evaluator

    def pass_on(self, token: Token, enabled: list[Any]) -> None:
        """An event that stays the same event, and so is not followed like one that was made of it."""
        for taker in self.takers_of(token) if self.by_constant else self.takers:
            taker.fire(token, enabled)

    def subscribe(self, taker: Taker, constants: Constants | None = None) -> None:
        self._subscribed[taker] = constants

    def connect(self) -> None:
        """Make one lookup of the transitions that differ by a constant."""
        alike: dict[str, list[tuple[Taker, Constants]]] = {}
        for taker, constants in self._subscribed.items():
            if constants:
                alike.setdefault(spelling(constants[0]), []).append((taker, constants))
        self.takers, self.by_constant = list(self._subscribed), []
        for group in alike.values():
            if len(group) > _FEW:
                table: dict[Key, list[Taker]] = {}
                for taker, (_, values) in group:
                    for value in values:
                        table.setdefault(value, []).append(taker)
                self.by_constant.append((self._evaluator.value(group[0][1][0]), table))
                indexed = {taker for taker, _ in group}
                self.takers = [taker for taker in self.takers if taker not in indexed]

    def only(self, is_kept: Callable[[Taker], bool]) -> Source:
        """A copy that leads to only some of its transitions."""
        narrow = copy(self)
        narrow._subscribed = {taker: constants for taker, constants in self._subscribed.items() if is_kept(taker)}
        Source.connect(narrow)
        return narrow

    def beside(self, other: Source) -> Source:
        """A copy that leads to the transitions of both, for an event that marks both."""
        joint = copy(self)
        joint.takers, joint.by_constant = self.takers + other.takers, self.by_constant + other.by_constant
        return joint

    @property
    def subscribers(self) -> list[Taker]:
        return list(self._subscribed)

    def takers_of(self, token: Token) -> list[Taker]:
        takers = self.takers
        for read, table in self.by_constant:
            takers = takers + table.get(loose_key(read([token]), Time), [])
        return takers


class Outlet(Source):
    """The one place of a transition that has an `output`. Only a zone relation's has events of its own."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self.is_derived = node.kind == "zoned"
        build.inputs(node)[0].output = self


class TypeSource(Source):
    """The place of an event type, or of a rule's matches. All rules share it."""

    is_derived = False
    is_windowed = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self.name: str = node.spec["name"]
        self.attributes: set[str] = set()
        """The names that some rule reads."""
        self.batch: list[Token] = []
        """Its stored events in the batch being detected, if it `keeps_batch`."""
        self.keeps_batch = False
        self.preparing: list[Operator] = []
        self._finders: dict[object, ZoneFinder] = {}
        self._finding_for: dict[int, set[object]] = {}
        """The finders that each version uses."""
        self.blank: dict[str, Any] = {}
        """What the attributes of each of its tokens are a copy of."""

    def finder(
        self, build: Builder, relation: str, distance: Distance, narrowing: Narrowing | None = None
    ) -> ZoneFinder:
        view = EVERYTHING if build.version.view.since is None else build.version.view
        build.zones.warm_up()
        self._finding_for.setdefault(build.version.id, set()).add(question := (relation, distance, view, narrowing))
        return self._finders.setdefault(question, ZoneFinder(build.zones, *question))

    def keep_only(self, versions: Container[int]) -> None:
        """Let go of all that serves other versions, until they subscribe again."""
        self._subscribed = {taker: c for taker, c in self._subscribed.items() if taker.versions[0].id in versions}
        self.preparing = [operator for operator in self.preparing if operator.versions[0].id in versions]
        self._finding_for = {version: used for version, used in self._finding_for.items() if version in versions}
        self._finders = {question: self._finders[question] for question in set().union(*self._finding_for.values())}
        self.inputs = [maker for maker in self.inputs if maker.versions[0].id in versions]

    def connect(self) -> None:
        super().connect()
        self.blank = sharing_keys(self.attributes)

    @property
    def finders(self) -> Iterable[ZoneFinder]:
        return self._finders.values()

    @property
    def works_ahead(self) -> bool:
        return bool(self._finders or self.preparing or self.keeps_batch)

    def prepare(self, batch: list[Token]) -> None:
        for finder in self._finders.values():
            finder.prepare(batch)
        self.prepare_tokens(batch)

    def prepare_tokens(self, batch: list[Token]) -> None:
        """All but its finders, which a sieve prepares from columns."""
        self.batch = batch if self.keeps_batch else []
        for operator in self.preparing:
            operator.prepare(batch)

    def project(self, given: dict[str, Any]) -> dict[str, Any]:
        """Only the attributes that are read, under the names that they are read by."""
        attrs = self.blank.copy()
        for name in attrs:
            attrs[name] = find(given, name)
        return attrs
