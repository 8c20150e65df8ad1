"""A round of the sequencer puts a backlog in order, in memory that does not grow with it."""

import re
import sys
from pathlib import Path

import pytest

from tests.sql.queries import bad_rows, column, queued, value

STORE = """
    INSERT INTO cepdb.events (type, occurred_at, geom)
    SELECT 'P', timestamptz '2001-01-01Z' + ({second}) * interval '1 s', {geom} FROM generate_series(1, {count}) n"""
IN_ORDER, SHUFFLED = "n", "mod(n * 7919::bigint, 1000003)"
# As if each event had been stored by a statement of its own, which would take much longer.
SPLIT = """
    TRUNCATE cepdb._inbox;
    INSERT INTO cepdb._inbox SELECT occurred_at, occurred_at, ARRAY[id] FROM cepdb.events_between()"""
BATCHED = """
    SELECT e.id FROM cepdb._batches b, cepdb._times_of(b.ids) e
    WHERE e.occurred_at BETWEEN b.first_at AND b.last_at ORDER BY b.n, e.occurred_at, e.id"""


def peak_megabytes(connection):
    status = Path(f"/proc/{connection.info.backend_pid}/status").read_text()
    return int(re.search(r"VmPeak:\s*(\d+)", status)[1]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("second", [IN_ORDER, SHUFFLED], ids=["in order", "shuffled"])
def test_a_backlog_of_many_statements_takes_little_memory(db, dsn, connect, second):
    sequencer = connect(dsn)
    sequencer.execute("SET work_mem = '1GB'; SELECT cepdb.advance('2000-01-01Z'); SELECT cepdb._sequence()")
    db.execute(f"{STORE.format(second=second, geom='NULL', count=200_000)}; {SPLIT}")
    before = peak_megabytes(sequencer)
    sequencer.execute("SELECT cepdb._sequence()")
    assert peak_megabytes(sequencer) - before < 60
    assert (value(db, "SELECT sum(size) FROM cepdb._batches"), queued(db)) == (200_000, [])


@pytest.mark.parametrize("second", [IN_ORDER, SHUFFLED], ids=["in order", "shuffled"])
def test_a_large_statement_is_queued_in_slices_and_batched_in_order_of_time(db, second):
    some_impossible = "CASE WHEN n IN (15000, 35000) THEN ST_Point(0, 91, 4326) END"
    db.execute(STORE.format(second=second, geom=some_impossible, count=55_000))
    assert (value(db, "SELECT max(cardinality(ids)) FROM cepdb._inbox"), bad_rows(db)) == (10_000, 2)
    db.execute("SELECT cepdb._sequence()")
    assert column(db, BATCHED) == column(db, "SELECT id FROM cepdb.events_between() ORDER BY occurred_at, id")
    assert value(db, "SELECT max(size) FROM cepdb._batches") <= 20_000
    assert column(db, "SELECT clock IS NOT NULL FROM cepdb._batches ORDER BY n DESC")[:2] == [True, False]
    assert value(db, "SELECT late_events FROM cepdb.status") == 0
