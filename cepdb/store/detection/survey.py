"""The survey of events' types and attributes, and the warnings that are stored with the rules."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from cepdb.store.connection import Connection


class Running(NamedTuple):
    id: int
    name: str
    source: str
    timezone: str


def step(connection: Connection, wanted: Collection[tuple[str, str]]) -> bool:
    """Survey some batches, sure to find these attributes of these types. Returns whether there may be more."""
    parameters = [kind for kind, _ in wanted], [name for _, name in wanted]
    return bool(connection.execute("SELECT cepdb._survey_events(%s::text[], %s::text[])", parameters).fetchall()[0][0])


def running(connection: Connection) -> list[Running]:
    query = "SELECT id, v.name, source, timezone FROM cepdb._rule_versions v JOIN cepdb._running USING (id) ORDER BY id"
    return [Running(*row) for row in connection.execute(query)]


def last_change(connection: Connection) -> int | None:
    """A number that grows whenever zones or rules have changed."""
    sealed: int | None = connection.execute("SELECT max(sealed) FROM cepdb._marks").fetchall()[0][0]
    return sealed


def set_warnings(connection: Connection, warnings: Mapping[int, list[str]]) -> None:
    """It does not wait for a transaction that is changing a rule, and leaves that rule to the next time."""
    query = "SELECT id, warnings FROM cepdb._rule_versions WHERE id = ANY (%s)"
    changed = [key for key, stored in connection.execute(query, [list(warnings)]).fetchall() if stored != warnings[key]]
    query = """
        UPDATE cepdb._rule_versions SET warnings = %s
        WHERE id = (SELECT id FROM cepdb._rule_versions WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED)"""
    for key in changed:
        connection.execute(query, (warnings[key], key))
