"""What the user says about files, where the files do not say it themselves."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal


@dataclass(frozen=True)
class ReadOptions:
    """One field for each file option of `cepdb load`."""

    type: str | None = None
    type_column: str | None = None
    time_column: str | None = None
    lon_column: str | None = None
    lat_column: str | None = None
    timezone: tzinfo = UTC
    day_first: bool | None = None
    time_unit: str | None = None
    encoding: str | None = None
    plane: bool = False
    layer: str | None = None
    zone_layer: str | None = None
    zone_name_column: str | None = None
    invalid_zones: Literal["refuse", "skip", "repair"] = "refuse"
