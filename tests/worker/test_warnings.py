"""Warnings against the database come with their cause, and go with it."""

from psycopg.conninfo import make_conninfo

import cepdb
from cepdb.cdl import compile_rule
from tests.sql.queries import column, events, remove_events, rows
from tests.worker.stage import SQUARE

MANY = """
    INSERT INTO cepdb.events (type, occurred_at, attrs)
    SELECT CASE n WHEN 31337 THEN 'ALARM' ELSE 'PING' END, '2024-01-02'::timestamptz + n * interval '1 s',
           jsonb_build_object(CASE n WHEN 4321 THEN 'rare' ELSE 'k' END, n)
    FROM generate_series(1, 60000) n"""


def warnings_of(client, cdl):
    return client.browse.warnings(compile_rule(cdl, "rule"))


def scene(stage):
    stage.emit("ping", 0, speed=3, sog=None)
    stage.call("define_zone", "Harbour", SQUARE, '{"kind": "port"}')
    stage.call("define_zone", "Depot", "POINT(3 3)", '{"kind": "depot"}')
    stage.call("define_action", "alert", "notify", "alerts")
    stage.db.execute("CREATE TABLE boats AS SELECT 1 id, 9 length; SELECT cepdb.watch_lookup('boats', 'boats', 'id')")
    stage.define(fast="EVENT (PING p) PER k RETURN p.speed AS speed")


CASES = {
    "type": ("(PNIG p)", "type PNIG, but no event has it. Did you mean 'PING'?", lambda s: s.emit("pnig", 1)),
    "attribute": ("(PING p) WHERE p.sped > 1", "Did you mean 'speed'?", lambda s: s.emit("PING", 1, SPED=1)),
    "null": ("(PING p) WHERE p.sog > 1", "'sog', but it is NULL in every PING", lambda s: s.emit("PING", 1, sog=0)),
    "of a rule": (
        "(FAST f) WHERE f.sped > 1",
        "no FAST event has it. Did you mean 'speed'?",
        lambda s: s.define(fast="EVENT (PING p) RETURN p.speed AS sped"),
    ),
    "zone": (
        "INSIDE(PING p, ZONE z) WHERE z.name = 'harbor'",
        "Did you mean 'Harbour'?",
        lambda s: s.call("define_zone", "harbor", SQUARE),
    ),
    "zone attribute": (
        "(PING p) WHERE EXISTS(ZONE z IF INSIDE(p, z) AND z.knd = 1)",
        "Did you mean 'kind'?",
        lambda s: s.call("define_zone", "other", SQUARE, '{"knd": 1}'),
    ),
    "lookup": (
        "(PING p) WHERE LOOKUP('boat', p.k) IS NULL",
        "Did you mean 'boats'?",
        lambda s: s.call("watch_lookup", "boat", "boats", "id"),
    ),
    "column": (
        "(PING p) WHERE LOOKUP('boats', p.k).lenght > 1",
        "no row of 'boats' has it. Did you mean 'length'?",
        lambda s: s.db.execute(
            "ALTER TABLE boats ADD lenght int DEFAULT 9; SELECT cepdb.watch_lookup('boats', 'boats', 'id')"
        ),
    ),
    "no area": ("ENTER(PING p, ZONE z) PER k", "'Depot', which has no area", lambda s: s.call("drop_zone", "Depot")),
    "action": ("(PING p) TODO alrt", "Did you mean 'alert'?", lambda s: s.call("define_action", "ALRT", "notify", "x")),
}


def test_a_warning_is_the_same_everywhere_and_goes_with_its_cause(idle):
    scene(idle)
    client, standing = cepdb.connect(idle.db), {}
    for name, (pattern, words, _) in CASES.items():
        (warning,) = standing[name] = client.define_rule(name, f"EVENT {pattern}")
        assert words in warning
        assert warnings_of(client, f"EVENT {pattern}") == [warning]
    for name, (_, _, mend) in CASES.items():
        idle.settle()
        assert dict(rows(idle.db, "SELECT name, warnings FROM cepdb.rules WHERE warnings <> '{}'")) == standing
        assert idle.status("warnings") == [f"rule {name}: {standing[name][0]}" for name in sorted(standing)]
        mend(idle)
        idle.settle()
        idle.emit("PING", 1, speed=3)  # Until an event gives its test a value, that has been NULL every time.
        del standing[name]
    idle.settle()
    assert column(idle.db, "SELECT unnest(warnings) FROM cepdb.rules") == []


