"""Zones that change under a feed. A report is judged against the zones of the time it was stored."""

import psycopg

from tests.sql.queries import rows
from tests.worker.ageing import expire
from tests.worker.stage import AROUND_OUTSIDE, INSIDE, JUST_OUTSIDE, OUTSIDE, SQUARE, Stage

WITHIN_A_ZONE = "EVENT INSIDE(P p, ZONE z)"
FENCES = {"entries": "EVENT ENTER(P p, ZONE z) PER k", "exits": "EVENT EXIT(P p, ZONE z) PER k"}


def test_a_zone_applies_to_what_is_stored_after_it_in_its_own_transaction_whatever_the_time(stage):
    stage.define(r=WITHIN_A_ZONE)
    with stage.db.transaction():
        stage.emit("P", 5, INSIDE)
        stage.call("define_zone", "z", SQUARE)
        after = stage.emit("P", 1, INSIDE)
        stage.call("drop_zone", "z")
        stage.emit("P", 2, INSIDE)
    assert stage.found() == [[after]]


def test_a_report_concurrent_with_a_zone_falls_on_one_side_for_good(stage):
    stage.define(r=FENCES["entries"])
    with psycopg.connect(stage.dsn) as slow:
        Stage(slow, stage.dsn).call("define_zone", "z", SQUARE)
        concurrent = stage.emit("P", 5, INSIDE)
        stage.settle()
    after = stage.emit("P", 6, INSIDE)
    before = stage.found()
    assert before in ([[concurrent]], [[after]])
    stage.emit("P", 1, OUTSIDE)
    assert (stage.found(), stage.retracted()) == (before, [])


def test_a_reshaped_zone_gives_its_exit_or_entry_at_the_next_report_and_repair_keeps_them(stage):
    stage.define(**FENCES)
    stage.call("define_zone", "z", SQUARE)
    entered = stage.emit("P", 1, INSIDE)
    stage.emit("P", 2, OUTSIDE, k=2)
    stage.settle()
    stage.call("define_zone", "z", AROUND_OUTSIDE)
    left, overtaken = stage.emit("P", 3, INSIDE), stage.emit("P", 4, OUTSIDE, k=2)
    expected = ([[entered], [overtaken]], [[left]])
    assert (stage.found("entries"), stage.found("exits")) == expected
    stage.emit("P", 0, INSIDE)
    assert (stage.found("entries"), stage.found("exits")) == expected


def test_a_dropped_zone_gives_its_exit_at_the_next_report_and_one_of_its_name_is_new(stage):
    stage.define(**FENCES)
    stage.call("define_zone", "z", SQUARE)
    first, second = stage.emit("P", 1, INSIDE), stage.emit("P", 2, INSIDE, k=2)
    stage.settle()
    stage.call("drop_zone", "z")
    left = stage.emit("P", 3, INSIDE)
    stage.call("define_zone", "z", SQUARE)
    again = stage.emit("P", 4, INSIDE)
    assert (stage.found("entries"), stage.found("exits")) == ([[first], [second], [again]], [[left]])


def test_a_zone_named_in_a_condition_is_that_of_the_reports_day(stage):
    stage.define(r="EVENT P p WHERE INSIDE(p, ZONE('z'))")
    stage.emit("P", 0, INSIDE)
    stage.call("define_zone", "z", SQUARE)
    inside = stage.emit("P", 1, INSIDE)
    stage.call("define_zone", "z", AROUND_OUTSIDE)
    stage.emit("P", 2, INSIDE)
    assert stage.found() == [[inside]]


