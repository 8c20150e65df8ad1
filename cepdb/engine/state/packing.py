"""Tokens and values as JSON. Databases keep this form, and the view `cepdb.tokens` shows it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.tokens import Origin, Token
from cepdb.engine.model.values import FOREVER, SCALARS, Time, as_key
from cepdb.net import Json
from cepdb.space import Figure, Geom, Space


class PackedOrigin(Struct, omit_defaults=True, gc=False):
    identity: str
    start: int
    primitives: list[tuple[int, int, Any]] | None = None
    report: int = 0


class PackedToken(Struct, omit_defaults=True, gc=False):
    """The fields of a `Token`. A geometry is [x, y] or hex EWKB, and a zone is the id of its version."""

    time: int
    seq: int
    id: int
    batch: int
    attrs: dict[str, Any]
    geom: Any = None
    zone: int | None = None
    closed: int = FOREVER
    rivals: list[int] | None = None
    has_started: bool = False
    origin: PackedOrigin | None = None
    previous: PackedToken | None = None
    links: dict[str, PackedToken] | None = None
    figures: dict[str, Any] | None = None
    """These two are its `context`, without what is NULL."""


def pack_token(token: Token, space: Space) -> PackedToken:
    packed = PackedToken(token.time, token.seq, token.id, token.batch, token.attrs, pack_geom(token.geom, space))
    packed.closed, packed.rivals, packed.has_started = token.closed, token.rivals, token.has_started
    if token.zone:
        packed.zone = token.zone.version
    if origin := token.origin:
        packed.origin = PackedOrigin(origin.identity, origin.start, None, origin.report)
        if origin.primitives is not None:
            packed.origin.primitives = [(time, id, pack_geom(geom, space)) for time, id, geom in origin.primitives]
    if token.previous:
        packed.previous = pack_token(token.previous, space)
    if token.context:
        known = [(name, value) for name, value in token.context.items() if value is not None]
        packed.links = {name: pack_token(v, space) for name, v in known if isinstance(v, Token)} or None
        packed.figures = {name: pack_value(v, space) for name, v in known if not isinstance(v, Token)} or None
    return packed


def unpack_token(packed: PackedToken, zones: Zones) -> Token:
    space = zones.space
    token = Token(packed.time, packed.id, packed.batch, packed.attrs, unpack_geom(packed.geom, space), packed.seq)
    token.closed, token.rivals, token.has_started = packed.closed, packed.rivals, packed.has_started
    if packed.zone is not None:
        token.zone = zones.versions.get(packed.zone)
    if origin := packed.origin:
        token.origin = Origin(origin.identity, origin.start, None, origin.report)
        if origin.primitives is not None:
            token.origin.primitives = tuple((at, id, unpack_geom(geom, space)) for at, id, geom in origin.primitives)
    if packed.previous:
        token.previous = unpack_token(packed.previous, zones)
    if packed.links or packed.figures:
        token.context = {name: unpack_value(value, space, Time) for name, value in (packed.figures or {}).items()}
        token.context |= {name: unpack_token(link, zones) for name, link in (packed.links or {}).items()}
    return token


def pack_value(value: Any, space: Space) -> Json:
    """Any value of an expression, or a list or a set of them."""
    match value:
        case Time():
            return {"time": int(value)}
        case tuple() | Figure():
            return {"geom": pack_geom(value, space)}
        case list() if SCALARS.issuperset(map(type, value)):
            return value.copy()
        case list():
            return [pack_value(item, space) for item in value]
        case set():
            return {"set": sorted(value, key=repr)}
    return {"json": value} if isinstance(value, dict) else value


def unpack_value(packed: Json, space: Space, time: type[Time]) -> Any:
    match packed:
        case list() if SCALARS.issuperset(map(type, packed)):
            return packed.copy()
        case list():
            return [unpack_value(item, space, time) for item in packed]
        case {"time": micros}:
            return time(micros)
        case {"geom": geom}:
            return unpack_geom(geom, space)
        case {"set": keys}:
            return set(map(as_key, keys))
        case {"json": value}:
            return value
    return packed


def pack_geom(geom: Geom | None, space: Space) -> Json:
    return geom if geom is None or isinstance(geom, tuple) else space.write(geom).hex()


def unpack_geom(packed: Json, space: Space) -> Geom | None:
    return space.read([bytes.fromhex(packed)])[0] if type(packed) is str else packed and tuple(packed)
