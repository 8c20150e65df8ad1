"""One shard under one lease: its engine, and its position in the log.

A batch commits its matches, their calls and the new position together, so a kill loses and repeats nothing. The
marking is saved only every few seconds. After a restart the batches since then are run again without writing.
"""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, takewhile
from time import monotonic

from cepdb.engine import Behind, Engine, Match
from cepdb.engine.repair.difference import times_read_again, unlisted
from cepdb.engine.run import checkpoint
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, corrections, definitions, log, lookups, shards
from cepdb.store.detection.matches import Matches
from cepdb.worker import epochs
from cepdb.worker.committing import MATCHES_HELD, Committing
from cepdb.worker.overseer import Overseer
from cepdb.worker.reading import More, read_ahead

logger = logging.getLogger("cepdb.worker")

_SAVE_EVERY = 2.0
_WORK_FOR_EACH_SAVE = 10
_WORK_FOR_EACH_REPAIR = 6
"""Under load, saving and repairing wait until detection has had this many times as long as they last took."""
_BEHIND = 3
"""While a shard has a backlog, it saves this many times less often."""
_SNAPSHOTS_HELD = 5_000
"""More bring a save forward. Else under a backlog each save would have more of them, and put the next off longer."""
_LULL = 0.05
"""After this long without events, repair need not wait."""
_TURN = 0.5
"""A repair that has taken this long commits what it has done. If a version is catching up, detection gets as long."""
_BULK_CHANGE = 15_000
"""A batch with so many corrections is likely a piece of more, and one replay does for them all."""
_WORTH_A_THREAD = 2_000
"""A batch of so many events is committed while the next is detected."""


