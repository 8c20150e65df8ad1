"""The sieve of rules that follow each key: fences, stays and silences, and whatever is built on them.

A *run* is a key's successive events that have the same marks, such as reports from the same zones.

    zones of one key    -  -  -  -  A  A  A  A  A  A  -  -  -
    fed                 ●        ●  ●     ●  ●     ●  ●
    owed                                                    ●
                                           └ a DWELL, a deadline or a snapshot is due

The first of a run is always fed. The operators then say until when the key is *calm*: further events of the run would
only take the place of the one before. So of those it is enough to feed the last, and then to ask again. A key that is
calm for ever can be owed its last event from one batch to the next. Any other has a deadline, and is never owed one.
"""

from bisect import bisect_right
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from cepdb.engine.expressions.attributes import key_reader, keys_of
from cepdb.engine.model.columns import Column, listed, taken
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import ALWAYS, Marks
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.sieves.batch import Backlog, Batch
from cepdb.engine.sieves.keys import KeyCodes, grouped
from cepdb.engine.sieves.sieve import Rules, Sieve, any_of
from cepdb.engine.state.partition import Partition
from cepdb.net.specs import KeySpec
from cepdb.space.arrays import Flags, Indices

_KEPT, _KEPT_FOR_EACH_KEY = 100_000, 3
"""An owed event keeps its whole batch in memory. So it is fed once this many events have come after it."""
_NEW_KEY = 0.6
"""What a key's first event counts as. At its full cost, a sieve with many keys would be given up before it paid."""


