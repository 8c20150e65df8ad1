"""What is removed whatever the retention."""

from cepdb.store.detection import log, retention

YARD = "SRID=4326;POLYGON((0 0, 1 0, 1 1, 0 1, 0 0))"


def test_small_batches_merge_up_to_a_change_and_can_still_be_replayed(feed):
    feed.call("define_rule", "pair", "EVENT ORDER(A a, B b) PER k WITHIN 1 min")
    ends = []
    for k in range(6):
        if k == 4:
            feed.call("define_zone", "yard", YARD)
            log.sequence(feed.db)
        ends.append(feed.emit("B", 10 + k, k=k))
        log.sequence(feed.db)
        feed.call("advance", f"2020-01-01 00:00:{10 + k}Z")
        log.sequence(feed.db)
    feed.drain()
    assert feed.all("SELECT size FROM cepdb._batches ORDER BY n") == [4, 2]
    starts = [feed.emit("A", 0, k=k) for k in range(6)]
    feed.drain()
    assert feed.matches == [list(pair) for pair in zip(starts, ends, strict=True)]


def test_a_dropped_rule_leaves_its_matches_and_only_shared_nodes(feed):
    count = "SELECT (SELECT count(*) FROM cepdb._places) + (SELECT count(*) FROM cepdb._transitions)"
    feed.call("define_rule", "kept", "EVENT ORDER(A a, B b) WITHIN 1 min")
    feed.drain()
    nodes = feed.one(count)
    feed.call("define_rule", "dropped", "EVENT ORDER(A a, C c) WITHIN 1 min")
    a, c = feed.emit("A", 0), feed.emit("C", 1)
    feed.drain()
    assert feed.one(count) > nodes
    feed.call("drop_rule", "dropped")
    feed.emit("D", 2)
    feed.drain()
    feed.emit("D", 3)
    feed.drain()
    assert feed.one(count) == nodes
    b = feed.emit("B", 4)
    feed.drain()
    assert feed.matches == [[a, c], [a, b]]


def test_dead_workers_and_unused_marks_go(feed):
    feed.db.execute("INSERT INTO cepdb._workers VALUES ('dead', now() - interval '1 day')")
    for _ in range(3):
        feed.call("define_rule", "broken", "EVENT (")
        feed.drain()
    assert feed.all("SELECT name FROM cepdb._workers") == []
    assert feed.one("SELECT count(*) FROM cepdb._marks") == 1


def test_a_bloated_inbox_is_vacuumed(db):
    db.execute("ALTER TABLE cepdb._inbox SET (autovacuum_enabled = off)")
    db.execute("INSERT INTO cepdb._inbox SELECT now(), now(), '{1}' FROM generate_series(1, 5000)")
    db.execute("DELETE FROM cepdb._inbox")
    db.execute("SELECT pg_stat_force_next_flush()")
    assert db.execute("SELECT pg_relation_size('cepdb._inbox') > 0").fetchone() == (True,)
    retention.vacuum(db)
    assert db.execute("SELECT pg_relation_size('cepdb._inbox')").fetchone() == (0,)
