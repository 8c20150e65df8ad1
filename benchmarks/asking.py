"""Times one question to the table `positions`: `python -m benchmarks.asking DSN WAY RULE`.

WAY is `table` or `frame`, which both give a frame of matches, or `into`, which writes them to a table. It prints the
seconds, those of CPU, the peak megabytes, the number of matches and their checksum.
"""

import os
import sys
import zlib
from time import perf_counter, process_time

import geopandas
import psycopg
import shapely

import cepdb
from benchmarks.lab import Process


def main(dsn: str, way: str, rule: str) -> None:
    zones = cepdb.Table(dsn, "zone")
    events = _frame(dsn) if way == "frame" else cepdb.Table(dsn, "positions")
    # A program pays for imports and the parser only once.
    cepdb.detect(rule, cepdb.Query(dsn, "TABLE positions LIMIT 100"), zones=zones, as_frame=True)
    started, cpu = perf_counter(), process_time()
    if way == "into":
        count, ends = cepdb.detect(rule, events, zones=zones, into=cepdb.Table(dsn, "found")), []
    else:
        found = cepdb.detect(rule, events, zones=zones, as_frame=True)
        count, ends = len(found), found.ended_at
    costs = perf_counter() - started, process_time() - cpu, Process(os.getpid()).peak_megabytes()
    print(*costs, count, sum(zlib.crc32(str(end).encode()) for end in ends))


def _frame(dsn: str) -> geopandas.GeoDataFrame:
    with psycopg.connect(dsn) as connection:
        rows = connection.execute("SELECT unit, at, kmh, ST_X(geom), ST_Y(geom) FROM positions", binary=True)
        units, times, speeds, lons, lats = zip(*rows.fetchall(), strict=True)
    return geopandas.GeoDataFrame({"unit": units, "at": times, "kmh": speeds}, geometry=shapely.points(lons, lats))


if __name__ == "__main__":
    main(*sys.argv[1:])
