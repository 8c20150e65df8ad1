"""Two and a half days of seeded events, each as the statement that stores it. Positions go through a watched table."""

import json
from datetime import UTC, datetime, timedelta
from random import Random
from typing import NamedTuple

START = datetime(2024, 5, 1, tzinfo=UTC)
EVENTS_AN_HOUR = 12
HOURS = 60

_KEYS = [1, 2, "tug", "Fähre"]
_SIGNALS = {10: "BACKUP", 11: "HEARTBEAT", 20: "HEARTBEAT", 33: "HEARTBEAT"}
"""By the hour at which each is sent."""
_STOPS = [0.005, 0.005, 0.0105, 0.015, 0.025, 0.035]
"""Longitudes past 10° E: in the yard, in its margin, outside, in the berth, and beyond that."""
_EXTRA = [
    *((hour + 0.54, "D", _KEYS[hour % 3], False) for hour in range(HOURS)),
    (12.01, "STOP", 1, False),
    (29.01, "STOP", "tug", True),
    (41.01, "STOP", 2, False),
    (55.01, "STOP", "Fähre", False),
    *((31.1 + step / 1000, "FLOOD", 1, False) for step in range(12)),
    *((hour, "EBB", 1, False) for hour in (33.01, 44.01)),
    *((hour, "GARBLED", 1, False) for hour in (31.01, 34.01, 43.01)),
    (34.02, "SLIVER", 1, False),
]
"""Hour, type, key and whether it is held back, of the events that only a few rules read."""


class Event(NamedTuple):
    hour: float
    is_late: bool
    statement: str


def at(hour):
    return f"'{START + timedelta(hours=hour):%Y-%m-%d %H:%M:%S}Z'"


def events():
    """In order of time. Each has a number of its own, as its attribute `n`."""
    regular = [Event(n / EVENTS_AN_HOUR, n % 13 == 5, statement) for n, statement in enumerate(_statements())]
    extra = [
        Event(hour, is_late, _emit(kind, {"n": n, "k": key, "v": 1}, "NULL", hour))
        for n, (hour, kind, key, is_late) in enumerate(_EXTRA, start=len(regular))
    ]
    return sorted(regular + extra)


def _emit(kind, attrs, geom, hour):
    text = json.dumps(attrs, ensure_ascii=False)
    return f"SELECT cepdb.emit('{kind}', '{text}', {geom}, {at(hour)}, 'message-{attrs['n']}');"


def _statements():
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
        yield _emit(kind, {"n": n, "k": key, "v": value, "site": chance.choice(["east", "west"])}, geom, hour)
