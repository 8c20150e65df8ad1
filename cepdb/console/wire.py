"""What passes between the page and the endpoints: the client's records as JSON, and a conflict."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.cdl.expression import Path
from cepdb.engine.model.values import find
from cepdb.errors import CepdbError
from cepdb.report.formats import as_text

_LONGEST_VALUE = 2000
_ALREADY_PLAIN = {type(None), str, int, float, bool}


class ConflictError(CepdbError):
    """A change would overwrite something that its author has not seen."""


def encode(value: object) -> bytes:
    return msgspec.json.encode(_plain(value))


def pairs(attrs: dict[str, Any] | None) -> list[tuple[str, str]]:
    """Attributes as text, because JavaScript would round a long integer."""
    return [(name, _text(value)) for name, value in (attrs or {}).items() if value is not None]


def pairs_at(attrs: Mapping[str, Any], paths: Iterable[Path]) -> list[tuple[str, str]]:
    """The values at those of a rule's paths that have one, as whole text. Case does not matter in a path."""
    found = ((".".join(path), reduce(find, path, attrs)) for path in paths)
    return [(name, as_text(value)) for name, value in found if value is not None]


def _text(value: object) -> str:
    text = as_text(value)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"


def _plain(value: object) -> object:
    if type(value) in _ALREADY_PLAIN:
        return value
    match value:
        case np.ndarray() | np.generic():
            return value.tolist()
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {name: _plain(item) for name, item in value.items()}
        case datetime():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case BaseGeometry():
            return None if value.is_empty else msgspec.Raw(shapely.to_geojson(value))
    if is_dataclass(value):
        return {name: _plain(_field(name, field)) for name, field in vars(value).items()}
    return value


def _field(name: str, value: Any) -> object:
    match name:
        case "attrs":
            return pairs(value)
        case "key" | "arguments":
            return ", ".join(map(_text, value if isinstance(value, list) else [value]))
    return value
