"""The client's methods."""

import inspect
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
import shapely
from shapely import Point, box

import cepdb
from cepdb.worker import drain

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
CALLS = """emit watch unwatch backfill define_rule drop_rule pause_rule resume_rule define_zone drop_zone watch_zones
unwatch_zones define_action drop_action claim_calls finish_call retry_call configure grant_access revoke_access advance
rewind wait watch_lookup unwatch_lookup withdraw amend recompute create_view drop_view"""


def column(db, query):
    return [value for (value,) in db.execute(query)]


def test_each_sql_call_is_a_method_with_the_same_arguments(db):
    in_sql = dict(
        db.execute("SELECT proname, proargnames[1:pronargs] FROM pg_proc WHERE pronamespace = 'cepdb'::regnamespace")
    )
    for name in CALLS.split():
        assert list(inspect.signature(getattr(cepdb.Client, name)).parameters)[1:] == in_sql[name]


def test_a_repeated_dedup_key_returns_the_first_id(client):
    assert client.emit("A", dedup_key="k") == client.emit("B", dedup_key="k") != client.emit("A")


def test_attributes_take_the_usual_python_values(client, db):
    client.emit(
        "A",
        {
            "at": NOON,
            "d": Decimal("1.10"),
            "u": uuid.UUID(int=1),
            "n": np.int64(3),
            "nan": float("nan"),
            "big": [2**70],
        },
    )
    assert column(db, "SELECT attrs FROM cepdb.events_between()") == [
        {"at": "2024-05-01T12:00:00+00:00", "d": 1.1, "u": str(uuid.UUID(int=1)), "n": 3, "nan": None, "big": [2**70]}
    ]


def test_a_geometry_is_transformed_from_its_srid(client, db):
    client.emit("A", geom=shapely.set_srid(Point(111319.49079327357, 0), 3857))
    client.emit("A", geom="POINT(1 0)")
    assert column(db, "SELECT ST_X(geom) FROM cepdb.events_between()") == pytest.approx([1, 1])


def test_a_geometry_on_a_plane_is_stored_as_given(client, db):
    client.configure("space", "plane")
    client.emit("A", geom=Point(500, 900))
    assert column(db, "SELECT ST_AsEWKT(geom) FROM cepdb.events_between()") == ["POINT(500 900)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"type": " "}, "needs a type"),
        ({"type": "A\0"}, "NUL"),
        ({"type": "A", "attrs": {"x": object()}}, "JSON"),
        ({"type": "A", "attrs": [1]}, "JSON|json"),
        ({"type": "A", "geom": object()}, "type object"),
        ({"type": "A", "geom": (4, 52)}, "a geometry is a Shapely shape"),
    ],
)
def test_a_bad_event_is_refused_alone_or_in_bulk(client, arguments, message):
    with pytest.raises(cepdb.CepdbError, match=message):
        client.emit(**arguments)
    with pytest.raises(cepdb.CepdbError, match=message):
        client.emit_many([arguments])


def test_bulk_events_keep_their_order_and_skip_duplicates(client, db):
    events = ({"type": "A", "attrs": {"n": n}, "geom": Point(1, 2), "dedup_key": str(n % 6000)} for n in range(6010))
    assert client.emit_many(events) == 6000
    assert column(db, "SELECT (attrs->'n')::int FROM cepdb.events_between() ORDER BY id") == list(range(6000))


def test_bulk_events_are_stored_all_or_none(client, db):
    with pytest.raises(cepdb.CepdbError, match='no "time"'):
        client.emit_many([*[{"type": "A"}] * 5001, {"type": "A", "time": NOON}])
    assert column(db, "SELECT count(*) FROM cepdb.events_between()") == [0]


def test_bulk_emit_takes_the_events_of_in_memory_detection(client, db):
    client.emit_many([cepdb.Event(type="A", occurred_at=NOON, attrs={"n": 1}, geom=Point(1, 2))])
    stored = db.execute("SELECT type, occurred_at, attrs, ST_AsText(geom) FROM cepdb.events_between()").fetchall()
    assert stored == [("A", NOON, {"n": 1}, "POINT(1 2)")]


def test_the_emit_level_is_enough_for_bulk_emit(client, db):
    role = f"writer_{uuid.uuid4().hex}"
    db.execute(f"CREATE ROLE {role}")
    client.grant_access(role, "emit")
    db.execute(f"SET ROLE {role}")
    assert cepdb.connect(db).emit_many([{"type": "A", "geom": Point(1, 2), "dedup_key": "k"}] * 2) == 1
    client.revoke_access(role)
    with pytest.raises(cepdb.CepdbError, match="permission denied"):
        cepdb.connect(db).emit("A")


def test_a_table_is_watched_backfilled_and_unwatched(client, db):
    db.execute("""CREATE TABLE "Log" (id int PRIMARY KEY, "a,""b\\" text, other text, at timestamptz)""")
    db.execute("""INSERT INTO "Log" VALUES (1, 'x1', '', '2024-01-01'), (2, 'x2', '', '2025-01-01')""")
    name = 'a,"b\\'
    client.watch('"Log"', "ROW", ["insert", "update"], time_column="at", columns=[name], condition="other LIKE '%'")
    client.backfill('"Log"', until=NOON)
    db.execute("""INSERT INTO "Log" VALUES (3, 'x3', '', now())""")
    client.unwatch('"Log"')
    db.execute("""INSERT INTO "Log" VALUES (4, 'x4', '', now())""")
    assert column(db, "SELECT attrs FROM cepdb.events_between() ORDER BY id") == [{name: "x1"}, {name: "x3"}]


