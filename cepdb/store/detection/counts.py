"""Adding to the counts of rules. It is done with each save, so the batches that a restart runs again count once."""

from collections.abc import Mapping, Sequence

from cepdb.net.counted import Counted
from cepdb.store.connection import Connection


def add(connection: Connection, counts: Mapping[int, Sequence[Counted]]) -> None:
    rows = [(version, *counted) for version, own in counts.items() for counted in own]
    query = """
        INSERT INTO cepdb._counts AS old
        SELECT new.* FROM unnest(%s::integer[], %s::text[], %s::text[], %s::text[], %s::bigint[], %s::bigint[],
                                 %s::bigint[]) new (version_id, id, kind)
        WHERE version_id IN (SELECT id FROM cepdb._rule_versions)
        ORDER BY version_id, kind, id  -- Else two shards might each wait for the other.
        ON CONFLICT (version_id, kind, id) DO UPDATE
        SET passed = old.passed + excluded.passed, refused = old.refused + excluded.refused,
            nulls = old.nulls + excluded.nulls"""
    if rows:
        connection.execute(query, list(map(list, zip(*rows, strict=True))))
