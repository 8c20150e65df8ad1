"""A large batch is committed while the next is detected."""

import threading
from itertools import pairwise

import pytest

from cepdb.store.detection import columns, shards
from cepdb.worker import reading, shard
from cepdb.worker.committing import Committing
from tests.sql.queries import column
from tests.worker.stage import INSIDE, SQUARE

SLOW_AND_PICKY = """
    CREATE FUNCTION judge() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.02); ASSERT NEW.event_ids <> ARRAY[3::bigint]; RETURN NEW; END';
    CREATE TRIGGER judge BEFORE INSERT ON cepdb._matches FOR EACH ROW EXECUTE FUNCTION judge()"""


@pytest.mark.parametrize("few", [0, 50], ids=["by COPY", "in one statement"])
@pytest.mark.parametrize("most_bytes", [columns.MOST_BYTES, 1], ids=["as columns", "row by row"])
@pytest.mark.parametrize("ahead", [1, 5000], ids=["read ahead", "read in turn"])
def test_a_slow_or_failing_commit_loses_and_repeats_nothing(idle, monkeypatch, few, most_bytes, ahead):
    move, movers = shards.move, set()
    monkeypatch.setattr(shards, "move", lambda *given: movers.add(threading.current_thread().name) or move(*given))
    monkeypatch.setattr(shard, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(reading, "_WORTH_A_CONNECTION", ahead)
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


def test_batches_that_wait_for_a_slow_commit_are_committed_together(idle, monkeypatch):
    move, moved = shards.move, []
    monkeypatch.setattr(shards, "move", lambda *given: moved.append(given[1]) or move(*given))
    monkeypatch.setattr(shard, "_WORTH_A_THREAD", 1)
    monkeypatch.setattr(reading, "_WORTH_A_CONNECTION", 1)
    idle.db.execute(SLOW_AND_PICKY.replace("ARRAY[3", "ARRAY[0"))
    idle.define(r="EVENT (A a) TODO act()")
    idle.settle()
    for second in range(20):
        idle.emit("A", second)
        idle.db.execute("SELECT cepdb._sequence()")
    assert idle.found() == idle.called() == [[number] for number in range(1, 21)]
    assert all(one.new.batch == other.old.batch for one, other in pairwise(moved))
    assert max(progress.new.batch - progress.old.batch for progress in moved) > 1


def test_nothing_is_committed_after_a_commit_has_failed():
    is_writing, has_more, written = threading.Event(), threading.Event(), []

    def write(matches, progress):
        written.append(matches)
        is_writing.set()
        has_more.wait()
        raise OSError

    committing = Committing(write)
    committing.add(["first"], None)
    is_writing.wait()
    committing.add(["second"], None)
    has_more.set()
    with pytest.raises(OSError), committing:
        pass
    assert written == [["first"]]
