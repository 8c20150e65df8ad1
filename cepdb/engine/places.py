"""The places that hold events, and the resets that close them.

A token is *closed* when a blocker follows it or, under RECENT, when a later event replaces it. From then on it can
join only a next ORDER member that had started by that moment, and it stays only while such a member is held.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from cepdb.engine.expressions import Compiler, reader
from cepdb.engine.firing import Firing, Holder, Runner
from cepdb.engine.marking import Partition
from cepdb.engine.probes import probe_for
from cepdb.engine.shelf import HashIndex, Shelf, by_time
from cepdb.engine.tokens import Token
from cepdb.engine.values import FOREVER, Key, exact_key
from cepdb.engine.versions import View
from cepdb.net import Json

if TYPE_CHECKING:
    from cepdb.engine.choose import Choose, Chooser
    from cepdb.engine.join import Join
    from cepdb.engine.sources import Source

Reaction = Callable[[Partition, Token], None]
Arc = tuple[Holder | None, Reaction]
"""A reaction, after the place that must be marked for it to do anything."""
_FEW_ARCS = 8


class Arcs:
    """What a new token in a place sets off.

    Most arcs can do nothing while one other place, their gate, is empty. Where there are many, they are found from
    the few places that the key has marked, so a thousand rules cost only what those that are under way cost.
    """

    def __init__(self) -> None:
        self.all: list[Arc] = []
        self._ungated: list[Arc] = []
        self._gated: dict[Holder, list[Arc]] = {}

    def add(self, reaction: Reaction, gate: Holder | None) -> None:
        self.all.append((gate, reaction))
        (self._ungated if gate is None else self._gated.setdefault(gate, [])).append((gate, reaction))

    def fire(self, partition: Partition, token: Token) -> None:
        arcs = self.all
        if len(arcs) > _FEW_ARCS and len(partition) < len(self._gated):
            arcs = self._ungated + [arc for gate in partition for arc in self._gated.get(gate, ())]
        for gate, react in arcs:
            if gate is None or gate in partition:
                react(partition, token)

    def inlined(self) -> list[Arc]:
        """Arcs that do the same as `fire`, without the call if they are few."""
        return self.all if len(self.all) <= _FEW_ARCS else [(None, self.fire)]


class Place(Holder):
    def __init__(self, node: str, view: View, spec: Json, firing: Firing) -> None:
        super().__init__(node, view)
        self.firing = firing
        self.joins = Arcs()
        self.resets = Arcs()
        self.steps: list[Arc] = []
        """All that an event does here, in order, if it marks no other place."""
        self.source: Source | None = None
        """Its type's place, if its tokens are all stored events, whatever their key and constants."""
        self.keep = -1
        """Negative if no arc holds tokens here."""
        self.private = bool(spec)
        """Whether its tokens are closed, consumed or marked, and so must be its own copies."""
        self.selective = False
        """Whether only events with certain constants reach it."""
        self.followers: list[Place] = []
        self.timers: list[tuple[Chooser, Join, int]] = []
        """Each policy, join and slot in which one of its tokens may be the first of a match with a deadline."""
        self.chooser: Choose | None = None
        self._most: int | None = spec.get("most")
        self._latest: Json = spec.get("latest")
        if self._latest:
            self._recent_key = _recent_key(self._latest)
            self._by_recent_key = partial(HashIndex, self._recent_key)

    @property
    def can_linger(self) -> bool:
        """Whether a token that is held here may be of no use to some matches."""
        return bool(self.followers or (self._latest and self._latest["spare"]))

    def connect(self) -> None:
        """Called once it has all its arcs."""
        self.steps = [*self.joins.inlined(), *self.resets.inlined(), *[(None, self.hold)] * (self.keep >= 0)]

    def hold(self, partition: Partition, token: Token) -> None:
        if self._latest and self in partition:
            self._replace(partition, token)
        if self.private:
            token = token.copy()
        shelf = partition.get(self)
        if shelf is None:
            shelf = partition[self] = Shelf()
        elif shelf[len(shelf) >> 1].time < token.time - self.keep:  # Evicting by halves keeps the cost even.
            self._drop(partition, shelf, bisect_left(shelf, token.time - self.keep, key=by_time))
        elif self._most and len(shelf) >= self._most:
            shelf.drop_first(1)
        shelf.append(token)
        if shelf.indexes:
            for index in shelf.indexes.values():
                index.add(token)
        if self.timers:
            self._wait(partition, token)
        if self.firing.trace:
            self.firing.note("held", self, partition.key, [token])
        if self.chooser and self.chooser.spent and token.identity() in self.chooser.spent:
            self.chooser.spend(partition, token)

    def close(self, partition: Partition, tokens: list[Token], by: Token, why: str) -> None:
        shelf = partition[self]
        for token in tokens:
            token.closed = by.seq
            if not (self.followers and self._is_followed(partition, token)):
                shelf.discard(token)
        if self.firing.trace:
            self.firing.note(why, self, partition.key, tokens, by)
        if not shelf:
            del partition[self]
        elif self.followers and len(shelf) > shelf.tidy_at:
            self._tidy(partition, shelf)

    def remove(self, partition: Partition, token: Token) -> None:
        shelf = partition[self]
        shelf.discard(token)
        if not shelf:
            del partition[self]

    def own(self, partition: Partition, seq: int) -> Token | None:
        """Its token for an event."""
        shelf: Shelf | None = partition.get(self)
        return shelf.get(seq) if shelf else None

    def evict(self, partition: Partition, horizon: int) -> int | None:
        shelf = partition[self]
        needed_until: int | None = None
        if shelf[0].time < horizon - self.keep:
            expired = bisect_left(shelf, horizon - self.keep, key=by_time)
            needed_until = shelf[expired - 1].time + self.keep
            self._drop(partition, shelf, expired)
        if not shelf:
            del partition[self]
        elif self.followers and self._tidy(partition, shelf):
            needed_until = needed_until or -FOREVER
        return needed_until

    def size(self, partition: Partition) -> int:
        return len(partition[self])

    def dump(self, partition: Partition) -> tuple[Sequence[Token], list[int]]:
        shelf = partition[self]
        dues = {join.deadline_of(token) for _, join, _ in self.timers for token in shelf}
        return shelf, sorted(due for due in dues if due > partition.decided())

    def load(self, partition: Partition, tokens: list[Token]) -> None:
        shelf = partition[self] = Shelf()
        shelf += tokens
        for token in tokens if self.timers else ():
            self._wait(partition, token, after=partition.decided())

    def _wait(self, partition: Partition, token: Token, after: int = -FOREVER) -> None:
        for choose, join, slot in self.timers:
            if (due := join.deadline_of(token)) > after:
                self.firing.wait(due, choose, token.seq, partition, (join, slot, token))

    def _replace(self, partition: Partition, by: Token) -> None:
        shelf, key = partition[self], self._recent_key(by)
        replaced = []
        for token in shelf.find(self._by_recent_key, key):
            if token.closed == FOREVER and self._recent_key(token) == key:
                # As many later events as there are spare slots may yet turn out to be in its own match.
                if len(token.note or ()) < self._latest["spare"]:
                    token.note = [*(token.note or ()), by.seq]
                else:
                    replaced.append(token)
        if replaced:
            self.close(partition, replaced, by, "replaced")

    def _is_followed(self, partition: Partition, token: Token) -> bool:
        # The closing event may itself be the follower, and be held only after this.
        return token.closed == self.firing.seq or any(
            place in partition and partition[place].any_between(token.seq, token.closed) for place in self.followers
        )

    def _tidy(self, partition: Partition, shelf: Shelf) -> bool:
        useless = [token for token in shelf if token.closed != FOREVER and not self._is_followed(partition, token)]
        for token in useless:
            self.remove(partition, token)
        shelf.tidy_at = 2 * len(shelf) if len(shelf) > 4 else 0
        return bool(useless)

    def _drop(self, partition: Partition, shelf: Shelf, count: int) -> None:
        if self.firing.trace:
            self.firing.note("expired", self, partition.key, shelf[:count])
        shelf.drop_first(count, keep_indexes=not self.private)


