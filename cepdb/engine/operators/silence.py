"""The transition of a pattern that is only `!X`: it reports when X has not happened."""

from collections.abc import Iterator

from msgspec import Struct

from cepdb.engine.model.tokens import NOTHING, Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.windows import Window
from cepdb.engine.operator import Builder, Operator, Reach, Saved
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.decider import Decider, newest
from cepdb.engine.operators.join.join import Candidate, Join
from cepdb.engine.state.partition import WHOLE, Partition
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import TimeSpec


class _Waiting(Struct, eq=False, gc=False):
    since: int
    due: int
    """FOREVER once there is nothing more to report."""
    last: Candidate | None = None
    """The last match of X."""

    @property
    def seq(self) -> int:
        return self.last.events[0].seq if self.last else 0


class Silence(Decider):
    holds = begins = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: TimeSpec = node.spec
        view = build.version.view
        self._window = Window(spec)
        self._is_keyed = self.keyspace.name != WHOLE
        self._defined = view.mark.clock if view.since is None or view.since < 0 else view.since
        self.counts_from_earliest = not self._is_keyed and self._defined is None
        self._start = FOREVER
        """From when its first silence was counted."""
        self._by_window = spec["within"] is None
        self.absorbs = not self._by_window and spec["window"] is None

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        """Without PER it is waiting from the start, and so its state outlasts any window."""
        return Reach(is_unbounded=True) if graph.key(node.id) is None else Reach(Window(node.spec).span)

    def begin(self, earliest: int | None) -> None:
        """Without PER, the first silence counts from the rule's definition, else from the earliest event."""
        start = earliest if self._defined is None else self._defined
        if self._is_keyed or start is None or not self.keyspace.has(()):
            return
        partition = self.keyspace.setdefault((), Partition((), -FOREVER, -FOREVER))
        if self not in partition and partition.seen != FOREVER:
            if self._defined is None:  # An earlier event would move the start.
                partition.raise_seen(start - 1)
            self.keyspace.touch(partition, start)
            self._wait_from(partition, start)
        elif start < self._start:
            self.keyspace.on_late(partition, start)
        self._start = start  # It is later than before if the earliest event has been withdrawn.

    def lone_reactions(self, join: Join) -> list[Reaction]:
        """With one join, no event can be offered twice, and there is nothing to wait for."""
        if len(self.joins) > 1:
            return super().lone_reactions(join)
        return [lambda partition, token: self.choose(partition, [Candidate([token], [(join, [token])])])]

    def choose(self, partition: Partition, oldest_first: list[Candidate]) -> None:
        now, waiting = self.moment.time, partition.get(self)
        heard = newest(oldest_first) if len(oldest_first) > 1 else oldest_first[0]
        if self._trace:
            self.note("heard", partition.key, heard.events)
        if self._by_window:
            if waiting and waiting.since <= now:
                waiting.last = heard
            return
        if waiting is None:
            waiting = partition[self] = _Waiting(now, FOREVER)
        waiting.since, waiting.due, waiting.last = now, self._end_of_silence(now), heard
        self._arm(partition, waiting)

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        due: int = partition[self].due
        return due if self.absorbs and due < FOREVER else -FOREVER

    def save(self, partition: Partition) -> Iterator[Saved]:
        waiting = partition[self]
        tokens, shapes = [], []
        for join, binding in waiting.last.bindings if waiting.last else ():
            slots = [slot for slot in range(join.width_without_blockers) if binding[slot] is not NOTHING]
            shapes.append({"join": join.node, "slots": slots})
            tokens += [binding[slot] for slot in slots]
        data = {"since": waiting.since, "due": waiting.due, "bindings": shapes, "start": self._start}
        yield Saved(tokens, data, FOREVER, deadlines={self: [waiting.due]} if waiting.due < FOREVER else {})

    def load(self, partition: Partition, saved: Saved) -> None:
        self._start = saved.data["start"]
        joins, tokens, bindings = {join.node: join for join in self.joins}, iter(saved.tokens), []
        for shape in saved.data["bindings"]:
            node, slots = shape["join"], shape["slots"]
            width = joins[node].width_without_blockers
            bindings.append((joins[node], [next(tokens) if slot in slots else NOTHING for slot in range(width)]))
        last = Candidate(bindings[0][0].events(bindings[0][1]), bindings) if bindings else None
        partition[self] = _Waiting(saved.data["since"], saved.data["due"], last)
        self._arm(partition, partition[self])

    def _expire(self, key: Key) -> None:
        due, partition = self.moment.time, self.keyspace.get(key)
        waiting = partition.get(self) if partition else None
        if partition is None or waiting is None or waiting.due != due or not self.keyspace.admit_deadline(partition):
            return
        last = waiting.last
        if not (self._by_window and last):
            events = last.events if last else []
            self.moment.event = events[-1] if events else Token(due, FOREVER, FOREVER, {}, None)
            candidates, started = ([last], events[0].time) if last else ([], waiting.since)
            for receiver in self.receivers:
                receiver.receive(partition, candidates, events, (), started)
        if self._by_window:
            self._wait_from(partition, due + 1)
        elif self._is_keyed:
            del partition[self]
        else:
            partition[self] = _Waiting(due, FOREVER)

    def _wait_from(self, partition: Partition, start: int) -> None:
        if self._by_window:
            partition[self] = _Waiting(*(self._window.next_window(start) or (start, FOREVER)))
        else:
            partition[self] = _Waiting(start, self._end_of_silence(start))
        self._arm(partition, partition[self])

    def _end_of_silence(self, start: int) -> int:
        """Beside a daily window, a silence counts only if it lies wholly in one."""
        end = start + self._window.within
        if self._window.window is None:
            return end if end < FOREVER else FOREVER
        around = self._window.around(start)
        return end if around and around[1] == end else FOREVER

    def _arm(self, partition: Partition, waiting: _Waiting) -> None:
        self.moment.timers.reset(self, partition.key, waiting.due, self.rank, waiting.seq, self._expire)
