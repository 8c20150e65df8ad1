"""Tokens and values as JSON. `sql/65_net.sql` and `sql/85_retention.sql` read tokens by position.

token  = [time, seq, event id, batch, attrs, geom, zone version, closed, rivals or has_started, origin]
         and for PREV, one more item: the token before
geom   = [x, y], hex EWKB or null
origin = [identity, start, [[time, event id, geom]] or null, its report's seq] or null
"""

from typing import Any

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.tokens import Origin, Token
from cepdb.engine.model.values import FOREVER, Time, as_key
from cepdb.net import Json
from cepdb.space import Figure, Geom, Space


def pack_token(token: Token, space: Space) -> Json:
    origin: Json = token.origin
    if origin:
        made_of = origin.primitives and [(time, id, pack_geom(geom, space)) for time, id, geom in origin.primitives]
        origin = (origin.identity, origin.start, made_of, origin.report)
    geom, zone = token.geom and pack_geom(token.geom, space), token.zone and token.zone.version
    closed, note = None if token.closed == FOREVER else token.closed, token.rivals or token.has_started or None
    packed = token.time, token.seq, token.id, token.batch, token.attrs, geom, zone, closed, note, origin
    return (*packed, pack_token(token.previous, space)) if token.previous else packed


def unpack_token(packed: Json, zones: Zones) -> Token:
    time, seq, event_id, batch, attrs, geom, zone, closed, note, origin, *previous = packed
    space = zones.space
    if origin:
        identity, start, made_of, *report = origin
        primitives = None if made_of is None else tuple((t, i, unpack_geom(g, space)) for t, i, g in made_of)
        origin = Origin(identity, start, primitives, *report)
    token = Token(time, event_id, batch, attrs, unpack_geom(geom, space), seq, zones.versions.get(zone), origin)
    token.closed, token.rivals, token.has_started = closed or FOREVER, None if note is True else note, note is True
    token.previous = unpack_token(previous[0], zones) if previous else None
    return token


def pack_value(value: Any, space: Space) -> Json:
    """Any value of an expression, or a list or a set of them."""
    match value:
        case Time():
            return {"time": int(value)}
        case tuple() | Figure():
            return {"geom": pack_geom(value, space)}
        case list():
            return [pack_value(item, space) for item in value]
        case set():
            return {"set": list(value)}
    return {"json": value} if isinstance(value, dict) else value


def unpack_value(packed: Json, space: Space, time: type[Time]) -> Any:
    match packed:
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