class Reset(Runner):
    """Closes the tokens of a place that a blocker passes its tests against."""

    def __init__(self, node: str, view: View, spec: Json, place: Place, compiler: Compiler, key: Json) -> None:
        super().__init__(node, view)
        self.place = place
        self._test = compiler.test(spec["tests"])
        self._probe = probe_for(0, {1}, spec["tests"], key, compiler)

    def fire(self, partition: Partition, blocker: Token) -> None:
        shelf = partition.get(self.place)
        if self.place.firing.trace:  # `why` drops this if the blocker goes on to do something.
            self.place.firing.note("harmless", self.place, partition.key, [blocker])
        if not shelf:
            return
        test, probe = self._test, self._probe
        if test is None and not self.place.followers and not self.place.firing.trace:
            del partition[self.place]
            return
        tokens = probe.find(shelf, [blocker, blocker]) if probe else shelf
        oldest = blocker.time - self.place.keep
        blocked = [
            token
            for token in tokens
            if token.closed == FOREVER and token.time >= oldest and (test is None or test([token, blocker]) is True)
        ]
        if blocked:
            self.place.close(partition, blocked, blocker, "blocked")


def _recent_key(latest: Json) -> Callable[[Token], Key]:
    readers = [reader(path) for path in latest["key"]]
    if not readers and not latest["zoned"]:
        return lambda token: ()
    return lambda token: (token.zone and token.zone.id, *[exact_key(read(token)) for read in readers])
