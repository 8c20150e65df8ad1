"""Each cookbook rule on a small scenario, with near misses beside the real thing."""

import re
from pathlib import Path
from random import Random

import pytest
import shapely

import cepdb
from cepdb.rulefile import read_rules
from tests.reference.feed import Feed, instant
from tests.reference.rules import brute_force
from tests.reference.runs import define, deliver, in_memory

ROOT = Path(__file__).parent.parent
FILES = {file.stem: file for file in sorted((ROOT / "examples" / "cookbook").glob("*.cdl"))}
MINUTE, HOUR, DAY = 60, 3600, 86_400
METRES_A_DEGREE = 111_320
KEYS = {
    "unit",
    "mmsi",
    "account",
    "symbol",
    "box",
    "link",
    "badge",
    "sensor",
    "shelf",
    "service",
    "case_id",
    "customer",
}


def square(name, west, **attrs):
    """A zone a kilometre wide, astride the equator."""
    shape = shapely.box(west / METRES_A_DEGREE, -0.005, (west + 1000) / METRES_A_DEGREE, 0.005)
    return {"name": name, "geom": shape.wkt, "attrs": attrs}


ZONES = [
    square("depot", 0, kind="restricted"),
    square("harbour", 2000, kind="port", capacity=2),
    square("bay 1", 4000, kind="loading bay"),
    square("bay 2", 12_000, kind="loading bay", max_minutes=5),
    square("east fence", 6000, kind="perimeter"),
    square("pilot station", 14_000, kind="pilot"),
    square("customs quay", 16_000, kind="customs"),
    square("school", 8000, limit_kmh=30),
    square("bypass", 10_000, limit_kmh=80),
    {"name": "coast road", "geom": "LINESTRING(2 0, 3 0)", "attrs": {}},
    {"name": "line 7", "geom": "LINESTRING(1 -1, 1 1)", "attrs": {}},
]
LINE_7, COAST_ROAD = METRES_A_DEGREE, 2 * METRES_A_DEGREE


def event(kind, time, east=None, **attrs):
    """An event so many metres east along the equator."""
    return {"type": kind, "t": time, "attrs": attrs, "geom": east and f"POINT({east / METRES_A_DEGREE} 0)"}


def track(*reports, **attrs):
    return [event("PING", time, east, **attrs) for time, east in reports]


def ticks(symbol, *prices):
    return [event("TICK", second, symbol=symbol, price=price) for second, price in enumerate(prices)]


def steps(case, *activities):
    return [event("STEP", second, case_id=case, activity=name) for second, name in enumerate(activities)]


def logins(account, outcomes, apart=1):
    return [event("LOGIN", apart * n, account=account, ok=outcome == "+") for n, outcome in enumerate(outcomes)]


def states(link, *words, apart=1):
    return [event("STATUS", apart * n, link=link, state=word) for n, word in enumerate(words)]


