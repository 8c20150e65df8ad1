"""A large batch is committed while the next is detected."""

import threading

import pytest

from cepdb.store.detection import columns, shards
from cepdb.worker import shard
from tests.sql.queries import column
from tests.worker.stage import INSIDE, SQUARE

SLOW_AND_PICKY = """
    CREATE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.02); ASSERT NEW.event_ids <> ARRAY[3::bigint]; RETURN NEW; END';
    CREATE TRIGGER judge BEFORE INSERT ON cepdb._matches FOR EACH ROW EXECUTE FUNCTION judge()"""


@pytest.mark.parametrize("few", [0, 50], ids=["by COPY", "in one statement"])
@pytest.mark.parametrize("most_bytes", [columns.MOST_BYTES, 1], ids=["as columns", "row by row"])
def test_a_slow_or_failing_commit_loses_and_repeats_nothing(idle, monkeypatch, few, most_bytes):
    move, movers = shards.move, set()
    monkeypatch.setattr(shards, "move", lambda *given: movers.add(threading.current_thread().name) or move(*given))
    monkeypatch.setattr(shard, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr("cepdb.store.detection.matches._FEW", few)
    monkeypatch.setattr(columns, "MOST_BYTES", most_bytes)
    idle.db.execute(SLOW_AND_PICKY)
    idle.define(r="EVENT INSIDE(A a, ZONE z) WHERE a.note != '' TODO act()")
    idle.settle()
    for second in range(8):
        if second in (0, 5):
            idle.call("define_zone", "yard", SQUARE, f'{{"day": {second}}}')
        idle.emit("A", second, INSIDE, note="x" * 4000)
        idle.db.execute("SELECT cepdb._sequence()")
    assert idle.found() == idle.called() == [[1], [2], [4], [5], [6], [7], [8]]
    assert column(idle.db, "SELECT event_ids FROM cepdb.set_aside") == [[3]]
    assert any(name.startswith("cepdb-committer") for name in movers)
