"""Small databases to look at."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from shapely import Point, box

from cepdb.worker import drain

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
ENTERED = "EVENT ENTER(PING p, ZONE z) PER ship\nRETURN p.ship AS ship, z.name AS zone"
SILENT = "EVENT ORDER(PING p, !(PING next)) PER ship WITHIN 30 min RETURN p.ship AS ship"
STAY = "EVENT INSIDE(PING p, ZONE z) PER ship EPISODE UNTIL (PING q IF FAR(q, z, 1 m)) FOR 10 min REPORT START, END"
TRIP = """EVENT (PING p) PER ship WHERE p.knots > 1 EPISODE UNTIL (PING q IF q.knots < 1)
RETURN MAX(p.knots) AS top SHAPE PATH(p)"""
MANUAL = (Path(__file__).parents[2] / "docs" / "console.md").read_text(encoding="utf-8")
E4 = MANUAL.partition("```cdl\n")[2].partition("\n```")[0]


def at(minute):
    return NOON + timedelta(minutes=minute)


def emit(client, kind, minute, x, y, **attrs):
    return client.emit(kind, attrs, Point(x, y), at(minute))


def harbour(client, dsn, ships=("Ada", "Bea", "Cleo"), zone="dock", rule="entered"):
    """The ships enter one zone at one spot, ten minutes apart, and then fall silent."""
    client.define_zone(zone, box(4.0, 52.0, 4.1, 52.1))
    client.define_rule(rule, ENTERED)
    client.define_rule("silent", SILENT)
    for number, ship in enumerate(ships):
        emit(client, "PING", 10 * number, 3.9, 52.0 + number / 100, ship=ship)
        emit(client, "PING", 10 * number + 1, 4.05, 52.05, ship=ship)
    client.advance(at(10 * len(ships) + 30))
    drain(dsn)


def voyages(client, dsn):
    """Ada stays in the dock and leaves, and her trip ends. Bea is still in the dock, and Cleo in the yard."""
    client.define_zone("dock", box(4.0, 52.0, 4.1, 52.1))
    client.define_zone("yard", box(4.2, 52.0, 4.3, 52.1))
    client.define_rule("stay", STAY)
    client.define_rule("trip", TRIP)
    reports = [
        *[("Ada", 0, 4.05, 52.05, 0), ("Ada", 10, 4.05, 52.05, 0), ("Ada", 20, 4.15, 52.05, 8)],
        *[("Ada", 30, 4.15, 52.15, 8), ("Ada", 40, 4.25, 52.15, 8), ("Ada", 50, 4.25, 52.16, 0)],
        *[("Bea", 15, 4.02, 52.02, 0), ("Bea", 55, 4.02, 52.03, 0), ("Cleo", 5, 4.25, 52.05, 0)],
        ("Cleo", 60, 4.25, 52.05, 0),
    ]
    for ship, minute, x, y, knots in sorted(reports, key=lambda report: report[1]):
        emit(client, "PING", minute, x, y, ship=ship, knots=knots, call_sign=ship.upper())
    drain(dsn)
