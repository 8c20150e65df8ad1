"""Tokens as JSON. `sql/65_net.sql` and `sql/85_retention.sql` read them by position.

token  = [time, seq, event id, batch, attrs, geom, zone version, closed, rivals or has_started, origin]
geom   = [x, y], hex EWKB or null
origin = [identity, start, [[time, event id, geom]] or null] or null
"""

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.tokens import Origin, Token
from cepdb.engine.model.values import FOREVER
from cepdb.net import Json
from cepdb.space import Geom, Space


def pack_token(token: Token, space: Space) -> Json:
    origin: Json = token.origin
    if origin:
        made_of = origin.primitives and [(time, id, pack_geom(geom, space)) for time, id, geom in origin.primitives]
        origin = (origin.identity, origin.start, made_of)
    geom, zone = token.geom and pack_geom(token.geom, space), token.zone and token.zone.version
    closed, note = None if token.closed == FOREVER else token.closed, token.rivals or token.has_started or None
    return token.time, token.seq, token.id, token.batch, token.attrs, geom, zone, closed, note, origin


def unpack_token(packed: Json, zones: Zones) -> Token:
    time, seq, event_id, batch, attrs, geom, zone, closed, note, origin = packed
    space = zones.space
    if origin:
        identity, start, made_of = origin
        primitives = None if made_of is None else tuple((t, i, unpack_geom(g, space)) for t, i, g in made_of)
        origin = Origin(identity, start, primitives)
    token = Token(time, event_id, batch, attrs, unpack_geom(geom, space), seq, zones.versions.get(zone), origin)
    token.closed, token.rivals, token.has_started = closed or FOREVER, None if note is True else note, note is True
    return token


def pack_geom(geom: Geom | None, space: Space) -> Json:
    return geom if geom is None or isinstance(geom, tuple) else space.write(geom).hex()


def unpack_geom(packed: Json, space: Space) -> Geom | None:
    return space.read([bytes.fromhex(packed)])[0] if type(packed) is str else packed and tuple(packed)
