"""Endpoints for drawing, changing and deleting a zone."""

import hashlib
import json
from decimal import Decimal

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb import CepdbError, Client
from cepdb.console.wire import ConflictError
from cepdb.store.public.values import as_json

_Pairs = list[tuple[str, str]]
_LONGEST_EDGE = 2
"""In degrees at the equator."""


def zone(client: Client, name: str) -> object:
    for geom, attrs in client.browse.zones_named(name):
        written = [(name, _written(value)) for name, value in attrs.items()]
        return {"geom": geom, "attrs": written, "seen": _digests(geom, attrs)}
    raise CepdbError(f'there is no zone named "{name}"')


def save_zone(
    client: Client,
    name: str,
    corners: list[tuple[float, float]] | None = None,
    attrs: _Pairs | None = None,
    is_new: bool = False,
    seen: dict[str, str] | None = None,
) -> None:
    """What is left out stays as it is. `seen` is from when its author opened it. Without it, anything is replaced."""
    if not name.strip():
        raise CepdbError("a zone needs a name")
    with client.browse.taking_turns("zones"):
        existing = client.browse.zones_named(name)
        if existing and is_new:
            raise ConflictError(f"There is already a zone named {name}.")
        geom, stored = existing[0] if existing else (None, {})
        if seen:
            now = None if geom is None else _digests(geom, stored)
            _refuse_unseen(name, now, seen, {"shape": corners, "attributes": attrs})
        if corners is not None or geom is None:
            geom = _polygon(corners or [], client.browse.settings()["space"] == "plane")
        client.define_zone(name, geom, stored if attrs is None else _attributes(attrs))
        # No view tells that a zone comes from a table, but then its name is now there twice. Raising rolls back.
        if client.browse.zones_named(name)[1:]:
            raise CepdbError(f'zone "{name}" comes from a watched table. Change its row there.')


def drop_zone(client: Client, name: str) -> None:
    client.drop_zone(name)


def _digests(geom: BaseGeometry, attrs: dict[str, object]) -> dict[str, str]:
    parts = {"shape": geom.wkb, "attributes": as_json(attrs).encode()}
    return {part: hashlib.sha256(content).hexdigest() for part, content in parts.items()}


def _refuse_unseen(name: str, now: dict[str, str] | None, seen: dict[str, str], given: dict[str, object]) -> None:
    """Two people may change different parts of a zone."""
    if not now and given["shape"] is None:
        raise CepdbError(f"{name} was deleted after you began. Draw a shape to bring it back.")
    if not now:
        raise ConflictError(f"{name} was deleted after you began.")
    if clashing := [part for part in now if given[part] is not None and now[part] != seen.get(part)]:
        raise ConflictError(f"Someone changed the {' and '.join(clashing)} of {name} after you began.")


def _polygon(corners: list[tuple[float, float]], is_plane: bool) -> shapely.Polygon:
    if len(corners) < 3:
        raise CepdbError("a zone needs at least three corners")
    polygon = shapely.Polygon(corners) if is_plane else _as_on_the_map(corners)
    if not polygon.is_valid:
        raise CepdbError("The zone's edges cross or touch each other. Undo corners until they do not.")
    return polygon


def _as_on_the_map(corners: list[tuple[float, float]]) -> shapely.Polygon:
    """The area that the page shades. Its longitudes may run past 180, where the database cuts it.

    A stored edge is straight in degrees and goes the short way round the globe. A drawn one is straight in the map's
    Mercator projection and goes the way it was drawn. Only short edges mean the same in both.
    """
    x, y = np.array(corners).T
    if np.ptp(x) > 360 or np.abs(y).max() > 90:
        raise CepdbError("The zone is larger than the world. Draw it within one turn of the globe.")
    x = x - 360 * np.round((x.min() + x.max()) / 720)
    drawn = shapely.Polygon(np.column_stack([x, np.degrees(np.arcsinh(np.tan(np.radians(y))))]))
    if not drawn.is_valid:
        return drawn
    x, y = shapely.get_coordinates(drawn.segmentize(_LONGEST_EDGE)).T
    return shapely.Polygon(np.column_stack([x, np.degrees(np.arctan(np.sinh(np.radians(y))))]))


def _attributes(given: _Pairs) -> dict[str, object]:
    attrs = {name: _read(text) for name, text in given}
    if len(attrs) < len(given) or "" in attrs:
        raise CepdbError("each attribute needs a name of its own")
    return attrs


def _read(text: str) -> object:
    """What is JSON means that, and all else is text."""
    try:
        return json.loads(text, parse_float=Decimal, parse_constant=str)
    except (ValueError, ArithmeticError, RecursionError):
        return text


def _written(value: object) -> str:
    """Text is quoted only if a field could not give it back otherwise."""
    is_plain = isinstance(value, str) and _read(value) == value.strip() and value.isprintable()
    return str(value) if is_plain else as_json(value)
