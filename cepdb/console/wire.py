"""The client's records as JSON for the page."""

from dataclasses import is_dataclass
from datetime import timedelta
from typing import Any

import orjson
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.report.formats import as_text

_LONGEST_VALUE = 2000


def encode(value: object) -> bytes:
    return orjson.dumps(value, _plain, orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY)


def pairs(attrs: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Attributes as text, because JavaScript would round a long integer."""
    return [(name, _text(value)) for name, value in (attrs or {}).items() if value is not None]


def _text(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"


def _plain(value: object) -> object:
    if isinstance(value, BaseGeometry):
        return None if value.is_empty else orjson.Fragment(shapely.to_geojson(value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if is_dataclass(value):
        return {name: _field(name, field) for name, field in vars(value).items()}
    raise TypeError


def _field(name: str, value: Any) -> object:
    match name:
        case "attrs":
            return pairs(value)
        case "key" | "arguments":
            return ", ".join(map(_text, value if isinstance(value, list) else [value]))
    return value
