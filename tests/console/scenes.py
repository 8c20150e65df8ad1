"""Small databases to look at."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from shapely import Point, box

from cepdb.worker import drain

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
ENTERED = "EVENT ENTER(PING p, ZONE z) PER ship\nRETURN p.ship AS ship, z.name AS zone"
SILENT = "EVENT ORDER(PING p, !(PING next)) PER ship WITHIN 30 min RETURN p.ship AS ship"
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
