"""The transition behind PATTERN. It takes a rule's matches as rows, and decides each key's starts in order.

For `PATTERN (a b+)`, where `c` is a row that is neither:

    rows      a  b  b  c  a  b
    starts    ●────────┘  ●─────▶    the first is decided by c, and the second still waits

A `Search` knows what the attempt from each start has come to. This module adds time and order: GAP, WITHIN and SKIP.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from cepdb.engine.model.faults import blame
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import NOTHING, Token, by_seq, copy
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Bequest, Builder, Operator, Reach, Saved
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.join.join import Candidate, Join
from cepdb.engine.operators.join.meter import UNMETERED, Meter
from cepdb.engine.operators.join.search import TooMuchWorkError
from cepdb.engine.operators.pattern.automaton import Automaton
from cepdb.engine.operators.pattern.definitions import Definitions
from cepdb.engine.operators.pattern.handover import Untried, bequest, recognizer
from cepdb.engine.operators.pattern.scan import Scan
from cepdb.engine.operators.pattern.search import Labels, Matcher, Search, Waits
from cepdb.engine.operators.pattern.table import Table
from cepdb.engine.operators.pattern.trials import Trials
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import RecognizeSpec

Take = Callable[[Partition, list[Token], int, Labels], None]
"""Takes a match: its key's rows, the index of its first row among them, and its labels."""

_ROWS_A_PIECE = 20_000
_SPARE_ROWS = 8
"""Rows that are no longer needed are let go together, once they outnumber the others by this many."""
_STEPS_AHEAD = 1000
"""What a save may spend on finding a withheld match, beyond a few steps for each row."""
_ADVICE = "Shorten WITHIN, lower the pattern's counts, or let DEFINE read only the row being tried and PREV of it."


class Undecided(NamedTuple):
    """A match that would be reported if the key had no more rows."""

    rows: list[Token]
    is_withheld: bool
    """Whether no later row can change it, so that it waits only for an earlier start."""


