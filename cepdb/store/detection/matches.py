"""Writing and withdrawing matches. All of it belongs inside a shard's transaction, or its one statement."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from cepdb.engine import Match
from cepdb.engine.model.match import Part
from cepdb.engine.model.values import Key, as_key
from cepdb.engine.repair.stores import Period, Recorded
from cepdb.space import Space
from cepdb.store.connection import PERIODS, POSTGRES_EPOCH, Call, Connection, micros, period_bounds
from cepdb.store.detection.copying import JSONB_VERSION, bigints, copying
from cepdb.store.session import json_encoder

_COPY = """
    COPY cepdb._matches (
        id, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode)
    FROM STDIN (FORMAT binary)"""
_TYPES = ["int8", "int4", "int8", "int8", "bool", *["bytea"] * 5, "text", "text"]
_FEW = 50
_NOT_RETRACTED = "id NOT IN (SELECT id FROM cepdb._corrections WHERE attrs IS NULL AND id > 0)"
"""Of `_matches`: a wrong one stays there while a user's transaction holds it."""

encode = msgspec.json.encode
_decode_parts = msgspec.json.Decoder(list[Part]).decode


@dataclass
class Matches:
    connection: Connection
    space: Space

    def add(self, matches: Sequence[Match]) -> None:
        """Store matches, their action calls and a row for each packed event that they list, and announce them."""
        if not matches:
            return
        query, listed = "SELECT cepdb._begin_matches(%s::bigint, %s::bigint[])", _listed(matches)
        first = self.connection.execute(query, (len(matches), listed), prepare=True).fetchall()[0][0]
        encode, write = json_encoder(self.connection), self.space.write
        with copying(self.connection, _COPY, _TYPES) as copy:
            for number, match in enumerate(matches, first):
                copy.write_row(
                    (
                        number,
                        match.version,
                        match.started - POSTGRES_EPOCH,
                        match.ended - POSTGRES_EPOCH,
                        match.follows_start,
                        None if match.geom is None else write(match.geom),
                        JSONB_VERSION + encode(match.attrs),
                        bigints(match.event_ids),
                        encode(match.parts),
                        encode(match.key),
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

    def addition(self, matches: Sequence[Match]) -> Call | None:
        """What `add` does, as a call that another statement can make. None if there are too many for that."""
        if len(matches) > _FEW:
            return None
        spelled = [
            (
                *(match.version, match.started, match.ended, match.follows_start),
                None if match.geom is None else self.space.write(match.geom),
                match.attrs,
                _array(match.event_ids),
                encode(match.parts).decode(),
                encode(match.key).decode(),
                match.phase,
                match.episode,
            )
            for match in matches
        ]
        calls = [(place, *call) for place, match in enumerate(matches) for call in match.calls]
        arguments = {"matches": encode(spelled).decode(), "listed": _listed(matches), "calls": encode(calls).decode()}
        return "cepdb._add_matches(%(matches)s::jsonb, %(listed)s::bigint[], %(calls)s::jsonb)", arguments

    def recorded(
        self, versions: Sequence[int], periods: Sequence[Period], keys: Collection[Key] | None
    ) -> list[Recorded]:
        """The stored matches that were decided in some periods."""
        query = f"""
            SELECT id, version_id, {micros("ended_at")}, parts, key, phase, episode
            FROM unnest({PERIODS}) period, LATERAL (
                SELECT * FROM cepdb._matches
                WHERE version_id = ANY (%(versions)s) AND ended_at >= lower(period) AND ended_at < upper(period)
                  AND (%(keys)s::text[] IS NULL OR key = ANY (%(keys)s)) OFFSET 0) m
            WHERE {_NOT_RETRACTED} ORDER BY id"""
        spelled = None if keys is None else [encode(key).decode() for key in keys]
        rows = self.connection.execute(query, {"versions": list(versions), "keys": spelled, **period_bounds(periods)})
        return [
            Recorded(number, version, ended, _decode_parts(parts), as_key(msgspec.json.decode(key)), *rest)
            for number, version, ended, parts, key, *rest in rows
        ]

    def revise(self, matches: Mapping[int, Match]) -> int:
        if not matches:
            return 0
        starts = [match.started for match in matches.values()]
        geoms = [None if match.geom is None else self.space.write(match.geom) for match in matches.values()]
        attrs = [encode(match.attrs).decode() for match in matches.values()]
        query = "SELECT cepdb._revise(%b::bigint[], %b::bigint[], %b::bytea[], %t::text[]::jsonb[])"
        return int(self.connection.execute(query, [list(matches), starts, geoms, attrs]).fetchall()[0][0])

    def retract(self, ids: Sequence[int]) -> None:
        if ids:
            self.connection.execute("SELECT cepdb._retract(%s::bigint[])", [list(ids)])


def _listed(matches: Sequence[Match]) -> str:
    return _array({event for match in matches for event in match.event_ids})


def _array(numbers: Iterable[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"
