"""Results as a GeoDataFrame."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from cepdb import extras
from cepdb.report.attributes import column

GeoDataFrame: TypeAlias = Any

FEATURE = "a GeoDataFrame of results"


def geodataframe(columns: Mapping[str, Any], attributes: Iterable[str], plane: bool) -> GeoDataFrame:
    """A frame of these columns, in their order.

    `geom` becomes the geometry, a name that ends in `_at` holds times, and `attrs` becomes a column for each attribute:
    those named, and any other that a row has.
    """
    geopandas, pandas = extras.library("geopandas", FEATURE), extras.library("pandas", FEATURE)
    data = {}
    for name, values in columns.items():
        if name == "attrs":
            for attribute in dict.fromkeys(chain(attributes, chain.from_iterable(values))):
                data[column(attribute, {*columns, "geometry"})] = _typed([row.get(attribute) for row in values])
        elif name.endswith("_at"):
            data[name] = pandas.to_datetime(values, utc=True).as_unit("us")
        elif name != "geom":
            data[name] = _typed(values)
    shapes = geopandas.array.from_shapely(_objects(columns["geom"]), crs=None if plane else 4326)
    return geopandas.GeoDataFrame(data, geometry=shapes)


def of_records(kind: Any, records: Sequence[Any], plane: bool) -> GeoDataFrame:
    """A frame of the fields of a dataclass."""
    columns = {field.name: [getattr(record, field.name) for record in records] for field in fields(kind)}
    return geodataframe(columns, (), plane)


def _typed(values: Sequence[Any]) -> Any:
    pandas, kinds = extras.library("pandas", FEATURE), set(map(type, values))
    if kinds == {int, type(None)} and all(abs(value) < 2**63 for value in values if value):
        return pandas.array(values, dtype="Int64")  # As floats, long ids would be rounded.
    return pandas.Series(values if values and not kinds & {list, dict} else _objects(values))


def _objects(values: Sequence[Any]) -> Any:
    return np.fromiter(values, object, len(values))
