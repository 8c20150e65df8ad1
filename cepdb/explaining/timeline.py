"""Picking one rule's and one key's steps out of a replay's trace."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter

from cepdb.engine import Version
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.operators.place import Place
from cepdb.engine.operators.select import Select
from cepdb.explaining.rerun import Rerun
from cepdb.net.graph import Graph

MOST_STEPS = 10_000
_MOST_ALIKE = 5
"""One event can fail a test against thousands."""
_REPETITIVE = ("failed", "blocked", "passed over", "too few", "labelled")
_NOTHING_HAPPENED = ("harmless", "unmatched")
"""Of an event that is both, the second is told."""
_MOST_GATHERED = 3
"""Of a run of matches that join episodes. One step stands for the rest, with their number as its detail."""
_OF_A_MATCH = ("matched", "silenced", "passed over", "opened", "gathered")
_ENDING_A_RUN = ("opened", "matched", "dropped")


class Timeline:
    def __init__(self, rerun: Rerun, version: Version, keys: frozenset[Key] | None, start: int) -> None:
        self.has_events = False
        """Whether anything happened to the key, before `start` too."""
        self.dropped = 0
        """How many of the earliest steps did not fit."""
        self.alike = 0
        """How many steps were left out for being like those before them."""
        self._rerun, self._keys, self._start = rerun, keys, start
        self._operators = rerun.engine.of_version[version.id]
        self._places = {node: place for node, place in self._operators.items() if isinstance(place, Place)}
        self._steps: deque[Step] = deque(maxlen=MOST_STEPS)
        self._moment: tuple[int, int] | None = None
        self._counts: Counter[tuple[str, str]] = Counter()
        self._tracks: dict[str, object] = {}
        self._runs: dict[Key, tuple[int, Step]] = {}
        """The length of each key's run, and its last step."""
        self._held: defaultdict[tuple[str, Key], dict[object, Token]] = defaultdict(dict)
        """For each place and key, the tokens whose end has not been told."""
        self.located: set[int] = set()
        """The ids of the key's events that were looked for in zones."""
        self._until = _select_of_until(rerun.engine.graph, version.final)
        self._not_ending: Step | None = None
        """An event's failure to end episodes. It goes without saying if the event is then gathered."""

    def add(self, step: Step) -> None:
        if step.what == "grouped" or step.node not in self._operators or not self._is_ours(step):
            return
        self.has_events = True
        place = self._places.get(step.node)
        if step.what in ("tracked", "skipped", "failed") and step.events:
            self.located.add(step.events[0].id)
        if place and step.what == "harmless":  # A blocker empties the place, and says nothing of what had expired.
            for token in list(self._held[step.node, step.key].values()):
                if place.end_of_use(token) < step.time:
                    self._expire(place, step.key, token)
        if place and (step.what in ("expired", "replaced") or (step.what == "blocked" and place.length_of)):
            now = FOREVER + 1 if step.what == "expired" else step.time
            for token in step.events:
                if place.end_of_use(token) < now:
                    self._expire(place, step.key, token)
            step = step._replace(events=tuple(token for token in step.events if place.end_of_use(token) >= now))
            if not step.events:
                return
        self._follow_held(step)
        if step.time < self._start:
            return
        if step.what in _ENDING_A_RUN:
            self._end_run(step.key)
        if step.what in ("opened", "gathered") and self._not_ending and self._not_ending.events[0] in step.events:
            self._not_ending = None
        if step.what == "failed" and step.node == self._until:
            self._tell_not_ending()
            self._not_ending = step
        elif not self._repeats(step):
            self._keep(step)

    def finish(self) -> list[Step]:
        """The steps in order of time, and then what is still held or waited for."""
        self._tell_not_ending()
        for key in list(self._runs):
            self._end_run(key)
        left = sorted(self._left_over(), key=lambda step: step.what == "open")
        told = {token.seq for s in self._steps if s.what not in _NOTHING_HAPPENED for token in tokens_of(s)}
        steps = [step for step in self._steps if step.what not in _NOTHING_HAPPENED or step.events[0].seq not in told]
        once = {step.events[0].seq: step for what in _NOTHING_HAPPENED for step in steps if step.what == what}
        steps = [s for s in steps if s.what not in _NOTHING_HAPPENED or once[s.events[0].seq] is s]
        steps = list(self._without_own_blocking(steps))
        steps.sort(key=lambda step: step.what == "expired")
        return sorted(steps, key=attrgetter("time")) + left[-MOST_STEPS:]

    def _without_own_blocking(self, steps: list[Step]) -> Iterator[Step]:
        """In `NEXT(A a, B b)`, the B that completes a match also closes the A for any later B. That is no failure."""
        matches: defaultdict[int, set[int]] = defaultdict(set)
        for number, step in enumerate(steps):
            if step.what in _OF_A_MATCH:
                for token in step.events:
                    matches[token.seq].add(number)
        for step in steps:
            if step.what != "blocked" or step.node not in self._places:
                yield step
            elif others := tuple(t for t in step.events if matches[t.seq].isdisjoint(matches[step.detail.seq])):
                yield step._replace(events=others)

    def _keep(self, step: Step) -> None:
        self.dropped += len(self._steps) == MOST_STEPS
        self._steps.append(step)

    def _is_ours(self, step: Step) -> bool:
        if self._keys is None or step.key is not None:
            return self._keys is None or step.key in self._keys
        # A zone relation does not know the key. The select after it can tell it.
        locate = self._operators[step.node]
        for select in self._operators.values():
            if isinstance(select, Select) and locate.kind == "locate" and locate in select.source.inputs:
                return select.key_of(step.events[0]) in self._keys
        return False

    def _repeats(self, step: Step) -> bool:
        if step.what == "tracked":  # Only where a track changes its zones.
            before, self._tracks[step.node] = self._tracks.get(step.node), step.detail
            return bool(before == step.detail)
        if step.what == "gathered":
            length = self._runs.get(step.key, (0,))[0] + 1
            self._runs[step.key] = length, step
            return length > _MOST_GATHERED
        if step.what not in _REPETITIVE:
            return False
        if self._moment != (moment := (step.time, self._rerun.engine.moment.seq)):
            self._moment, self._counts = moment, Counter()
        self._counts[step.what, step.node] += 1
        repeats = self._counts[step.what, step.node] > _MOST_ALIKE
        self.alike += repeats
        return repeats

    def _tell_not_ending(self) -> None:
        if self._not_ending:
            self._keep(self._not_ending)

    def _end_run(self, key: Key) -> None:
        length, last = self._runs.pop(key, (0, None))
        if last and length > _MOST_GATHERED:
            self._keep(last._replace(detail=length - _MOST_GATHERED))

    def _follow_held(self, step: Step) -> None:
        if step.what == "held":
            self._held[step.node, step.key][_identity(step.events[0])] = step.events[0]
        elif step.what in ("blocked", "replaced", "consumed"):
            for node in self._places if step.what == "consumed" else self._places.keys() & {step.node}:
                for token in step.events:
                    self._held[node, step.key].pop(_identity(token), None)

    def _expire(self, place: Place, key: Key, token: Token) -> None:
        """The engine evicts when it suits it. The timeline tells when the token's use ended."""
        if self._held[place.node, key].pop(_identity(token), None) is None:
            return
        if self._start <= (time := place.end_of_use(token)) < FOREVER and time >= token.time:
            self._keep(Step(time, None, "expired", place.node, (token,)))

    def _left_over(self) -> Iterator[Step]:
        for partition in (partition for family in self._rerun.engine.families for partition in family.partitions()):
            for holder in filter(partition.__contains__, self._operators.values()):
                yield from filter(self._is_ours, holder.steps_left(partition, self._rerun.clock))
                if self._keys is None or partition.key in self._keys:
                    for saved in holder.save(partition):
                        yield from self._still_held(holder, partition.key, saved)

    def _still_held(self, holder: Operator, key: Key, saved: Saved) -> Iterator[Step]:
        clock = self._rerun.clock
        if isinstance(holder, Place):
            for token in saved.tokens:
                if (end := holder.end_of_use(token)) <= clock:
                    self._expire(holder, key, token)
                else:
                    yield Step(clock, key, "holding", holder.node, (token,), end)
        dues = {due for waiter in self._operators.values() for due in saved.deadlines.get(waiter, ()) if due > clock}
        yield from (Step(clock, key, "waiting", holder.node, (), due) for due in sorted(dues))


def _select_of_until(graph: Graph, final: str) -> str | None:
    """The transition that tests the events of UNTIL, unless the pattern takes its events too."""
    if not graph.nodes[final].spec.get("ending"):
        return None
    place = graph.inputs[final][-1].place
    takers = (arc.transition for arc in graph.net.arcs if arc.place == place and arc.kind != "out")
    return graph.makers[place] if set(takers) == {final} else None


def _identity(token: Token) -> object:
    """An event has a token for each zone that it is in, and a place may hold a copy of it."""
    return token.seq, token.zone and token.zone.id


def tokens_of(step: Step) -> tuple[Token, ...]:
    """Its events, and the one that blocked or replaced them."""
    return (*step.events, step.detail) if isinstance(step.detail, Token) else step.events
