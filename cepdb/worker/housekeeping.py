"""The thread that applies `retention`, and keeps the internal tables small. Any number can share a database."""

import logging
import threading
from datetime import datetime
from time import monotonic

import psycopg

from cepdb.store.connection import Connection
from cepdb.store.detection import aside, log, retention
from cepdb.store.session import connect
from cepdb.warnings.stored import StoredWarnings, harming_nothing_else
from cepdb.worker import epochs

logger = logging.getLogger("cepdb.worker")

_EVERY = 10.0
_REST_FOR_EACH_PASS = 5
"""After a long pass it rests this many times as long, so that detection has most of the server."""
_LONGEST_REST = 600.0
_LONGEST_WAIT_FOR_SHARDS = 120.0


class Housekeeper(threading.Thread):
    def __init__(self, dsn: str) -> None:
        super().__init__(name="cepdb-housekeeper", daemon=True)
        self._dsn = dsn
        self._done = threading.Event()
        self._warnings = StoredWarnings()

    def run(self) -> None:
        rest = _EVERY
        while not self._done.wait(rest):
            started = monotonic()
            try:
                with connect(self._dsn) as connection:
                    self._keep_house(connection)
                    retention.vacuum(connection)
            except psycopg.Error as error:
                logger.warning("housekeeping is interrupted", extra={"error": str(error).strip()})
            rest = min(max(_EVERY, _REST_FOR_EACH_PASS * (monotonic() - started)), _LONGEST_REST)

    def finish(self) -> None:
        self._done.set()
        if self.is_alive():
            self.join(2)

    def run_once(self) -> None:
        """Remove all that can go now, in the caller's thread."""
        with connect(self._dsn) as connection:
            self._keep_house(connection)

    def _keep_house(self, connection: Connection) -> None:
        with harming_nothing_else():
            self._warnings.refresh(connection, self._done.is_set)
        self._repeat(connection, "_merge_batches", "_merge_blocks")
        if before := retention.expiry(connection):  # Fixed for the pass, or a busy feed would never let it end.
            self._repeat(connection, "_prune_records")
            _, pruned_until = log.extent(connection)
            self._prune_matches(connection, before)  # First, because a match keeps its events.
            self._repeat(connection, "_prune_snapshots")  # So does a snapshot.
            self._prune_events(connection, before, pruned_until)
            self._repeat(connection, "_prune_shapes", "_prune_lookups")
        self._repeat(connection, "_remove_leftovers")

    def _repeat(self, connection: Connection, *chores: retention.Chore) -> None:
        for chore in chores:
            while retention.do(connection, chore) and not self._done.is_set():
                pass

    def _prune_matches(self, connection: Connection, before: datetime) -> None:
        after = 0
        while True:
            last, latest = retention.expired_matches(connection, before, after)
            if last is None or (latest and not self._give_up_history(connection, latest)):
                return
            while latest and after < last:
                reached = retention.prune_matches(connection, after, last, latest)
                if reached is None or self._done.is_set():
                    return
                after = reached
            after = last

    def _prune_events(self, connection: Connection, before: datetime, pruned_until: int | None) -> None:
        after = 0
        while batches := retention.expired_events(connection, before, after):
            if latest := max((batch.latest for batch in batches if batch.latest), default=None):
                if not self._give_up_history(connection, latest):
                    return
                try:
                    epochs.snapshot_before_pruning(connection, pruned_until)
                except Exception as error:  # One rule's fault must not keep every expired event for ever.
                    if not aside.is_of_data(error):
                        raise
                    logger.warning("cannot take snapshots before pruning", exc_info=error)
                _, pruned_until = log.extent(connection)
                # Asked again, because a repair may meanwhile have made tokens of some.
                for batch in retention.expired_events(connection, before, after):
                    can_go = batch.latest is not None and batch.latest <= latest
                    if self._done.is_set() or (can_go and not retention.prune_events(connection, batch)):
                        return
            after = batches[-1].batch

    def _give_up_history(self, connection: Connection, until: datetime) -> bool:
        """Stop new repairs from reaching back to a time, and wait for those under way. Returns whether they ended."""
        batch, deadline = retention.give_up_history(connection, until), monotonic() + _LONGEST_WAIT_FOR_SHARDS
        while True:
            is_saved, is_attended = retention.saving(connection, batch)
            if is_saved or not is_attended or monotonic() > deadline or self._done.wait(0.2):
                return is_saved
