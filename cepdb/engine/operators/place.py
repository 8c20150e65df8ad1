"""The places that hold events, and the resets that close them.

A token is *closed* when a blocker follows it or, under RECENT, when a later event replaces it. From then on it can
join only a next ORDER member that had started by that moment, and it stays only while such a member is held.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from cepdb.engine.expressions.attributes import reader
from cepdb.engine.model.tokens import Token, by_seq, by_time, copy
from cepdb.engine.model.values import FOREVER, Key, Time, clock, exact_key, instant
from cepdb.engine.operator import Builder, Operator, Saved
from cepdb.engine.operators.arcs import Reaction, Turn
from cepdb.engine.operators.probes import probe_for
from cepdb.engine.operators.select import Select
from cepdb.engine.operators.source import Source, TypeSource
from cepdb.engine.state.partition import Partition
from cepdb.engine.state.shelf import SMALL, HashIndex, Shelf
from cepdb.net import Node
from cepdb.net.specs import LatestSpec, PlaceSpec, ResetSpec

_TOKENS_A_PIECE = 20_000
_BETWEEN_LOOKS = 32
"""A long shelf is looked over for expired tokens only each time that it has grown by this many."""

Wait = Callable[[Partition, Token, int], None]


class Place(Operator):
    is_windowed = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: PlaceSpec = node.spec
        self.select: Select = build.inputs(node)[0]
        self.keyspace = self.select.keyspace
        self.keep = -1
        self.private = bool(spec)
        """Whether its tokens are closed, consumed or marked."""
        self.changes_tokens = bool(spec.keys() - {"resets"})
        """Whether it must hold its own copies. It need not if blockers only ever empty it."""
        self.slots = 0
        """How many members and blockers of joins it fills."""
        self.length_of: Callable[[Token], int | None] | None = None
        """Where its tokens do nothing but wait out a FOR of their own, how long that is for one."""
        self.followers: list[Place] = []
        self.closers: list[Source] = [self.select.source] if "latest" in spec else []
        self.outlasts_report = False
        """Whether a follower may be made of the very report that closes a token, which must then not count."""
        self._pins: list[Callable[[Partition], int]] = []
        self._before_pins = 0
        self.waits: list[tuple[Operator, Callable[[Token], int | None], Wait]] = []
        """For each transition in which a token may have a deadline: when that is, and how to wait for it."""
        self.after_holding: list[Reaction] = []
        source = self.select.source
        is_stored = isinstance(source, TypeSource) and source.name not in build.depths
        self.source = source if is_stored and not (self.select.key or self.select.constants) else None
        """Its type's place, if its tokens are all stored events, whatever their key and constants."""
        self.most = spec.get("most", 0)
        self._latest = spec.get("latest")
        if self._latest:
            self._recent_key = _recent_key(self._latest, self.select.time)
            self._by_recent_key = partial(HashIndex, self._recent_key)
        self._hold = build.traced(self.hold, self._tell_held)
        for transition in build.graph.resets.get(node.id, ()):
            reset: Reset = build.operator(transition)
            reset.attach(self, build)
            self.inputs.append(reset)

    @property
    def can_linger(self) -> bool:
        """Whether a token that is held here may be of no use to some matches."""
        return bool(self.followers or self.outlasts_report or (self._latest and self._latest["spare"]))

    def hold_for(self, keep: int) -> None:
        self.holds, self.keep = True, max(self.keep, keep)

    def hold_while(self, pin: Callable[[Partition], int], before: int) -> None:
        """Hold the tokens from some time before the present, or before the time that a pin gives for their key."""
        self.hold_for(FOREVER)
        self._pins.append(pin)
        self._before_pins = max(self._before_pins, before)

    def connect(self) -> None:
        if self._latest:
            self.select.outgoing.add(Turn.REPLACE, self._replace, self)
        if self.holds:
            self.select.outgoing.add(Turn.HOLD, self._hold)

    def hold(self, partition: Partition, token: Token) -> None:
        if self.changes_tokens:
            token = copy(token)
        shelf = partition.get(self)
        if shelf is None:
            partition[self] = Shelf((token,))
        else:
            size = len(shelf)  # Evicting by halves keeps the cost even.
            if (size < _BETWEEN_LOOKS or not size % _BETWEEN_LOOKS) and shelf[size >> 1].time < token.time - self.keep:
                self._drop(partition, shelf, bisect_left(shelf, token.time - self.keep, key=by_time))
            elif self.most and size >= self.most:
                shelf.drop_first(1)
            shelf.append(token)
            if shelf.indexes:
                for index in shelf.indexes.values():
                    index.add(token)
        if self.waits:
            self._wait(partition, token)
        if self.after_holding:
            for react in self.after_holding:
                react(partition, token)

    def close(self, partition: Partition, tokens: list[Token], by: Token, why: str) -> None:
        shelf, lingers = partition[self], self.followers or self.outlasts_report
        for token in tokens:
            token.closed = by.seq
            if not (lingers and self._is_followed(partition, token)):
                shelf.discard(token)
        self.note(why, partition.key, tokens, by)
        if not shelf:
            del partition[self]
        elif lingers and len(shelf) > shelf.tidy_at:
            self._tidy(partition, shelf)

    def remove(self, partition: Partition, token: Token) -> None:
        shelf = partition[self]
        shelf.discard(token)
        if not shelf:
            del partition[self]

    def token_of(self, partition: Partition, seq: int) -> Token | None:
        """Its token for an event."""
        shelf: Shelf | None = partition.get(self)
        return shelf.get(seq) if shelf else None

    def evict(self, partition: Partition, horizon: int) -> int | None:
        shelf, keep = partition[self], self._before_pins if self._pins else self.keep
        needed_until: int | None = None
        if self._pins:
            horizon = min(horizon, *(pin(partition) for pin in self._pins))
        if shelf[0].time < horizon - keep:
            expired = bisect_left(shelf, horizon - keep, key=by_time)
            needed_until = shelf[expired - 1].time + keep
            self._drop(partition, shelf, expired)
        if not shelf:
            del partition[self]
        elif (self.followers or self.outlasts_report) and self._tidy(partition, shelf):
            needed_until = needed_until or -FOREVER
        return needed_until

    def count(self, partition: Partition) -> int:
        return len(partition[self])

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        if not self.waits:
            return FOREVER
        if len(shelf := partition[self]) > SMALL:  # Going through it for each event would cost more than feeding it.
            return -FOREVER
        dues = (deadline_of(held) for _, deadline_of, _ in self.waits for held in shelf)
        return min((due for due in dues if due is not None and due >= token.time), default=FOREVER)

    def save(self, partition: Partition) -> Iterator[Saved]:
        shelf, decided = partition[self], partition.decided()
        for start in range(0, len(shelf), _TOKENS_A_PIECE):
            tokens = shelf[start : start + _TOKENS_A_PIECE]
            dues: dict[Operator, list[int]] = {}
            for waiter, deadline_of, _ in self.waits:
                to_come = {due for due in map(deadline_of, tokens) if due is not None and due > decided}
                dues.setdefault(waiter, []).extend(to_come)
            yield Saved(tokens, deadlines=dues)

    def load(self, partition: Partition, saved: Saved) -> None:
        shelf = partition.setdefault(self, Shelf())
        shelf += saved.tokens
        shelf.sort(key=by_seq)  # The pieces may have been saved under several keys.
        if self.waits:
            for token in saved.tokens:
                self._wait(partition, token, after=partition.decided())

    def end_of_use(self, token: Token) -> int:
        """FOREVER if no time says so, and before the token's own time if it has no use."""
        if self.length_of:
            return token.time + (-1 if (length := self.length_of(token)) is None else length)
        return FOREVER if self.keep >= FOREVER // 2 else token.time + self.keep

    def _tell_held(self, partition: Partition, token: Token) -> None:
        length = self.length_of(token) if self.length_of else None
        if self.length_of and length is None:
            self.note("skipped", partition.key, [token], "the length of its FOR is NULL, or no number and no time")
        else:
            self.note("held", partition.key, [token], length)

    def _wait(self, partition: Partition, token: Token, after: int = -FOREVER) -> None:
        for _, deadline_of, wait in self.waits:
            if (due := deadline_of(token)) is not None and due > after:
                wait(partition, token, due)

    def _replace(self, partition: Partition, by: Token) -> None:
        shelf, key = partition[self], self._recent_key(by)
        replaced = []
        for token in shelf.find(self._by_recent_key, key):
            if token.closed == FOREVER and self._recent_key(token) == key:
                # As many later events as there are spare slots may yet turn out to be in its own match.
                if self._latest and len(token.rivals or ()) < self._latest["spare"]:
                    token.rivals = [*(token.rivals or ()), by.seq]
                else:
                    replaced.append(token)
        if replaced:
            self.close(partition, replaced, by, "replaced")

    def _is_followed(self, partition: Partition, token: Token) -> bool:
        # The closing event may itself be the follower, and be held only after this.
        if token.closed >= (self.moment.event.seq if self.outlasts_report else self.moment.seq):
            return True
        following = (partition[place].first_after(token.seq) for place in self.followers if place in partition)
        return any(first and (first.report or first.seq) <= token.closed for first in following)

    def _tidy(self, partition: Partition, shelf: Shelf) -> bool:
        useless = [token for token in shelf if token.closed != FOREVER and not self._is_followed(partition, token)]
        for token in useless:
            self.remove(partition, token)
        shelf.tidy_at = 2 * len(shelf) if len(shelf) > 4 else 0
        return bool(useless)

    def _drop(self, partition: Partition, shelf: Shelf, count: int) -> None:
        self.note("expired", partition.key, islice(shelf, count))
        shelf.drop_first(count, keep_indexes=not self.private)


