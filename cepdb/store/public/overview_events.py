"""Bounded reads of the stored events."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TypeVar

import msgspec

from cepdb.store.link import Link
from cepdb.store.public import overview_attributes
from cepdb.store.public.overview_matches import Selection
from cepdb.store.public.overview_records import CorrectedEvent, Moment, Position
from cepdb.store.public.reading import Reads, canonical, lowest_of_newest, newest_events, read, spot
from cepdb.store.public.records import StoredEvent

_Record = TypeVar("_Record")
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class EventReads(Reads, ABC):
    def has_events(self) -> bool:
        return bool(self._link.send("SELECT FROM cepdb._id_bounds WHERE highest IS NOT NULL").affected)

    def events(self, ids: Sequence[int]) -> list[StoredEvent]:
        """By time."""
        statement = "SELECT * FROM cepdb._events_by_id(CAST(%(ids)s AS bigint[])) ORDER BY occurred_at, id"
        return read(self._link, StoredEvent, statement, ids=ids)

    def start_of_newest(self, count: int) -> datetime | None:
        """The time of the event that was stored before the last `count`. None if there are no more than that."""
        statement = f"SELECT occurred_at FROM ({newest_events(self._link, count + 1)}) e ORDER BY id DESC OFFSET %(n)s"
        return next((at for (at,) in self._link.send(statement, {"n": str(count)}).rows), None)

    def late_events(self, kind: str, chosen: Selection, limit: int = 50) -> list[StoredEvent]:
        """Those of one canonical type that have the selection's period and attributes, the latest first."""
        statement = f"""
            SELECT * FROM selected WHERE late AND %(kind)s IN ({canonical("type")}, '*')
            ORDER BY occurred_at DESC, id DESC LIMIT %(n)s
        """
        return _read(self._link, StoredEvent, chosen, statement, kind=kind, n=limit)

    def corrections(self, ids: Sequence[int], until: datetime | None = None) -> list[CorrectedEvent]:
        """Those of some events that were corrected, each as it was before its last correction up to a time."""
        statement = """
            SELECT DISTINCT ON (event_id) event_id AS id, * FROM cepdb.corrections
            WHERE event_id = ANY (CAST(%(ids)s AS bigint[])) AND corrected_at <= %(until)s
            ORDER BY event_id, corrected_at DESC
        """
        return read(self._link, CorrectedEvent, statement, ids=ids, until=until or "infinity")

    def positions(
        self,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10_000,
        attrs: Mapping[str, str] | None = None,
    ) -> list[Position]:
        """Where the events stored last were, by time. A position's track is its value of some rule's PER."""
        chosen = Selection(since=since, until=until, attrs=attrs)
        newest = "SELECT * FROM selected ORDER BY id DESC LIMIT %(n)s"
        statement = f"{_placed(newest)} WHERE spot IS NOT NULL ORDER BY occurred_at, id"
        return _read(self._link, Position, chosen, statement, newest=limit, keys=self._lowered_keys(), n=limit)

    def story(self, chosen: Selection, each: int = 2000, latest: int = 30) -> list[Moment]:
        """The events with the selection's period and attributes: of each type `each`, evenly picked, and the latest."""
        thinned = """
            SELECT * FROM (
                SELECT *, count(*) OVER (PARTITION BY type) AS total,
                       row_number() OVER (PARTITION BY type ORDER BY occurred_at, id) AS n
                FROM selected
            ) numbered WHERE mod(n - 1, (total - 1) / %(each)s + 1) = 0 OR n > total - %(latest)s
        """
        statement = f"{_placed(thinned)} ORDER BY occurred_at, id"
        return _read(self._link, Moment, chosen, statement, keys=self._lowered_keys(), each=each, latest=latest)

    @abstractmethod
    def track_keys(self) -> dict[str, list[str]]:
        """For each canonical type that a rule with PER uses, the attributes of that PER."""

    def _lowered_keys(self) -> dict[str, list[str]]:
        return {kind: [name.lower() for name in names] for kind, names in self.track_keys().items()}


def _placed(source: str) -> str:
    return f"""
        SELECT *, date_part('epoch', occurred_at) AS seconds, spot[0] AS x, spot[1] AS y,
               (SELECT string_agg(value, ', ') FROM jsonb_each_text(attrs) WHERE names ? lower(key)) AS track
        FROM (SELECT *, {spot("geom::box")} AS spot, CAST(%(keys)s AS jsonb) -> {canonical("type")} AS names
              FROM ({source}) source OFFSET 0) placed"""


def _read(
    link: Link, record: type[_Record], chosen: Selection, statement: str, newest: int | None = None, **given: object
) -> list[_Record]:
    """The statement reads `selected`: the events of the period that have the attributes, or at least the `newest`."""
    wanted = overview_attributes.tests(link, chosen.attrs)
    since, until = chosen.since or "-infinity", chosen.until or "infinity"
    lowest = lowest_of_newest(link, newest, since, until) if newest and not wanted.each else "NULL"
    sought, values = _sought(wanted)
    tests = ["sought @> ANY(CAST(%(values)s AS jsonb[])) IS NOT FALSE"] if sought else []
    source = f"""
        WITH selected AS (SELECT * FROM cepdb._events_between(%(since)s, %(until)s, %(sought)s, {lowest})
                          WHERE {" AND ".join(tests + wanted.each) or "true"}) """
    parameters = {"since": since, "until": until, "sought": sought, "values": values}
    return read(link, record, source + statement, **(parameters | wanted.parameters | given))


def _sought(wanted: overview_attributes.Tests) -> tuple[str | None, list[str]]:
    """An attribute, and JSON of which it must contain one. Packed events that fail this test need not be unpacked."""
    for alternatives in wanted.parameters.values():
        members = [member for text in alternatives for member in _members(text).items()]
        if len({name for name, _ in members}) == 1:
            return members[0][0], [bytes(value).decode() for _, value in members]
    return None, []
