"""Bounded reads of the open episodes. Each unpacks the saved marking, so ask sparingly."""

from dataclasses import replace
from typing import TypeVar

from cepdb.store.link import Link
from cepdb.store.public.overview_matches import Selection, read_selected
from cepdb.store.public.overview_records import Occupancy
from cepdb.store.public.reading import Reads
from cepdb.store.public.records import Episode

_Record = TypeVar("_Record")


class EpisodeReads(Reads):
    def open_episodes(self, chosen: Selection, limit: int = 50) -> list[Episode]:
        """Those that had begun by the period's end, the last to begin first."""
        statement = """
            SELECT * FROM selected WHERE started_at <= coalesce(CAST(%(by)s AS timestamptz), 'infinity')
            ORDER BY started_at DESC, episode LIMIT %(n)s
        """
        return _read(self._link, Episode, chosen, statement, by=chosen.until, n=limit)

    def occupancy(self, chosen: Selection, each: int = 50) -> list[Occupancy]:
        """Open episodes counted by rule and zone: for each rule, its fullest zones."""
        statement = """
            SELECT * FROM (
                SELECT rule, zone, count(*) AS episodes, (sum(count(*)) OVER (PARTITION BY rule))::bigint AS of_rule,
                       row_number() OVER (PARTITION BY rule ORDER BY count(*) DESC, zone) AS rank
                FROM selected GROUP BY rule, zone
            ) ranked WHERE rank <= %(n)s ORDER BY rule, rank
        """
        return _read(self._link, Occupancy, chosen, statement, n=each)


def _read(link: Link, record: type[_Record], chosen: Selection, statement: str, **parameters: object) -> list[_Record]:
    timeless = replace(chosen, since=None, until=None, acknowledged=None, box=None, id=None)
    return read_selected(link, record, timeless, "* FROM cepdb.episodes", statement, **parameters)
