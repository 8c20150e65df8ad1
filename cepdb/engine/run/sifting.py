"""Which families have a sieve, when it is used, and the one stream of events that their choices make."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from heapq import heappop, heappush
from typing import Any

import numpy as np

from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Mark, Token
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operators.source import Source, TypeSource
from cepdb.engine.run import snapshots
from cepdb.engine.run.family import Family
from cepdb.engine.run.pending import Pending
from cepdb.engine.sieves.batch import Batch
from cepdb.engine.sieves.choice import sieve_for
from cepdb.engine.sieves.sieve import Rules, Sieve
from cepdb.net import ANY_TYPE
from cepdb.net.graph import Graph
from cepdb.space import Space

forced: str | None = None
"""For tests: under `on`, an engine that is made uses every sieve at any size of batch, and under `off` none."""

_FEWEST = 500
"""A smaller batch starts no sieve."""
_IN_BULK = 2_000
"""A batch so large is likely of a file or a backlog, where detecting matters more than a later repair."""
_MOST_SIEVES = 62
"""Each has a bit in an int64."""
_A_BATCH = 150
"""What looking at a batch costs a sieve, in events fed."""
_WORTH = 0.5
"""A sieve pays if it costs less than this for each event."""
_FIRST_CREDIT, _FIRST_REST, _LONGEST_REST = 4_000, 200_000, 12_800_000
"""In events. One that has run out of credit rests. Each time, it rests twice as long and then has twice the credit."""
_BETWEEN_SWEEPS = 100_000
"""In events fed. A sweep settles the sieve."""
_SEQS_AN_EVENT = 4
"""A guess at the most, counting the events that fences and rules make of it."""

Fire = Callable[[Source, Token], None]
_Choice = tuple[int, int, TypeSource, Token]
"""A row, the bits of the sieves that let it through, and its event."""


class _Account:
    """One family's sieve, and whether it pays."""

    def __init__(self, sieve: Sieve, pending: Pending) -> None:
        self.sieve, self.pending, self.family = sieve, pending, pending.family
        self.is_on = False
        self.credit: float = _FIRST_CREDIT
        self.rest, self.rest_left = _FIRST_REST, 0
        self.since_sweep = 0
        versions = self.family.all_versions
        changes = [v.view.reread for v in versions] + [v.after for v in versions] + [v.until for v in versions]
        changes += [mark for version in versions for pause in version.pauses for mark in pause]
        changes += [mark for version in versions for _, mark in version.aliases]
        marks = [mark for mark in (*changes, *(version.view.mark for version in versions)) if mark]
        self._stored = Mark(max(mark.event_id for mark in marks), max(mark.batch for mark in marks))
        self._changed_at = max(
            [mark.clock for mark in changes if mark and mark.clock is not None], default=-FOREVER - 1
        )
        self._is_ending = any(version.until for version in self.family.versions)

    def may_sift(self, events: Events) -> bool:
        return self._is_steady(events) and self._has_room(_SEQS_AN_EVENT * len(events))

    def _has_room(self, events: int) -> bool:
        """Near the limit on tokens, every one must be held and counted."""
        family, moment = self.family, self.family.moment
        if family.count_at >= moment.seq + events:
            return True
        added = events * sum(operator.holds for operator in family.operators)
        if max(family.tokens_by_version().values(), default=0) + added <= moment.limits.tokens:
            return True
        self.rest_left = _FIRST_REST  # Counting at every batch would cost more than detecting.
        return False

    def _is_steady(self, events: Events) -> bool:
        """Whether the family's versions treat all these events alike, whatever their times and ids."""
        family, moment = self.family, self.family.moment
        if self._is_ending or self.pending.behind or any(version.id in moment.muted for version in family.versions):
            return False
        if self.pending.late and self.sieve.forgets_keys:
            return False
        is_after_changes = self._changed_at < min(int(events.times[0]), moment.frontier)
        return is_after_changes and self._stored.precedes(*events.earliest_stored())

    def stand_aside(self) -> None:
        if self.is_on:
            self.is_on = False
            self.sieve.stand_aside()
            for count in (count for operator in self.family.operators for count in operator.counts.values()):
                count.count_each()

    def reckon(self, events: int) -> None:
        allowance = _FIRST_CREDIT * self.rest / _FIRST_REST
        self.credit = min(self.credit + _WORTH * events - self.sieve.work - _A_BATCH, allowance + _FIRST_REST / 2)
        self.sieve.work = 0
        if self.credit < 0:
            self.stand_aside()
            self.rest_left, self.rest = self.rest, min(2 * self.rest, _LONGEST_REST)
            self.credit, self.sieve.work = 2 * allowance, 0