class Recognize(Operator):
    """Its state is a key's `Search`. That follows from the rows and their masks, so only those are saved."""

    holds = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: RecognizeSpec = node.spec
        self.keyspace, self._rank = build.keyspace(node), build.rank(node)
        self.takers: list[Take] = []
        self._skip, self._skip_label, self._depth = spec["skip"], spec["skip_label"], spec["depth"]
        self._within = FOREVER if spec["within"] is None else spec["within"]
        self._is_timed = spec["gap"] is not None or spec["within"] is not None
        definitions = Definitions(spec, build.evaluator(spec["timezone"]))
        self._matcher = matcher = Matcher(spec, Automaton(spec["term"]), definitions)
        self._mask, self._lookback, self._has_end = definitions.mask, matcher.lookback, matcher.automaton.has_end
        self._new_search: Callable[[list[Token]], Search] = (
            partial(Scan, Table(matcher)) if definitions.are_plain else partial(Trials, matcher, self.moment)
        )
        self._kind = Scan if definitions.are_plain else Trials
        self._transition = node
        self._takes_over_at = -FOREVER
        """Until then it matches nothing, if it goes on from a different PATTERN."""
        self._keeps_rows = False
        """Whether it meanwhile keeps each key's latest rows, since it looks further back than that one."""
        self._is_catching_up = False
        self._meter: Meter = self.moment.meters.setdefault(build.version.id, Meter(self.moment))
        self._is_stopped = False
        self._loading: dict[Key, list[tuple[Token, int]]] = {}
        self._traced_key: Key = ()
        matcher.charge, matcher.tell = self._charge, self._tell_tried if self._trace else None
        self._take_row = build.traced(self.take_row, self._note_key)
        build.inputs(node)[0].receivers.append(self)

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        """Where one match ends decides where the next may start, and so on without end."""
        return Reach(is_unbounded=True)

    # Running

    def lone_reaction(self, join: Join) -> Reaction:
        return self._take_row

    def receive(
        self,
        partition: Partition,
        candidates: list[Candidate],
        events: list[Token],
        spent: Sequence[Token],
        started: int,
    ) -> None:
        self._take_row(partition, events[0])

    def take_row(self, partition: Partition, row: Token) -> None:
        if self._is_stopped:
            return
        search: Search | None = partition.get(self)
        if search is None or type(search) is not self._kind:
            if self.moment.time <= self._takes_over_at:
                self._keep(partition, row)
                return
            if search is not None:
                self._catch_up(partition, search, row.time - 1)
                self.take_row(partition, row)
                return
            search = partition[self] = self._new_search([])
        try:
            if self._has_end:  # A start that WITHIN has left waiting for `$` has its answer, and cannot take this row.
                self._decide(partition, search, row.time - 1, Waits.END)
            rows = search.rows
            rows.append(row)
            if search.step(self._mask(rows)):
                self._decide(partition, search)
            if self._is_timed:
                self._wait(partition, search)
        except TooMuchWorkError:
            del partition[self]
        except Exception as error:
            blame(error, self.versions)
            raise
        else:
            if (passed := search.head - search.base) == len(rows) or 2 * passed >= len(rows) + _SPARE_ROWS:
                self._let_go(partition, search, _SPARE_ROWS)

    def _decide(
        self,
        partition: Partition,
        search: Search,
        passed: int = -FOREVER,
        answered: Waits = Waits.ROW,
        is_over: bool = False,
    ) -> None:
        """Decide the starts in order, up to one that has to wait.

        No row is left to come for the starts whose WITHIN ends by `passed`. That decides those which wait for a row,
        and with `answered` those which wait for `$` too. With `is_over`, GAP has ended the sequence.
        """
        rows, base, oldest = search.rows, search.base, search.head
        end, room = base + len(rows), len(rows) + self.moment.limits.steps
        while (start := search.head) < end:
            waits = search.waits(start)
            if waits is not Waits.NOTHING and not is_over:
                is_expired = rows[start - base].time + self._within <= passed
                if not (is_expired and waits in (Waits.ROW, answered)):
                    return
            labels = search.labels(start, is_over)
            search.head = start + self._skipped(labels)
            if not labels:
                continue
            if (room := room - len(labels)) < 0:
                self._stop(
                    f"stopped: the matches of one moment had more than {self.moment.limits.steps:,} rows (the setting "
                    "max_rule_steps). Add WITHIN, or SKIP PAST LAST ROW so that they do not overlap."
                )
            if self._trace and start > oldest and waits is Waits.NOTHING:
                self._tell_withheld(search, start, len(labels), oldest)
            for take in self.takers:
                take(partition, rows, start - base, labels)

    def _skipped(self, labels: Labels) -> int:
        """How many rows after a start the next one is."""
        if self._skip == "past":
            return len(labels) or 1
        if self._skip_label not in labels:
            return 1
        if self._skip == "first":
            return labels.index(self._skip_label) or 1
        return len(labels) - 1 - labels[::-1].index(self._skip_label) or 1

    def _wait(self, partition: Partition, search: Search) -> None:
        """A later start's deadline is never before the head's, so one timer serves a key."""
        due, seq, rows, index = FOREVER, 0, search.rows, search.head - search.base
        if index < len(rows):
            first = rows[index]
            due, seq = min(FOREVER, rows[-1].time + self._matcher.gap), first.seq
            if first.time + self._within < due and not (self._has_end and search.waits(search.head) is Waits.END):
                due = first.time + self._within
        search.due = due
        if not self._is_catching_up:
            self.moment.timers.reset(self, partition.key, due, self._rank, seq, self._expire)

    def _expire(self, key: Key) -> None:
        partition, now = self.keyspace.get(key), self.moment.time
        search: Search | None = partition.get(self) if partition else None
        if partition is None or search is None or search.due != now or self._is_stopped:
            return
        if not self.keyspace.admit_deadline(partition):
            return
        self.moment.event, self._traced_key = search.rows[-1], key
        if type(search) is Untried:
            self._catch_up(partition, search, now)
        else:
            self._meet_deadline(partition, search)

    def _meet_deadline(self, partition: Partition, search: Search) -> None:
        try:
            self._decide(partition, search, search.due, is_over=search.due - search.rows[-1].time >= self._matcher.gap)
            self._wait(partition, search)
        except TooMuchWorkError:
            del partition[self]
        else:
            self._let_go(partition, search, _SPARE_ROWS)

    def _let_go(self, partition: Partition, search: Search, spare: int | None = None) -> None:
        """Of the rows that are not needed. Moving the others up for each one would take quadratic time."""
        unneeded = search.head - search.base - self._lookback
        needed = len(search.rows) - unneeded
        if not needed:
            del partition[self]
        elif spare is None or unneeded >= needed + spare:
            search.let_go(unneeded)

    def _charge(self, steps: int, cause: Token) -> None:
        if steps > UNMETERED or self._meter.recent:
            present, self.moment.event = self.moment.event, cause
            reason = self._meter.charge(steps, self.versions, _ADVICE)
            self.moment.event = present
            if reason is not None:
                self._stop(reason)

    def _stop(self, reason: str) -> None:
        self._is_stopped = True
        self.moment.stop((version.id for version in self.versions), reason)
        raise TooMuchWorkError

    # Changing the rule

    def succeed(self, graph: Graph, final: str, time: int) -> Bequest | None:
        if left := bequest(graph, recognizer(graph, final), self._transition):
            self._takes_over_at, self._keeps_rows = time, not left.is_enough
        return left

    def _keep(self, partition: Partition, row: Token) -> None:
        """As many as another PATTERN may leave undecided, whether or not that has had this one yet."""
        if self._keeps_rows:
            others = (s for s in partition.values() if isinstance(s, Search))
            most = max((s.end - s.head for s in others if type(s) is not Untried or s.due < FOREVER), default=0)
            kept = partition.setdefault(self, Untried(self._lookback, []))
            kept.rows.append(row)
            kept.step(0)
            kept.head = max(kept.head, kept.end - most - 1)
            self._let_go(partition, kept, _SPARE_ROWS)

    def take_over(self, source: Operator, keys: Collection[Key], time: int) -> None:
        """From a different PATTERN it takes the rows alone, and tries them in the next instant."""
        if time != self._takes_over_at:
            super().take_over(source, keys, time)
            return
        now = max(time, self.moment.time)
        for partition in map(self.keyspace.get, keys):
            if partition is None or not (self in partition or source in partition):
                continue
            own, given = partition.pop(self, None), partition.get(source)
            # Both end with the same row. They are not mixed, since different runs may have numbered them.
            held = [given.rows if given else [], own.rows if type(own) is Untried else []]
            rows = max(([copy(row) for row in some if row is not NOTHING] for some in held), key=len)
            untried = Untried.of(self._lookback, rows, given.end - given.head if given else 0)
            partition.raise_seen(time)
            self.keyspace.touch(partition, time)
            if untried.head < untried.end:
                untried.due = now + 1
            if untried.rows and rows:
                self._resume(partition, untried)

    def _catch_up(self, partition: Partition, untried: Search, passed: int) -> None:
        """Go through some rows, and the deadlines up to a time that has passed. What they decide is decided now."""

        def meet_deadlines(time: int) -> None:
            while (search := partition.get(self)) and search.due <= time:
                self._meet_deadline(partition, search)

        present, head = self.moment.event, untried.head - untried.base
        partition[self] = self._new_search(untried.rows[head - self._lookback : head])
        self._is_catching_up = True
        try:
            for row in untried.rows[head:]:
                meet_deadlines(row.time - 1)
                self.moment.event = row
                self.take_row(partition, row)
            meet_deadlines(passed)
        finally:
            self._is_catching_up, self.moment.event = False, present
        if search := partition.get(self):
            self._resume(partition, search)
            self._let_go(partition, search)

    def _resume(self, partition: Partition, search: Search) -> None:
        """Make it the key's state, and wait for its deadline."""
        partition[self] = search
        if search.due < FOREVER:
            seq = search.row(search.head).seq
            self.moment.timers.reset(self, partition.key, search.due, self._rank, seq, self._expire)

    # Between events

    def evict(self, partition: Partition, horizon: int) -> int | None:
        """Without PREV, a row that is held only for `^` says nothing more once GAP has passed."""
        search: Search = partition[self]
        needed_until = search.rows[-1].time + self._matcher.gap
        if search.head == search.end and not self._depth and needed_until < horizon < FOREVER:
            del partition[self]
            return needed_until
        self._let_go(partition, search)
        return None

    def count(self, partition: Partition) -> int:
        search: Search = partition[self]
        return search.end - search.head + self._lookback

    def save(self, partition: Partition) -> Iterator[Saved]:
        """The rows before the head have no mask."""
        search: Search = partition[self]
        head = search.head - search.base
        before = [row for row in search.rows[head - self._lookback : head] if row is not NOTHING]
        rows, masks = before + search.rows[head:], [-1] * len(before) + search.masks[head:]
        data = {"rows": len(rows), "due": search.due}
        if type(search) is Untried:
            data["untried"] = True
        deadlines: dict[Operator, list[int]] = {self: [search.due]} if search.due < FOREVER else {}
        for start in range(0, len(rows), _ROWS_A_PIECE):
            piece = slice(start, start + _ROWS_A_PIECE)
            yield Saved(rows[piece], data | {"masks": masks[piece]}, FOREVER, deadlines=deadlines)

    def load(self, partition: Partition, saved: Saved) -> None:
        """The search is made again once all its pieces are there. No start was decided, so none is now.

        The head's attempt was charged for as its rows came, and is not again.
        """
        loaded = self._loading.setdefault(partition.key, [])
        loaded += zip(saved.tokens, saved.data["masks"], strict=True)
        if len(loaded) < saved.data["rows"]:
            return
        del self._loading[partition.key]
        loaded.sort(key=lambda pair: by_seq(pair[0]))
        before = [row for row, mask in loaded if mask < 0]
        search = Untried(self._lookback, before) if "untried" in saved.data else self._new_search(before)
        with self._unobserved(FOREVER):
            for row, mask in loaded:
                if mask >= 0:
                    search.rows.append(row)
                    search.step(mask)
            if search.head < search.end:
                search.waits(search.head)
        search.due = saved.data["due"]
        self._resume(partition, search)

    def undecided(self, partition: Partition, only_stuck: bool = False) -> Sequence[int]:
        """Under WITHIN the wait has an end, so nobody need be warned of it."""
        search: Search = partition[self]
        if only_stuck and (self._within < FOREVER or search.end - search.head < 2):
            return ()
        steps = _STEPS_AHEAD + 4 * (search.end - search.head) if only_stuck else self.moment.limits.steps
        matches = self._look_ahead(partition, steps)
        return [match.rows[-1].time for match in matches if match.is_withheld or not only_stuck]

    def _look_ahead(self, partition: Partition, steps: int) -> list[Undecided]:
        """The undecided matches that can be found in some steps. It decides nothing."""
        search: Search = partition[self].ahead()
        start, found = search.head, []
        with self._unobserved(steps), suppress(TooMuchWorkError):
            while start < search.end and steps > 0:
                labels = search.labels(start, is_over=True)
                if labels:
                    found.append(Undecided(search.rows_from(start, len(labels)), search.waits(start) is Waits.NOTHING))
                steps -= search.cost(start) + len(labels)
                start += self._skipped(labels)
        return found

    @contextmanager
    def _unobserved(self, most_steps: int) -> Iterator[None]:
        """For work that is no part of detection. It is not traced, and cannot stop the rule."""

        def charge(steps: int, cause: Token) -> None:
            nonlocal most_steps
            self.moment.limits.attend()
            if (most_steps := most_steps - steps) < 0:
                raise TooMuchWorkError

        matcher, present = self._matcher, self.moment.event
        observers = matcher.charge, matcher.tell
        matcher.charge, matcher.tell = charge, None
        try:
            yield
        finally:
            (matcher.charge, matcher.tell), self.moment.event = observers, present

    # Tracing

    def steps_left(self, partition: Partition, clock: int) -> Iterator[Step]:
        search: Search = partition[self]
        if search.head < search.end:
            first = search.row(search.head)
            yield Step(clock, partition.key, "attempting", self.node, (first,), search.end - search.head)
            for match in self._look_ahead(partition, self.moment.limits.steps):
                blocker = first if match.is_withheld else None
                yield Step(clock, partition.key, "undecided", self.node, tuple(match.rows), blocker)

    def _note_key(self, partition: Partition, row: Token) -> None:
        self._traced_key = partition.key

    def _tell_tried(self, row: Token, tried: int, taken: int, first: Token | None) -> None:
        if self._trace:
            events = (row,) if first is None or first is row else (first, row)
            self._trace(Step(row.time, self._traced_key, "labelled", self.node, events, (tried, taken)))

    def _tell_withheld(self, search: Search, start: int, length: int, oldest: int) -> None:
        """Unless it is the very row that decides the oldest start which has completed it."""
        last = search.row(search.last_asked(start))
        if self._trace and (last is not search.rows[-1] or last.time < self.moment.time):
            rows = tuple(search.rows_from(start, length))
            self._trace(Step(last.time, self._traced_key, "withheld", self.node, rows, search.row(oldest)))
