"""Finding the event, match or rule that a fault comes of, and setting it aside.

After a fault the shards are loaded again and go on with care: events one at a time, and matches under savepoints. So
when the fault comes again, it is known what was in hand.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic

from cepdb.engine import Match
from cepdb.engine.model.faults import blame
from cepdb.engine.repair.stores import Revision
from cepdb.space import Space
from cepdb.store.connection import Connection
from cepdb.store.detection import aside
from cepdb.store.detection.matches import Matches
from cepdb.store.detection.rows import Care, RowReader
from cepdb.store.session import connect

logger = logging.getLogger("cepdb.worker")

_CAREFUL_FOR = 3.0
_MOST_EVENTS = 10
"""A rule that fails on more events than this is itself at fault."""


class Triage:
    def __init__(self) -> None:
        self.reader = RowReader()
        self._faulted_at = 0.0
        self._blamed: Counter[object] = Counter()
        self._has_met_bad_matches = False

    @property
    def is_careful(self) -> bool:
        return bool(self.reader.care)

    def ledger(self, connection: Connection, space: Space) -> Matches:
        """Savepoints cost little, so they are kept once they have been needed."""
        if self.is_careful or self._has_met_bad_matches:
            return _CarefulMatches(connection, space, self._set_match_aside)
        return Matches(connection, space)

    def relax(self) -> None:
        """A turn has gone well."""
        if self.is_careful and monotonic() > self._faulted_at + _CAREFUL_FOR:
            self.reader.care = Care.NONE
            self._blamed.clear()

    @contextmanager
    def handling(self, dsn: str) -> Iterator[None]:
        """Swallows a fault that loading the shards again may get past."""
        try:
            yield
        except Exception as error:
            if not aside.is_of_data(error):
                raise
            with connect(dsn) as connection:
                if not self._handle(connection, error):
                    raise

    def _handle(self, connection: Connection, error: Exception) -> bool:
        """Returns whether there is any use in going on."""
        event, self.reader.event, self._faulted_at = self.reader.event, None, monotonic()
        versions, is_at_deadline = blame(error).versions, blame(error).is_at_deadline
        if self.reader.care < Care.FETCH_EACH and not (self.is_careful and (event or versions)):
            logger.warning("looking for the cause of a fault", exc_info=error)
            self.reader.care = Care(self.reader.care + 1)
            return True
        self._blamed[event, *versions] += 1
        if not (event or versions) or self._blamed[event, *versions] > 2:
            return False
        description = aside.describe(error)
        earlier = aside.events_failed_on(connection, versions[0]) if versions else []
        with connection.transaction():
            if event and not (versions and is_at_deadline) and len(earlier) < _MOST_EVENTS:
                logger.warning("event set aside", extra={"event": event}, exc_info=error)
                aside.event(connection, event, next(iter(versions), None), description)
                return True
            for version in versions:
                logger.warning("rule stopped", extra={"version": version}, exc_info=error)
                aside.rule(connection, version, f"stopped by a fault in cepdb: {description}")
            aside.retry(connection, earlier)  # The other rules can have them after all.
        return True

    def _set_match_aside(self, connection: Connection, match: Match, error: Exception) -> None:
        logger.warning("match set aside", extra={"events": match.event_ids, "error": aside.describe(error)})
        aside.match(connection, match, aside.describe(error))
        self._has_met_bad_matches = True


@dataclass
class _CarefulMatches(Matches):
    set_aside: Callable[[Connection, Match, Exception], None]

    def add(self, matches: Sequence[Match]) -> None:
        add = super().add
        self._bisect(list(enumerate(matches)), lambda some: add(list(some.values())))

    def addition(self, matches: Sequence[Match]) -> None:
        """One statement has no savepoints."""

    def revise(self, revisions: Mapping[int, Revision]) -> None:
        revise = super().revise
        matches = [(number, revision.match) for number, revision in revisions.items()]
        self._bisect(matches, lambda some: revise({number: revisions[number] for number in some}))

    def _bisect(self, items: list[tuple[int, Match]], write: Callable[[dict[int, Match]], None]) -> None:
        if not items:
            return
        try:
            with self.connection.transaction():
                write(dict(items))
        except Exception as error:
            if not aside.is_of_data(error):
                raise
            if len(items) == 1:
                self.set_aside(self.connection, items[0][1], error)
                return
            self._bisect(items[: len(items) // 2], write)
            self._bisect(items[len(items) // 2 :], write)