def test_zones_follow_a_watched_table_under_the_live_clock(live):
    live.call("configure", "lateness", "50 ms")
    live.db.execute("CREATE TABLE yards (id int PRIMARY KEY, name text, speed int, geom geometry)")
    live.db.execute("INSERT INTO yards VALUES (1, 'north', 5, %s)", [SQUARE])
    live.db.execute("SELECT cepdb.watch_zones('yards', 'name', 'geom')")
    live.define(r=f"{WITHIN_A_ZONE} RETURN z.speed AS speed")
    with live.worker():
        first = live.emit("P", geom=INSIDE)
        live.db.execute("UPDATE yards SET speed = 8, name = 'south'")
        second = live.emit("P", geom=INSIDE)
        live.db.execute("DELETE FROM yards")
        live.emit("P", geom=INSIDE)
        live.settle()
    assert live.listed("event_ids, attrs") == [([first], {"speed": 5}), ([second], {"speed": 8})]
    parts = "SELECT event_id, zone FROM cepdb.composite_parts WHERE variable = 'p' ORDER BY 1"
    assert rows(live.db, parts) == [(first, "north"), (second, "south")]


def test_a_table_that_is_emptied_and_refilled_changes_nothing(stage):
    refill = f"INSERT INTO yards VALUES (1, 'north', '{SQUARE}')"
    stage.db.execute(f"CREATE TABLE yards (id int PRIMARY KEY, name text, geom geometry); {refill}")
    stage.db.execute("SELECT cepdb.watch_zones('yards')")
    stage.define(**FENCES, inside=WITHIN_A_ZONE)
    entered = stage.emit("P", 1, INSIDE)
    with psycopg.connect(stage.dsn) as loader:
        loader.execute("TRUNCATE yards")
        during = stage.emit("P", 2, INSIDE)
        loader.execute(refill)
    assert rows(stage.db, "SELECT count(*) FROM cepdb._zone_versions") == [(1,)]
    stage.db.execute("DELETE FROM yards")
    stage.settle()
    stage.db.execute(refill)
    after, left = stage.emit("P", 3, INSIDE), stage.emit("P", 4, OUTSIDE)
    assert (stage.found("entries"), stage.found("exits")) == ([[entered]], [[left]])
    assert stage.found("inside") == [[entered], [during], [after]]


def test_a_dropped_zone_outlasts_retention_until_the_last_track_has_left_it(idle):
    idle.define(r="EVENT EXIT(P p, ZONE z) PER k RETURN z.name AS zone")
    idle.call("define_zone", "yard", AROUND_OUTSIDE)
    idle.call("define_zone", "yard", SQUARE)
    idle.call("define_zone", "field", AROUND_OUTSIDE)
    idle.emit("P", 1, INSIDE)
    idle.call("drop_zone", "yard")
    idle.call("drop_zone", "field")
    idle.emit("Q", 2)
    expire(idle)
    assert rows(idle.db, "SELECT name, ST_XMax(geom) FROM cepdb._zone_versions") == [("yard", 1)]
    left = idle.emit("P", 3, INSIDE)
    assert (idle.found(), idle.listed("attrs ->> 'zone'")) == ([[left]], ["yard"])
    idle.emit("P", 4, INSIDE)
    expire(idle)
    assert rows(idle.db, "SELECT name FROM cepdb._zone_versions") == []


def test_a_margin_and_a_radius_come_from_the_zone(stage):
    stage.define(exits="EVENT EXIT(P p, ZONE z, z.slack * 1 m) PER k")
    stage.define(entries="EVENT ENTER(P p, ZONE z RADIUS z.reach * 1 m) PER k")
    stage.call("define_zone", "yard", SQUARE, '{"slack": 200}')
    stage.call("define_zone", "mast", OUTSIDE, '{"reach": 500}')
    stage.emit("P", 1, INSIDE)
    stage.emit("P", 2, JUST_OUTSIDE)
    stage.emit("P", 3, "POINT(5.51 5.5)", k=2)
    near = stage.emit("P", 4, "POINT(5.503 5.5)", k=2)
    assert (stage.found("exits"), stage.found("entries")) == ([], [[near]])
    stage.call("define_zone", "yard", SQUARE, '{"slack": 50}')
    left = stage.emit("P", 5, JUST_OUTSIDE)
    assert stage.found("exits") == [[left]]
