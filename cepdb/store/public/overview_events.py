"""Bounded reads of the stored events."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from cepdb.store.link import Link
from cepdb.store.public import overview_attributes
from cepdb.store.public.overview_matches import Selection
from cepdb.store.public.overview_records import Moment, Position, StoredEvent
from cepdb.store.public.reading import Reads, canonical, read, spot

_Record = TypeVar("_Record")


class EventReads(Reads, ABC):
    def has_events(self) -> bool:
        return bool(self._link.send("SELECT FROM cepdb.events LIMIT 1").affected)

    def events(self, ids: Sequence[int]) -> list[StoredEvent]:
        """By time."""
        statement = "SELECT * FROM cepdb.events WHERE id = ANY(CAST(%(ids)s AS bigint[])) ORDER BY occurred_at, id"
        return read(self._link, StoredEvent, statement, ids=ids)

    def start_of_newest(self, count: int) -> datetime | None:
        """The time of the event that was stored before the last `count`. None if there are no more than that."""
        statement = "SELECT occurred_at FROM cepdb.events ORDER BY id DESC OFFSET %(n)s LIMIT 1"
        return next((at for (at,) in self._link.send(statement, {"n": str(count)}).rows), None)

    def late_events(self, kind: str, chosen: Selection, limit: int = 50) -> list[StoredEvent]:
        """Those of one canonical type that have the selection's period and attributes, the latest first."""
        statement = f"""
            SELECT * FROM selected WHERE late AND {canonical("type")} = %(kind)s
            ORDER BY occurred_at DESC, id DESC LIMIT %(n)s
        """
        return _read(self._link, StoredEvent, chosen, statement, kind=kind, n=limit)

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
        return _read(self._link, Position, chosen, statement, keys=self._lowered_keys(), n=limit)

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


def _read(link: Link, record: type[_Record], chosen: Selection, statement: str, **parameters: object) -> list[_Record]:
    """The statement reads `selected`: the events of the period that have the attributes."""
    wanted = overview_attributes.tests(link, chosen.attrs)
    tests = " AND ".join(["occurred_at BETWEEN %(since)s AND %(until)s", *wanted.each])
    period = {"since": chosen.since or "-infinity", "until": chosen.until or "infinity"}
    source = f"WITH selected AS (SELECT * FROM cepdb.events WHERE {tests}) "
    return read(link, record, source + statement, **(period | wanted.parameters | parameters))
