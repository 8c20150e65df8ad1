"""No event's content stops a worker, and a runaway rule stops only itself."""

import resource

import pytest

from tests.actions.scene import until
from tests.sql.queries import rows, value
from tests.worker.crew import Crew
from tests.worker.stage import INSIDE, OUTSIDE, PAIR, SQUARE, at

CAPS = {resource.RLIMIT_DATA: 1 << 30, resource.RLIMIT_CPU: 20}
NOSY_RULES = {
    "arithmetic": "EVENT X x RETURN x.v * x.v AS a, 1 / x.v AS b, x.v + 0.5 AS c, ROUND(x.v, x.v) AS d, ABS(-x.v) AS e",
    "text": "EVENT X x WHERE x.v LIKE x.v OR LOWER(x.v) IN ('a', 1) OR x.v.w > 1 OR TIME(x) > x.v OR x.v",
    "echo": "EVENT X x RETURN x.v AS v, GREATEST(x.v, 1) AS g, TIME(x) + x.v AS later TODO act(x.v)",
    "keyed": "EVENT ORDER(X a, !(Y y)) PER v WITHIN 1 day QUIET 1 s BY a.v",
    "joined": "EVENT ORDER(X a, X b) WHERE a.v = b.v WITHIN 1 day POLICY RECENT",
    "ordered": "EVENT NEXT(X a, X b) WHERE a.v < b.v OR a.k = 1 PER k "
    "RETURN a.v - b.v AS d, SPEED(a, b) AS s, BEARING(a, b) AS w",
    "grouped": "EVENT (X x){3} PER k WITHIN 1 day "
    "RETURN SUM(x.v) AS s, AVG(x.v) AS a, MAX(x.v) AS m, COUNT_DISTINCT(x.v) AS c, RISING(x.v) AS r",
    "clocks": "EVENT ORDER(X x, !(Y y)) BETWEEN (8pm, 7:59pm) TIMEZONE 'Pacific/Auckland' "
    "RETURN HOUR(x) AS h, WEEKDAY(x) AS d, TIME(x) AS t",
    "silent": "EVENT !(X x) PER v WITHIN 2 weeks",
    "shapes": "EVENT X x RETURN AREA(x) AS a, LON(x) AS l, AREA(BUFFER(x, x.v)) AS b, DISTANCE(x, ZONE(x.v)) AS d",
    "related": "EVENT NEXT(X a, X b) WHERE TOUCHES(a, b) OR OVERLAPS(a, b) OR CONTAINS(a, b) OR NE(a, b) PER k",
    "near": "EVENT NEAR(X a, X b, 100 km) WITHIN 2 s",
    "fenced": "EVENT ENTER(X x, ZONE z, 10 m) || CROSS(X x, ZONE z) || DWELL(X x, x.v > 1, 1 s) PER k",
}
NUMBERS = [
    "9" * 19,
    "-" + "9" * 40,
    "9" * 5000,
    "1e400",
    "-1e400",
    "1e-400",
    "1.5e308",
    "9" * 400 + ".5",
    "0",
    "-1",
    '"1e999999999"',
    f'"{"9" * 5000}"',
    '"NaN"',
]
ODD_TYPES = [
    "null",
    "true",
    "[]",
    "{}",
    "[1, [2]]",
    '{"w": {}}',
    '""',
    r'"\ud83d\ude00 \\ \n \u0001 %"',
    '"9999-12-31T23:59:59-23:00"',
    '"²"',
]
DEEP = ["[" * depth + "]" * depth for depth in (200, 900, 3000)] + [
    '{"w":' * depth + "1" + "}" * depth for depth in (400, 3000)
]
SHAPES = [
    "POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))", "POLYGON((0 0, 0 0, 0 0, 0 0))", "LINESTRING(1 1, 1 1)", "POINT EMPTY",
    "MULTIPOLYGON(((0 0, 2 0, 2 2, 0 0)), ((0 0, 2 0, 1 2, 0 0)))", "POINT(180 90)", "POINT(-180 -90)",
    "GEOMETRYCOLLECTION(POINT EMPTY, LINESTRING(179 0, -179 0), POLYGON((0 0, 1 1, 1 0, 0 1, 0 0)))",
    "POLYGON((-180 -90, 180 -90, 180 90, -180 90, -180 -90))", "CIRCULARSTRING(0 0, 1 1, 2 0)", "POINT Z (1 2 3)",
    "TIN(((0 0, 1 0, 0 1, 0 0)))", "MULTIPOINT(EMPTY, 1 1)", "POINT(NaN NaN)",
]  # fmt: skip
TIMES = ["0001-01-01 00:00Z", "1969-12-31 23:59:59.999999Z", "9999-12-31 23:59:59.999999Z"]
HOSTILE = {
    "numbers": [(number, INSIDE, None) for number in NUMBERS],
    "odd types": [(odd, INSIDE, None) for odd in ODD_TYPES],
    "deep json": [(deep, INSIDE, None) for deep in DEEP],
    "shapes": [("2", shape, None) for shape in SHAPES],
    "times": [("2", geom, time) for time in TIMES for geom in (INSIDE, OUTSIDE)],
}


