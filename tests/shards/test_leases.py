"""Workers share the shards out among themselves."""

import psycopg
import pytest

from cepdb.store.connection import connect
from cepdb.store.detection import shards
from cepdb.worker import epochs, layout
from tests.shards import story
from tests.shards.team import owners, spread_over, threads, until, wait


def test_one_worker_runs_all_shards_and_gives_some_to_a_newcomer(db, dsn, single_worker):
    layout.resize(dsn, 4)
    with threads(dsn, 1) as (first,):
        assert story.tell(db) == single_worker
        with threads(dsn, 1, supervised=False) as (second,):
            until(lambda: sorted(owners(db), key=str) == sorted(2 * [first.name, second.name]))
        assert spread_over(db, 1) == {first.name}


def test_a_shard_waits_for_the_others_at_a_rule_change_without_loading_again(db, dsn, monkeypatch):
    loads, attempts = [], []
    for name, calls in ("load", loads), ("regroup", attempts):
        real = getattr(epochs, name)
        monkeypatch.setattr(epochs, name, lambda *given, real=real, calls=calls: calls.append(1) or real(*given))
    layout.resize(dsn, 2)
    loads.clear()
    with connect(dsn) as slow:
        slow.execute("INSERT INTO cepdb._workers VALUES ('slow', 'infinity')")
        shards.take(slow, "slow", 1)
        db.execute("SELECT cepdb.emit('A')")
        with threads(dsn, 1):
            until(lambda: shards.all_rows(slow)[0].batch)
            db.execute("SELECT cepdb.define_rule('r', 'EVENT A')")
            until(lambda: len(attempts) > 5)
            assert len(loads) == 1
            shards.leave(slow, "slow")
            wait(db)
    assert db.execute("SELECT status FROM cepdb.rules").fetchall() == [("active",)]


def test_a_frozen_workers_transaction_is_ended_by_the_heartbeat_of_another(db, dsn):
    layout.resize(dsn, 2)
    with connect(dsn) as frozen, connect(dsn) as other:
        shards.take(frozen, "frozen", 1)
        with pytest.raises(psycopg.OperationalError), shards.transaction(frozen, 1):
            shards.heartbeat(other, "other")
            frozen.execute("SELECT pg_sleep(60)")


def test_each_shard_decides_its_deadlines_on_the_live_clock(db, dsn):
    layout.resize(dsn, 2)
    db.execute("SELECT cepdb.define_rule('r', 'EVENT !(PING p) PER tag WITHIN 300 ms')")
    with threads(dsn, 2):
        db.execute("SELECT cepdb.emit('PING', jsonb_build_object('tag', n)) FROM generate_series(1, 20) n")
        until(lambda: db.execute("SELECT count(*) = 20 FROM cepdb.composite_events").fetchone()[0])
