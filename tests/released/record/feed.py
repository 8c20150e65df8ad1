"""Two and a half days of seeded events, each as the statement that stores it. Positions go through a watched table."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

START = datetime(2024, 5, 1, tzinfo=UTC)
EVENTS_AN_HOUR = 12
HOURS = 60

_KEYS = [1, 2, "tug", "Fähre"]
_SIGNALS = {10: "BACKUP", 11: "HEARTBEAT", 20: "HEARTBEAT", 33: "HEARTBEAT"}
"""By the hour at which each is sent."""
_STOPS = [0.005, 0.005, 0.0105, 0.015, 0.025, 0.035]
"""Longitudes past 10° E: in the yard, in its margin, outside, in the berth, and beyond that."""


def at(hour):
    return f"'{START + timedelta(hours=hour):%Y-%m-%d %H:%M:%S}Z'"


def statements():
    """In order of time. An event's attribute `n` is its position here."""
    chance, stops = Random(1), dict.fromkeys(_KEYS, _STOPS[0])
    for n in range(HOURS * EVENTS_AN_HOUR):
        hour, kind, key = n / EVENTS_AN_HOUR, chance.choice("ABCPP"), chance.choice(_KEYS)
        kind, value, geom = _SIGNALS.get(hour, kind), chance.randrange(4), "NULL"
        latitude = 50.001 + chance.randrange(9) / 1000
        if kind == "P":
            stops[key] = chance.choice(_STOPS) if chance.random() < 0.5 else stops[key]
            point = f"'SRID=4326;POINT({10 + stops[key]:.4f} {latitude:.3f})'"
            yield f"INSERT INTO positions VALUES ({n}, '{key}', {value}, {at(hour)}, {point});"
            continue
        if kind == "C":
            west = 10 + chance.choice(_STOPS)
            geom = f"'LINESTRING({west:.4f} {latitude:.3f}, {west + 0.002:.4f} {latitude:.3f})'"
        attrs = json.dumps({"n": n, "k": key, "v": value, "site": chance.choice(["east", "west"])}, ensure_ascii=False)
        yield f"SELECT cepdb.emit('{kind}', '{attrs}', {geom}, {at(hour)}, 'message-{n}');"
