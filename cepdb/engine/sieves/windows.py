"""The sieve of joins whose only state is the events of a window.

    ORDER(IN a, !(CHECK b), OUT c) PER id WITHIN 12 h

    key 1    IN      CHECK      OUT          none is fed
    key 2        IN                 OUT      OUT is fed, after IN has been put back in its place

The sieve keeps the window as columns, and the places hold only what the present batch needs. An event is fed if it may
end a match. Before that, the earlier events that the match may draw on are *put back*: they are held, and block or
replace others, but nothing is searched for. Settling puts back the whole window.
"""

from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, product
from typing import Any

import numpy as np

from cepdb.engine.expressions.attributes import keys_of
from cepdb.engine.model.columns import comparable, listed
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FLOAT_ERROR, FOREVER, Key
from cepdb.engine.operators.arcs import Turn
from cepdb.engine.operators.join.join import Join
from cepdb.engine.operators.join.needs import Ending, Nearness, endings_of, nearness_of
from cepdb.engine.operators.place import Place
from cepdb.engine.operators.select import Select
from cepdb.engine.operators.source import TypeSource
from cepdb.engine.sieves.batch import Backlog, Batch, Part
from cepdb.engine.sieves.keys import grouped, hashes
from cepdb.engine.sieves.sieve import SLOW_TEST, Rules, Sieve
from cepdb.engine.sieves.table import Arrays, Table
from cepdb.space import Space
from cepdb.space.arrays import Flags, Indices
from cepdb.space.pairs import pairs_near

MOST_SELECTS = 62
"""Each has a bit in an int64."""
_MOST_KEPT = 500_000
"""The rows of the batches in a window."""
_PAIRS_FOR_EACH = 50
_BETWEEN_ATTENDING = 10_000
_PUT_BACK, _WARMING_UP, _KEPT = 0.6, 0.55, 0.004
"""What an event counts as that is put back, that is fed while the window fills, and that stays for one more batch."""
_SLOTS = 1 << 18
"""The flags in which the keys of a batch are noted, by their hashes."""