def types(start, *kinds, **key):
    return [event(kind, start + n, **key) for n, kind in enumerate(kinds)]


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
        track((0, 1500), (HOUR, 2500), (1.5 * HOUR, 2500), (2 * HOUR, 3100), (4 * HOUR, 2900), (5 * HOUR, 3500), mmsi=1)
        + track((0, 2500), (5 * MINUTE, 2900), (10 * MINUTE, 3500), mmsi="passes through")
        + track((0, 2500), (7 * HOUR, 2500), mmsi="seen twice")
        + track((0, 500), (HOUR, 500), mmsi="no port"),
        [
            (1.5 * HOUR, {"mmsi": 1, "port": "harbour", "hours": 0.5}),
            (5 * HOUR, {"mmsi": 1, "port": "harbour", "hours": 3}),
        ],
    ),
    "overstay": (
        track((0, 4500), (2 * HOUR, 5500), unit="slow")
        + track((0, 4500), (30 * MINUTE, 5500), unit="just in time")
        + track((0, 12_500), (6 * MINUTE, 5500), unit="short bay"),
        [(5 * MINUTE, {"unit": "short bay", "bay": "bay 2"}), (30 * MINUTE, {"unit": "slow", "bay": "bay 1"})],
    ),
    "loitering": (
        track((0, 6500), (300, 7020), (600, 6900), (1200, 6900), (1500, 6900), (1600, 7500), unit="a")
        + track((0, 6500), (300, 7500), (600, 6500), (1200, 6500), unit="leaves between")
        + track((0, 6500), (1200, 6500), unit="seen twice"),
        [(20 * MINUTE, {"unit": "a", "zone": "east fence"})],
    ),
    "speeding": (
        track((0, 8100), (30, 8600), (200, 10_500), unit="a", kmh=50)
        + track((210, 10_900), unit="a", kmh=95)
        + track((0, 8100), (60, 8400), (90, 8900), unit="no speedometer"),
        [
            (0, {"unit": "a", "zone": "school"}),
            (90, {"unit": "no speedometer", "zone": "school"}),
            (210, {"unit": "a", "zone": "bypass"}),
        ],
    ),
    "speeding_stretch": (
        [event("PING", 10 * n, 8100 + 100 * n, unit="a", kmh=kmh) for n, kmh in enumerate([40, 55, 45, 30, 50, 20])]
        + track((0, 8500), (30, 8900), (40, 9100), unit="leaves", kmh=50),
        [
            (30, {"unit": "a", "zone": "school", "top_kmh": 55, "seconds": 20}),
            (40, {"unit": "leaves", "zone": "school", "top_kmh": 50, "seconds": 30}),
        ],
    ),
    "hourly_count": (
        track((0, 2500), (60, 2500), (3 * HOUR, 500), mmsi=1) + track((HOUR - 1, 2500), (HOUR, 1500), mmsi=2),
        [
            (HOUR - 1e-6, {"zone": "harbour", "hour": "2024-01-01T00:00:00+00:00", "ships": 2}),
            (4 * HOUR - 1e-6, {"zone": "depot", "hour": "2024-01-01T03:00:00+00:00", "ships": 1}),
        ],
    ),
    "stop": (
        track((0, None), (60, 1000), (600, 1080), (1260, 990), (1300, 1200), (2200, 1200), unit="a")
        + track((0, 1000), (600, 1080), (1200, 1160), (1800, 1240), unit="creeps")
        + track((0, 1000), *((60 * n, 1103 if n == 13 else 1095) for n in range(1, 26)), (1800, 6000), unit="jitters"),
        [
            (1300, {"unit": "a", "minutes": 20}),
            (1800, {"unit": "jitters", "minutes": 25}),
            (2200 + 6 * HOUR, {"unit": "a", "minutes": 15}),
        ],
    ),
    "trip": (
        track((0, 1000), (300, 3000), (1400, 1500), unit="a", kmh=40)
        + track((600, 3000), (2000, 1500), unit="a", kmh=0)
        + track((0, 1000), (60, 1400), unit="shunts", kmh=10)
        + track((0, 1000), (240, 5000), (HOUR, 5000), unit="stands first", kmh=0)
        + track((60, 2000), (90, None), (180, 4000), unit="stands first", kmh=60),
        [(240 + 20 * MINUTE, {"unit": "stands first", "km": 4}), (2000 + 20 * MINUTE, {"unit": "a", "km": 3.5})],
    ),
    "arriving": (
        track((0, -3000), (600, 500), (660, 800), (1200, 2500), mmsi=1, sog=10, cog=90)
        + track((0, 1500), (60, 1200), mmsi="leaves", sog=10, cog=270)
        + track((0, 1500), mmsi="drifts", sog=0.1, cog=90),
        [(600, {"mmsi": 1, "minutes": 5})],
    ),
    "wrong_way": (
        track(
            *((60 * n, COAST_ROAD + m) for n, m in enumerate([100, 900, 780, 660, 500])), unit="a", route="coast road"
        )
        + track(*((60 * n, COAST_ROAD + 500 - 30 * (n % 2)) for n in range(9)), unit="jitters", route="coast road")
        + track((0, COAST_ROAD + 900), (60, 5000), (120, COAST_ROAD + 950), unit="jumps", route="coast road"),
        [(180, {"unit": "a", "route": "coast road"})],
    ),
    "cleaned_track": (
        track((0, 1000), (60, 1500), (70, 90_000), (120, 2000), unit="a", accuracy=5)
        + track((90, 1000), unit="a", accuracy=400),
        [(120 + 10 * MINUTE, {"unit": "a", "metres": 1000})],
    ),
    "over_capacity": (
        track((0, 2100), (200, 2100), mmsi=1)
        + track((10, 2200), (100, 1500), (300, 2200), mmsi=2)
        + track((150, 2300), mmsi=3)
        + track((HOUR, 2300), mmsi=4),
        [(300, {"mmsi": 2, "zone": "harbour", "ships": [1, 2, 3]})],
    ),
    "convoy": (
        [
            event("PING", 120 * n, 20_000 + 300 * n + ahead, mmsi=mmsi, sog=sog)
            for n in range(12)
            for mmsi, ahead, sog in [(3, 0, 5), (1, 100, 5), (2, 450, 5), (4, 2000, 5), (5, 50, 1)]
        ],
        [(22 * MINUTE + 5 * MINUTE, {"ships": [1, 2, 3]})],
    ),
    "lone_worker": (
        [event("BEACON", 60 * n, 1000, badge="ann") for n in range(12)]
        + [event("BEACON", 60 * n + 1, 1030 if n < 3 else 1500, badge="bob") for n in range(6)],
        [(9 * MINUTE, {"badge": "ann"})],
    ),
    "nearest_vehicle": (
        track((0, 1100), unit="busy", status="free")
        + track((10, 1100), unit="busy", status="on a job")
        + track((0, 1500), unit="near", status="free")
        + track((0, 3000), unit="far", status="free")
        + [event("CALL", time, 1000) for time in (60, HOUR)],
        [(60, {"unit": "near", "metres": 500}), (HOUR, {"unit": None, "metres": None})],
    ),
    "without_driver": (
        [event("PHONE", 0, 1000, driver=driver) for driver in ("ann", "bob")]
        + track((10, 3000), (20, 3200), unit="stolen", driver="ann", kmh=50)
        + track((60, 2500), unit="driven", driver="bob", kmh=90)
        + track((10, 3000), unit="no phone", driver="cy", kmh=50),
        [(10, {"unit": "stolen", "driver": "ann"})],
    ),
    "missing_cases": (
        [event("SCAN", n, case_id=f"c{n}", pallet=1 + n // 3, step="packed") for n in range(5)]
        + [event("SCAN", 60 + n, case_id=f"c{n}", pallet=1 + n // 3, step="dock") for n in (1, 3, 4)]
        + [event("LOADED", 100, pallet=1), event("LOADED", 101, pallet=2)],
        [(100, {"pallet": 1, "missing": ["c0", "c2"]})],
    ),
    "reorder": (
        [event("MOVE", n, shelf=1, qty=qty) for n, qty in enumerate([5, 20, -15, -1, -4, 30, -35])],
        [(3, {"shelf": 1, "stock": 9}), (6, {"shelf": 1, "stock": 0})],
    ),
    "unusual": (
        [event("READING", n, sensor=1, value=value) for n, value in enumerate([5, 6] * 6 + [None, 6.5, 9, 5])]
        + [event("READING", n, sensor="new", value=value) for n, value in enumerate([5, 6, 5, 90])],
        [(14, {"sensor": 1, "value": 9})],
    ),
    "error_ratio": (
        [event("REQUEST", n, service="a", status=500 if n in (0, 5, 11, 12) else 200) for n in range(14)]
        + [event("REQUEST", 60 * n, service="sparse", status=500) for n in range(14)],
        [(11, {"service": "a", "ratio": 0.25})],
    ),
    "idling": (
        track((0, 1), (360, 1), (500, 1), (600, 1), unit="a", ignition="on", kmh=0)
        + track((400, 1), unit="a", ignition="on", kmh=30)
        + track((700, 1), (1300, 1), unit="a", ignition="off", kmh=0),
        [(400, {"unit": "a", "minutes": 6})],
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
    "dark_and_back": (
        track((0, 20_000), (HOUR, 20_000), (6 * HOUR, 60_000), mmsi=1),
        [
            (3 * HOUR, {"mmsi": 1, "hours": None, "km": None}),
            (6 * HOUR, {"mmsi": 1, "hours": 5, "km": 40}),
            (8 * HOUR, {"mmsi": 1, "hours": None, "km": None}),
        ],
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
    "encounter": (
        track(*((600 * n, 20_000) for n in range(6)), mmsi=1, sog=0)
        + track((60, 20_400), (660, 20_100), (1260, 20_200), (1860, 20_400), (2460, 21_000), mmsi=2, sog=1)
        + track((60, 19_800), (660, 19_800), mmsi=3, sog=1),
        [(1860 + 15 * MINUTE, {"ship": 1, "other": 2, "closest": 100})],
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
        [event("TEMP", 5 * MINUTE * n, box=1, celsius=c) for n, c in enumerate([5, 9, 5, 9, 10, 11, 12, 5, 1, 1, 0, 5])]
        + [event("TEMP", t, box="seldom read", celsius=9) for t in (0, 2 * HOUR)],
        [
            (25 * MINUTE, {"box": 1, "celsius": 11, "since": "2024-01-01T00:15:00+00:00"}),
            (50 * MINUTE, {"box": 1, "celsius": 0, "since": "2024-01-01T00:40:00+00:00"}),
        ],
    ),
    "too_warm": (
        [event("TEMP", t, box=2, celsius=c) for t, c in enumerate([9, 9, 5, 9, 7, 10, 9, 7, 12, 5])],
        [(6, {"box": 2, "peak": 10}), (9, {"box": 2, "peak": 12})],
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
    "w_shape": (
        ticks("W", 9, 7, 6, 8, 5, 7, 9, 9) + ticks("V", 9, 7, 8, 8) + ticks("level between", 9, 7, 8, 8, 6, 7, 7),
        [(7, {"symbol": "W", "low": 5, "prices": [9, 7, 6, 8, 5, 7, 9]})],
    ),
    "failures_in_a_row": (
        logins("guessed", "+----++") + logins("clumsy", "--+--+") + logins("slow", "---+", apart=4 * MINUTE),
        [(5, {"account": "guessed", "failures": 4})],
    ),
    "funnel": (
        types(0, "VIEW", "VIEW", "CART", "VIEW", "BUY", visitor=1)
        + types(0, "VIEW", "VIEW", visitor=2)
        + types(0, "VIEW", "CART", "VIEW", visitor=3)
        + types(HOUR, "BUY", visitor=3)
        + types(2 * HOUR, "VIEW", "BUY", "VIEW", "CART", visitor=4),
        [
            (4, {"visitor": 1, "reached": "buy"}),
            (30 * MINUTE + 1, {"visitor": 2, "reached": "view"}),
            (30 * MINUTE + 2, {"visitor": 3, "reached": "cart"}),
            (HOUR, {"visitor": 3, "reached": "buy"}),
            (2 * HOUR + 1, {"visitor": 4, "reached": "buy"}),
            (2 * HOUR + 30 * MINUTE + 3, {"visitor": 4, "reached": "cart"}),
        ],
    ),
    "whole_session": (
        [event("VIEW", 20 * MINUTE * n, visitor=1) for n in range(4)] + types(2 * HOUR, "CART", "BUY", visitor=1),
        [
            (90 * MINUTE, {"visitor": 1, "events": 4, "began_with": "VIEW", "seconds": HOUR}),
            (150 * MINUTE + 1, {"visitor": 1, "events": 2, "began_with": "CART", "seconds": 1}),
        ],
    ),
    "flapping": (
        states(1, "up", "down", "down", "up", "down", "up", "up", "down", "up")
        + states("twice", "up", "down", "up", "down", "up", "up", "up")
        + states("slowly", "up", *["down", "up"] * 3, apart=3 * MINUTE),
        [(8, {"link": 1, "seconds": 7})],
    ),
    "skipped_customs": (
        track((0, 14_500), (HOUR, 10_500), (2 * HOUR, 2500), mmsi=1)
        + track((0, 14_500), (HOUR, 16_500), (2 * HOUR, 2500), mmsi="cleared")
        + track((0, 10_500), (HOUR, 2500), mmsi="local"),
        [(2 * HOUR, {"mmsi": 1, "route": ["pilot station", "bypass", "harbour"]})],
    ),
    "irregular_case": (
        types(0, "OPENED", "STEP", "CLOSED", case_id=1)
        + types(0, "STEP", "OPENED", "CLOSED", case_id=2)
        + types(0, "OPENED", "CLOSED", "REFUND", case_id=3),
        [(0, {"case_id": 2, "began_with": "STEP"}), (DAY + 2, {"case_id": 3, "ended_with": "REFUND"})],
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
    "rising_run": (
        ticks("A", 5, 6, 7, 7, 8, 9, 10, 11, 4),
        [(8, {"symbol": "A", "low": 7, "high": 11, "rises": 4})],
    ),
    "v_shape": (
        ticks("V", 9, 7, 5, 6, 8, 7) + ticks("flat bottom", 9, 7, 5, 5, 6, 8, 7) + ticks("one fall", 9, 5, 6, 8, 7),
        [(5, {"symbol": "V", "before": 9, "low": 5, "after": 8})],
    ),
    "rework": (
        steps(1, "draft", "review", "draft", "review", "sign")
        + steps(2, "draft", "review", "sign")
        + [event("CLOSED", 10, case_id=case) for case in (1, 2)],
        [(10, {"case_id": 1, "repeats": 2})],
    ),
}


def rules_of(name):
    text = FILES[name].read_text(encoding="utf-8")
    return text if text.startswith("RULE") else f"RULE {name} {text}"


@pytest.mark.filterwarnings("ignore:.*still open")
@pytest.mark.parametrize("run", [in_memory, brute_force])
@pytest.mark.parametrize("name", FILES)
def test_a_rule_finds_what_the_page_says_and_no_near_miss(name, run):
    events, expected = SCENARIOS[name]
    matches = sorted(run(rules_of(name), Feed(events, ZONES, 1.5 * DAY)), key=lambda match: match.ended)
    assert [(match.ended, match.attrs) for match in matches] == expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_a_rule_matches_at_the_same_times_despite_jitter_and_empty_reports(name):
    rng, (events, expected), rough = Random(name), SCENARIOS[name], []
    for item in events:
        point = item["geom"] and shapely.from_wkt(item["geom"])
        east, north = (rng.uniform(-8, 8) / METRES_A_DEGREE for _ in "xy")
        rough.append(item | {"geom": point and f"POINT({point.x + east} {north})"})
        if item["type"] not in ("CALL", "APPROVED"):  # These are news by themselves.
            rough.append(item | {"geom": None, "attrs": {key: v for key, v in item["attrs"].items() if key in KEYS}})
    found = in_memory(rules_of(name), Feed(rough, ZONES, 1.5 * DAY))
    assert sorted(match.ended for match in found) == [time for time, _ in expected]


def test_a_trip_is_a_line_a_stop_is_a_point_and_an_alarm_is_raised_and_then_cleared():
    def reports(name):
        events = [(item["type"], instant(item["t"]), item["attrs"], item["geom"]) for item in SCENARIOS[name][0]]
        return cepdb.detect(rules_of(name), events, until=instant(DAY))

    def metres_east(match):
        return [round(x * METRES_A_DEGREE) for x, _ in match.geom.coords]

    assert list(map(metres_east, reports("trip"))) == [[2000, 4000, 5000], [1000, 3000, 3000, 1500, 1500]]
    assert list(map(metres_east, reports("stop"))) == [[1023], [1092], [1200]]
    assert [match.calls for match in reports("too_warm")] == [[("raise", [2])], [("clear", [2])]]


def test_a_v_is_of_consecutive_ticks_also_where_they_share_a_second():
    def count(seconds, prices):
        events = [("TICK", instant(t), {"symbol": 1, "price": price}) for t, price in zip(seconds, prices, strict=True)]
        return len(cepdb.detect(rules_of("v_shape"), events, until=instant(2 * DAY)))

    with pytest.warns(UserWarning, match="equal times"):
        assert [count([0, 1, 2, 2, 2, 2, 3, 4], [6, 5, 4, 5, 1, 2, 3, 3]), count([0, 0, 0, 1, 1], [6, 5, 4, 5, 6])] == [
            0,
            1,
        ]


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
