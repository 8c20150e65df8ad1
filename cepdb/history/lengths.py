"""The lengths of time that a rule computes from its events, which the engine's trace does not tell."""

from collections.abc import Callable, Iterator

from cepdb.engine import Engine, Version
from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import NOTHING, Token
from cepdb.engine.model.values import Key, duration
from cepdb.engine.operators.track.dwelling import Dwelling, Standing
from cepdb.net.canonical import slots_in


class Lengths:
    def __init__(self, engine: Engine, version: Version) -> None:
        graph = engine.graph
        transitions = graph.transitions(version.final)
        self.waits: dict[str, Callable[[Token], int | None]] = {}
        """For each place whose tokens only wait out a FOR of their own, how long that is for one."""
        self._dwellings: dict[str, Dwelling] = {}
        self._last: dict[tuple[str, Key], Step] = {}
        taken = [arc.place for node in transitions if node.kind in ("join", "wait") for arc in graph.inputs[node.id]]
        for node in transitions:
            if node.kind == "track" and "gap" in node.spec:
                evaluator = Evaluator(engine.zones, engine.moment, node.spec["timezone"], version.view)
                self._dwellings[graph.states[node.id]] = Dwelling(node.spec, evaluator)
            elif node.kind == "wait":
                evaluator = Evaluator(engine.zones, engine.moment, node.spec["timezone"], version.view)
                earlier = {first for first, _ in node.spec["order"]}
                last = next(member for member in node.spec["members"] if member["slot"] not in earlier)
                place = next(arc.place for arc in graph.inputs[node.id] if arc.position == last["input"])
                if slots_in(node.spec["lasts"]) <= {last["slot"]} and taken.count(place) == 1:
                    self.waits[place] = _length(evaluator.value(node.spec["lasts"]), last["slot"])

    def breaks(self, tracked: Step) -> Iterator[Step]:
        """A step for each stay that a report starts anew, with the length of the silence before it and the zone."""
        if (dwelling := self._dwellings.get(tracked.node)) is None:
            return
        before, self._last[tracked.node, tracked.key] = self._last.get((tracked.node, tracked.key)), tracked
        if before is None:
            return
        (report,), stays = tracked.events, {zone and zone.id for zone in before.detail[1]}
        for zone in tracked.detail[1]:
            if (zone and zone.id) in stays and dwelling.is_broken(Standing(before.events[0], {}), report, zone):
                yield tracked._replace(what="interrupted", detail=(report.time - before.events[0].time, zone))


def _length(lasts: Callable[[list[Token]], object], slot: int) -> Callable[[Token], int | None]:
    return lambda token: duration(lasts([*[NOTHING] * slot, token]))
