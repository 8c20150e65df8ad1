"""The stored states of keys: the marking, which has the present ones, and the snapshots of earlier ones."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from cepdb.engine import Share
from cepdb.engine.model.values import Key, as_key
from cepdb.engine.repair.stores import Around
from cepdb.engine.run.checkpoint import Changes, Row
from cepdb.engine.run.stored import Stored
from cepdb.store.connection import Connection, micros
from cepdb.store.detection.copying import JSONB_VERSION, bigints, copying
from cepdb.store.session import json_encoder

_READ = "versions, key::text, started, ended, tokens, state"
_WRITTEN = "versions, key, started, ended, tokens, state, event_ids, zone_versions, zone_ids, draws_from"
_TYPES = ["bytea", "bytea", "int8", "int8", *["bytea"] * 5, "int8"]
# A key may be too long for an index, so the indexes have its hash.
_IS_ASKED = "jsonb_hash_extended(s.key, 0) = jsonb_hash_extended(asked.key, 0) AND s.key = asked.key"
_ASKED = """(
    SELECT (item -> 0)::jsonb AS key, (item ->> 1)::bigint AS {}, (item ->> 2)::bigint AS stop, n
    FROM json_array_elements(%(asked)s::json) WITH ORDINALITY given (item, n) OFFSET 0) asked"""
"""Keys, each with a number or two. They are sent as JSON, since psycopg dumps a list slowly."""
_BY_INDEX = "SET LOCAL jit = off; SET LOCAL enable_bitmapscan = off"


def marking(connection: Connection, share: Share, but_for: Collection[int] = ()) -> Iterator[Row]:
    """A shard's rows, but for those of some families."""
    query = f"SELECT family, bucket, {_READ} FROM cepdb._marking WHERE mod(bucket, %s) = %s AND family <> ALL (%s)"
    with connection.transaction(), connection.cursor("marking", binary=True) as cursor:
        cursor.itersize = 500
        for family, bucket, *row in cursor.execute(query, (share.shards, share.shard, list(but_for))):
            yield Row(family, bucket, _stored(*row))


def cut_by_retention(connection: Connection, until: int) -> tuple[list[tuple[list[int], Key]], list[Row]]:
    """The keys whose repairs would need events up to a time for long to come, and their rows in the marking.

    That is where the next snapshot is further on than an eighth of the retention, or of the history that is left.
    """
    test = f"""
        started <= %(until)s AND ended > %(until)s + (
            SELECT least(({micros("latest")} - %(until)s) / 8,
                         extract(epoch FROM nullif(cepdb._setting('retention'), 'all')::interval) * 125000)::bigint
            FROM cepdb._sequencer)
        AND NOT EXISTS (SELECT FROM cepdb._snapshots s WHERE {_IS_ASKED} AND s.versions && asked.versions
                        AND s.ended >= %(until)s AND s.ended < asked.ended)"""
    query = f"SELECT family, bucket, {_READ} FROM cepdb._marking asked WHERE {test}"
    rows = [Row(family, bucket, _stored(*row)) for family, bucket, *row in connection.execute(query, {"until": until})]
    query = f"SELECT versions, key::text FROM cepdb._snapshots asked WHERE {test}"
    keys = [(versions, _key(key)) for versions, key in connection.execute(query, {"until": until})]
    return keys + [(row.stored.versions, row.stored.key) for row in rows], rows


def remove_other_families(connection: Connection, share: Share, families: Collection[int]) -> None:
    query = "DELETE FROM cepdb._marking WHERE mod(bucket, %s) = %s AND family <> ALL (%s)"
    connection.execute(query, (share.shards, share.shard, list(families)))


