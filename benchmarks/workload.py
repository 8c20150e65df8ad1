"""A file in workloads/: a feed, the rule to run on it, and the trigger that a user would write instead."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter

import click

from benchmarks.lab import Database, Lab, Run
from cepdb.errors import CepdbError

_FOLDER = Path(__file__).parent / "workloads"
ROWS_A_TRANSACTION = 10_000
# A match is named by its time, its events' ids in order, and its zone, so that databases can be compared.
MATCHES = """
    SELECT c.ended_at, string_agg(e.attrs ->> 'id', ' ' ORDER BY e.occurred_at), max(p.zone)
    FROM cepdb.composite_events c
    JOIN cepdb.composite_parts p ON p.composite_id = c.id JOIN cepdb.events e ON e.id = p.event_id
    GROUP BY c.id, c.ended_at
"""
RETURNED = "SELECT ended_at, attrs FROM cepdb.composite_events"
"""For rules whose attributes say enough of a match."""
_DELAYED = """
    SELECT setseed(0.7);
    CREATE TABLE delayed AS
    WITH device AS MATERIALIZED (SELECT id, random() * interval '{each_by}' AS delay FROM feed GROUP BY id ORDER BY id)
    SELECT feed.* FROM feed JOIN device USING (id)
    ORDER BY at + CASE WHEN random() < 0.01 THEN random() * interval '{some_by}' ELSE delay END
"""


@dataclass(frozen=True)
class Workload:
    rule: str
    watch: str
    setup: str
    """SQL that makes the empty table `source`, and `feed`, the rows for it in order of arrival."""
    triggers: list[str]
    """SQL that puts a trigger on `source`: the file's row trigger, and the one in NAME_statement.sql, if they exist."""

    @classmethod
    def read(cls, name: str) -> "Workload":
        text = (_FOLDER / f"{name}.sql").read_text(encoding="utf-8")
        heading = dict(re.findall(r"^-- (rule|watch): (.*)", text, re.MULTILINE))
        setup, *triggers = text.split("-- baseline\n")
        triggers += [file.read_text(encoding="utf-8") for file in _FOLDER.glob(f"{name}_statement.sql")]
        return cls(heading["rule"], heading["watch"], setup, triggers)

    def watched_with(self, argument: str) -> "Workload":
        """The watch of `source` is the last call in its statement."""
        return replace(self, watch=f"{self.watch.removesuffix(')')}, {argument})")

    def packed(self) -> "Workload":
        return self.watched_with("packed => true")

    @contextmanager
    def prepared(self, lab: Lab, length: float = 1) -> Iterator[Database]:
        """A database that holds the feed, `length` times as long as the file says, for each side to copy."""
        with lab.database() as database:
            setup = re.sub(r"(\d+) \* :scale", lambda size: str(lab.scaled(int(size[1]) * length)), self.setup)
            database.execute(setup)
            database.execute("VACUUM ANALYZE")
            yield database

    def define(self, database: Database) -> None:
        database.execute(self.watch)
        database.define_rule(self.rule)

    def end_to_end(self, lab: Lab, prepared: Database) -> Run:
        with lab.database(prepared) as database:
            self.define(database)
            return detect_feed(database)


def transactions(database: Database, feed: str = "feed", size: int = ROWS_A_TRANSACTION) -> list[str]:
    """Statements that write a feed into `source`. They name rows by position, which costs next to nothing."""
    starts = database.value(
        f"""SELECT array_agg(ctid::text ORDER BY ctid)
            FROM (SELECT ctid, row_number() OVER (ORDER BY ctid) - 1 AS n FROM {feed}) numbered WHERE mod(n, %s) = 0""",
        size,
    )
    return [
        f"INSERT INTO source SELECT * FROM {feed} WHERE ctid >= '{start}' AND ctid < '{end}'"
        for start, end in zip(starts, [*starts[1:], "(4294967294,0)"], strict=True)
    ]


def delay(database: Database, each_by: str, some_by: str = "1 h") -> None:
    """Make `delayed`: the feed with 1% of its reports up to `some_by` late, and each vehicle up to `each_by` behind."""
    database.execute(_DELAYED.format(each_by=each_by, some_by=some_by))


def require_late_events(database: Database, run: Run) -> None:
    late = database.value("SELECT late_events FROM cepdb.status")
    if not late:
        raise CepdbError("no event was late, so no repair was measured. Use a larger --scale")
    click.echo(f"{late:,} of {run.events:,} events were late", err=True)


def write(database: Database, statements: list[str]) -> int:
    """Commit each statement, and return the number of rows written."""
    cursors = map(database.execute, statements)
    return sum(cursor.rowcount for cursor in cursors if cursor.description is None)


def detect_feed(database: Database, *worker_options: str) -> Run:
    return detect_writes(database, transactions(database), *worker_options)


def detect_writes(database: Database, statements: list[str], *worker_options: str, compared: str = MATCHES) -> Run:
    """With a worker running, the time from the first write until the last match is committed."""
    with database.worker(*worker_options) as worker:
        before, started = database.cpu(), perf_counter()
        events = write(database, statements)
        database.wait()
        seconds, cpu = perf_counter() - started, database.cpu().since(before)
        megabytes = worker.peak_megabytes()
    return Run(seconds, events, database.checksum(compared), megabytes, cpu)
