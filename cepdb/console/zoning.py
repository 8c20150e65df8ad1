"""Endpoints for drawing, changing and deleting a zone."""

import json
from decimal import Decimal

import shapely

from cepdb import CepdbError, Client
from cepdb.console.wire import ConflictError, Named
from cepdb.store.public.values import as_json


class Outline(Named):
    """What is left out stays as it is."""

    corners: list[tuple[float, float]] | None = None
    attrs: list[tuple[str, str]] | None = None
    is_new: bool = False


def zone(client: Client, ask: Named) -> object:
    for geom, attrs in client.browse.zones_named(ask.name):
        return {"geom": geom, "attrs": [(name, _written(value)) for name, value in attrs.items()]}
    raise CepdbError(f'there is no zone named "{ask.name}"')


def save_zone(client: Client, ask: Outline) -> None:
    if not ask.name.strip():
        raise CepdbError("a zone needs a name")
    with client.browse.taking_turns("zones"):
        existing = client.browse.zones_named(ask.name)
        if existing and ask.is_new:
            raise ConflictError(f"There is already a zone named {ask.name}.")
        geom, attrs = existing[0] if existing else (None, {})
        if ask.corners is not None or geom is None:
            geom = _polygon(ask.corners or [])
        client.define_zone(ask.name, geom, attrs if ask.attrs is None else _attributes(ask.attrs))
        # No view tells that a zone comes from a table, but then its name is now there twice. Raising rolls back.
        if client.browse.zones_named(ask.name)[1:]:
            raise CepdbError(f'zone "{ask.name}" comes from a watched table. Change its row there.')


def drop_zone(client: Client, ask: Named) -> None:
    client.drop_zone(ask.name)


def _polygon(corners: list[tuple[float, float]]) -> shapely.Polygon:
    if len(corners) < 3:
        raise CepdbError("a zone needs at least three corners")
    return shapely.Polygon(corners)


def _attributes(given: list[tuple[str, str]]) -> dict[str, object]:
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
