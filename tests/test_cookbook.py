"""Each cookbook rule on a small scenario, with near misses beside the real thing."""

import re
from pathlib import Path

import pytest
import shapely

from cepdb.rulefile import read_rules
from tests.reference.feed import Feed
from tests.reference.rules import brute_force
from tests.reference.runs import define, deliver, in_memory

ROOT = Path(__file__).parent.parent
FILES = {file.stem: file for file in sorted((ROOT / "examples" / "cookbook").glob("*.cdl"))}
MINUTE, HOUR, DAY = 60, 3600, 86_400
METRES_A_DEGREE = 111_320


def square(name, west, **attrs):
    """A zone a kilometre wide, astride the equator."""
    shape = shapely.box(west / METRES_A_DEGREE, -0.005, (west + 1000) / METRES_A_DEGREE, 0.005)
    return {"name": name, "geom": shape.wkt, "attrs": attrs}


ZONES = [
    square("depot", 0, kind="restricted"),
    square("harbour", 2000, kind="port"),
    square("bay 1", 4000, kind="loading bay"),
    square("east fence", 6000, kind="perimeter"),
    square("school", 8000, limit_kmh=30),
    square("bypass", 10_000, limit_kmh=80),
    {"name": "line 7", "geom": "LINESTRING(1 -1, 1 1)", "attrs": {}},
]
LINE_7 = METRES_A_DEGREE


def event(kind, time, east=None, **attrs):
    """An event so many metres east along the equator."""
    return {"type": kind, "t": time, "attrs": attrs, "geom": east and f"POINT({east / METRES_A_DEGREE} 0)"}


def track(*reports, **attrs):
    return [event("PING", time, east, **attrs) for time, east in reports]


# For each rule: its events, then each match's time and attributes.
SCENARIOS = {
    "trespass": (
        track((0, -100), (10, 10), (20, -20), (30, 10), (40, -100), (50, 500), unit="a", accuracy=5)
        + track((0, 500), unit="poor fix", accuracy=900)
        + track((0, 500), unit="staff", accuracy=5, permit="P1")
        + track((0, 2500), unit="elsewhere", accuracy=5),
        [(10, {"unit": "a", "zone": "depot"}), (50, {"unit": "a", "zone": "depot"})],
    ),
    "port_call": (
        track((0, 1500), (HOUR, 2500), (2 * HOUR, 3100), (4 * HOUR, 3500), (6 * HOUR, 2500), (6.5 * HOUR, 1500), mmsi=1)
        + track((0, 500), (HOUR, 1500), mmsi=2),
        [
            (4 * HOUR, {"mmsi": 1, "port": "harbour", "hours": 3}),
            (6.5 * HOUR, {"mmsi": 1, "port": "harbour", "hours": 0.5}),
        ],
    ),
    "overstay": (
        track((0, 4500), (2 * HOUR, 5500), unit="slow") + track((0, 4500), (30 * MINUTE, 5500), unit="just in time"),
        [(30 * MINUTE, {"unit": "slow", "bay": "bay 1"})],
    ),
    "loitering": (
        track((0, 6500), (10 * MINUTE, 7020), (21 * MINUTE, 6900), (45 * MINUTE, 6900), (HOUR, 7500), unit="a")
        + track((0, 6500), (10 * MINUTE, 7500), (21 * MINUTE, 6500), (22 * MINUTE, 7500), unit="passes twice"),
        [(21 * MINUTE, {"unit": "a", "zone": "east fence"})],
    ),
    "speeding": (
        track((0, 8100), (30, 8600), (200, 10_500), unit="a", kmh=50) + track((210, 10_900), unit="a", kmh=95),
        [
            (0, {"unit": "a", "zone": "school", "excess_kmh": 20}),
            (210, {"unit": "a", "zone": "bypass", "excess_kmh": 15}),
        ],
    ),
    "off_route": (
        track((0, LINE_7 + 300), (60, LINE_7 + 150), (120, LINE_7 + 300), unit="bus", route="line 7")
        + track((240, LINE_7 + 900), (400, LINE_7 + 900), (500, LINE_7), unit="bus", route="line 7")
        + track((0, -500), (400, -500), unit="spare", route="none yet"),
        [(240, {"unit": "bus", "route": "line 7"})],
    ),
    "gone_dark": (
        track((0, 1), (2 * HOUR, 1), (5 * HOUR, 1), mmsi=1),
        [(4 * HOUR, {"mmsi": 1}), (7 * HOUR, {"mmsi": 1})],
    ),
    "gap_then_elsewhere": (
        track((0, 20_000), (3 * HOUR, 60_000), (5 * HOUR, 61_000), mmsi=1)
        + track((0, 20_000), (HOUR, 40_000), (2 * HOUR, 60_000), mmsi=2),
        [(3 * HOUR, {"mmsi": 1, "hours": 3})],
    ),
    "impossible_travel": (
        [event("LOGIN", t, east, account="ann") for t, east in [(0, 1), (10, 50_000), (HOUR, 5e6), (9 * HOUR, 1)]]
        + [event("LOGIN", 20, east, account="bob") for east in (1, 500_000)],
        [(20, {"account": "bob"}), (HOUR, {"account": "ann"})],
    ),
    "ships_meeting": (
        track((0, 20_000), (60, 20_000), (2 * HOUR, 20_000), mmsi=2, sog=0.5)
        + track((30, 20_400), (90, 20_400), (2 * HOUR + 10, 20_600), mmsi=1, sog=1)
        + track((40, 20_100), mmsi=3, sog=14),
        [(30, {"ship": 1, "other": 2})],
    ),
    "first_read": (
        [event("READ", t, tag="t", reader="door") for t in (0, 1, 4, 8, 20)]
        + [event("READ", 2, tag="t", reader="till")],
        [
            (0, {"tag": "t", "reader": "door"}),
            (2, {"tag": "t", "reader": "till"}),
            (20, {"tag": "t", "reader": "door"}),
        ],
    ),
    "missed_check": (
        [event("ENTRANCE-READING", t, id=item) for t in (0, 1) for item in ("paid", "unpaid")]
        + [event("CHECK-READING", 300, id="paid")]
        + [event("EXIT-READING", t, id=item) for t in (600, 601) for item in ("paid", "unpaid")],
        [(600, {"id": "unpaid"})],
    ),
    "cold_chain": (
        [
            event("TEMP", 5 * MINUTE * n, box=1, celsius=c)
            for n, c in enumerate([5, 9, 5, 9, 10, 11, 12, 5, 1, 1, 0, 5])
        ],
        [(25 * MINUTE, {"box": 1, "celsius": 11}), (50 * MINUTE, {"box": 1, "celsius": 0})],
    ),
    "missed_round": (
        [event("BADGE", HOUR, role="guard"), event("BADGE", 12 * HOUR, role="guard"), event("BADGE", DAY, role="cook")],
        [(DAY + 4 * HOUR, {})],
    ),
    "aftershocks": (
        [
            event("QUAKE", t, east, mag=mag)
            for t, east, mag in [(0, 1, 6.1), (HOUR, 40_000, 4.2), (2 * HOUR, 300_000, 4), (DAY + 1, 1, 4)]
        ],
        [(HOUR, {"mainshock": 6.1, "aftershock": 4.2})],
    ),
    "customer_limit": (
        [event("LIMIT-SET", t, customer="ann", amount=amount) for t, amount in [(0, 100), (30, 500)]]
        + [event("PURCHASE", t, customer="ann", amount=amount) for t, amount in [(10, 150), (20, 120), (40, 150)]]
        + [event("PURCHASE", 50, customer="no limit", amount=9000)],
        [(10, {"customer": "ann", "excess": 50}), (20, {"customer": "ann", "excess": 20})],
    ),
    "card_testing": (
        [event("DECLINED", t, card=card, amount=1) for card, times in [(1, (0, 5, 9)), (2, (0, 5, 90))] for t in times]
        + [event("APPROVED", 120, card=card, amount=800) for card in (1, 2)],
        [(120, {"card": 1, "tried": 3, "taken": 800})],
    ),
}


