"""The engine alone, in a process of its own, on columns that are ready."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.lab import Database, Lab, Run
from benchmarks.rows import Row, speed
from benchmarks.workload import ROWS_A_TRANSACTION, Workload
from cepdb.errors import CepdbError

CROSS = "EVENT CROSS(PING p, ZONE z) PER id"
_MICROS = "(extract(epoch FROM at) * 1000000)::bigint"
_PINGS = f"SELECT {_MICROS}, 'PING', id, ST_X(geom), ST_Y(geom) FROM feed ORDER BY at"
_READS = f"SELECT {_MICROS}, station, id FROM feed ORDER BY at"
_CROSSINGS_BY_POSTGIS = """
    SELECT count(*) FROM (SELECT geom, lag(geom) OVER (PARTITION BY id ORDER BY at) AS before FROM feed) report
    JOIN zone ON ST_Intersects(zone.geom, ST_MakeLine(before, report.geom))
             AND NOT ST_Covers(zone.geom, before) AND NOT ST_Covers(zone.geom, report.geom)
"""


@dataclass(frozen=True)
class Feed:
    file: Path
    events: int

    def run(self, lab: Lab, rule: str, size: int = ROWS_A_TRANSACTION, script: str = "feeding.py") -> Run:
        command = [sys.executable, "-P", Path(__file__).with_name(script), rule, self.file, str(size)]
        printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(lab.checkout)})
        seconds, count, checksum = printed.split()
        return Run(float(seconds), self.events, (int(count), int(checksum)))


@contextmanager
def exported(database: Database) -> Iterator[Feed]:
    """A prepared workload's feed and zones, in a file."""
    has_zones = database.value("SELECT to_regclass('zone') IS NOT NULL")
    zones = database.execute("SELECT name, geom::bytea FROM zone").fetchall() if has_zones else []
    is_read = database.value("SELECT to_jsonb(feed) ? 'station' FROM feed LIMIT 1")
    found = database.execute(_READS if is_read else _PINGS, binary=True)
    rows = [(time, kind, key, tuple(point) or None) for time, kind, key, *point in found]
    with tempfile.TemporaryDirectory() as scratch:
        feed = Feed(Path(scratch) / "feed.pickle", len(rows))
        feed.file.write_bytes(pickle.dumps((rows, zones)))
        yield feed


def cross(lab: Lab) -> Iterator[Row]:
    workload = Workload.read("geofence")
    with workload.prepared(lab) as database, exported(database) as feed:
        sides = (lambda: feed.run(lab, CROSS)), (lambda: feed.run(lab, workload.rule))
        crossing, entering = lab.interleave(*sides, same_matches=False)
        database.execute("CREATE INDEX ON zone USING gist (geom); SET jit = off")
        if crossing.matches[0] != (expected := database.value(_CROSSINGS_BY_POSTGIS)):
            raise CepdbError(f"cepdb's {crossing.matches[0]} crossings are not PostGIS's {expected}")
    yield speed("CROSS in the engine alone, against ENTER or EXIT", crossing, entering, at_least=0.7)
