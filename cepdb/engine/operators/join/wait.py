"""The join of a branch that ends with `!X FOR d`.

Each last event waits for its deadlines, and its matches are searched for then, when it is known what has been blocked,
replaced or consumed. The earlier events must be held until that time.

If `d` names an earlier member, the matches are also searched for beforehand, to learn their deadlines: when the last
event comes, and again whenever a policy consumes events that its groups may hold.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from cepdb.engine.expressions.evaluator import Value
from cepdb.engine.model.tokens import NOTHING, Binding, Token, by_time
from cepdb.engine.model.values import FOREVER, deadline_after, duration
from cepdb.engine.model.windows import Window
from cepdb.engine.operator import Builder, Operator, Reach, Saved
from cepdb.engine.operators.join.join import Join
from cepdb.engine.operators.join.search import Scope
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.canonical import slots_in
from cepdb.net.graph import Graph
from cepdb.net.specs import AbsenceSpec, WaitSpec

_Waiting = dict[tuple[int, int], Token]
"""Its state: last events by their `seq` and a deadline."""


class Wait(Join):
    holds = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: WaitSpec = node.spec
        self._last = next(slot for slot in range(self.size) if not self._planner.later(slot))
        evaluator = build.evaluator(spec["timezone"])
        lasts, last, time = evaluator.value(spec["lasts"]), self._last, evaluator.time
        self._length: Value = lambda binding: deadline_after(binding[last].time, lasts(binding), time)
        self._counted_length = evaluator.counted_length(spec["lasts"], self._length)
        self._needs_match = bool(slots_in(spec["lasts"]) - {self._last})
        self.regroups = _regroups(spec)
        self._loses_events = False

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        reach = super().reach_of(node, graph)
        return reach._replace(is_unbounded=True) if _fixed_length(node.spec) is None else reach

    @classmethod
    def window_of(cls, spec: WaitSpec) -> int:  # type: ignore[override]
        # A match can take events from the groups of a last event that is a whole span before its own.
        span = _span(spec) * (2 if _regroups(spec) else 1)
        return min(FOREVER, span + (_fixed_length(spec) or 0))

    def hold_inputs(self) -> None:
        spec: WaitSpec = self.spec  # type: ignore[assignment]
        length = _fixed_length(spec)
        after_last = {position for gap in spec["absences"] if not gap["before"] for position in _inputs(gap)}
        after_last |= {slot for slot in range(self.size) if not self._planner.later(slot)}
        for position, place in enumerate(self.places):
            before = 0 if position in after_last else _span(spec)
            if length is None:
                place.hold_while(self._oldest_waiting, before)
            else:
                place.hold_for(min(FOREVER, before + length))

    def connect(self) -> None:
        first_will_do = self._first_will_do(self._last) and not self._needs_match
        self._search = self._planner.plan(self._last, first_will_do, None, partial(self._found, first_will_do))
        place = self.places[self._last]
        place.after_holding.append(self._begin)
        if not self._needs_match and place.slots == 1:
            place.length_of = lambda last: self._length([*[NOTHING] * self._last, last])

    def expect_losses_to(self, joins: Sequence[Join]) -> None:
        """A last event with no match yet may get one when a group shrinks, so hold it while some join can do that."""
        self._loses_events = True
        for join in joins:
            pin = join._oldest_waiting if isinstance(join, Wait) else self._oldest_waiting
            for place in self.places:
                place.hold_while(pin, min(FOREVER, join.window_of(join.spec) + 2 * self._window.span))

    def regroup(self, partition: Partition, consumed: Sequence[Token]) -> None:
        """Work out anew the deadlines of the last events whose groups may have held some consumed events."""
        for last in partition.get(self.places[self._last], ()):
            if last.seq > consumed[0].seq and last.time - consumed[-1].time <= self._window.span:
                self._begin(partition, last)

    def count(self, partition: Partition) -> int:
        return len(partition[self])

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        return int(min(due for _, due in partition[self]))

    def save(self, partition: Partition) -> Iterator[Saved]:
        dues = [due for _, due in partition[self]]
        yield Saved(list(partition[self].values()), dues, FOREVER, deadlines={self: sorted({*self._open(partition)})})

    def load(self, partition: Partition, saved: Saved) -> None:
        for last, due in zip(saved.tokens, saved.data, strict=True):
            self._wait_until(partition, last, due)

    def _begin(self, partition: Partition, last: Token) -> None:
        alone = [last if slot == self._last else NOTHING for slot in range(self.size)]
        if self._window.window is None or self._window.around(last.time):
            for due in {*map(self._due, self._matches(partition, last) if self._needs_match else [alone])}:
                self._wait_until(partition, last, due)

    def _wait_until(self, partition: Partition, last: Token, due: int | None) -> None:
        if due is None or (last.seq, due) in (waiting := partition.setdefault(self, _Waiting())):
            return
        waiting[last.seq, due] = last
        for rank in self._ranks:
            self.moment.timers.add(self, due, rank, last.seq, self._end, (partition, last.seq, rank))

    def _end(self, subject: tuple[Partition, int, int]) -> None:
        (partition, seq, rank), now = subject, self.moment.time
        waiting = partition.get(self, {})
        if (seq, now) not in waiting:
            return
        last = self.places[self._last].token_of(partition, seq)
        if last and not self.keyspace.admit_deadline(partition):
            return
        if last and now >= self.deciding_from:
            self.moment.event = last
            found = self._matches(partition, last)
            if self._needs_match:
                found = [binding for binding in found if self._due(binding, is_new=False) == now]
            self._offer(partition, found, rank)
        if rank != self._ranks[-1]:
            return
        del waiting[seq, now]
        self.keyspace.touch(partition)
        if not waiting:
            partition.pop(self, None)

    def _matches(self, partition: Partition, last: Token) -> list[Binding]:
        around = self._window.around(last.time)
        return self._run(self._search, self._last, last, Scope(partition, around[0], self._budget)) if around else []

    def _due(self, binding: Binding, is_new: bool = True) -> int | None:
        if (length := (self._counted_length if is_new else self._length)(binding)) is None:
            return None
        due: int = binding[self._last].time + length
        return max(due, self.moment.time) if self._loses_events else due

    def _open(self, partition: Partition) -> Iterator[int]:
        """The deadlines of the last events that nothing has blocked."""
        return (due for seq, due in partition[self] if self.places[self._last].token_of(partition, seq))

    def _oldest_waiting(self, partition: Partition) -> int:
        return min(map(by_time, partition[self].values())) if self in partition else FOREVER


def _fixed_length(spec: WaitSpec) -> int | None:
    op, value, *_ = spec["lasts"]
    return (duration(value) or 0) if op == "const" else None


def _regroups(spec: WaitSpec) -> bool:
    """Whether it has a group, and a length that names an earlier member."""
    last = {member["slot"] for member in spec["members"]} - {earlier for earlier, _ in spec["order"]}
    return bool(slots_in(spec["lasts"]) - last) and any(member["repeat"] for member in spec["members"])


def _span(spec: WaitSpec) -> int:
    """How long before its last event a match may begin, or be blocked."""
    return Window(spec).span if spec["members"][1:] or any(gap["before"] for gap in spec["absences"]) else 0


def _inputs(absence: AbsenceSpec) -> Iterator[int]:
    for blocker in absence["blockers"]:
        yield from (member["input"] for member in blocker["members"])
        yield from (position for inner in blocker["absences"] for position in _inputs(inner))
