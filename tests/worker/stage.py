"""A database seen through its public SQL, with times in seconds after a fixed instant."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from psycopg.types.json import Jsonb

from cepdb.worker import Worker, drain
from tests.sql.queries import column, rows, value

ORIGIN = datetime(2024, 1, 1, tzinfo=UTC)
PAIR = "EVENT ORDER(A a, B b) PER k WITHIN 10 s"
UNANSWERED = "EVENT ORDER(A a, !(B b)) PER k WITHIN 10 s"
SQUARE = "POLYGON((0 0, 1 0, 1 1, 0 1, 0 0))"
INSIDE, JUST_OUTSIDE, OUTSIDE = "POINT(0.5 0.5)", "POINT(1.001 0.5)", "POINT(5.5 5.5)"
AROUND_OUTSIDE = "POLYGON((5 5, 6 5, 6 6, 5 6, 5 5))"


def at(seconds):
    return ORIGIN + timedelta(seconds=seconds)


class Stage:
    def __init__(self, db, dsn):
        self.db = db
        self.dsn = dsn
        self._has_worker = False

    def call(self, function, *arguments):
        return value(self.db, f"SELECT cepdb.{function}({', '.join(['%s'] * len(arguments))})", *arguments)

    def define(self, **rules):
        for name, text in rules.items():
            self.call("define_rule", name, text)

    def emit(self, kind, seconds=None, geom=None, **attrs):
        """Store an event of key 1, unless it is given another, and return its id."""
        return self.call("emit", kind, Jsonb({"k": 1, **attrs}), geom, None if seconds is None else at(seconds))

    @contextmanager
    def worker(self, **options):
        worker = Worker(self.dsn, **options)
        thread = threading.Thread(target=worker.run, daemon=True)
        thread.start()
        self._has_worker = True
        try:
            yield
        finally:
            self._has_worker = False
            worker.stop()
            self.db.execute("NOTIFY cepdb_wakeup")
            thread.join(30)

    def settle(self, until=None):
        """Have all that is stored detected, by the running worker or else by a new one that then exits."""
        if until is not None:
            self.call("advance", at(until))
        if self._has_worker:
            self.db.execute("CALL cepdb.wait()")
        else:
            drain(self.dsn)

    def found(self, rule="r", until=None):
        """Settle, and list the events of each of a rule's matches."""
        self.settle(until)
        return self.listed("event_ids", rule)

    def listed(self, expression, rule="r", view="composite_events"):
        query = f"SELECT {expression} FROM cepdb.{view} WHERE rule = %s ORDER BY ended_at, event_ids, id"
        return [row[0] if len(row) == 1 else row for row in rows(self.db, query, rule)]

    def retracted(self, rule="r"):
        return self.listed("event_ids", rule, "retractions")

    def called(self):
        """The events of each match that calls an action."""
        query = """
            SELECT event_ids FROM cepdb.action_calls c JOIN cepdb.composite_events m ON m.id = c.composite_id
            ORDER BY ended_at, event_ids"""
        return column(self.db, query)

    def status(self, expression):
        return value(self.db, f"SELECT {expression} FROM cepdb.status")

    def rule(self, expression, name="r"):
        (row,) = rows(self.db, f"SELECT {expression} FROM cepdb.rules WHERE name = %s", name)
        return row[0] if len(row) == 1 else row
