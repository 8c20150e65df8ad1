"""Endpoints for drawing, changing and deleting a zone."""

import json
from decimal import Decimal

import shapely

from cepdb import CepdbError, Client
from cepdb.console.wire import ConflictError
from cepdb.store.public.values import as_json

_Pairs = list[tuple[str, str]]


def zone(client: Client, name: str) -> object:
    for geom, attrs in client.browse.zones_named(name):
        return {"geom": geom, "attrs": [(name, _written(value)) for name, value in attrs.items()]}
    raise CepdbError(f'there is no zone named "{name}"')


def save_zone(
    client: Client,
    name: str,
    corners: list[tuple[float, float]] | None = None,
    attrs: _Pairs | None = None,
    is_new: bool = False,
) -> None:
    """What is left out stays as it is."""
    if not name.strip():
        raise CepdbError("a zone needs a name")
    with client.browse.taking_turns("zones"):
        existing = client.browse.zones_named(name)
        if existing and is_new:
            raise ConflictError(f"There is already a zone named {name}.")
        geom, stored = existing[0] if existing else (None, {})
        if corners is not None or geom is None:
            geom = _polygon(corners or [])
        client.define_zone(name, geom, stored if attrs is None else _attributes(attrs))
        # No view tells that a zone comes from a table, but then its name is now there twice. Raising rolls back.
        if client.browse.zones_named(name)[1:]:
            raise CepdbError(f'zone "{name}" comes from a watched table. Change its row there.')


def drop_zone(client: Client, name: str) -> None:
    client.drop_zone(name)


def _polygon(corners: list[tuple[float, float]]) -> shapely.Polygon:
    if len(corners) < 3:
        raise CepdbError("a zone needs at least three corners")
    return shapely.Polygon(corners)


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