def test_a_lookup_is_watched_and_unwatched(client, db):
    db.execute("CREATE TABLE vans (id int PRIMARY KEY, plate text); INSERT INTO vans VALUES (1, 'AB 1')")
    client.watch_lookup("by plate", "vans", "plate")
    assert column(db, "SELECT key FROM cepdb.lookup_rows WHERE lookup = 'by plate'") == ["AB 1"]
    client.unwatch_lookup("by plate")
    assert column(db, "SELECT name FROM cepdb.lookups") == []


def test_zones_are_defined_watched_and_dropped(client, db):
    db.execute("CREATE TABLE sites AS SELECT 1 AS id, 'Yard' AS title, ST_MakeEnvelope(0, 0, 1, 1, 4326) AS area")
    client.watch_zones("sites", "title", "area", "id")
    client.define_zone("Dock", box(0, 0, 1, 1), {"limit": 5})
    assert dict(db.execute("SELECT name, attrs->'limit' FROM cepdb.zones").fetchall()) == {"Yard": None, "Dock": 5}
    client.unwatch_zones("sites")
    client.drop_zone("Dock")
    assert column(db, "SELECT name FROM cepdb.zones") == []


@pytest.mark.parametrize("value", [timedelta(milliseconds=1500), 1.5, "1500 ms"])
def test_a_duration_is_a_timedelta_seconds_or_text(client, db, value):
    client.configure("lateness", value)
    assert column(db, "SELECT value::interval FROM cepdb.settings WHERE name = 'lateness'") == [timedelta(seconds=1.5)]


def test_a_bad_rule_is_refused_at_once(client):
    with pytest.raises(cepdb.CdlError, match='fast:1:22: no variable named "q"'):
        client.define_rule("fast", "EVENT (PING p) WHERE q.speed > 10")
    assert client.rules() == []


def test_a_cycle_through_stored_rules_is_refused_at_once(client, db):
    client.define_rule("b", "EVENT (A x)")
    client.define_rule("c", "EVENT (B x)")
    db.execute("SELECT cepdb.define_rule('c', 'EVENT (((')")
    with pytest.raises(cepdb.CdlError, match="cycle"):
        client.define_rule("a", "EVENT (C x)")
    client.define_rule("b", "EVENT (OTHER x)")
    client.define_rule("a", "EVENT (C x)")
    assert [rule.name for rule in client.rules()] == ["a", "b", "c"]


def test_defining_a_rule_returns_its_warnings(client):
    [warning] = client.define_rule("pair", "EVENT ORDER(A a, B b)")
    assert "add WITHIN" in warning


def test_a_rule_is_paused_resumed_and_dropped(client, dsn):
    client.define_rule("seen", "EVENT (A a)")
    drain(dsn)
    client.pause_rule("seen")
    assert client.rules() == [cepdb.RuleStatus("seen", 1, "EVENT (A a)", "paused", None)]
    client.resume_rule("seen")
    assert client.rules()[0].status == "active"
    client.drop_rule("seen")
    assert client.rules() == []


def test_wait_says_that_no_worker_runs(client):
    client.emit("A")
    with pytest.raises(cepdb.CepdbError, match="no worker is running"):
        client.wait(timeout=0.05)


def test_composite_events_are_filtered_and_acknowledged(client, dsn):
    client.define_rule("seen_a", "EVENT (A a)")
    client.define_rule("quiet", "EVENT ORDER(A a, !(B b)) WITHIN 1 h")
    times = [NOON + timedelta(minutes=n) for n in range(3)]
    client.emit_many({"type": "A", "occurred_at": at} for at in times)
    client.advance(NOON + timedelta(hours=2))
    drain(dsn)

    first, second, third = client.composite_events("SEEN-A")
    assert len(client.composite_events()) == 6
    assert client.composite_events("seen_a", after=first.id, limit=1) == [second]
    assert client.composite_events(since=times[1], until=times[2]) == [second, third]
    client.acknowledge(first.id, "looked")
    [seen] = client.composite_events(acknowledged=True)
    client.acknowledge(first.id)
    assert client.composite_events(acknowledged=True) == [seen]
    assert (seen.id, seen.note) == (first.id, "looked")
    with pytest.raises(cepdb.CepdbError, match="no composite event with the id 999"):
        client.acknowledge(999)


def test_a_call_is_claimed_failed_retried_and_finished(client, dsn, db):
    client.define_action("tell", "notify", "channel", {"retries": 1})
    client.drop_action("tell")
    client.define_rule("seen", "EVENT (A a) TODO tell(a.n)")
    client.emit("A", {"n": 7})
    drain(dsn)

    [call] = client.claim_calls("tell", n=5, lease=timedelta(minutes=5))
    assert (call["rule"], call["arguments"]) == ("seen", [7])
    assert client.finish_call(call["id"], "busy")
    client.retry_call(call["id"])
    assert client.claim_calls("tell") == [call]
    assert client.finish_call(call["id"])
    assert column(db, "SELECT status FROM cepdb.action_calls") == ["done"]


def test_composite_events_come_as_a_geodataframe(client, dsn):
    none = client.composite_events(as_frame=True)
    client.define_rule("seen", "EVENT (A a) RETURN a.n AS n, a.n AS id")
    client.emit("A", {"n": 7}, Point(4, 52))
    drain(dsn)
    [match], frame = client.composite_events(), client.composite_events("seen", as_frame=True)
    row = frame.iloc[0]
    assert (row["id"], row.ended_at, row.n, row["attrs.id"]) == (match.id, match.ended_at, 7, 7)
    assert (row.geometry, frame.crs, frame.acknowledged_at.isna().all()) == (Point(4, 52), 4326, True)
    assert (len(none), set(frame) - set(none)) == (0, {"n", "attrs.id"})
