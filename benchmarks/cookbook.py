"""Whether the state of each rule in examples/cookbook levels off. This runs the engine in memory."""

import itertools
import math
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import shapely

from benchmarks.lab import Lab
from benchmarks.rows import Row, Target
from cepdb import engine
from cepdb.errors import CepdbError
from cepdb.net import Net, build
from cepdb.rulefile import read_rules
from cepdb.space import space_for

FOLDER = Path(__file__).parent.parent / "examples" / "cookbook"
_SPACE = space_for(False)
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_USUAL_DAYS = 2  # Twice the longest window.
_KINDS = ["restricted", "port", "loading bay", "perimeter", "pilot"]
_NAMED = {"harbour": "POLYGON((1 -1, 1.1 -1, 1.1 1, 1 1, 1 -1))", "lane": "LINESTRING(1 0, 0.8 0)"}

Reading = tuple[float, str, dict[str, Any], float | None]
"""The second of the day, a type, attributes, and a longitude on the equator."""


def cookbook(lab: Lab) -> Iterator[Row]:
    days = [_events(day) for day in range(max(_USUAL_DAYS + 1, lab.scaled(10 * _USUAL_DAYS)))]
    peaks = []
    for file in sorted(FOLDER.glob("*.cdl")):
        daily = list(_daily_peaks(file, days))
        long, usual = max(daily), max(daily[:_USUAL_DAYS])
        click.echo(f"{file.stem}: at most {usual} tokens in {_USUAL_DAYS} days, {long} in {len(days)}", err=True)
        peaks.append((long, usual))
    long, usual = max(peaks, key=lambda pair: (pair[0] / max(pair[1], 1), pair[0]))
    measure = "The cookbook rule that grows most on ten times the feed"
    yield Row(measure, "tokens", long, max(usual, 1), Target("≤", 1.1))