class _Memory:
    """An array for each thing that is known of the keys, by their codes."""

    def __init__(self, width: int) -> None:
        self.codes = KeyCodes()
        self._table = np.zeros((5 + width, 0), np.int64)
        self._name_rows()

    def make_room(self) -> None:
        if (lacking := len(self.codes) - self._table.shape[1]) > 0:
            self._table = np.pad(self._table, ((0, 0), (0, lacking + len(self.codes) // 2)))
            self._name_rows()

    def _name_rows(self) -> None:
        self.time, self.id, self.marks = self._table[0], self._table[1], self._table[5:]
        """Those of its last event."""
        self.room = self._table[2]
        """The next event of its run that must be fed, counting from 1. It is 0 if the key is not calm."""
        self.held = self._table[3]
        """The events since the last that was fed. The last of them is owed."""
        self.owed = self._table[4]
        """That one's number in the backlog."""


class _Runs(NamedTuple):
    """Those of a batch whose events are sorted by key. A *position* is in that order."""

    goes_on: Flags
    """For each event, whether it is in the run of its key's event before."""
    is_always: Flags
    needs_before: Flags
    """Whether, if it begins a run, the last event of the run before must be fed."""
    is_last: Flags
    """Whether it is its key's last."""
    ends: Indices
    """The position of the last event of its run."""
    codes: Indices
    """Those of the batch's keys. The rest are for each of these."""
    firsts: Indices
    lasts: Indices
    is_in_order: Flags
    """Whether its first event comes after the last that it had before."""


class _Present(NamedTuple):
    """What `after` needs of a batch. A memoryview gives Python's own numbers, in a third of an array's time."""

    keys: Any
    """In the order of time. The position of an event in that order is in `order`."""
    positions: memoryview
    """For each row of the batch. The rest are by position, as in `_Runs`, or by code, as in `_Memory`."""
    rows: memoryview
    times: memoryview
    ends: memoryview
    is_last: memoryview
    codes: memoryview
    order: memoryview
    is_always: memoryview
    needs_before: memoryview
    rooms: memoryview
    helds: memoryview


def _runs(memory: _Memory, codes: Indices, marks: Marks, times: Indices, ids: Indices, needs_last: bool) -> _Runs:
    is_last = np.append(codes[1:] != codes[:-1], True)
    lasts = np.flatnonzero(is_last)
    firsts, present = np.append(0, lasts[:-1] + 1), codes[lasts]
    before = memory.time[present]
    is_in_order = (times[firsts] > before) | ((times[firsts] == before) & (ids[firsts] > memory.id[present]))
    goes_on = np.append(False, (marks[:, 1:] == marks[:, :-1]).all(axis=0))
    is_as_before = (marks[:, firsts] == memory.marks[:, present]).all(axis=0)
    goes_on[firsts] = is_in_order & is_as_before & (memory.room[present] > 0)
    is_always = np.asarray((marks == ALWAYS).any(axis=0))
    goes_on &= ~is_always
    asks = np.asarray((marks < ALWAYS).any(axis=0))
    has_asked = np.roll(asks, 1)
    has_asked[firsts] = (memory.marks[:, present] < ALWAYS).any(axis=0)
    is_end = is_last | np.append(~goes_on[1:], True)
    ends = np.flatnonzero(is_end)[np.cumsum(is_end) - is_end]
    return _Runs(goes_on, is_always, asks | has_asked | needs_last, is_last, ends, present, firsts, lasts, is_in_order)


def _widened(marks: Marks, width: int) -> Marks:
    return marks if len(marks) == width else np.pad(marks, ((0, width - len(marks)), (0, 0)))


class RunSieve(Sieve):
    follows = True

    def __init__(self, rules: Rules, key: KeySpec | None, between_snapshots: int) -> None:
        super().__init__(rules)
        self._key, self._between_snapshots = key, between_snapshots
        self._takers = [taker for takers in self.entries.values() for taker in takers]
        self._needs_last = True
        """Whether the last event of every run must be fed, even when the next run begins."""
        self._numbers = {source: number for number, source in enumerate(self.entries, 1)}
        self._memory: _Memory | None = None
        self._backlog, self._tidied_at = Backlog(), 0
        self._skipped: dict[int, int] = {}
        """For rows that are to be fed, how many events of their key were passed over just before."""
        self._present: _Present

    def sift(self, batch: Batch, slack: int) -> Indices:
        rows, marks, keys = self._active(batch)
        # The events of two tracks are put in the order of travel, for which each needs its last report.
        self._needs_last = len(self._takers) > 1 or not self._takers[0].overwrites
        if self._memory is None or len(marks) > len(self._memory.marks):  # Another type may have more marks.
            self.settle()
            self._memory = _Memory(len(marks))
        memory, start = self._memory, self._backlog.add(batch)
        if not len(rows):
            return rows
        known, codes = len(memory.codes), memory.codes.of(keys)
        self.work -= (1 - _NEW_KEY) * (len(memory.codes) - known)
        memory.make_room()

        order = grouped(codes)
        rows, codes, marks = rows[order], codes[order], _widened(marks, len(memory.marks))[:, order]
        runs = _runs(memory, codes, marks, batch.times[rows], batch.ids[rows], self._needs_last)
        is_fed, self.events_a_key = ~runs.goes_on, len(rows) // len(runs.codes)
        is_fed[self._resume(memory, runs, rows)] = True
        lasts = runs.lasts
        memory.time[runs.codes], memory.id[runs.codes] = batch.times[rows[lasts]], batch.ids[rows[lasts]]
        memory.marks[:, runs.codes], memory.owed[runs.codes] = marks[:, lasts], start + rows[lasts]

        positions = np.empty(len(batch), np.intp)
        positions[rows] = np.arange(len(rows))
        arrays = positions, rows, batch.times[rows], runs.ends, runs.is_last, codes, order, runs.is_always
        views = (array.data for array in (*arrays, runs.needs_before, memory.room, memory.held))
        self._present = _Present(np.ascontiguousarray(keys).data if isinstance(keys, np.ndarray) else keys, *views)
        return np.sort(rows[is_fed])

    def _resume(self, memory: _Memory, runs: _Runs, rows: Indices) -> Indices:
        """Deal with the runs that an earlier batch began. Returns the positions in them that must be fed."""
        room, held, firsts = memory.room[runs.codes], memory.held[runs.codes], runs.firsts
        is_resumed, is_over = runs.goes_on[firsts], ~runs.is_last[runs.ends[firsts]]
        length = (runs.ends[firsts] - firsts + 1) * is_resumed
        is_due = is_resumed & ((length >= room) | (is_over & runs.needs_before[runs.ends[firsts] + is_over]))
        is_open = is_resumed & ~is_due & ~is_over
        is_paid = ~is_resumed & (held > 0) & (runs.needs_before[firsts] | ~runs.is_in_order)
        self._pay(runs.codes[is_paid])
        memory.room[runs.codes], memory.held[runs.codes] = (room - length) * is_open, (held + length) * is_open
        passed = np.where(is_due, np.minimum(length, room) - 1, length)
        following, skipped = firsts + passed, (held + passed) * ~(is_open | is_paid)
        self._skipped = dict(zip(rows[following[skipped > 0]].tolist(), skipped[skipped > 0].tolist(), strict=True))
        return np.compress(is_due, following)

    def after(self, row: int, source: TypeSource, token: Token) -> int | None:
        keys, positions, rows, times, ends, is_last, codes, order, is_always, needs_before, rooms, helds = self._present
        self.work += 1
        position = positions[row]
        partition, end = self.rules.keyspace.get(keys[order[position]]), ends[position]
        if row in self._skipped:
            self._account(partition, token, self._skipped[row])
        is_open, left = is_last[end], end - position
        if not (left or is_open) or is_always[position]:
            return None
        until, room = (FOREVER, FOREVER) if partition is None else self._calm(partition, source, token)
        if until == FOREVER and left < room:
            if is_open:
                rooms[codes[position]], helds[codes[position]] = room - left, left
                return None
            if not needs_before[end + 1]:
                self._skipped[rows[end + 1]] = left
                return None
        if not left:
            return None
        last = end if left <= room else position + room
        if last > position and times[last] > until:
            last = bisect_right(times, until, position + 1, last) - 1
        if last <= position + 1:
            return int(rows[position + 1])
        self._skipped[following := rows[last]] = last - position - 1
        return int(following)

    def finish(self) -> None:
        memory, end = self._memory, self._backlog.end
        if memory is None or end < self._tidied_at + len(memory.codes) // 2:  # Tidying goes through all the keys.
            return
        self._tidied_at, oldest = end, end - max(_KEPT, _KEPT_FOR_EACH_KEY * len(memory.codes))
        self._pay(np.flatnonzero((memory.held > 0) & (memory.owed < oldest)))
        self._backlog.keep_only(np.sort(memory.owed[memory.held > 0]))

    def settle(self) -> None:
        if self._memory:
            self._pay(np.flatnonzero(self._memory.held))
        self._memory, self._backlog, self._tidied_at = None, Backlog(), 0

    def settle_keys(self, keys: Collection[Key]) -> None:
        if memory := self._memory:
            codes = memory.codes.known(keys)
            self._pay(codes[memory.held[codes] > 0])
            memory.room[codes] = 0

    def _active(self, batch: Batch) -> tuple[Indices, Marks, Column]:
        """In order, the rows with which the family does anything. With them, a table of their marks, and their keys."""
        found = []
        for source, part in batch.parts.items():
            if source in self.entries:
                marks = self.marks(source, part) or [np.full(len(part.rows), ALWAYS)]
                active = np.flatnonzero(any_of([mark != 0 for mark in marks]))
                table = [np.full(len(active), self._numbers[source])] if len(self.entries) > 1 else []
                keys = keys_of(self._key, part.events, None if len(active) == len(part.rows) else active)
                found.append((part.rows[active], np.array([*table, *(mark[active] for mark in marks)], np.int64), keys))
        if len(found) <= 1:
            return found[0] if found else (np.empty(0, np.intp), np.empty((0, 0), np.int64), [])
        rows, width = np.concatenate([rows for rows, _, _ in found]), max(len(table) for _, table, _ in found)
        whole = np.hstack([_widened(table, width) for _, table, _ in found])
        order, keys = np.argsort(rows), [key for _, _, keys in found for key in listed(keys)]
        return rows[order], whole[:, order], taken(keys, order)

    def _calm(self, partition: Partition, source: TypeSource, token: Token) -> tuple[int, int]:
        """Until when a key is calm after an event, and the next event that its snapshots need, counting from 1."""
        if partition.seen >= token.time and (partition.seen > token.time or partition.seen_id > token.id):
            return -FOREVER, 0  # The event was late, and so may be the next.
        until = FOREVER
        for operator in partition:
            if (own := operator.calm_until(partition, source, token)) < until:
                until = own
        if partition.until_snapshot:  # A snapshot is taken before the event that finds this at 1.
            return until, partition.until_snapshot - 1
        return until, self._between_snapshots if partition else FOREVER

    def _account(self, partition: Partition | None, token: Token, skipped: int) -> None:
        """For the events that were passed over just before one that has been fed."""
        if partition is None or not skipped:
            return
        if left := partition.until_snapshot:
            partition.until_snapshot = left - skipped if left > skipped else 1
        if self._needs_last:
            for operator in partition:
                operator.repeat(partition, token, skipped)

    def _pay(self, codes: Indices) -> None:
        """Feed some keys what they are owed. It gives no match and sets no timer, so it may be done at any time."""
        if not len(codes):
            return
        assert self._memory
        (_, keyspace, moment, fire), memory = self.rules, self._memory
        codes = codes[np.argsort(memory.owed[codes])]
        skipped, present = iter((memory.held[codes] - 1).tolist()), (moment.time, moment.id, moment.event)
        key_of = key_reader(self._key)
        for batch, sources, tokens in self._backlog.events(memory.owed[codes]):
            batch.activate()
            moment.limits.attend()
            for source, token in zip(sources, tokens, strict=True):
                moment.time, moment.id, moment.event = token.time, token.id, token
                fire(source, token)
                self._account(keyspace.get(key_of(token)), token, next(skipped))
        moment.time, moment.id, moment.event = present
        memory.held[codes] = memory.room[codes] = 0
        self.work += len(codes)
