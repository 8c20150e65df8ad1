"""The transition of a pattern that is only `!X`: it reports when X has not happened."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cepdb.engine.choose import Candidate, Chooser, Decision, newest
from cepdb.engine.firing import Firing, Holder
from cepdb.engine.join import Join
from cepdb.engine.marking import Keyspace, Partition
from cepdb.engine.tokens import NOTHING, Token
from cepdb.engine.values import FOREVER
from cepdb.engine.versions import View
from cepdb.engine.windows import Clauses
from cepdb.net import Json


@dataclass(eq=False, slots=True)
class _Waiting:
    since: int
    due: int
    """FOREVER once there is nothing more to report."""
    last: Candidate | None = None
    """The last match of X."""
    timer: int = FOREVER


class Silence(Chooser, Holder):
    def __init__(
        self, place: str, view: View, spec: Json, joins: list[Join], firing: Firing, keyspace: Keyspace
    ) -> None:
        super().__init__(place, view, joins, firing)
        self.clauses = Clauses(spec)
        self.keyspace = keyspace
        self.keyed = keyspace.name != ""
        self.reach = min(FOREVER, 2 * self.clauses.span)
        self._defined = view.mark.clock if view.since is None or view.since < 0 else view.since
        self._by_window = spec["within"] is None
        self.remembers = self._by_window or not self.keyed

    def begin(self, earliest: int | None, not_before: int = -FOREVER) -> None:
        """Without PER, the first silence counts from the rule's definition, else from the earliest event."""
        start = earliest if self._defined is None else self._defined
        if self.keyed or start is None or (self.keyspace.owns and not self.keyspace.owns(())):
            return
        partition = self.keyspace.setdefault((), Partition(self.keyspace, (), start, -FOREVER))
        if partition.seen == FOREVER or self.keyspace.family.arrears.spoiled:
            if start < partition.first:
                self.keyspace.family.arrears.spoil(partition, start)
        elif self not in partition:
            partition.first = min(partition.first, start)
            self._wait_from(partition, max(start, not_before) if self._by_window else start)
        elif start < partition.first:
            self.keyspace.family.arrears.spoil(partition, start)

    def expire(self, partition: Partition, subject: Any, due: int) -> None:
        waiting = partition.get(self)
        if waiting is not subject or waiting.timer != due:
            return
        waiting.timer = FOREVER
        if waiting.due > due:  # One timer serves all of a key's matches, by waiting again.
            self._arm(partition, waiting)
            return
        if not self._admit(partition, due):
            return
        last = waiting.last
        if due >= self.deciding_from and not (self._by_window and last):
            events = last.events if last else []
            self.firing.zones.event = events[-1] if events else Token(due, FOREVER, FOREVER, {}, None)
            self._report(
                partition, Decision(events, [last] if last else [], [], events[0].time if last else waiting.since)
            )
        if self._by_window:
            self._wait_from(partition, due + 1)
        elif self.keyed:
            del partition[self]
        else:
            partition[self] = _Waiting(due, FOREVER)

    def dump(self, partition: Partition) -> tuple[Sequence[Token], list[int]]:
        waiting = partition[self]
        last = waiting.last or Candidate([], [])
        tokens, shapes = [], []
        for join, binding in last.bindings:
            bound = [token for token in binding[: join.width_without_blockers] if token is not NOTHING]
            shapes.append([join.node, len(bound)])
            tokens += [token.copy() for token in bound]
        tokens = tokens or [Token(waiting.since, 0, 0, {}, None)]
        tokens[0].note = [waiting.since, waiting.due, shapes]
        return tokens, [] if waiting.due == FOREVER else [waiting.due]

    def load(self, partition: Partition, tokens: list[Token]) -> None:
        since, due, shapes = tokens[0].note
        joins = {join.node: join for join in self.joins}
        bindings = []
        for node, size in shapes:
            bindings.append((joins[node], tokens[:size]))
            tokens = tokens[size:]
        last = Candidate(bindings[0][0].events(bindings[0][1]), bindings) if bindings else None
        partition[self] = _Waiting(since, due, last)
        self._arm(partition, partition[self])

    def _choose(self, partition: Partition, oldest_first: list[Candidate]) -> None:
        now, waiting = self.firing.time, partition.get(self)
        if self.firing.trace:
            self.firing.note("heard", self, partition.key, newest(oldest_first).events)
        if self._by_window:
            if waiting and waiting.since <= now:
                waiting.last = newest(oldest_first)
            return
        if waiting is None:
            waiting = partition[self] = _Waiting(now, FOREVER)
        waiting.since, waiting.due, waiting.last = now, self._end_of_silence(now), newest(oldest_first)
        self._arm(partition, waiting)

    def _wait_from(self, partition: Partition, start: int) -> None:
        if self._by_window:
            partition[self] = _Waiting(*(self.clauses.next_window(start) or (start, FOREVER)))
        else:
            partition[self] = _Waiting(start, self._end_of_silence(start))
        partition.changed = True
        self._arm(partition, partition[self])

    def _end_of_silence(self, start: int) -> int:
        """Beside a daily window, a silence counts only if it lies wholly in one."""
        around, end = self.clauses.around(start), start + self.clauses.within
        return end if around and around[1] == end else FOREVER

    def _arm(self, partition: Partition, waiting: _Waiting) -> None:
        if waiting.due < waiting.timer:
            waiting.timer = waiting.due
            seq = waiting.last.events[0].seq if waiting.last else 0
            self.firing.wait(waiting.due, self, seq, partition, waiting)
