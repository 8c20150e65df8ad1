"""Bounded reads of the public views: the rules, their calls, the zones and the state of the database."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.errors import CepdbError
from cepdb.store.public.overview_records import ActionCall, Box, Part, RuleVersion, Shard, StoredWarning, Token, Zone
from cepdb.store.public.reading import BOX, Reads, canonical, newest_events, postgis, read
from cepdb.store.public.records import SetAside
from cepdb.store.public.values import as_text

# The rest of a webhook's URL may hold a secret.
_CALLS = f"""
    SELECT *, retracts IS NULL AND EXISTS (SELECT FROM cepdb.retractions r WHERE r.id = composite_id) AS is_void,
           (SELECT substring(target FROM '//(?:[^/?#]*@)?([^/?#]*)') FROM cepdb.actions
            WHERE kind = 'webhook' AND {canonical("name")} = {canonical("action")}) AS host
    FROM cepdb.action_calls"""
_FAILING = "status = 'failed' OR (due_at IS NOT NULL AND last_error IS NOT NULL)"


class StateReads(Reads):
    def extent(self, newest: int = 5000) -> Box | None:
        """Where the newest events and matches lie, or without any, the zones."""
        statement = f"""
            SELECT min((b[1])[0]), min((b[1])[1]), max((b[0])[0]), max((b[0])[1])
            FROM ((SELECT geom::box, 1 FROM ({newest_events(self._link, newest)}) e) UNION ALL
                  (SELECT geom::box, 1 FROM cepdb.composite_events ORDER BY id DESC LIMIT %(n)s) UNION ALL
                  (SELECT geom::box, 2 FROM cepdb.zones LIMIT %(n)s)) shapes (b, rank)
            WHERE b IS NOT NULL GROUP BY rank ORDER BY rank LIMIT 1
        """
        return next(iter(self._link.send(statement, {"n": str(newest)}).rows), None)

    def zones(
        self, box: Box, tolerance: float = 0, limit: int = 1000, names: Sequence[str] | None = None
    ) -> list[Zone]:
        """The largest zones that reach into a box, without detail finer than `tolerance`. `names` limits them."""
        gis = postgis(self._link)
        # Without the corners along it, an edge of over 180 degrees would go the other way round the globe.
        has_long_edge = f"""
            width(geom::box) > 180 AND {gis}.ST_SRID(geom) <> 0
            AND EXISTS (SELECT FROM {gis}.ST_DumpSegments(coarse) edge WHERE width(edge.geom::box) > 180)"""
        statement = f"""
            SELECT name, attrs, CASE WHEN {has_long_edge} THEN geom ELSE coarse END AS geom
            FROM (SELECT id, name, attrs, geom, {gis}.ST_Simplify(geom, %(tolerance)s, true) AS coarse
                  FROM cepdb.zones WHERE geom::box && {BOX} AND coalesce(name = ANY(CAST(%(names)s AS text[])), true)
                  ORDER BY area(geom::box) DESC, id LIMIT %(n)s) largest
            ORDER BY area(largest.geom::box) DESC, id
        """
        return read(self._link, Zone, statement, box=box, names=names, tolerance=tolerance, n=limit)

    def zones_named(self, name: str) -> list[tuple[BaseGeometry, dict[str, Any]]]:
        """The exact shape and attributes of each zone that has this name."""
        statement = "SELECT geom::bytea, attrs::text FROM cepdb.zones WHERE name = %(name)s"
        rows = self._link.send(statement, {"name": as_text(name)})
        return [(shapely.from_wkb(bytes(geom)), json.loads(attrs, parse_float=Decimal)) for geom, attrs in rows.rows]

    def _parts(self, composite_id: int, event_ids: Sequence[int]) -> list[Part]:
        statement = """
            SELECT * FROM cepdb.composite_parts
            WHERE composite_id = %(id)s AND event_id = ANY(CAST(%(ids)s AS bigint[]))"""
        return read(self._link, Part, statement, id=composite_id, ids=event_ids)

    def call(self, id: int) -> ActionCall:
        for found in read(self._link, ActionCall, f"{_CALLS} WHERE id = %(id)s", id=id):
            return found
        raise CepdbError(f"there is no call with the id {id}")

    def _calls_of(self, composite_id: int) -> list[ActionCall]:
        return read(self._link, ActionCall, f"{_CALLS} WHERE composite_id = %(id)s ORDER BY id", id=composite_id)

    def failed_calls(self, limit: int = 100, retrying: bool = False) -> list[ActionCall]:
        """Newest first. With `retrying`, also those whose last attempt failed and that will be tried again."""
        test = _FAILING if retrying else "status = 'failed'"
        # Adding 0 keeps the planner from walking down all the calls in search of a few.
        return read(self._link, ActionCall, f"{_CALLS} WHERE {test} ORDER BY id + 0 DESC LIMIT %(n)s", n=limit)

    def failing_calls(self) -> int:
        """How many calls are failed, or are being tried again after a failure."""
        return int(self._link.send(f"SELECT count(*) FROM cepdb.action_calls WHERE {_FAILING}").rows[0][0])

    def retriable_calls(self) -> list[int]:
        """The ids of those of them that no worker is making now."""
        statement = f"SELECT id FROM cepdb.action_calls WHERE ({_FAILING}) AND status <> 'running' ORDER BY id"
        return [number for (number,) in self._link.send(statement).rows]

    def set_aside(self, limit: int = 100) -> list[SetAside]:
        """The stopped rules, and then the newest events and matches, each with its first few events."""
        statement = """
            SELECT id, kind, rule, event_ids[:10], error, set_aside_at FROM cepdb.set_aside
            ORDER BY kind <> 'rule', id DESC LIMIT %(n)s
        """
        return read(self._link, SetAside, statement, n=limit)

    def stored_warnings(self) -> list[StoredWarning]:
        return read(self._link, StoredWarning, "SELECT * FROM cepdb.warnings ORDER BY kind, subject")

    def rules(self) -> list[RuleVersion]:
        """The newest version of each rule, by name."""
        return read(self._link, RuleVersion, "SELECT * FROM cepdb.rules ORDER BY name")

    def rule_order(self) -> list[str]:
        """The names of all rules, dropped ones too, in the order they were first defined."""
        statement = "SELECT name FROM cepdb.rule_versions WHERE version = 1 ORDER BY defined_at, name"
        return [name for (name,) in self._link.send(statement).rows]

    def versions(self, rule: str) -> list[RuleVersion]:
        """Newest first, dropped ones too."""
        statement = f"SELECT * FROM cepdb.rule_versions WHERE {canonical('name')} = {canonical('%(rule)s')}"
        return read(self._link, RuleVersion, f"{statement} ORDER BY version DESC", rule=rule)

    def tokens(self, rule: str, each: int = 50) -> list[Token]:
        """The newest tokens of each of a rule's places. This unpacks the whole saved marking, so ask sparingly."""
        statement = """
            SELECT *, (SELECT kind FROM cepdb.places WHERE id = place) AS kind FROM (
                SELECT *, count(*) OVER (PARTITION BY place) AS held,
                       row_number() OVER (PARTITION BY place ORDER BY occurred_at DESC, event_id DESC) AS rank
                FROM cepdb.tokens WHERE %(rule)s = ANY(rules)
            ) ranked WHERE rank <= %(n)s ORDER BY place, rank
        """
        return read(self._link, Token, statement, rule=rule, n=each)

    def shards(self) -> list[Shard]:
        return read(self._link, Shard, "SELECT * FROM cepdb.shards ORDER BY shard")

    def settings(self) -> dict[str, str]:
        return dict(self._link.send("SELECT name, value FROM cepdb.settings").rows)

    def may_write(self) -> bool:
        """False for a role with only `read` access, and on a standby."""
        return self._may("has_table_privilege(CAST(%(name)s AS regclass), 'UPDATE')", "composite_events")

    def may_call(self, routine: str) -> bool:
        """The same for one of the SQL functions that change something."""
        return self._may("has_function_privilege(CAST(%(name)s AS regproc), 'EXECUTE')", routine)

    def _may(self, has_privilege: str, name: str) -> bool:
        statement = f"SELECT {has_privilege} AND NOT current_setting('transaction_read_only')::boolean"
        return bool(self._link.send(statement, {"name": f"cepdb.{name}"}).rows[0][0])

    def set_note(self, id: int, note: str) -> None:
        """Change a composite event's note, without acknowledging it. An empty note removes it."""
        statement = "UPDATE cepdb.composite_events SET note = nullif(%(note)s, '') WHERE id = %(id)s"
        if not self._link.send(statement, {"id": str(id), "note": as_text(note)}).affected:
            raise CepdbError(f"there is no composite event with the id {id}")

    @contextmanager
    def taking_turns(self, subject: str) -> Iterator[None]:
        """One transaction, in which to check and then change something. Others with this subject wait for it."""
        statement = "SELECT FROM pg_advisory_xact_lock(hashtextextended(%(name)s, 0))"
        with self._link.atomic():
            self._link.send(statement, {"name": f"cepdb {subject}"})
            yield
