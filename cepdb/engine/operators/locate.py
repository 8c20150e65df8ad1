"""The transition that makes an event of its own for each zone that an event is related to."""

from functools import cached_property, partial
from typing import cast

import numpy as np

from cepdb.engine.expressions.counts import Count
from cepdb.engine.expressions.evaluator import Value, in_order_of_cost
from cepdb.engine.expressions.verdicts import ColumnTest
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.operator import ALWAYS, Builder, Marks, Taker
from cepdb.engine.operators import precedence
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.narrowing import narrowing_for
from cepdb.engine.operators.select import Select
from cepdb.engine.operators.source import Source
from cepdb.net import Node
from cepdb.net.canonical import walk
from cepdb.net.specs import Expression, LocateSpec


class Locate(Taker):
    sifts = turns_away = True
    output: Source

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: LocateSpec = node.spec
        source: Source = build.inputs(node)[0]
        distance = build.evaluator("UTC").distance(spec["distance"])
        self._find = partial(source.of_type.finder, build, spec["relation"], distance)
        self.relation, self._lack = spec["relation"], f"it is not {spec['relation']} any zone"
        self._precedence = precedence.of_relation(spec)
        source.subscribe(self)

    def fire(self, token: Token, enabled: Enabled) -> None:
        if not (zones := self._finder.of(token)) and self._trace:
            self.note("skipped", None, [token], self._lack)
        for zone in zones:
            rank = (0, 4, zone.name, zone.id, self._precedence, self.node)
            self.moment.derived.append((rank, self.output, token.derive(self.node, zone), self.moment.event))

    def connect(self) -> None:
        self._finder = self._find(None if self._trace else narrowing_for(self.output.subscribers))
        self.sifts = all(isinstance(taker, Select) for taker in self.output.subscribers)
        self.absorbs = any(select.absorbs for select in self.output.subscribers)

    def sift(self, events: Events) -> list[Marks]:
        """A mark for each select that its events go to."""
        zones, marks = self._finder.marks, []
        located = np.flatnonzero(zones)
        distinct, firsts, sets = np.unique(zones[located], return_index=True, return_inverse=True)
        found = [self._finder.found[event_id] for event_id in events.ids[located[firsts]].tolist()]
        # A select is given an event once for each of its zones, and counts it so.
        rows = np.repeat(located, np.array(list(map(len, found)), np.intp)[sets])
        for select, of_event, of_zone, tests_both in self._selects:
            may_pass = np.zeros(len(events), bool)
            may_pass[rows] = of_event.passes(events.take(rows)) if select.tests else True
            if of_zone:
                weights = np.bincount(sets[may_pass[located]], minlength=len(found)).tolist()
                may_pass &= np.isin(zones, distinct[_passing(of_zone, found, weights)])
            marks.append(np.where(may_pass, zones if select.absorbs and not tests_both else ALWAYS, 0))
            self.sifts_slowly |= of_event.is_slow
        return marks

    @cached_property
    def _selects(self) -> list[tuple[Select, ColumnTest, list[tuple[Value, Count]], bool]]:
        """Each with its tests of the event alone, those of the zone alone, and whether it has any others."""
        found = []
        for select in cast("list[Select]", self.output.subscribers):
            of_event = [test for test in select.tests if not _has(test, "zone", "ZONE_ID")]
            of_zone = [
                (select.evaluator.condition(test), select.counts.of("test", test))
                for test in in_order_of_cost(select.tests)
                if _has(test, "zone") and not _has(test, "var", "ZONE", "EXISTS", "LOOKUP")
            ]
            tests_both = len(of_event) + len(of_zone) < len(select.tests)
            found.append((select, ColumnTest(of_event, select.evaluator), of_zone, tests_both))
        return found


def _passing(tests: list[tuple[Value, Count]], sets: list[tuple[Zone, ...]], weights: list[int]) -> list[int]:
    """The positions of the sets in which some zone passes. A set is counted for as many events as its weight."""
    zones = [(position, zone) for position, own in enumerate(sets) for zone in own if weights[position]]
    for test, count in tests:
        verdicts = [test([Token(0, 0, 0, {}, None, zone=zone)]) for _, zone in zones]
        totals = dict.fromkeys(count.each, 0)
        for (position, _), verdict in zip(zones, verdicts, strict=True):
            totals[verdict] += weights[position]
        count.add_batch(list(totals.values()))
        zones = [pair for pair, verdict in zip(zones, verdicts, strict=True) if verdict is True]
    return [position for position, _ in zones]


def _has(test: Expression, *ops: str) -> bool:
    return any(node[0] in ops for node in walk(test))
