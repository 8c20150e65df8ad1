"""`cepdb simulate`."""

import csv
import math
import random
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from typing import NamedTuple

import click
import shapely

from cepdb.cdl import needs
from cepdb.cdl.vocabulary import ANY_TYPE
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._period import read_time
from cepdb.client import Client, connect
from cepdb.client.browse import compiled
from cepdb.errors import CepdbError
from cepdb.store.connection import connect as open_connection
from cepdb.store.install import schema
from cepdb.store.public import loading, results
from cepdb.store.public.records import Event

Box = tuple[float, float, float, float]

_NEW_YORK_HARBOUR = (-74.1, 40.6, -73.9, 40.75)
_FLOOR = (0.0, 0.0, 100.0, 100.0)
_EVENTS_AT_ONCE = 5000
_TYPES = [f"E{number}" for number in range(11)]


class _Event(NamedTuple):
    type: str
    time: datetime
    lon: float
    lat: float
    id: int
    value: int


def _read_box(text: str) -> Box:
    with suppress(ValueError):
        west, south, east, north = map(float, text.split(","))
        if west <= east and south <= north and math.isfinite(east - west + north - south):
            return west, south, east, north
    raise click.BadParameter("give four numbers, with WEST at most EAST and SOUTH at most NORTH")


@click.command()
@click.option("--count", "total", type=click.IntRange(0), help="How many events. Default: until Ctrl-C.")
@click.option("--rate", type=click.FloatRange(1e-6, 1e6), default=10, show_default=True, help="Events a second.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--box",
    metavar="WEST,SOUTH,EAST,NORTH",
    type=_read_box,
    help="Default: New York harbour, or 100 m by 100 m on a floor plan.",
)
@click.option(
    "--start",
    metavar="TIME",
    type=read_time,
    help="Time the events from here, and make them all at once. Default: each is made when its time comes.",
)
@click.option("--print", "to_stdout", is_flag=True, help="Print CSV for `cepdb detect`, and use no database.")
@dsn_option
def simulate(
    total: int | None, rate: float, seed: int, box: Box | None, start: datetime | None, to_stdout: bool, dsn: str | None
) -> None:
    """Store random events of types E0 to E10, at random places in a box.

    Each has an `id` from 1 to 10 and a `value` from 0 to 99. The same seed gives the same events.
    """
    if math.isnan(rate):
        raise click.BadParameter("give a number", param_hint="--rate")
    if start and total is None:
        raise click.UsageError("--start needs --count.")
    is_paced = start is None and not (to_stdout and total is not None)

    def batches(within: Box) -> Iterator[list[_Event]]:
        events = islice(_events(seed, within, start or datetime.now(UTC), rate), total)
        size = math.ceil(rate / 50) if is_paced else _EVENTS_AT_ONCE  # Paced, it is a fiftieth of a second's events.
        while batch := list(islice(events, min(size, _EVENTS_AT_ONCE))):
            if is_paced:
                time.sleep(max(0, (batch[-1].time - datetime.now(UTC)).total_seconds()))
            yield batch

    with suppress(KeyboardInterrupt):
        if to_stdout:
            _print(batches(box or _NEW_YORK_HARBOUR))
            return
        with open_connection(resolve(dsn)) as connection:
            schema.require(connection)
            _store(connection, batches(_box_for(connection, box)), total)


def _events(seed: int, box: Box, start: datetime, rate: float) -> Iterator[_Event]:
    chance, (west, south, east, north) = random.Random(seed), box
    for number in count():
        try:
            at = start + timedelta(seconds=number / rate)
        except OverflowError:
            raise CepdbError("the events would go on past the year 9999") from None
        lon, lat = round(chance.uniform(west, east), 7), round(chance.uniform(south, north), 7)
        yield _Event(chance.choice(_TYPES), at, lon, lat, chance.randint(1, 10), chance.randrange(100))


def _box_for(connection: results.Connection, box: Box | None) -> Box:
    if loading.is_plane(connection):
        return box or _FLOOR
    if box and not shapely.box(-180, -90, 180, 90).covers(shapely.MultiPoint([box[:2], box[2:]])):
        raise CepdbError("the box must lie within longitudes -180 to 180 and latitudes -90 to 90")
    return box or _NEW_YORK_HARBOUR


def _print(batches: Iterator[list[_Event]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_Event._fields)
    for batch in batches:
        writer.writerows((event.type, event.time.isoformat(), *event[2:]) for event in batch)
        sys.stdout.flush()


def _why_nothing_will_match(client: Client) -> Iterator[str]:
    rules = filter(None, (compiled(rule.source, rule.name) for rule in client.rules()))
    if not any(needs(rule).types.intersection([*_TYPES, ANY_TYPE]) for rule in rules):
        yield f"No rule uses the types {_TYPES[0]} to {_TYPES[-1]}, and a rule sees only the events stored after it."
    if not client.status().workers:
        yield "No worker is running, so nothing is detected until `cepdb worker` starts."


def _store(connection: results.Connection, batches: Iterator[list[_Event]], total: int | None) -> None:
    if total is None:
        click.echo("Storing events. Stop with Ctrl-C.", err=True)
    client, stored = connect(connection), 0
    for hint in _why_nothing_will_match(client):
        click.echo(hint, err=True)
    try:
        for batch in batches:
            stored += client.emit_many(
                Event(e.type, e.time, {"id": e.id, "value": e.value}, shapely.Point(e.lon, e.lat)) for e in batch
            )
    finally:
        click.echo(f"Stored {stored:,} event{'s' * (stored != 1)}.", err=True)
