"""What the user says about files, where the files do not say it themselves."""

from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Literal

ColumnType = Literal["text", "number", "time"]
InvalidZones = Literal["refuse", "skip", "repair"]
RepeatedHour = Literal["earlier", "later"]
TimeUnit = Literal["s", "ms", "us", "ns", "excel"]
ZoneEdges = Literal["short", "straight", "spherical"]


@dataclass(frozen=True)
class ReadOptions:
    """One field for each file option of `cepdb load`, and what the files of one command must agree on."""

    type: str | None = None
    type_column: str | None = None
    time_column: str | None = None
    time_on_arrival: bool = False
    lon_column: str | None = None
    lat_column: str | None = None
    geometry_column: str | None = None
    column_types: tuple[tuple[str, ColumnType], ...] = ()
    timezone: tzinfo = UTC
    day_first: bool | None = None
    year_first: bool = False
    time_unit: TimeUnit | None = None
    repeated_hour: RepeatedHour | None = None
    encoding: str | None = None
    plane: bool = False
    layer: str | None = None
    zone_layer: str | None = None
    zone_name_column: str | None = None
    zone_radius_column: str | None = None
    zone_edges: ZoneEdges | None = None
    invalid_zones: InvalidZones = "refuse"
    # The first spelling of each EPC, by its Digital Link, and under `plane` the first coordinate system.
    met: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    found: set[str] = field(default_factory=set, compare=False, repr=False)  # Named columns that some input had.
