"""`cepdb.detect` from a frame to a frame, against a query that DuckDB runs on the same frame."""

import gc
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from time import perf_counter

import click
import geopandas
import pandas
import shapely

import cepdb
from benchmarks.frames import as_frames
from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, speed
from benchmarks.workload import Workload

# The spatial extension would have to be downloaded. So zones are filed in a grid of 0.01 degrees, and a report is in a
# zone if a line from it to the east crosses an odd number of the zone's edges.
_GEOFENCE = """
    WITH edge AS (
        SELECT zone, x, y, lead(x) OVER ring AS to_x, lead(y) OVER ring AS to_y
        FROM vertex WINDOW ring AS (PARTITION BY zone ORDER BY n)
    ), box AS (
        SELECT zone, min(x) AS west, max(x) AS east, min(y) AS south, max(y) AS north FROM vertex GROUP BY zone
    ), cell AS (
        SELECT * FROM box, generate_series(floor(west * 100)::int, floor(east * 100)::int) columns (cell_x),
                           generate_series(floor(south * 100)::int, floor(north * 100)::int) rows (cell_y)
    ), near AS MATERIALIZED (
        SELECT n, x, y, zone FROM report JOIN cell ON cell_x = floor(x * 100)::int AND cell_y = floor(y * 100)::int
        WHERE x BETWEEN west AND east AND y BETWEEN south AND north
    ), inside AS (
        SELECT n, zone FROM near r JOIN edge e USING (zone)
        WHERE (e.y > r.y) <> (to_y > r.y) AND r.x < e.x + (r.y - e.y) * (to_x - e.x) / (to_y - e.y)
        GROUP BY ALL HAVING count(*) % 2 = 1
    ), was_inside AS (
        SELECT next AS n, zone
        FROM (SELECT n, lead(n) OVER (PARTITION BY id ORDER BY time) AS next FROM report) JOIN inside USING (n)
        WHERE next IS NOT NULL)
    SELECT either.n, name FROM (FROM inside UNION ALL FROM was_inside) either JOIN names USING (zone)
    GROUP BY ALL HAVING count(*) = 1
"""
_SUPPLY_CHAIN = """
    SELECT x.n AS entrance, z.n AS exit FROM read x JOIN read z USING (id)
    WHERE x.type = 'ENTRANCE' AND z.type = 'EXIT' AND z.time BETWEEN x.time AND x.time + INTERVAL 12 HOUR
      AND NOT EXISTS (FROM read y WHERE y.id = x.id AND y.type = 'CHECK' AND y.time BETWEEN x.time AND z.time)
"""


def duckdb(lab: Lab) -> Iterator[Row]:
    if not find_spec("duckdb"):
        click.echo("duckdb is skipped: it needs `pip install -e '.[duckdb]'`", err=True)
        return
    yield speed("`geofence` from frame to frame, against DuckDB", *_geofence(lab), at_least=0.5)
    yield speed("`supply_chain` from frame to frame, against DuckDB", *_supply_chain(lab), at_least=1)


def _geofence(lab: Lab) -> list[Run]:
    workload = Workload.read("geofence")
    events, given = as_frames(lab, "geofence")
    assert given is not None
    names, shapes = given.name, shapely.to_wkb(given.geometry)

    def read_zones() -> geopandas.GeoDataFrame:
        """Each turn has shapes of its own, since the engine prepares them in place."""
        return geopandas.GeoDataFrame({"name": names}, geometry=shapely.from_wkb(shapes), crs=4326)

    def ours() -> Run:
        zones = read_zones()
        seconds, found = _timed(lambda: cepdb.detect(workload.rule, events, zones=zones, as_frame=True))
        return Run(seconds, len(events), _checksum(zip(found.event_ids.str[0], found.zones, strict=True)))

    def query(zones: geopandas.GeoDataFrame) -> pandas.DataFrame:
        corners, owners = shapely.get_coordinates(zones.geometry, return_index=True)
        return _query(
            _GEOFENCE,
            report=events[["id", "time"]].assign(x=events.geometry.x, y=events.geometry.y),
            vertex=pandas.DataFrame({"zone": owners, "x": corners[:, 0], "y": corners[:, 1]}),
            names=pandas.DataFrame({"zone": zones.index, "name": zones.name}),
        )

    def theirs() -> Run:
        zones = read_zones()
        seconds, found = _timed(lambda: query(zones))
        return Run(seconds, len(events), _checksum(found.itertuples(index=False)))

    return lab.interleave(ours, theirs)


def _supply_chain(lab: Lab) -> list[Run]:
    workload = Workload.read("supply_chain")
    events, _ = as_frames(lab, "supply_chain")

    def ours() -> Run:
        seconds, found = _timed(lambda: cepdb.detect(workload.rule, events, as_frame=True))
        return Run(seconds, len(events), _checksum(found.event_ids))

    def theirs() -> Run:
        seconds, found = _timed(lambda: _query(_SUPPLY_CHAIN, read=events))
        return Run(seconds, len(events), _checksum(found.itertuples(index=False)))

    return lab.interleave(ours, theirs)


def _query(query: str, **frames: pandas.DataFrame) -> pandas.DataFrame:
    """Each frame gets the column n, which numbers its rows as cepdb numbers events."""
    from duckdb import connect

    with connect(config={"autoinstall_known_extensions": False}) as connection:
        for name, frame in frames.items():
            connection.register(name, frame.assign(n=range(1, len(frame) + 1)))
        return connection.sql(query).df()


def _timed(detect: Callable[[], pandas.DataFrame]) -> tuple[float, pandas.DataFrame]:
    gc.collect()
    started = perf_counter()
    found = detect()
    return perf_counter() - started, found


def _checksum(matches: Iterable[Iterable[object]]) -> tuple[int, int]:
    hashes = [hash(tuple(match)) for match in matches]
    return len(hashes), sum(hashes)
