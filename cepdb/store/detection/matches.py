"""Writing and withdrawing matches. All of it belongs inside a shard's transaction, or its one statement."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from cepdb.engine import Match
from cepdb.engine.model.match import Part
from cepdb.engine.model.values import Key, as_key
from cepdb.engine.repair.stores import Cause, Period, Recorded, Revision
from cepdb.space import Space
from cepdb.store.connection import POSTGRES_EPOCH, Call, Connection, micros
from cepdb.store.detection import attributes
from cepdb.store.detection.copying import JSONB_VERSION, bigints, copying
from cepdb.store.detection.periods import PERIODS, period_bounds
from cepdb.store.session import json_encoder

_COPY = """
    COPY cepdb._matches (
        id, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode,
        alarm, found_as)
    FROM STDIN (FORMAT binary)"""
_TYPES = ["int8", "int4", "int8", "int8", "bool", *["bytea"] * 5, *["text"] * 4]
_FEW = 50
_RECORDED = f"id, version_id, {micros('started_at')}, {micros('ended_at')}, parts, key, phase, episode, alarm, found_as"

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
                        match.alarm,
                        match.found_as,
                    )
                )
        if _has_ends(matches):
            self.connection.execute("SELECT cepdb._inherit_episodes(%s::bigint)", [first])
        calls = [
            (number, action, encode(arguments).decode())
            for number, match in enumerate(matches, first)
            if match.calls
            for action, arguments in match.calls
        ]
        if calls:
            columns = list(map(list, zip(*calls, strict=True)))
            self.connection.execute("SELECT cepdb._add_calls(%s::bigint[], %s::text[], %s::text[]::jsonb[])", columns)

    def addition(self, matches: Sequence[Match]) -> Call | None:
        """What `add` does, as a call that another statement can make. None if there are too many for that."""
        if len(matches) > _FEW:
            return None
        spelled, has_calls = encode(list(map(self._spelled, matches))).decode(), any(match.calls for match in matches)
        arguments = {"matches": spelled, "listed": _listed(matches), "ends": _has_ends(matches), "calls": has_calls}
        return "cepdb._add_matches(%(matches)s::jsonb, %(listed)s::bigint[], %(ends)s, %(calls)s)", arguments

    def recorded(
        self, versions: Sequence[int], periods: Sequence[Period], keys: Collection[Key] | None
    ) -> list[Recorded]:
        """The stored matches that were decided in some periods."""
        query = f"""
            SELECT {_RECORDED} FROM unnest({PERIODS}) period, LATERAL (
                SELECT * FROM cepdb._standing_matches
                WHERE version_id = ANY (%(versions)s) AND ended_at >= lower(period) AND ended_at < upper(period)
                  AND (%(keys)s::text[] IS NULL OR key = ANY (%(keys)s)) OFFSET 0) m
            ORDER BY id"""
        spelled = None if keys is None else [encode(key).decode() for key in keys]
        rows = self.connection.execute(query, {"versions": list(versions), "keys": spelled, **period_bounds(periods)})
        return list(map(_recorded, rows))

    def of_episodes(self, names: Collection[str]) -> list[Recorded]:
        query = f"""
            SELECT {_RECORDED} FROM cepdb._standing_matches WHERE episode = ANY (%(names)s::text[] || ARRAY(
                SELECT episode FROM cepdb._standing_matches WHERE found_as = ANY (%(names)s::text[])))"""
        return list(map(_recorded, self.connection.execute(query, {"names": list(names)})))

    def load(self, ids: Sequence[int]) -> list[Match]:
        query = f"""
            SELECT geom::bytea, attrs::text, event_ids, {_RECORDED} FROM cepdb._standing_matches
            WHERE id = ANY (%s::bigint[])"""
        found = []
        for blob, text, event_ids, *rest in self.connection.execute(query, [list(ids)]).fetchall():
            row, (geom,), (attrs,) = _recorded(rest), self.space.read([blob]), attributes.decode([text])
            content = geom, attrs, event_ids, list(row.parts), row.key
            found.append(Match(row.version, row.started, row.ended, *content, [], 0, row.phase, alarm=row.alarm))
        return found

    def revise(self, revisions: Mapping[int, Revision]) -> None:
        if revisions:
            changes = [(number, self._spelled(match), *cause) for number, (match, cause) in revisions.items()]
            self._change("_revise", changes)

    def retract(self, causes: Mapping[int, Cause]) -> None:
        if causes:
            self._change("_retract", [(number, None, kind, ids) for number, (kind, ids) in causes.items()])

    def _change(self, function: str, changes: Sequence[tuple[int, Any, str, list[int]]]) -> None:
        query = f"""
            SELECT cepdb.{function}(ARRAY(
                SELECT ((c -> 0)::bigint, nullif(c -> 1, 'null'), c ->> 2, (c ->> 3)::bigint[])::cepdb._held_changes
                FROM jsonb_array_elements(%s::jsonb) c))"""
        self.connection.execute(query, [encode([(*change, _array(ids)) for *change, ids in changes]).decode()])

    def _spelled(self, match: Match) -> tuple[Any, ...]:
        """As `cepdb._spelled_match` reads it."""
        return (
            *(match.version, match.started, match.ended, match.follows_start),
            None if match.geom is None else self.space.write(match.geom),
            match.attrs,
            _array(match.event_ids),
            encode(match.parts).decode(),
            encode(match.key).decode(),
            *(match.phase, match.episode, match.alarm, match.found_as, match.calls),
        )


def _recorded(row: Sequence[Any]) -> Recorded:
    number, version, started, ended, parts, key, *rest = row
    return Recorded(number, version, started, ended, _decode_parts(parts), as_key(msgspec.json.decode(key)), *rest)


def _has_ends(matches: Sequence[Match]) -> bool:
    return "end" in [match.phase for match in matches]


def _listed(matches: Sequence[Match]) -> str:
    return _array([event for match in matches for event in match.event_ids])


def _array(numbers: Sequence[int]) -> str:
    return f"{{{encode(numbers)[1:-1].decode()}}}"
