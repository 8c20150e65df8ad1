from typing import NamedTuple

from tests.sql.queries import rows
from tests.worker.stage import Stage

TABLE = "CREATE TABLE pos (id serial PRIMARY KEY, van int, at timestamptz, kmh float8, geom geometry)"
# An event that is timed now has another time in each database.
EVENTS = """
    SELECT id, CASE WHEN abs(date_part('epoch', now() - occurred_at)) > 3600 THEN occurred_at END, late, backfilled,
           type, geom::bytea, attrs::text, op
    FROM cepdb.events_between() ORDER BY id"""
MATCHES = """
    SELECT rule, started_at, ended_at, event_ids, attrs, geom::bytea, phase FROM cepdb.composite_events
    ORDER BY rule, ended_at, event_ids"""


def reports(first, last, order="n", vans=7):
    """A statement for a report each second, from vans that take turns."""
    return f"""
        INSERT INTO pos (van, at, kmh, geom)
        SELECT mod(n, {vans}), timestamptz '2024-01-01Z' + n * interval '1 s', mod(n * 37, 101),
               ST_Point(mod(n, 40) / 20.0, 0.5, 4326)
        FROM generate_series({first}, {last}) n ORDER BY {order}"""


class Twins(NamedTuple):
    packed: Stage
    rows: Stage

    def execute(self, statements):
        for stage in self:
            stage.db.execute(statements)

    def watch(self, arguments="'P', time_column => 'at'"):
        for stage in self:
            stage.db.execute(f"SELECT cepdb.watch('pos', {arguments}, packed => {stage is self.packed})")

    def define(self, **rules):
        for stage in self:
            stage.define(**rules)

    def settle(self):
        for stage in self:
            stage.settle()

    def same(self, query):
        """The rows of a query, which both must give."""
        found = rows(self.packed.db, query)
        assert found == rows(self.rows.db, query)
        return found
