"""`cepdb.detect` from a frame to a frame, against the release."""

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import click
import geopandas
import pandas
import shapely

from benchmarks import ais, cookbook
from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, Target, speed
from benchmarks.workload import Workload
from cepdb import demo

_RECIPES = ["trespass", "port_call", "overstay", "loitering", "gone_dark", "dark_and_back"]


def frames(lab: Lab) -> Iterator[Row]:
    for name, at_least in (("geofence", 2.2), ("supply_chain", 3)):
        runs = both_sides(lab, Workload.read(name).rule, *as_frames(lab, name))
        yield speed(f"`{name}` from frame to frame, against the release", *runs, at_least)


def ais_recipes(lab: Lab) -> Iterator[Row]:
    week = ais.as_frame()
    week = week.assign(unit=week.MMSI, accuracy=5, permit=None)
    rates = []
    for name in _RECIPES:
        rule = (cookbook.FOLDER / f"{name}.cdl").read_text(encoding="utf-8")
        kinds = re.findall(r"z\.kind = '(.*?)'", rule)
        zones = geopandas.read_file(demo.ANCHORAGES).assign(kind=kinds[0], max_minutes=30) if kinds else None
        ours, theirs = both_sides(lab, rule, week, zones)
        click.echo(f"{name}: {ours.matches[0]:,} matches, {ours.rate / theirs.rate:.2f}× the release", err=True)
        rates.append((ours.rate, theirs.rate))
    measure = "The cookbook's fences, stays and silences on a frame of AIS, against the release"
    ours_rate, theirs_rate = map(geometric_mean, zip(*rates, strict=True))
    yield Row(measure, "events/s", ours_rate, theirs_rate, Target("≥", 2))


def as_frames(lab: Lab, name: str) -> tuple[pandas.DataFrame, geopandas.GeoDataFrame | None]:
    """The events and the zones of `geofence` or of `supply_chain`."""
    with Workload.read(name).prepared(lab) as database:
        if name == "supply_chain":
            return pandas.DataFrame(database.execute("TABLE feed").fetchall(), columns=["id", "type", "time"]), None
        ids, times, lons, lats = zip(*database.execute("SELECT id, at, ST_X(geom), ST_Y(geom) FROM feed"), strict=True)
        names, shapes = zip(*database.execute("SELECT name, geom::bytea FROM zone"), strict=True)
    events = geopandas.GeoDataFrame({"id": ids, "time": times}, geometry=shapely.points(lons, lats), crs=4326)
    return events, geopandas.GeoDataFrame({"name": names}, geometry=shapely.from_wkb(shapes), crs=4326)


def both_sides(lab: Lab, rule: str, events: pandas.DataFrame, zones: geopandas.GeoDataFrame | None) -> Sequence[Run]:
    """Each turn is a process of its own."""
    assert lab.other

    def run(side: Lab) -> Run:
        command = [sys.executable, "-P", "-W", "ignore", Path(__file__).with_name("detecting.py"), job]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(side.checkout)})
        seconds, count, checksum = printed.split()
        return Run(float(seconds), len(events), (int(count), int(checksum)))

    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch) / "job.pickle"
        job.write_bytes(pickle.dumps((rule, events, () if zones is None else zones)))
        return lab.interleave(partial(run, lab), partial(run, lab.other))
