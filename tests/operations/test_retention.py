from concurrent.futures import ThreadPoolExecutor

from cepdb.worker.housekeeping import Housekeeper

YARD = "SRID=4326;POLYGON((0 0, 1 0, 1 1, 0 1, 0 0))"
FIELD = "SRID=4326;POLYGON((5 5, 6 5, 6 6, 5 6, 5 5))"
INSIDE, OUTSIDE = (0.5, 0.5), (3, 3)


def test_everything_is_kept_by_default(feed):
    event = feed.emit("A", 0)
    feed.drain()
    feed.db.execute("UPDATE cepdb._batches SET made_at = '2000-01-01'")
    feed.drain()
    assert feed.events == [event]


def test_age_counts_from_storing_and_undetected_events_stay(feed):
    feed.call("define_rule", "any", "EVENT A a")
    feed.emit("A", 0)
    feed.expire()
    young = feed.emit("A", 1)
    feed.drain()
    assert (feed.events, feed.matches) == ([young], [[young]])
    undetected = feed.emit("A", 2)
    feed.call("configure", "retention", "0")
    Housekeeper(feed.dsn).run_once()
    assert (feed.events, feed.matches) == ([undetected], [])


def test_a_half_match_survives_and_its_event_goes_after_the_match(feed):
    feed.call("define_rule", "pair", "EVENT ORDER(A a, B b) PER k POLICY CHRONICLE")
    first = feed.emit("A", 0, k=1)
    feed.emit("C", 1, k=1)
    feed.prune()
    assert feed.events == [first]
    second = feed.emit("B", 2, k=1)
    feed.drain()
    assert (feed.events, feed.matches) == ([first, second], [[first, second]])
    feed.prune()
    assert (feed.events, feed.matches) == ([], [])
    assert feed.one("SELECT count(*) FROM cepdb._batches WHERE size > 0") == 0


def test_a_composite_token_keeps_its_primitive_events(feed):
    feed.call("define_rule", "pair", "EVENT ORDER(A a, B b) WITHIN 5 s POLICY CHRONICLE")
    feed.call("define_rule", "then", "EVENT ORDER(pair p, C c) WITHIN 1 day")
    parts = [feed.emit("A", 0), feed.emit("B", 1)]
    feed.emit("D", 100)
    feed.prune()
    assert (feed.events, feed.matches) == (parts, [])
    parts.append(feed.emit("C", 200))
    feed.drain()
    assert feed.matches == [parts]


def test_a_track_survives(feed):
    feed.call("define_zone", "yard", YARD)
    feed.call("define_rule", "left", "EVENT EXIT(P p, ZONE z) PER k")
    feed.emit("P", 0, OUTSIDE, k=1)
    inside = [feed.emit("P", second, INSIDE, k=1) for second in (1, 2, 3)]
    feed.prune()
    assert set(feed.events) < set(inside)
    left = feed.emit("P", 4, OUTSIDE, k=1)
    feed.drain()
    assert feed.matches == [[left]]


def test_a_new_version_knows_where_a_track_stood_before_pruning(feed):
    feed.call("define_zone", "yard", YARD)
    feed.call("define_rule", "left", "EVENT EXIT(P p, ZONE z) PER k")
    for second in (0, 1):
        feed.emit("P", second, INSIDE, k=1)
    for second in (9_999, 10_000):
        feed.emit("P", second, OUTSIDE, k=2)
    feed.prune()
    feed.call("define_rule", "left", "EVENT EXIT(P p, ZONE z) PER k RETURN z.name AS zone")
    left = feed.emit("P", 10_001, OUTSIDE, k=1)
    feed.drain()
    assert feed.matches == [[left]]