def rules_of(name):
    text = FILES[name].read_text(encoding="utf-8")
    return text if text.startswith("RULE") else f"RULE {name} {text}"


@pytest.mark.parametrize("run", [in_memory, brute_force])
@pytest.mark.parametrize("name", FILES)
def test_a_rule_finds_what_the_page_says_and_no_near_miss(name, run):
    events, expected = SCENARIOS[name]
    matches = sorted(run(rules_of(name), Feed(events, ZONES, 1.5 * DAY)), key=lambda match: match.ended)
    assert [(match.ended, match.attrs) for match in matches] == expected


def test_the_page_shows_exactly_the_files():
    page = (ROOT / "docs" / "cookbook.md").read_text(encoding="utf-8")
    shown = re.findall(r"\(\.\./examples/cookbook/(\w+)\.cdl\)\n\n```cdl\n(.*?)```", page, re.DOTALL)
    assert sorted(shown) == sorted((name, file.read_text(encoding="utf-8")) for name, file in FILES.items())
    assert page.count("```cdl") == len(FILES)


def test_the_folder_compiles_without_warnings():
    assert {rule.name: rule.warnings for rule in read_rules(ROOT / "examples" / "cookbook") if rule.warnings} == {}


def test_state_is_no_larger_after_ten_times_the_feed(db, dsn):
    scenarios = [item for events, _ in SCENARIOS.values() for item in events]
    define(db, "".join(map(rules_of, FILES)), ZONES)

    def tokens_after(rounds):
        events = [{**item, "t": item["t"] + 2 * DAY * n} for n in rounds for item in scenarios]
        deliver(db, dsn, Feed(events, ZONES, max(item["t"] for item in events)), "once")
        return db.execute("SELECT count(*) FROM cepdb.tokens").fetchone()[0]

    early = tokens_after(range(2))
    assert 0 < tokens_after(range(2, 20)) <= early