class Sifting:
    def __init__(
        self,
        pendings: Sequence[Pending],
        types: Mapping[str, TypeSource],
        graph: Graph,
        space: Space,
        fire: Fire,
    ) -> None:
        self._types, self._fire = types, fire
        self._is_forced = forced == "on"
        self._accounts: list[_Account] = []
        self._outlets: dict[object, Source] = {}
        if forced == "off" or ANY_TYPE in types:  # A sieve's batch has each event in the part of just one type.
            pendings = []
        for pending in pendings:
            family, key = pending.family, graph.key(pending.family.versions[0].final)
            rules = Rules(family.operators, family.home, family.moment, self._firing(family))
            sieve = sieve_for(rules, family.members.by_key, key, family.window, space, snapshots.FEWEST_EVENTS)
            if sieve and len(self._accounts) < _MOST_SIEVES and (self._is_forced or not _is_looked_up(sieve)):
                self._accounts.append(_Account(sieve, pending))
                family.settle, family.settle_keys = sieve.settle, sieve.settle_keys
        self._fewest = FOREVER if not self._accounts else 1 if self._is_forced else _FEWEST
        self._is_any_on = False

    def stand_aside(self) -> None:
        for account in self._accounts:
            account.stand_aside()

    def make_way(self, pending: Pending) -> None:
        """Some of a family's keys are about to be marked for repair, so it must know them all."""
        for account in self._accounts:
            if account.pending is pending and account.sieve.forgets_keys:
                account.stand_aside()

    def arrivals(self, events: Events) -> Iterator[tuple[Source, Token]] | None:
        """The events to feed, each with a place that leads only to the families that need it. None if no sieve is used.

        Each must have been fed before the next is asked for.
        """
        count = len(events.times)
        if not count or (count < self._fewest and not self._is_any_on):
            return None
        for account in self._accounts:
            account.rest_left -= count
            if (account.is_on or (count >= self._fewest and account.rest_left < 0)) and account.may_sift(events):
                account.is_on = True
            else:
                account.stand_aside()
        accounts = [account for account in self._accounts if account.is_on]
        self._is_any_on = bool(accounts)
        return self._sifted(Batch(events, self._types), accounts) if accounts else None

    def _sifted(self, batch: Batch, accounts: list[_Account]) -> Iterator[tuple[Source, Token]]:
        wants = np.zeros(len(batch), np.int64)
        """For each row, a bit for each sieve that lets it through."""
        for number, account in enumerate(accounts):
            batch.activate()
            rows = account.sieve.sift(batch, account.family.slack)
            wants[rows] += 1 << number
            if len(batch) >= _IN_BULK:
                account.family.snapshots.thin_out(account.sieve.events_a_key)
            account.family.is_sifting, account.since_sweep = True, account.since_sweep + len(rows)
        batch.activate()
        sieves, is_fed = tuple(account.sieve for account in accounts), wants != 0
        for source, part in batch.parts.items():
            if self._outlet(source, sieves, 0).subscribers:
                is_fed[part.rows] = True
        if batch.parts:  # The last event moves the frontier, and decides the deadlines before it.
            is_fed[max(part.rows[-1] for part in batch.parts.values())] = True

        fed = np.flatnonzero(is_fed)
        sources, tokens = batch.tokens(fed)
        for source in self._types.values():
            if source.keeps_batch or source.preparing:
                source.prepare_tokens([token for own, token in zip(sources, tokens, strict=True) if own is source])
        routes = cache(partial(self._route, sieves))
        asked: dict[int, int] = {}
        """The further rows that sieves have asked for, with their bits."""
        due = [len(batch)]
        """Those rows as a heap, with one beyond the batch."""
        chosen = zip(fed.tolist(), wants[fed].tolist(), sources, tokens, strict=True)
        for row, bits, source, token in _merged(chosen, due, asked, batch):
            outlet, following = routes(source, bits)
            yield outlet, token
            for bit, after in following:
                if (later := after(row, source, token)) is not None:
                    if later not in asked:
                        heappush(due, later)
                    asked[later] = asked.get(later, 0) | bit
        for account in accounts:
            self._finish(account, batch)

    def _finish(self, account: _Account, batch: Batch) -> None:
        family = account.family
        family.is_sifting = False
        family.snapshots.thin_out(0)
        account.sieve.finish()
        if account.since_sweep > max(_BETWEEN_SWEEPS, 3 * sum(map(len, family.keyspaces.values()))):
            account.since_sweep = 0
            family.sweep()
        if not self._is_forced:
            account.reckon(sum(len(part.rows) for s, part in batch.parts.items() if s in account.sieve.entries))

    def _route(self, sieves: tuple[Sieve, ...], source: TypeSource, bits: int) -> tuple[Source, list[tuple[int, Any]]]:
        """Where an event goes that some sieves let through, and the bit and the `after` of each that has one."""
        following = [(1 << n, sieve.after) for n, sieve in enumerate(sieves) if bits >> n & 1 and sieve.follows]
        return self._outlet(source, sieves, bits), following

    def _outlet(self, source: TypeSource, sieves: tuple[Sieve, ...], bits: int) -> Source:
        """A type's place, without the transitions of the sieves whose bits are not set."""
        if (name := (source, sieves, bits)) not in self._outlets:
            if len(self._outlets) > 10_000:
                self._outlets.clear()
            spared = {taker for n, s in enumerate(sieves) if not bits >> n & 1 for taker in s.entries.get(source, ())}
            self._outlets[name] = source.only(lambda taker: taker not in spared)
        return self._outlets[name]

    def _firing(self, family: Family) -> Callable[[TypeSource, Token], None]:
        outlets: dict[TypeSource, Source] = {}

        def fire(source: TypeSource, token: Token) -> None:
            if source not in outlets:
                outlets[source] = source.only({*family.operators}.__contains__)
            self._fire(outlets[source], token)

        return fire


def _merged(chosen: Iterable[_Choice], due: list[int], asked: dict[int, int], batch: Batch) -> Iterator[_Choice]:
    """The events that were chosen beforehand, and among them those that are asked for on the way."""
    for choice in chosen:
        while due[0] < choice[0]:
            yield (row := heappop(due)), asked.pop(row), *batch.token(row)
        yield (choice[0], choice[1] | asked.pop(heappop(due)), *choice[2:]) if due[0] == choice[0] else choice


def _is_looked_up(sieve: Sieve) -> bool:
    """Whether its rules are among many that differ by a constant. They cost nothing for another's events as it is."""
    return not any(taker in source.takers for source, takers in sieve.entries.items() for taker in takers)