def _daily_peaks(file: Path, days: list[list[engine.Event]]) -> Iterator[int]:
    """The most tokens that the file's rules hold at the end of an hour, for each day."""
    nets = [build(rule) for rule in read_rules(file)]
    versions = [engine.Version(number, net.final().id) for number, net in enumerate(nets)]
    running = engine.Engine(Net.union(nets), versions, engine.Zones(_SPACE, _zones()))
    running.begin(days[0][0][0])
    found = 0
    for day in days:
        held = []
        for _, hour in itertools.groupby(day, key=lambda event: event[0] // (_HOUR * 10**6)):
            events = list(hour)
            found += sum(
                map(len, itertools.chain(running.feed(engine.Events.of(events)), running.advance(events[-1][0])))
            )
            running.sweep()
            held.append(sum(family.tokens_by_version().total() for family in running.families))
        yield max(held)
    if not found:
        raise CepdbError(f"the feed gives {file.name} no match, so it says nothing about that rule's state")


def _zones() -> Iterator[engine.Zone]:
    for n, kind in enumerate(_KINDS, 1):
        square = _SPACE.from_shapely(shapely.box(0.1 * n, -0.02, 0.1 * n + 0.05, 0.02))
        assert square is not None
        yield engine.Zone(n, n, f"zone {n}", square, {"kind": kind, "limit_kmh": 50, "capacity": 1})
    for n, (name, shape) in enumerate(_NAMED.items(), len(_KINDS) + 1):
        geom = _SPACE.from_wkt(shape)
        assert geom is not None
        yield engine.Zone(n, n, name, geom, {})


def _events(day: int) -> list[engine.Event]:
    """Every day is alike, so any growth is the rule's. Tags, items, cards, cases and visitors never recur."""
    chance = random.Random(1)
    readings = sorted(
        [*_traffic(chance), *_moored(), *_convoy(), *_business(chance, day), *_figures(day)],
        key=lambda reading: reading[0],
    )
    return [
        (round((day * _DAY + second) * 1e6), day * len(readings) + n, 0, kind, attrs, None if lon is None else _at(lon))
        for n, (second, kind, attrs, lon) in enumerate(readings, 1)
    ]


def _at(lon: float) -> Any:
    return _SPACE.from_shapely(shapely.Point(lon, 0))


def _traffic(chance: random.Random) -> Iterator[Reading]:
    """Ten ships sail to and fro through the zones, and each falls silent for three hours a day."""
    for ship in range(10):
        for second in range(ship, _DAY, 10 * _MINUTE):
            if not 2 * ship <= second / _HOUR < 2 * ship + 3:
                attrs = {"mmsi": ship, "unit": ship, "accuracy": 5, "route": "zone 1"}
                attrs |= {"sog": chance.uniform(0, 4), "kmh": chance.uniform(0, 80)}
                yield second, "PING", attrs, 0.3 + 0.3 * math.sin(ship + (1 + ship % 2) * math.tau * second / _DAY)


def _moored() -> Iterator[Reading]:
    """Two boats lie side by side for the first hour, with their engines on."""
    for boat in (10, 11):
        for second in range(boat, _HOUR, 10 * _MINUTE):
            yield second, "PING", {"mmsi": boat, "unit": boat, "sog": 0, "kmh": 0, "ignition": "on"}, boat / 1000


def _convoy() -> Iterator[Reading]:
    """Three tugs go up the lane the wrong way, towards the harbour. Their driver stays behind, alone."""
    for minute in range(40):
        for tug in (20, 21, 22):
            attrs = {"mmsi": tug, "unit": tug, "sog": 8, "kmh": 15, "cog": 90, "route": "lane", "driver": 1}
            yield minute * _MINUTE, "PING", attrs, 0.88 + 0.002 * minute + 0.001 * tug
        yield minute * _MINUTE, "PHONE", {"driver": 1}, 0
        yield minute * _MINUTE, "BEACON", {"badge": 1}, 0
    yield _HOUR, "CALL", {}, 1


def _figures(day: int) -> Iterator[Reading]:
    for n in range(100):
        yield n, "MOVE", {"shelf": n % 5, "qty": -12 if n % 2 else 12}, None
        yield n, "READING", {"sensor": 1, "value": n % 2 if n < 99 else 50}, None
        yield n, "REQUEST", {"service": 1, "status": 200 + 300 * (n % 2)}, None
        yield n, "SCAN", {"case_id": f"{day}-{n}", "pallet": day, "step": "packed"}, None
    yield _HOUR, "LOADED", {"pallet": day}, None


def _business(chance: random.Random, day: int) -> Iterator[Reading]:
    for n in range(100):
        second, new = chance.uniform(0, _DAY - _HOUR), f"{day}-{n}"
        yield second, "QUAKE", {"mag": chance.uniform(3, 6)}, chance.uniform(0, 2)
        yield second, "LOGIN", {"account": n % 10}, chance.uniform(0, 40)
        yield second, "TEMP", {"box": n % 3, "celsius": chance.uniform(0, 14)}, None
        yield second, "BADGE", {"role": "guard" if 8 * _HOUR < second < 16 * _HOUR else "cook"}, None
        yield second, "PURCHASE" if n % 3 else "LIMIT-SET", {"customer": n % 10, "amount": chance.randrange(99)}, None
        yield second, "TICK", {"symbol": n % 2, "price": chance.randrange(99)}, None
        yield second + _MINUTE, "CLOSED", {"case_id": new}, None
        for attempt in range(chance.randint(1, 4)):
            yield second + attempt, "STEP", {"case_id": new, "activity": chance.choice("abc")}, None
            yield second + attempt, "LOGIN", {"account": 10 + n % 10, "ok": attempt == 3}, None
            yield second + attempt, ("VIEW", "CART", "BUY")[attempt % 3], {"visitor": new}, None
            yield second + 2 * attempt, "STATUS", {"link": n % 10, "state": "down"}, None
            yield second + 2 * attempt + 1, "STATUS", {"link": n % 10, "state": "up"}, None
            yield second + attempt, "READ", {"tag": new, "reader": "door"}, None
            yield second + attempt, "DECLINED", {"card": new, "amount": 1}, None
        yield second, "ENTRANCE-READING", {"id": new}, None
        for minutes, kind, key in [(2, "APPROVED", "card"), (10, "CHECK-READING", "id"), (30, "EXIT-READING", "id")]:
            if chance.random() < 0.7:
                yield second + minutes * _MINUTE, kind, {key: new, "amount": 500}, None