@pytest.mark.parametrize("content", HOSTILE)
def test_hostile_content_stops_nothing_in_order_late_or_after_a_restart(idle, content):
    idle.call("define_zone", "z", SQUARE)
    idle.define(r="EVENT X x", **NOSY_RULES)
    for _ in range(2):
        for second, (spelt, geom, time) in enumerate(HOSTILE[content]):
            emit = "SELECT cepdb.emit('X', %s::jsonb, %s, %s::timestamptz)"
            idle.db.execute(emit, (f'{{"k": 1, "v": {spelt}}}', geom, time or at(second)))
        idle.settle()
        assert value(idle.db, "SELECT count(*) FROM (SELECT t::text FROM cepdb.tokens t OFFSET 0) shown") > 0
        assert value(idle.db, "SELECT count(due_at) FROM cepdb.deadlines") > 0
    idle.call("advance", TIMES[-1])
    assert len(idle.found()) == 2 * len(HOSTILE[content])
    assert rows(idle.db, "SELECT name, error FROM cepdb.rules WHERE status <> 'active'") == []


@pytest.fixture
def capped(idle):
    """A worker under a cap on memory and processor time, and an innocent rule `r`."""
    idle.define(r=PAIR)
    with Crew(idle.dsn) as crew:
        yield lambda: crew.start(CAPS)


def flood(stage, count):
    """Store many events of type F between the two of a pair, and return the pair."""
    first = stage.emit("A", 0)
    stage.db.execute(
        """INSERT INTO cepdb.events (type, occurred_at, attrs)
           SELECT 'F', %s + n * interval '1 us', jsonb_build_object('k', 1, 'n', n) FROM generate_series(1, %s) n""",
        (at(1), count),
    )
    return [first, stage.emit("B", 2)]


@pytest.mark.parametrize(
    ("limit", "most", "rule", "events"),
    [
        ("max_rule_tokens", "1000", "EVENT ORDER(F f, G g)", 12_000),
        ("max_rule_tokens", "1000", "EVENT ENTER(F f, f.n < 0) PER n", 12_000),
        ("max_rule_matches", "50", "EVENT ORDER(F x, F y)", 3000),
        ("max_rule_matches", "100000", "EVENT ORDER(F v, F w, F x, F y, F z, B b)", 1000),
        ("max_rule_matches", "100000", "EVENT ORDER(F v, F w, F x, F y, B b) WHERE v.n + w.n + x.n + y.n < 0", 1000),
    ],
    ids=["tokens", "tracks", "matches", "an explosion", "a fruitless search"],
)
def test_a_runaway_rule_is_stopped_with_its_reason_and_the_others_go_on(idle, capped, limit, most, rule, events):
    idle.call("configure", limit, most)
    idle.define(runaway=rule)
    pair = flood(idle, events)
    worker = capped()
    until(lambda: idle.rule("status", "runaway") == "failed" or not worker.is_alive())
    assert limit in (idle.rule("error", "runaway") or "")
    later = idle.emit("B", 3)
    idle.db.execute("CALL cepdb.wait()")
    assert idle.listed("event_ids") == [pair, [pair[0], later]]
    assert idle.status("failed_rules") == 1


def test_a_limit_applies_at_once_under_a_running_worker(idle):
    idle.define(r="EVENT ORDER(F f, B b)")
    with idle.worker():
        idle.settle()
        idle.call("configure", "max_rule_matches", "5")
        flood(idle, 10)
        assert idle.found() == []
    assert "max_rule_matches" in idle.rule("error")


@pytest.mark.parametrize("replay", ["since", "late"])
def test_a_rule_that_runs_away_in_a_replay_is_stopped_too(stage, replay):
    stage.call("configure", "max_rule_matches", "50")
    stage.define(r=PAIR)
    runaway = "EVENT ORDER(L l, F f, B b)"
    if replay == "late":
        stage.define(runaway=runaway)
    pair = flood(stage, 100)
    stage.settle()
    stage.emit("L", 0)
    if replay == "since":
        stage.settle()
        stage.call("define_rule", "runaway", runaway, at(0))
    assert stage.found() == [pair]
    assert "max_rule_matches" in stage.rule("error", "runaway")
    assert len(stage.listed("id", "runaway")) <= 50


def test_a_stopped_rule_frees_its_tokens_and_runs_again_once_mended(idle):
    idle.call("configure", "max_rule_tokens", "10")
    idle.define(r="EVENT ORDER(F f, G g)", sharing="EVENT ORDER(F f, G g) WHERE f.n = 1")
    flood(idle, 50)
    idle.settle()
    idle.settle()
    assert idle.rule("status") == "failed"
    assert value(idle.db, "SELECT count(*) FROM cepdb.tokens") == 1
    idle.define(r="EVENT ORDER(F f, G g) WITHIN 1 s")
    pair = [idle.emit("F", 100), idle.emit("G", 101)]
    assert idle.found() == [pair]
    assert len(idle.found("sharing")) == 1


def test_like_cannot_take_exponential_time(idle, capped):
    pattern = "%a_" * 40 + "%b"
    idle.define(written=f"EVENT T t WHERE t.text LIKE '{pattern}'", given="EVENT T t WHERE t.text LIKE t.pattern")
    idle.emit("T", 0, text="a" * 100_000, pattern=pattern)
    matching = idle.emit("T", 1, text="a" * 100_000 + "b", pattern=pattern)
    capped()
    idle.db.execute("CALL cepdb.wait()")
    assert idle.listed("event_ids", "written") == idle.listed("event_ids", "given") == [[matching]]
