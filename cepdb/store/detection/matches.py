"""Writing and withdrawing matches. All of it belongs inside a shard's transaction."""

import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, countOf

import msgspec
from psycopg.adapt import PyFormat
from psycopg.postgres import types

from cepdb.engine import Match
from cepdb.engine.model.match import LANDMARK, Part
from cepdb.engine.model.values import Key, as_key
from cepdb.engine.past import Period
from cepdb.engine.repair.ledger import Recorded
from cepdb.space import Space
from cepdb.store.connection import PERIODS, POSTGRES_EPOCH, Connection, micros, period_bounds
from cepdb.store.session import json_encoder

_COPY = """
    COPY cepdb._matches (
        id, version_id, started_at, ended_at, listed, geom, attrs, event_ids, parts, key, memory, phase, episode)
    FROM STDIN (FORMAT binary)"""
# Binary COPY takes any bytes of the right form, so these are the cheapest types that have it.
_TYPES = [types[name].oid for name in ("int8", "int4", "int8", "int8", "bool", *["bytea"] * 6, "text", "text")]
_BIGINT = types["int8"].oid
_JSONB_VERSION = b"\x01"
NOT_RETRACTED = "id NOT IN (SELECT id FROM cepdb._corrections WHERE attrs IS NULL AND id > 0)"
"""Of `_matches`: a wrong one stays there while a user's transaction holds it."""

encode = msgspec.json.encode
_decode_parts = msgspec.json.Decoder(list[Part]).decode


@dataclass
class Matches:
    connection: Connection
    space: Space

    def add(self, matches: Sequence[Match]) -> None:
        """Store matches and their action calls, and announce them."""
        if not matches:
            return
        query = """
            INSERT INTO cepdb._match_ids AS ids (last, others) VALUES (%(count)s, %(others)s)
            ON CONFLICT (single) DO UPDATE SET last = ids.last + excluded.last, others = ids.others + excluded.others
            RETURNING last - %(count)s + 1, CASE WHEN %(listed)s THEN pg_notify('cepdb_composite', '') END"""
        landmarks = countOf(map(attrgetter("phase"), matches), LANDMARK)
        parameters = {"count": len(matches), "others": landmarks, "listed": any(match.listed for match in matches)}
        first = self.connection.execute(query, parameters, prepare=True).fetchall()[0][0]
        cursor, encode = self.connection.cursor(), json_encoder(self.connection)
        written_in_c = cursor.adapters.get_dumper(bytes, PyFormat.BINARY)
        cursor.adapters.register_dumper(None, written_in_c)
        with cursor.copy(_COPY) as copy:
            copy.set_types(_TYPES)
            for number, match in enumerate(matches, first):
                copy.write_row(
                    (
                        number,
                        match.version,
                        match.started - POSTGRES_EPOCH,
                        match.ended - POSTGRES_EPOCH,
                        match.listed,
                        None if match.geom is None else self.space.write(match.geom),
                        _JSONB_VERSION + encode(match.attrs),
                        _bigints(match.event_ids),
                        encode(match.parts),
                        encode(match.key),
                        match.memory and encode(match.memory),
                        match.phase,
                        match.episode,
                    )
                )
        calls = [
            (number, action, encode(arguments).decode())
            for number, match in enumerate(matches, first)
            for action, arguments in match.calls
        ]
        if calls:
            columns = list(map(list, zip(*calls, strict=True)))
            self.connection.execute("SELECT cepdb._add_calls(%s::bigint[], %s::text[], %s::text[]::jsonb[])", columns)

    def recorded(
        self, versions: Sequence[int], periods: Sequence[Period], keys: Collection[Key] | None
    ) -> list[Recorded]:
        """The stored matches that were decided in some periods."""
        query = f"""
            SELECT id, version_id, {micros("ended_at")}, listed, parts, key,
                   (SELECT coalesce(max(e), 0) FROM unnest(event_ids) e), phase, episode
            FROM unnest({PERIODS}) period, LATERAL (
                SELECT * FROM cepdb._matches
                WHERE version_id = ANY (%(versions)s) AND ended_at >= lower(period) AND ended_at < upper(period)
                  AND (%(keys)s::text[] IS NULL OR key = ANY (%(keys)s)) OFFSET 0) m
            WHERE {NOT_RETRACTED} ORDER BY id"""
        spelled = None if keys is None else [encode(key).decode() for key in keys]
        rows = self.connection.execute(query, {"versions": list(versions), "keys": spelled, **period_bounds(periods)})
        return [
            Recorded(number, version, ended, listed, _decode_parts(parts), as_key(msgspec.json.decode(key)), *rest)
            for number, version, ended, listed, parts, key, *rest in rows
        ]

    def revise(self, matches: Mapping[int, Match]) -> int:
        if not (listed := {number: match for number, match in matches.items() if match.listed}):
            return 0
        starts = [match.started for match in listed.values()]
        geoms = [None if match.geom is None else self.space.write(match.geom) for match in listed.values()]
        attrs = [encode(match.attrs).decode() for match in listed.values()]
        query = "SELECT cepdb._revise(%b::bigint[], %b::bigint[], %b::bytea[], %t::text[]::jsonb[])"
        return int(self.connection.execute(query, [list(listed), starts, geoms, attrs]).fetchall()[0][0])

    def retract(self, ids: Sequence[int]) -> None:
        if ids:
            self.connection.execute("SELECT cepdb._retract(%s::bigint[])", [list(ids)])


def _bigints(numbers: list[int]) -> bytes:
    """A binary bigint[]. psycopg's own dumper of lists is written in Python, and is slow."""
    fields = [8] * (2 * len(numbers))
    fields[1::2] = numbers
    return struct.pack(">5i" + "iq" * len(numbers), 1, 0, _BIGINT, len(numbers), 1, *fields)
