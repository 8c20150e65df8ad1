from datetime import UTC, datetime, timedelta

import pytest
from psycopg.types.json import Jsonb

from cepdb.worker import drain
from cepdb.worker.housekeeping import Housekeeper

START = datetime(2020, 1, 1, tzinfo=UTC)


class Feed:
    """A database under the events clock. Times are seconds from START."""

    def __init__(self, dsn, db):
        self.dsn, self.db = dsn, db
        self.call("configure", "clock", "events")

    def call(self, name, *arguments):
        return self.one(f"SELECT cepdb.{name}({', '.join(['%s'] * len(arguments))})", *arguments)

    def emit(self, type, second, at=None, **attrs):
        point = at and f"SRID=4326;POINT({at[0]} {at[1]})"
        return self.call("emit", type, Jsonb(attrs), point, START + timedelta(seconds=second))

    def drain(self):
        drain(self.dsn)
        Housekeeper(self.dsn).run_once()

    def expire(self):
        """Detect what is stored, then let it all grow older than the retention."""
        self.drain()
        self.call("configure", "retention", "1 day")
        for table, column in [
            ("_batches", "made_at"),
            ("_matches", "detected_at"),
            ("_retractions", "retracted_at"),
            ("_calls", "finished_at"),
        ]:
            self.db.execute(f"UPDATE cepdb.{table} SET {column} = {column} - interval '2 days'")

    def prune(self):
        self.expire()
        self.drain()

    def all(self, query, *arguments):
        return [row[0] for row in self.db.execute(query, arguments)]

    def one(self, query, *arguments):
        return self.all(query, *arguments)[0]

    @property
    def events(self):
        return self.all("SELECT id FROM cepdb.events_between() ORDER BY id")

    @property
    def matches(self):
        return self.all("SELECT event_ids FROM cepdb.composite_events ORDER BY ended_at, id")


@pytest.fixture
def feed(dsn, db):
    return Feed(dsn, db)