class Reset(Operator):
    """Closes the tokens of a place that a blocker passes its tests against."""

    is_windowed = True
    closes_all = False
    """Whether every blocker empties the place."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self._spec: ResetSpec = node.spec
        self.blockers: Place = build.inputs(node)[0]

    def attach(self, place: Place, build: Builder) -> None:
        evaluator, tests = build.evaluator(self._spec["timezone"]), self._spec["tests"]
        outgoing = self.blockers.select.outgoing
        self._place = place
        place.closers.append(self.blockers.select.source)
        self._test = evaluator.test(tests)
        self._probe = probe_for(0, {1}, tests, place.select.key, evaluator)
        self._clear = build.traced(self._clear_all, self._tell_all)
        if build.trace:  # `why` drops this if the blocker goes on to do something.
            outgoing.add(Turn.BLOCK, lambda partition, blocker: place.note("harmless", partition.key, [blocker]))

    def connect(self) -> None:
        place, blockers = self._place, self.blockers.select.source
        self.closes_all = self._test is None and not (place.followers or place.outlasts_report)
        self.closes_all &= not (blockers.is_derived and blockers.shares_reports(place.select.source))
        place.changes_tokens |= not self.closes_all
        self.blockers.select.outgoing.add(Turn.BLOCK, self._clear if self.closes_all else self._close, self._place)

    def _clear_all(self, partition: Partition, blocker: Token) -> None:
        del partition[self._place]

    def _tell_all(self, partition: Partition, blocker: Token) -> None:
        if blocked := self._blocked(partition, blocker):
            self._place.note("blocked", partition.key, blocked, blocker)

    def _close(self, partition: Partition, blocker: Token) -> None:
        if blocked := self._blocked(partition, blocker):
            self._place.close(partition, blocked, blocker, "blocked")

    def _blocked(self, partition: Partition, blocker: Token) -> list[Token]:
        shelf, test, oldest = partition[self._place], self._test, blocker.time - self._place.keep
        report = blocker.report  # That may be the token itself, or have closed it only for other matches.
        return [
            token
            for token in (self._probe.find(shelf, [blocker, blocker]) if self._probe else shelf)
            if token.closed in (FOREVER, report)
            and token.time >= oldest
            and token.seq != report
            and (test is None or test([token, blocker]) is True)
        ]


def _recent_key(latest: LatestSpec, time: type[Time]) -> Callable[[Token], Key]:
    readers = [reader(path) for path in latest["key"]]
    if not readers and not latest["zoned"]:
        return lambda token: ()

    def value_key(value: object) -> Key:
        """`=` finds two spellings of one time equal, so the later event must replace the earlier."""
        if (shown := clock(value)) is not None:
            return "clock", shown
        return exact_key(value) if (at := instant(value, time)) is None else ("time", at)

    return lambda token: (token.zone and token.zone.id, *[value_key(read(token)) for read in readers])