def save_marking(connection: Connection, changes: Changes) -> None:
    encode = json_encoder(connection)
    if changes.stale:
        query = f"""
            DELETE FROM cepdb._marking WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM {_ASKED.format("family")}, LATERAL (
                    SELECT ctid FROM cepdb._marking s WHERE s.family = asked.family AND {_IS_ASKED} OFFSET 0) found))"""
        connection.execute("SET LOCAL enable_seqscan = off; SET LOCAL jit = off")
        connection.execute(query, {"asked": encode(changes.stale).decode()})
    statement = f"COPY cepdb._marking (family, bucket, {_WRITTEN}, deadlines, episodes) FROM STDIN (FORMAT binary)"
    with copying(connection, statement, ["int8", "int4", *_TYPES, "bytea", "bytea"]) as copy:
        for family, bucket, row in changes.rows:
            shown = row.deadlines and encode(row.deadlines), row.episodes and encode(row.episodes)
            copy.write_row((family, bucket, *_columns(row, encode), *shown))


@dataclass
class Snapshots:
    """A `SnapshotStore`. It must be used inside a transaction."""

    connection: Connection

    def around(self, versions: Sequence[int], asked: Sequence[tuple[Key, int]]) -> list[Around]:
        of_key = f"FROM cepdb._snapshots s WHERE {_IS_ASKED} AND versions && %(versions)s::bigint[]"
        query = f"""
            SELECT n, nearest.ended < time, found.* FROM {_ASKED.format("time")},
            LATERAL ((SELECT ended {of_key} AND ended < time ORDER BY ended DESC LIMIT 1)
                     UNION ALL (SELECT ended {of_key} AND ended >= time ORDER BY ended LIMIT 1)) nearest,
            LATERAL (SELECT {_READ} {of_key} AND ended = nearest.ended ORDER BY started OFFSET 0) found"""
        self.connection.execute(_BY_INDEX)
        found = [Around([], []) for _ in asked]
        for number, is_before, *row in self._ask(query, versions, asked):
            before, after = found[number - 1]
            (before if is_before else after).append(_stored(*row))
        return found

    def keys(self, versions: Sequence[int]) -> list[Key]:
        query = "SELECT key::text FROM cepdb._snapshots WHERE versions && %s::bigint[] GROUP BY _snapshots.key"
        return [_key(key) for (key,) in self.connection.execute(query, [versions])]

    def remove(self, versions: Sequence[int], periods: Sequence[tuple[Key, int, int]]) -> None:
        if not periods:
            return
        query = f"""
            DELETE FROM cepdb._snapshots WHERE ctid = ANY (ARRAY(
                SELECT found.ctid FROM {_ASKED.format("start")}, LATERAL (
                    SELECT ctid FROM cepdb._snapshots s
                    WHERE {_IS_ASKED} AND versions && %(versions)s::bigint[] AND ended >= start AND ended < stop
                    OFFSET 0) found))"""
        self._ask(query, versions, periods)

    def add(self, snapshots: Sequence[Stored]) -> None:
        if snapshots:
            encode = json_encoder(self.connection)
            statement = f"COPY cepdb._snapshots ({_WRITTEN}) FROM STDIN (FORMAT binary)"
            with copying(self.connection, statement, _TYPES) as copy:
                for row in snapshots:
                    copy.write_row(_columns(row, encode))

    def _ask(self, query: str, versions: Sequence[int], asked: object) -> Iterable[Any]:
        parameters = {"versions": versions, "asked": json_encoder(self.connection)(asked).decode()}
        return self.connection.execute(query, parameters, binary=True)


def _key(text: str) -> Key:
    return as_key(msgspec.json.decode(text))


def _stored(versions: list[int], key: str, started: int, ended: int, tokens: str, state: bytes) -> Stored:
    return Stored(versions, _key(key), started, ended, tokens.encode(), state)


def _columns(row: Stored, encode: Callable[[Any], bytes]) -> tuple[Any, ...]:
    key, tokens = JSONB_VERSION + encode(row.key), encode(msgspec.Raw(row.tokens))
    drawn_on = bigints(row.event_ids), bigints(row.zone_versions), bigints(row.zone_ids), row.draws_from
    return bigints(row.versions), key, row.started, row.ended, tokens, row.state, *drawn_on