class Shard:
    def __init__(self, connection: Connection, row: shards.Row, overseer: Overseer) -> None:
        self.connection = connection
        self.row = row
        self.is_stale = False
        """Whether it must be loaded again before it goes on."""
        self.is_waiting = False
        """Whether it stands at the end of an epoch that other shards have not reached."""
        self._on_calls, self._triage = overseer.on_calls, overseer.triage
        self._repair_at = self._last_events_at = 0.0
        self._round_is_over = True
        self._committing = Committing(self._write_whole)
        self._stopped: set[int] = set()
        self._loaded = epochs.load(connection, row, overseer)
        self._saved_at, self._save_took, self._saved_keys = monotonic(), 0.0, 1
        self._is_mid_repair = self._must_save = False
        self._unsaved = row.pending
        """What was pending at the last save. It stays so in the database until the next, whatever is repaired."""
        self._recover()

    @property
    def engine(self) -> Engine:
        return self._loaded.engine

    def step(self, should_stop: Callable[[], bool], most: int = 100, at_hand: Sequence[log.Batch] = ()) -> None:
        """Detect the next few batches. They may be `at_hand`."""
        most = 1 if self._triage.is_careful else most
        batches = list(at_hand[:most]) or log.batches_after(self.connection, self.row.batch, most)
        if batches and batches[0].rules_change and batches[0].n > self.row.epoch:
            self._change_epoch(batches[0].n)
        last = self.row.batch + most

        def more(connection: Connection, known: log.Batch) -> list[log.Batch]:
            if known.n >= last:
                return []
            return self._of_this_epoch(log.sequence(connection, known.n, last - known.n).batches)

        # Several shards sequence in turn, between steps.
        reading = self._reading(self._of_this_epoch(batches), more if self.row.shards == 1 else None)
        with reading as read, self._committing:
            for batch, fetched in read:
                if self.is_stale or self.is_waiting or should_stop():
                    return
                self._commit(batch, self._detect(batch, fetched))
                self.keep_up(is_idle=False)

    def keep_up(self, is_idle: bool) -> None:
        """Repair and save, if it is time."""
        is_lull = is_idle and (self._is_mid_repair or monotonic() >= self._last_events_at + _LULL)
        if is_lull or monotonic() >= self._repair_at:
            self.repair()
        if self._is_time_to_save(is_idle):
            self.save()

    def repair(self) -> None:
        """Take one turn."""
        # A round is sorted as a whole, so one replay at its end does for all its batches.
        if not self.row.pending or not self._round_is_over or self.is_stale:
            return
        self._committing.wait()
        started, engine = monotonic(), self.engine
        self._must_save |= bool(self._unsaved) or any(pending.behind for pending in engine.pending.values())
        with shards.transaction(self.connection, self.row.shard):
            done = epochs.repair(self.connection, self._loaded, self.row.batch, lambda: monotonic() < started + _TURN)
            self._is_mid_repair = any(engine.pending.values())
            if self._must_save and not (self._is_mid_repair or engine.stopped):
                self._write_marking()
            else:
                self._move()
        logger.debug("repaired", extra={"added": done.added, "retracted": done.retracted})
        if done.added or done.retracted:
            self._on_calls()
        is_catching_up = any(pending.behind for pending in engine.pending.values())
        self._repair_at = monotonic() + (1 if is_catching_up else _WORK_FOR_EACH_REPAIR) * (monotonic() - started)

    def save(self, is_needed: bool = False) -> None:
        """Unless it is needed, it waits for late keys: a saved marking that lacks their events is costly to mend."""
        is_current = self.row.saved_batch == self.row.batch and not (self._loaded.has_stale_rows or self._unsaved)
        is_current &= not any(family.snapshots.taken for family in self.engine.families)
        waits = not is_needed and any(pending.late for pending in self.engine.pending.values())
        if is_current or self.is_stale or waits:
            return
        self._committing.wait()
        started = monotonic()
        if not is_needed:
            self.engine.tidy()
        self._saved_keys = max(1, checkpoint.count_changes(self.engine))
        with shards.transaction(self.connection, self.row.shard):
            self._write_marking()
        self._saved_at = monotonic()
        self._save_took = self._saved_at - started

    def _is_time_to_save(self, is_idle: bool) -> bool:
        """A save costs what has changed, so a few keys need not wait as long as the last save's many would."""
        taken = sum(len(family.snapshots.taken) for family in self.engine.families)
        if taken > _SNAPSHOTS_HELD and taken > checkpoint.count_changes(self.engine):
            return True
        waited = (monotonic() - self._saved_at) / (1 if is_idle else _BEHIND)
        if waited < _SAVE_EVERY:
            return False
        share = min(1, checkpoint.count_changes(self.engine) / self._saved_keys) if is_idle else 1
        return waited >= _WORK_FOR_EACH_SAVE * self._save_took * share

    def _write_marking(self) -> None:
        epochs.save(self.connection, self._loaded)
        self._unsaved, self._must_save = {}, False
        self._move(saved_batch=self.row.batch, state=checkpoint.counters(self.engine))
        self._unsaved = self.row.pending

    def _of_this_epoch(self, batches: list[log.Batch]) -> list[log.Batch]:
        return list(takewhile(lambda batch: not batch.rules_change or batch.n <= self.row.epoch, batches))

    def _reading(
        self, batches: list[log.Batch], more: More | None = None
    ) -> closing[Generator[tuple[log.Batch, log.Fetched], None, None]]:
        def fetch(connection: Connection, batch: log.Batch) -> log.Fetched:
            if connection is self.connection:
                self._committing.wait()
            return log.fetch(self._loaded.wants, self._triage.reader, connection, batch)

        return closing(read_ahead(self.connection, batches, fetch, more))

    def _commit(self, batch: log.Batch, detected: Iterator[list[Match]]) -> None:
        """A batch with too many matches to hold writes them as it goes."""
        found: list[Match] = []
        for some in detected:  # Nothing is written before these are found, so that a transaction is short.
            found += some
            if len(found) >= MATCHES_HELD:
                break
        is_whole, versions = len(found) < MATCHES_HELD and not self.engine.stopped, self.engine.versions
        is_threaded = is_whole and batch.size >= _WORTH_A_THREAD
        if not is_threaded or any(times_read_again(version, found) for version in versions):
            self._committing.wait()
        ledger = self._ledger()
        found = unlisted(ledger, versions, found)
        if is_threaded:
            self._committing.add(found, self._progress(batch=batch.n))
        elif is_whole:
            self._write_whole(found, self._progress(batch=batch.n))
        else:
            rest = (unlisted(ledger, versions, some) for some in detected)
            self._write(ledger, chain([found], rest), partial(self._move, batch=batch.n))
        if batch.size:
            self._last_events_at = monotonic()

    def _ledger(self) -> Matches:
        return self._triage.ledger(self.connection, self.engine.zones.space)

    def _write_whole(self, found: list[Match], progress: shards.Progress) -> None:
        """In one statement if they are few. It reads none of the engine's state, which may have gone on."""
        ledger = self._ledger()
        addition = ledger.addition(found) if found else None
        if found and not addition:
            self._write(ledger, [found], partial(shards.move, self.connection, progress))
            return
        shards.move(self.connection, progress, addition)
        if any(match.calls for match in found):
            self._on_calls()

    def _write(self, ledger: Matches, found: Iterable[list[Match]], move: Callable[[], None]) -> None:
        calls = False
        with shards.transaction(self.connection, self.row.shard):
            for some in found:
                ledger.add(some)
                calls = calls or any(match.calls for match in some)
            move()
        if calls:
            self._on_calls()

    def _detect(self, batch: log.Batch, fetched: log.Fetched) -> Iterator[list[Match]]:
        engine, zones = self.engine, self.engine.zones
        if batch.zones_change or batch.corrects or fetched.needs_connection:
            self._committing.wait()
        if batch.zones_change:
            zones.update(definitions.zones(self.connection, zones.space, changed_from=batch.n))
            lookups.catch_up(self.connection, zones, batch.n)
        engine.begin(batch.earliest, batch.pruned_until)
        if batch.corrects:
            engine.correct(corrections.told(self.connection, batch.n, batch.n))
            if batch.corrects >= _BULK_CHANGE:
                self._repair_at = max(self._repair_at, monotonic() + _TURN)
        for events in fetched.decode(self.connection, zones.space):
            yield from engine.feed(events)
        self._round_is_over = batch.clock is not None or not batch.size
        if batch.clock is not None:
            yield from engine.advance(batch.clock)

    def _recover(self) -> None:
        """Bring the saved marking up to the committed position."""
        position = self.row.saved_batch
        while position < self.row.batch:
            batches = log.batches_after(self.connection, position, min(100, self.row.batch - position))
            with self._reading(batches) as read:
                for batch, fetched in read:
                    deque(self._detect(batch, fetched), maxlen=0)
                    position = batch.n
        if self.row.saved_batch < self.row.batch:  # It has read as corrected what the last run read as it was.
            self.engine.correct(corrections.told(self.connection, self.row.batch + 1))
        self.engine.take_passed_over()  # The last run counted them.
        # This run may not have found the very keys late that the last one did.
        self.engine.distrust(self.row.pending)
        with shards.transaction(self.connection, self.row.shard):
            self._move()
        self.repair()
        if self._triage.is_careful:  # The next fault is likely to come soon.
            self.save()

    def _change_epoch(self, epoch: int) -> None:
        self.repair()
        if not (self.is_stale or self.is_waiting):
            for family in self.engine.families:
                family.prepare_retirement()
            self.save(is_needed=True)
        if self.is_stale:
            return
        with shards.transaction(self.connection, self.row.shard):
            begun = epochs.regroup(self.connection, self.row, epoch, self._loaded)
        self.is_waiting = begun is None
        if begun and (loaded := begun.loaded):
            self._loaded, self.row = loaded, begun.row
            self._unsaved = self.row.pending
            self.engine.fall_behind(self.row.pending)
            self.repair()
        elif begun:
            self.is_stale = True

    def _move(self, **changes: object) -> None:
        """The last statement of each transaction: the new position, and the check that the lease still holds."""
        engine = self.engine
        for version in engine.stopped.keys() - self._stopped:
            logger.warning("rule stopped", extra={"version": version, "error": engine.stopped[version]})
            missed = self.row.pending.get(version)
            aside.rule(self.connection, version, engine.stopped[version], missed and missed.state_from)
            self._stopped.add(version)
            self.is_stale = True
        shards.move(self.connection, self._progress(**changes))

    def _progress(self, **changes: object) -> shards.Progress:
        """Take the new position, which the caller must store."""
        engine, old = self.engine, self.row
        row = old._replace(pending=Behind.merge(engine.unrepaired(), self._unsaved), **changes)  # type: ignore[arg-type]
        self.row = row if row.pending else row._replace(repaired_batch=row.batch)
        return shards.Progress(old, self.row, engine.last_deadline(), engine.next_deadline(), engine.take_passed_over())
