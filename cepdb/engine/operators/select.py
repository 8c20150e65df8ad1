"""The transition that tests one event, and finds the partition of its key."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.expressions.verdicts import ColumnTest
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Binding, Token
from cepdb.engine.model.values import Key, Time, loose_key, spells_time
from cepdb.engine.operator import ALWAYS, Builder, Marks, Taker
from cepdb.engine.operators.arcs import Enabled, Outgoing
from cepdb.engine.operators.source import Constants, Source
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.canonical import is_event
from cepdb.net.specs import Expression, SelectSpec


class Select(Taker):
    sifts = is_windowed = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: SelectSpec = node.spec
        self.source: Source = build.inputs(node)[0]
        self.outgoing = Outgoing()
        self.keyspace = build.keyspace(node)
        self.key = spec["key"]
        self.constants = next(filter(None, map(_constants, spec["tests"])), None)
        self._admit: Callable[[Key, int], Partition | None] = self.keyspace.admit
        evaluator = self.source.evaluator(build, spec["timezone"])
        self.time = evaluator.time
        self.key_of, self._key_name = key_reader(self.key, evaluator.time), sole_attribute(self.key)
        test = evaluator.test(spec["tests"])
        self._test = test and build.traced(test, evaluator.on_failure(spec["tests"], self._tell_failure))
        self.source.subscribe(self, self.constants)
        self.tests, self.evaluator = spec["tests"], evaluator
        self.turns_away = bool(self.tests)

    @cached_property
    def column_test(self) -> ColumnTest:
        return ColumnTest(self.tests, self.evaluator)

    def connect(self) -> None:
        if self.keyspace.is_stateless:
            self._admit = self.keyspace.admit_stateless
        self.absorbs = self.outgoing.absorbs

    def sift(self, events: Events) -> list[Marks]:
        self.sifts_slowly = self.column_test.is_slow
        return [np.where(self.column_test.passes(events), 1 if self.absorbs else ALWAYS, 0)]

    def passes(self, token: Token) -> bool:
        return self._test is None or self._test([token]) is True

    def fire(self, token: Token, enabled: Enabled) -> None:
        if self._test is not None and self._test([token]) is not True:
            return
        key: Key = ()
        if self.key is not None:
            key = token.attrs.get(self._key_name)
            # The usual keys are as they come. Text that sorts after the digits spells no number.
            is_usual = key > ":" if type(key) is str else type(key) is int
            if not is_usual and (key := self.key_of(token)) is None:
                return
        admit, outgoing = self._admit, self.outgoing
        if (partition := admit(key, token.time)) is not None and (outgoing.has_ungated or partition):
            enabled.append((outgoing, partition, token))

    def _tell_failure(self, test: Expression, binding: Binding) -> None:
        self.note("failed", self.key_of(binding[0]), binding, test)


def _constants(test: Expression) -> Constants | None:
    if test[0] not in ("=", "in"):
        return None
    _, _, attribute, *values = test
    if attribute[0] != "attr" or not (is_event(attribute[2]) or attribute[2][0] == "zone"):
        return None
    are_fixed = all(value[0] == "const" and not spells_time(value[1]) for value in values)
    return (attribute, {loose_key(value[1], Time) for value in values}) if are_fixed else None
