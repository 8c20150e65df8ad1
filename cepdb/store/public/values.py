"""Python values as text of no declared type, which PostgreSQL reads as whatever the argument is.

Text needs no adapter on the caller's connection, becomes a geometry wherever PostGIS is installed, and can be written
into an offline migration.
"""

from collections.abc import Mapping
from datetime import date, timedelta
from decimal import Decimal

import orjson
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.errors import CepdbError


def as_text(value: object) -> str | None:
    """Mappings become JSON, lists and tuples arrays, and geometries EWKB."""
    match value:
        case None:
            return None
        case str():
            if "\0" in value:
                raise CepdbError("PostgreSQL cannot store text that holds a NUL character")
            return value
        case int() | float():
            return str(value)
        case date():
            return value.isoformat()
        case timedelta():
            return f"{value.total_seconds():f} s"
        case Mapping():
            return as_json(value)
        case list() | tuple():
            return (
                "{" + ",".join('"' + str(item).replace("\\", r"\\").replace('"', r"\"") + '"' for item in value) + "}"
            )
        case BaseGeometry():
            return as_ewkb([value])[0]
    raise CepdbError(f"cepdb cannot take a value of type {type(value).__name__}")


def as_ewkb(shapes: list[BaseGeometry]) -> list[str]:
    """Hexadecimal EWKB for many at once, which is much faster than for each."""
    # An event that arrives without an SRID is rewritten, which is slow. On a plane, the SRID is ignored.
    srids = shapely.get_srid(shapes)
    srids[srids == 0] = 4326
    return [data.hex() for data in shapely.to_wkb(shapely.set_srid(shapes, srids), include_srid=True)]


def as_json(value: object) -> str:
    try:
        return orjson.dumps(
            _with_exact_integers(value), _plain, orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY
        ).decode()
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise CepdbError(f"the attributes cannot be written as JSON: {error}") from None


def _with_exact_integers(value: object) -> object:
    """orjson refuses an integer of more than 64 bits."""
    if isinstance(value, Mapping):
        return {name: _with_exact_integers(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_exact_integers, value))
    return orjson.Fragment(str(value)) if type(value) is int and value.bit_length() > 63 else value


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value)) if value.is_finite() else None
    raise TypeError