class WindowSieve(Sieve):
    follows = forgets_keys = True

    def __init__(self, rules: Rules, window: int, space: Space) -> None:
        super().__init__(rules)
        self._window, self._space = window, space
        self._selects: list[Select] = list(chain.from_iterable(self.entries.values()))  # type: ignore[arg-type]
        self._bits = {select: 1 << number for number, select in enumerate(self._selects)}
        self._places = [operator for operator in rules.operators if isinstance(operator, Place) and operator.holds]
        self._holds_more = any(op.holds and not isinstance(op, Place) for op in rules.operators)
        joins = [operator for operator in rules.operators if isinstance(operator, Join)]
        self._joins = [join for join in joins if not join.is_lone]
        alone = {join.places[0].select for join in joins if join.is_lone}
        alone.update(select for select in self._selects if select.outgoing.turns[Turn.END].steps)
        self._always = sum(map(self._bits.__getitem__, alone))
        """The selects whose events may give a report by themselves."""
        self._endings = [ending for join in self._joins for ending in endings_of(join)]
        near = [nearness_of(join) for join in self._joins]
        self._near = [one for some in near for one in some] if all(near) else []
        self._compared = {name for one in self._near for names in one.unequal for name in names}
        self._steps_of = cache(self._steps_after_matching)
        self._is_owing = False
        self._table, self._backlog = Table(), Backlog()
        """For each event in the window, in order: its `number` in the backlog, its `time`, its `key` and that one's
        `hash`, and the bits of the selects that it `passes`. For distance joins also `x`, `y` and some attributes."""
        self._whole_after = self._settled_at = -FOREVER
        """The table lacks no event after the one time. Any before the other may be late."""
        self._last = (-FOREVER, 0)
        """The time and id of the last event that it has seen."""

    def sift(self, batch: Batch, slack: int) -> Indices:
        parts = {source: part for source, part in batch.parts.items() if source in self.entries}
        if not parts:
            return np.empty(0, np.intp)
        moment, first = self.rules.moment, batch.position(min(part.rows[0] for part in parts.values()))
        most = min(_MOST_KEPT, moment.limits.tokens // len(self._places))
        is_in_order = first > self._last and first[0] >= self._settled_at
        if not (self._table.is_begun and is_in_order) or len(self._backlog) + len(batch) > most:
            self.stand_aside()
            self._whole_after, self._settled_at = max(moment.frontier, self.rules.keyspace.watermark), -FOREVER
        self._trim(first[0] - slack)
        old, start = len(table := self._table), self._backlog.add(batch)
        self._append([self._rows_of(source, part, start) for source, part in parts.items()])
        self._last = batch.position(max(part.rows[-1] for part in parts.values()))
        self._waiting: Iterator[tuple[Token, Key, int]] = iter(())
        self._before: dict[int, int] = {}
        self.work += _KEPT * old
        if first[0] - self._window <= self._whole_after or len(batch) > most:
            # Until the table has a whole window, only the places know what came before.
            self.work += _WARMING_UP * (len(table) - old)
            rows: Indices = table["number"][old:] - start
            return rows

        self._empty_places()
        is_fed, is_needed = (self._near and self._near_partners(old)) or self._by_key(old)
        fed, needed = np.flatnonzero(is_fed), np.flatnonzero(is_needed & ~is_fed)
        rows = np.asarray(table["number"][fed] - start)
        counts = np.diff(np.searchsorted(needed, fed), prepend=0)
        self._waiting = self._events(needed)
        # After each event that is fed: how many to put back before the next, and how many rows are passed over.
        self._before = dict(zip(rows.tolist(), counts[1:].tolist(), strict=False))
        self._last_fed = -1
        self._put_back(int(counts[0]) if len(counts) else 0)
        self.work += len(fed) + _PUT_BACK * len(needed)
        return rows

    def after(self, row: int, source: TypeSource, token: Token) -> int | None:
        if self._is_owing:
            for join in self._joins:
                join.meter.drain(row - self._last_fed - 1)
            self._last_fed = row
            if count := self._before.get(row):
                self._put_back(count)
        return None

    def settle(self) -> None:
        if self._is_owing:
            self._empty_places()
            self._waiting = self._events(np.arange(count := len(self._table)))
            for _ in range(0, count, _BETWEEN_ATTENDING):
                self._put_back(_BETWEEN_ATTENDING, is_for_good=True)
                self.rules.moment.limits.attend()
            self.work += count
            self._set_owing(False)
        # A sweep may follow, and make any event late that is before the frontier.
        self._settled_at = self.rules.moment.frontier

    def stand_aside(self) -> None:
        self.settle()
        self._table, self._backlog = Table(), Backlog()

    # The table

    def _append(self, parts: list[Arrays]) -> None:
        new = parts[0]
        if len(parts) > 1:
            new = {name: np.concatenate([part[name] for part in parts]) for name in new}
            order = np.argsort(new["number"], kind="stable")
            new = {name: column[order] for name, column in new.items()}
        self._table.append(new)

    def _rows_of(self, source: TypeSource, part: Part, start: int) -> Arrays:
        events, selects = part.events, [select for select in self._selects if select.source is source]
        passes = np.zeros(len(events), np.int64)
        for select in selects:
            passes[select.column_test.passes(events)] += self._bits[select]
        self.work += SLOW_TEST * len(events) * any(select.column_test.is_slow for select in selects)
        rows = np.flatnonzero(passes)
        found = listed(keys_of(selects[0].key, events, None if len(rows) == len(events) else rows, selects[0].time))
        distinct, keyspace = found if selects[0].key else found[:1], self.rules.keyspace
        keys = np.broadcast_to(np.fromiter(distinct, object, len(distinct)), len(found))
        hashed = np.broadcast_to(hashes(distinct), len(found))
        if keyspace.owns is not None or (hashed == hashes([None])).any():
            ours = {key: key is not None and keyspace.has(key) for key in set(found)}
            is_ours = np.fromiter(map(ours.__getitem__, found), bool, len(found))
            rows, keys, hashed = rows[is_ours], keys[is_ours], hashed[is_ours]
        table: dict[str, Any] = {"number": start + part.rows[rows], "time": events.times[rows], "passes": passes[rows]}
        table |= {"key": keys, "hash": hashed}
        if self._near:
            xs, ys = events.coordinates()
            table |= {"x": xs[rows], "y": ys[rows]}
            table |= {f".{name}": comparable(events.column(name, rows)) for name in self._compared}
        return table

    def _trim(self, horizon: int) -> None:
        """Drop the events that nothing from some time on can use."""
        table = self._table
        if table and (count := int(np.searchsorted(table["time"], horizon - self._window))):
            self._whole_after = max(self._whole_after, int(table["time"][count - 1]))
            table.drop_first(count)
        if table.is_begun:
            self._backlog.keep_only(table["number"])

    # Which events matter. Each of these gives those that may end a match, and those that such a match may draw on.

    def _by_key(self, old: int) -> tuple[Flags, Flags]:
        """Keys that share a hash count as one, which lets more through. Only a blocker must have the very same key."""
        table, anchors = self._table, sum({self._bits[ending.select] for ending in self._endings})
        has_anchor, slots = np.zeros(_SLOTS, bool), table["hash"] & (_SLOTS - 1)
        has_anchor[slots[old:][table["passes"][old:] & (anchors | self._always) != 0]] = True
        rows = np.flatnonzero(has_anchor[slots])
        rows = rows[grouped(table["hash"][rows])]
        codes, times, passes = (table[name][rows] for name in ("hash", "time", "passes"))
        positions, is_new = np.arange(len(rows)), rows >= old

        def latest(selects: list[Select]) -> Indices:
            """For each event, the position of the last one before it that passes one of these, of any key, or -1."""
            own = np.where(passes & sum({self._bits[select] for select in selects}), positions, -1)
            return np.append(-1, np.maximum.accumulate(own))[:-1]

        def may_end(ending: Ending) -> Flags:
            holds: Flags = is_new & (passes & self._bits[ending.select] != 0)
            for select, blockers in ending.earlier:
                found = latest([select])
                holds &= (found >= 0) & (codes[found] == codes) & (times[found] >= times - ending.span)
                if blockers:
                    blocked = np.flatnonzero(holds & ((blocker := latest(blockers)) > found))
                    holds[blocked] = table["key"][rows[blocked]] != table["key"][rows[blocker[blocked]]]
            return holds

        ends = np.logical_or.reduce([passes & self._always != 0, *map(may_end, self._endings)]) & is_new
        following = np.minimum.accumulate(np.where(ends, positions, len(rows) - 1)[::-1])[::-1]
        is_within = ends[following] & (codes[following] == codes) & (times >= times[following] - self._window)
        is_fed, is_needed = np.zeros((2, len(table)), bool)
        is_fed[rows[ends]] = is_needed[rows[is_within]] = True
        return is_fed, is_needed

    def _near_partners(self, old: int) -> tuple[Flags, Flags] | None:
        """None if a geometry is no point, or there are too many pairs to list."""
        table = self._table
        if np.isinf(table["x"]).any():
            return None
        is_fed, is_needed = table["passes"] & self._always != 0, np.zeros(len(table), bool)
        is_fed[:old] = False
        for near in self._near:
            if (pairs := self._pairs(near, old)) is None:
                return None
            is_fed[pairs[0]] = is_needed[pairs[1]] = True
        return is_fed, is_needed

    def _pairs(self, near: Nearness, old: int) -> tuple[Indices, Indices] | None:
        table = self._table
        is_located = ~np.isnan(table["x"])
        arriving, held = (np.flatnonzero(is_located & (table["passes"] & self._bits[s] != 0)) for s in near.selects)
        if not len(arriving := arriving[arriving >= old]) or not len(held):
            return arriving[:0], held[:0]
        probes, points = (
            np.array([table[name][rows] for name in ("x", "y", "time")], float) for rows in (arriving, held)
        )
        most = _PAIRS_FOR_EACH * len(arriving)
        if (pairs := pairs_near(self._space, near.metres, probes, points, near.span + FLOAT_ERROR, most)) is None:
            return None
        i, j = arriving[pairs[0]], held[pairs[1]]
        is_pair = j < i
        for own, other in near.unequal:
            is_pair &= table[f".{own}"][i] != table[f".{other}"][j]
        return i[is_pair], j[is_pair]

    # The places

    def _empty_places(self) -> None:
        """The events that the table has dropped count as evicted, so any that could have met them is late."""
        keyspace = self.rules.keyspace
        self._set_owing(True)
        if self._holds_more:
            for partition, place in product(keyspace.values(), self._places):
                partition.pop(place, None)
            keyspace.forget([key for key, partition in keyspace.items() if not partition])
        else:
            keyspace.forget(list(keyspace))
        if self._whole_after > -FOREVER:
            keyspace.watermark = max(keyspace.watermark, self._whole_after + self._window)

    def _set_owing(self, is_owing: bool) -> None:
        self._is_owing = is_owing
        for join in self._joins:
            join.pair_ahead(not is_owing)

    def _events(self, positions: Indices) -> Iterator[tuple[Token, Key, int]]:
        """For some rows of the table, each event with its key and its bits."""
        tokens = chain.from_iterable(some for _, _, some in self._backlog.events(self._table["number"][positions]))
        return zip(tokens, *(self._table[name][positions].tolist() for name in ("key", "passes")), strict=True)

    def _put_back(self, count: int, is_for_good: bool = False) -> None:
        """Within a batch an event is put back before its time, and so must not make earlier deadlines late."""
        _, keyspace, moment, _ = self.rules
        present = moment.event
        for token, key, passes in islice(self._waiting, count):
            moment.event = token
            moment.seq = token.seq = moment.seq + 1
            partition = keyspace.partition(key, token.time)
            if is_for_good:
                partition.raise_seen(token.time, token.id)
                keyspace.touch(partition)
            for gate, fire in self._steps_of(passes):
                if gate is None or gate in partition:
                    fire(partition, token)
        moment.event = present

    def _steps_after_matching(self, passes: int) -> list[Any]:
        turns = [select.outgoing.turns for select, bit in self._bits.items() if passes & bit]
        return [step for turn in Turn if turn > Turn.MATCH for arcs in turns for step in arcs[turn].steps]