def test_what_is_there_or_provided_for_gets_no_warning(idle):
    client = cepdb.connect(idle.db)
    assert warnings_of(client, "EVENT (NOTHING_YET n) WHERE n.v > 1") == []
    scene(idle)
    idle.db.execute("CREATE TABLE doors (id int, at timestamptz); SELECT cepdb.watch('doors', 'DOOR')")
    idle.call("configure", "ack_type", "ACK")
    for pattern in (
        "(PING p) WHERE p.SPEED > 1 AND p.sog IS NULL AND COALESCE(p.sog, 0) < 1 RETURN p.sog AS sog TODO Alert",
        "ORDER(FAST f, DOOR d, !(ACK a)) PER k WHERE f.speed > 1 WITHIN 1 h",
        "ENTER(PING p, ZONE z) PER k WHERE z.kind = 'port'",
        "ORDER(ENTER(PING p, ZONE z), !EXIT(PING q, ZONE z) FOR 1 h) PER k WHERE z.name LIKE 'H%'",
        "ENTER(PING p, ZONE z RADIUS 50 m) PER k",
        "CROSS(PING p, ZONE z) PER k",
    ):
        assert warnings_of(client, f"EVENT {pattern}") == [], pattern


def test_a_rule_has_its_warnings_once_it_is_active(idle):
    idle.emit("PING", 0)
    with idle.worker():
        idle.define(r="EVENT (PNIG p)")
        idle.settle()
        assert "Did you mean 'PING'?" in idle.rule("warnings[1]")


def test_one_event_among_many_is_seen_even_for_a_later_rule_and_is_not_read_again(idle):
    idle.db.execute(MANY)
    assert column(idle.db, "SELECT DISTINCT complete FROM cepdb.seen(1000)") == [False]
    assert warnings_of(cepdb.connect(idle.db), "EVENT (PING p) WHERE p.rare < 0") == []
    idle.settle()
    idle.define(r="EVENT (PING p) WHERE p.rare < 0")
    idle.settle()
    remove_events(idle.db, *events(idle.db, "id"))
    seen = "SELECT type, attribute FROM cepdb.seen(0) WHERE complete AND attribute IS NOT NULL ORDER BY 1, 2"
    assert (rows(idle.db, seen), idle.rule("warnings")) == ([("ALARM", "k"), ("PING", "k"), ("PING", "rare")], [])


def test_attributes_whose_names_are_data_are_not_all_kept_or_judged(idle):
    idle.db.execute("""INSERT INTO cepdb.events (type, occurred_at, attrs)
                       SELECT 'TAG', '2024-01-02', jsonb_build_object('t' || n, 1) FROM generate_series(1, 3000) n""")
    idle.define(r="EVENT (TAG t) WHERE t.t999 < 0")
    idle.settle()
    assert (column(idle.db, "SELECT count(*) FROM cepdb.seen()"), idle.rule("warnings")) == ([1001], [])


def test_a_reader_may_ask_for_a_texts_warnings(idle):
    scene(idle)
    role = f"reader_{idle.db.info.dbname}"
    idle.db.execute(f"CREATE ROLE {role}; SELECT cepdb.grant_access('{role}', 'read')")
    with cepdb.connect(make_conninfo(idle.dsn, options=f"-c role={role}")) as client:
        assert len(warnings_of(client, "EVENT ENTER(PNIG p, ZONE z) PER k TODO alrt")) == 3


def test_forgetting_a_value_takes_it_from_the_survey_and_from_the_advice(idle):
    idle.emit("PING", 0, driver="alice", alice=1)
    idle.emit("PING", 1, driver="bob")
    idle.define(r="EVENT (PING p) WHERE p.alise = 1")
    idle.settle()
    assert "Did you mean 'alice'?" in idle.rule("warnings[1]")
    idle.call("forget", "driver", "alice")
    held = "SELECT s::text FROM cepdb._survey s UNION ALL SELECT warnings::text FROM cepdb.rule_versions"
    assert "alice" not in str(column(idle.db, held))
    idle.settle()
    assert idle.rule("warnings[1]").endswith("The attributes are driver, k.")
