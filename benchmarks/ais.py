"""A week of real ship traffic, from the file to the last match. See data/CREDITS.md."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import geopandas
import pandas

from benchmarks.lab import Lab, Run
from benchmarks.rows import Row, Target
from cepdb import demo
from cepdb.errors import CepdbError

WEEK = Path(__file__).parent / "data" / "new_york_week.csv.gz"
_ANCHORAGES = """
    CREATE TABLE zone AS
    SELECT feature #>> '{properties,name}' AS name, ST_GeomFromGeoJSON(feature -> 'geometry') AS geom
    FROM jsonb_array_elements(%s::jsonb -> 'features') feature
"""
_EXITS_BY_POSTGIS = """
    SELECT report.id
    FROM (SELECT id, geom, lag(geom) OVER (PARTITION BY attrs ->> 'MMSI' ORDER BY occurred_at, id) AS before
          FROM cepdb.events) report
    JOIN zone ON ST_Covers(zone.geom, before) AND NOT ST_Covers(zone.geom, report.geom)
"""


def ais(lab: Lab) -> Iterator[Row]:
    [week] = lab.interleave(lambda: through_exit(lab))
    yield Row("A week of AIS through EXIT: speed", "events/s", week.rate, target=Target("≥", 20_000, is_ratio=False))
    yield Row("A week of AIS through EXIT: memory", "MB", week.megabytes, target=Target("<", 300, is_ratio=False))


def as_frame() -> geopandas.GeoDataFrame:
    table = pandas.read_csv(WEEK)
    columns = {"MMSI": table.MMSI, "time": pandas.to_datetime(table.BaseDateTime, utc=True)}
    return geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy(table.LON, table.LAT), crs=4326)


def through_exit(lab: Lab) -> Run:
    with lab.database() as database:
        database.execute(_ANCHORAGES, [demo.ANCHORAGES.read_text(encoding="utf-8")])
        database.execute("SELECT cepdb.define_zone(name, geom) FROM zone")
        database.define_rule("EVENT EXIT(PING p, ZONE z) PER MMSI")
        with database.worker() as worker:
            before, started = database.cpu(), perf_counter()
            database.run("load", "--type", "PING", WEEK)
            database.wait()
            seconds, cpu = perf_counter() - started, database.cpu().since(before)
            megabytes = worker.stop()
        database.execute("CREATE INDEX ON zone USING gist (geom); SET jit = off; SET enable_seqscan = off")
        matches = database.checksum("SELECT event_ids[1] FROM cepdb.composite_events")
        if matches != (expected := database.checksum(_EXITS_BY_POSTGIS)):
            raise CepdbError(f"cepdb's {matches[0]} exits are not PostGIS's {expected[0]}")
        return Run(seconds, database.value("SELECT count(*) FROM cepdb.events"), matches, megabytes, cpu)
