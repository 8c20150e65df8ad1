"""Statements that page, count and cluster the matches and open episodes, so that no answer grows with the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, TypeVar

from cepdb.store.link import Link
from cepdb.store.public import overview_attributes
from cepdb.store.public.overview_records import Bar, Box, Cause, Cell, MatchCount, MatchRow, Occupancy
from cepdb.store.public.reading import BOX, FILTERS, Reads, canonical, postgis, read, spot
from cepdb.store.public.records import Episode

_Record = TypeVar("_Record")

Edge = tuple[datetime, int]
"""A place in the order of time: a match's `ended_at` and its id."""


@dataclass(frozen=True)
class Selection:
    """Which matches are meant. A field that is None selects all."""

    rule: str | None = None
    without: Sequence[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    acknowledged: bool | None = None
    box: Box | None = None
    id: int | None = None
    retracted: bool = False
    attrs: Mapping[str, str] | None = None
    """Values, as text, that the match or one of its events has."""
    zone: str | None = None
    episode: str | None = None


ALL = Selection()


class MatchReads(Reads):
    def matches(self, chosen: Selection, before: int | None = None, limit: int = 50) -> list[MatchRow]:
        """A page, the last detected first. The next page is `before` the last id of this one."""
        statement = """
            SELECT * FROM selected WHERE id < coalesce(CAST(%(before)s AS bigint), 9223372036854775807)
            ORDER BY id DESC LIMIT %(n)s
        """
        return self._matches(MatchRow, chosen, statement, before=before, n=limit)

    def latest(self, chosen: Selection, before: Edge | None = None, limit: int = 50) -> list[MatchRow]:
        """A page, the last to end first. The next page is `before` the `ended_at` and id of this one's last."""
        return self._by_time(chosen, before, False, limit)

    def earliest(self, chosen: Selection, since: Edge | None = None, limit: int = 50) -> list[MatchRow]:
        """A page the other way round, which includes the match at `since`."""
        return self._by_time(chosen, since, True, limit)

    def _by_time(self, chosen: Selection, edge: Edge | None, onward: bool, limit: int) -> list[MatchRow]:
        comparison, way = (">=", "ASC") if onward else ("<", "DESC")
        test = f"(ended_at, id) {comparison} (%(at)s, %(number)s)" if edge else "true"
        order = f"ORDER BY ended_at {way}, id {way}"
        # Only the keys are sorted, which is much quicker than sorting whole rows.
        statement = f"""
            SELECT * FROM listed WHERE id = ANY(ARRAY(SELECT id FROM selected WHERE {test} {order} LIMIT %(n)s)) {order}
        """
        at, number = edge or (None, None)
        return self._matches(MatchRow, chosen, statement, at=at, number=number, n=limit)

    def reports(self, chosen: Selection, limit: int = 50) -> list[MatchRow]:
        """The STARTs and ENDs whose stretch reaches into the period, the last to end first."""
        statement = """
            SELECT * FROM listed WHERE id = ANY(ARRAY(
                SELECT id FROM selected
                WHERE phase IS NOT NULL AND started_at <= coalesce(CAST(%(by)s AS timestamptz), 'infinity')
                ORDER BY ended_at DESC, id DESC LIMIT %(n)s))
            ORDER BY ended_at DESC, id DESC
        """
        return self._matches(MatchRow, replace(chosen, until=None), statement, by=chosen.until, n=limit)

    def cause(self, id: int, change: Literal["revision", "retraction"]) -> Cause | None:
        """That of a match's retraction, or of its last revision while it holds."""
        statement = "SELECT * FROM cepdb.changes WHERE id = %(id)s AND change = %(change)s"
        return next(iter(read(self._link, Cause, statement, id=id, change=change)), None)

    def match_counts(self, chosen: Selection | None = None) -> list[MatchCount]:
        """For each rule that has matches, dropped ones too."""
        statement = f"""
            SELECT min(rule) AS rule, sum(n)::bigint AS matches, min(first) AS first, max(last) AS last,
                   sum(reports)::bigint AS reports
            FROM (SELECT rule, count(*) AS n, min(ended_at) AS first, max(ended_at) AS last, count(phase) AS reports
                  FROM selected GROUP BY rule) spelled
            GROUP BY {canonical("rule")} ORDER BY 1
        """
        return self._matches(MatchCount, chosen or ALL, statement)

    def cells(self, chosen: Selection, width: float, height: float, limit: int = 10_000) -> list[Cell]:
        """Matches counted by rule on a grid, whose cells are measured in the units of the coordinates."""
        # OFFSET 0 has each box and spot worked out once, and not again for each aggregate.
        statement = f"""
            SELECT floor(spot[0] / %(width)s) AS across, floor(spot[1] / %(height)s) AS up, rule, count(*) AS matches,
                   max(id) AS newest, avg(spot[0]) AS x, avg(spot[1]) AS y,
                   ARRAY[min(spot[0]), min(spot[1]), max(spot[0]), max(spot[1])] AS box
            FROM (SELECT id, rule COLLATE "C", {spot("b")} AS spot
                  FROM (SELECT id, rule, {_place(self._link)} AS b FROM selected OFFSET 0) boxes OFFSET 0) spots
            WHERE {f"spot <@ {BOX}" if chosen.box else "spot IS NOT NULL"} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3 LIMIT %(n)s
        """
        anywhere = replace(chosen, box=None)
        return self._matches(Cell, anywhere, statement, box=chosen.box, width=width, height=height, n=limit)

    def bars(self, chosen: Selection, seconds: float) -> list[Bar]:
        """Matches counted by rule in spans of time."""
        statement = """
            SELECT date_bin(make_interval(secs => %(seconds)s), ended_at, '2000-01-01Z') AS start, rule,
                   count(*) AS matches
            FROM selected GROUP BY 1, 2 ORDER BY 1, 2
        """
        return self._matches(Bar, chosen, statement, seconds=seconds)

    def open_episodes(self, chosen: Selection, limit: int = 50) -> list[Episode]:
        """The last to begin first. This unpacks the saved marking."""
        statement = "SELECT * FROM selected ORDER BY started_at DESC, episode LIMIT %(n)s"
        return self._episodes(Episode, chosen, statement, n=limit)

    def occupancy(self, chosen: Selection, each: int = 50) -> list[Occupancy]:
        """Open episodes counted by rule and zone: for each rule, its fullest zones. It unpacks the marking too."""
        statement = """
            SELECT * FROM (
                SELECT rule, zone, count(*) AS episodes, (sum(count(*)) OVER (PARTITION BY rule))::bigint AS of_rule,
                       row_number() OVER (PARTITION BY rule ORDER BY count(*) DESC, zone) AS rank
                FROM selected GROUP BY rule, zone
            ) ranked WHERE rank <= %(n)s ORDER BY rule, rank
        """
        return self._episodes(Occupancy, chosen, statement, n=each)

    def _matches(self, record: type[_Record], chosen: Selection, statement: str, **given: object) -> list[_Record]:
        view = "* FROM cepdb.retractions" if chosen.retracted else "*, NULL AS retracted_at FROM cepdb.composite_events"
        return _read(self._link, record, chosen, view, statement, given)

    def _episodes(self, record: type[_Record], chosen: Selection, statement: str, **given: object) -> list[_Record]:
        """An open episode reaches into every period by whose end it had begun."""
        view = "* FROM cepdb.episodes WHERE started_at <= coalesce(CAST(%(by)s AS timestamptz), 'infinity')"
        timeless = replace(chosen, since=None, until=None, acknowledged=None, box=None, id=None)
        return _read(self._link, record, timeless, view, statement, given | {"by": chosen.until})


def _read(
    link: Link, record: type[_Record], chosen: Selection, view: str, statement: str, given: dict[str, object]
) -> list[_Record]:
    """The statement reads `selected`, or for all the rows of the view `listed`."""
    wanted = overview_attributes.tests(link, chosen.attrs)
    tests = [test for name, test in FILTERS.items() if getattr(chosen, name) is not None]
    if chosen.box:
        tests.append(f"{spot(_place(link))} <@ {BOX}")
    tests += [f"({t} OR EXISTS (SELECT FROM cepdb.events WHERE id = ANY(event_ids) AND {t}))" for t in wanted.each]
    sources = f"""
        WITH listed AS NOT MATERIALIZED (SELECT {view}),
             selected AS (SELECT * FROM listed WHERE {" AND ".join(tests) or "true"})"""
    return read(link, record, sources + statement, **(vars(chosen) | wanted.parameters | given))


def _place(link: Link) -> str:
    """The box that a match's marker goes by. The middle of an episode's path may be off it, so its end is taken."""
    return f"(CASE WHEN phase IS NULL THEN geom ELSE coalesce({postgis(link)}.ST_EndPoint(geom), geom) END)::box"
