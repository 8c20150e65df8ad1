"""How detection is doing. A role with `read` may ask."""

from dataclasses import dataclass

from cepdb.store.connection import Connection
from cepdb.store.link import PsycopgLink
from cepdb.store.public import api, results
from cepdb.store.public.overview import StateReads
from cepdb.store.public.overview_records import Shard
from cepdb.store.public.records import Status


@dataclass(frozen=True)
class Health(Status):
    rules: dict[str, int]
    """How many rules have each status."""
    shards: list[Shard]


def read(connection: Connection) -> Health:
    with connection.transaction():
        connection.execute("SET LOCAL timezone = 'UTC'")
        link, rules = PsycopgLink(connection), results.counts(connection, "rules", "status")
        return Health(**vars(api.Queries(link).status()), rules=rules, shards=StateReads(link).shards())


def totals(connection: Connection) -> tuple[int, int, int]:
    """The event ids drawn, the matches decided, and the calls that are pending or running. It needs `admin`."""
    query = """
        SELECT cepdb._last_event_id(), coalesce((SELECT last - others FROM cepdb._match_ids), 0),
               (SELECT count(*) FROM cepdb._calls WHERE due_at IS NOT NULL)"""
    events, matches, calls = connection.execute(query).fetchall()[0]
    return events, matches, calls
