"""Reading the corrections of which batches tell. sql/23_corrections.sql has made them already."""

from collections.abc import Iterator

from cepdb.engine.model.events import Correction, Form
from cepdb.engine.model.values import FOREVER
from cepdb.store.connection import Connection, micros
from cepdb.store.detection import attributes

_PIECE = 5_000
# An event that has had another time since has been queued again, even if its time is back at what it was.
_QUERY = f"""
    WITH told AS MATERIALIZED (
        SELECT * FROM cepdb._corrected WHERE batch BETWEEN %(first)s::bigint AND %(last)s::bigint
        AND n > %(after)s::bigint ORDER BY n LIMIT {_PIECE})
    SELECT c.n, c.id, {micros("c.occurred_at")}, c.type, c.attrs::text, e.type, e.attrs::text,
           c.geom::bytea IS NOT DISTINCT FROM e.geom::bytea
    FROM told c FULL JOIN cepdb._stored_events(cepdb._id_set(ARRAY(
        SELECT id FROM told c WHERE NOT is_withdrawn AND NOT EXISTS (
            SELECT FROM cepdb._corrected later
            WHERE id = c.id AND n > c.n AND occurred_at <> c.occurred_at OFFSET 0)))) e
        ON (e.id, e.occurred_at) = (c.id, c.occurred_at)
    ORDER BY c.n"""


def told(connection: Connection, first: int, last: int = FOREVER) -> Iterator[Correction]:
    """Those of the batches from one number to another."""
    given = {"first": first, "last": last, "after": 0}
    while rows := [row for row in connection.execute(_QUERY, given) if row[0]]:
        objects = iter(attributes.decode(text for row in rows for text in (row[4], row[6]) if text))
        for _, event_id, time, old_type, _, new_type, _, keeps_place in rows:
            before = Form(old_type, next(objects))
            after = None if new_type is None else Form(new_type, next(objects))
            yield Correction(event_id, time, before, after, keeps_place)
        if len(rows) < _PIECE:
            return
        given["after"] = rows[-1][0]
