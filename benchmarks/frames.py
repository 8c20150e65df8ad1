"""`cepdb.detect` from a GeoDataFrame to a GeoDataFrame, against the engine alone on columns that are ready."""

import gc
from collections.abc import Iterable, Iterator
from time import process_time

import geopandas
import shapely

import cepdb
from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, Target
from benchmarks.workload import ROWS_A_TRANSACTION, Workload
from cepdb import engine
from cepdb.cdl import compile_rule
from cepdb.engine.model.values import to_micros
from cepdb.net import build
from cepdb.space import space_for


def frames(lab: Lab) -> Iterator[Row]:
    ours, theirs = both_sides(lab)
    measure = "`geofence` from frame to frame, against the engine alone"
    yield Row(measure, "s", ours.seconds, theirs.seconds, Target("≤", 1.5))


def both_sides(lab: Lab) -> list[Run]:
    workload = Workload.read("geofence")
    with workload.prepared(lab) as database:
        ids, times, lons, lats = zip(*database.execute("SELECT id, at, ST_X(geom), ST_Y(geom) FROM feed"), strict=True)
        names, shapes = zip(*database.execute("SELECT name, geom::bytea FROM zone"), strict=True)
    events = geopandas.GeoDataFrame({"id": ids, "time": times}, geometry=shapely.points(lons, lats), crs=4326)
    space, net, count = space_for(plane=False), build(compile_rule(workload.rule, "rule")), len(ids)
    micros = list(map(to_micros, times))
    del times

    def through_frames() -> Run:
        # Each turn has shapes of its own, since the engine prepares them in place.
        zones = geopandas.GeoDataFrame({"name": names}, geometry=shapely.from_wkb(shapes), crs=4326)
        gc.collect()
        started = process_time()
        found = cepdb.detect(workload.rule, events, zones=zones, as_frame=True)
        return Run(process_time() - started, count, _checksum(zip(found.event_ids, found.zones, strict=True)))

    def alone() -> Run:
        geoms = zip(names, space.read(shapes), strict=True)
        zones = [engine.Zone(n, n, name, geom, {}) for n, (name, geom) in enumerate(geoms, 1)]
        attrs, points = [{"id": vehicle} for vehicle in ids], list(zip(lons, lats, strict=True))
        columns = micros, list(range(1, count + 1)), [0] * count, ["PING"] * count, attrs, points
        starts = range(0, count, ROWS_A_TRANSACTION)
        batches = [engine.Events(*(column[n : n + ROWS_A_TRANSACTION] for column in columns)) for n in starts]
        gc.collect()
        started = process_time()
        running = engine.Engine(net, [engine.Version(0, net.final().id)], engine.Zones(space, zones))
        running.begin(micros[0])
        found = [match for batch in batches for matches in running.feed(batch) for match in matches]
        return Run(process_time() - started, count, _checksum((m.event_ids, m.parts[0][2]) for m in found))

    return lab.interleave(through_frames, alone)


def _checksum(matches: Iterable[tuple[list[int], str | None]]) -> tuple[int, int]:
    hashes = [hash((*event_ids, zone)) for event_ids, zone in matches]
    return len(hashes), sum(hashes)