def test_a_former_shape_stays_only_while_a_token_holds_it(feed):
    feed.call("define_zone", "yard", YARD)
    feed.call("define_zone", "field", FIELD)
    feed.call("define_rule", "r", "EVENT ORDER(ENTER(P p, ZONE z), B b) PER k WITHIN 1 h RETURN z.name AS zone")
    feed.emit("P", 0, OUTSIDE, k=1)
    feed.emit("P", 1, INSIDE, k=1)
    feed.emit("P", 2, OUTSIDE, k=1)
    feed.call("drop_zone", "yard")
    feed.call("drop_zone", "field")
    feed.drain()
    feed.call("configure", "retention", "1 day")
    feed.drain()
    assert feed.all("SELECT name FROM cepdb._zone_versions ORDER BY 1") == ["field", "yard"]
    feed.emit("C", 3)
    feed.prune()
    assert feed.all("SELECT name FROM cepdb._zone_versions") == ["yard"]
    feed.emit("B", 4, k=1)
    feed.drain()
    assert feed.all("SELECT attrs ->> 'zone' FROM cepdb.composite_events") == ["yard"]


def test_a_match_with_an_open_call_stays_with_its_events(feed):
    feed.call("define_rule", "r", "EVENT A a TODO tell(a.k)")
    event = feed.emit("A", 0, k=1)
    feed.prune()
    assert (feed.events, feed.matches) == ([event], [[event]])
    feed.db.execute("SELECT cepdb.finish_call(id) FROM cepdb.claim_calls('tell')")
    feed.prune()
    assert (feed.events, feed.matches, feed.all("SELECT id FROM cepdb.action_calls")) == ([], [], [])


def test_an_event_that_needs_removed_history_is_marked_and_not_repaired(feed):
    feed.call("define_rule", "pair", "EVENT ORDER(A a, B b) PER k WITHIN 10 s")
    feed.emit("A", 0, k=1)
    feed.emit("B", 8, k=1)
    feed.emit("B", 20_000, k=2)
    feed.prune()
    assert (feed.events, feed.matches) == ([], [])
    kept = feed.emit("B", 30_005, k=1)
    feed.emit("B", 40_000, k=2)
    feed.drain()
    too_late = [feed.emit("A", 4, k=1), feed.emit("B", 5, k=1)]
    repaired = feed.emit("A", 30_000, k=1)
    feed.drain()
    assert feed.all("SELECT id FROM cepdb.events_between() WHERE late ORDER BY id") == [*too_late, repaired]
    assert feed.matches == [[repaired, kept]]


def test_retractions_expire(feed):
    feed.call("define_rule", "r", "EVENT ORDER(A a, !(B b), C c) WITHIN 10 s")
    feed.emit("A", 0)
    feed.emit("C", 2)
    feed.drain()
    feed.emit("B", 1)
    feed.emit("C", 20_000)
    feed.expire()
    assert feed.one("SELECT count(*) FROM cepdb.retractions") == 1
    feed.drain()
    assert (feed.one("SELECT count(*) FROM cepdb.retractions"), feed.events) == (0, [])


def test_nothing_goes_while_a_rule_with_since_is_pending(feed):
    event = feed.emit("A", 0)
    feed.expire()
    feed.call("define_rule", "r", "EVENT A a", "2019-01-01")
    Housekeeper(feed.dsn).run_once()
    feed.drain()
    assert feed.matches == [[event]]


def test_nothing_goes_while_a_shard_awaits_repair(feed):
    event = feed.emit("A", 0)
    feed.expire()
    feed.db.execute("""UPDATE cepdb._shards SET pending = '{"1": [0, 0]}'""")
    Housekeeper(feed.dsn).run_once()
    assert feed.events == [event]


def test_several_housekeepers_prune_many_batches_together(feed):
    feed.call("define_rule", "any", "EVENT A a WHERE a.k < 12000")
    feed.db.execute("""
        INSERT INTO cepdb.events (type, occurred_at, attrs)
        SELECT 'A', to_timestamp(k), jsonb_build_object('k', k) FROM generate_series(1, 45000) k""")
    feed.expire()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Housekeeper.run_once, [Housekeeper(feed.dsn) for _ in range(3)]))
    Housekeeper(feed.dsn).run_once()
    assert (feed.events, feed.matches) == ([], [])
    assert feed.one("SELECT pruned_until = to_timestamp(45000) FROM cepdb._sequencer")
