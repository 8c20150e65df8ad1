"""The columns of a lookup that a rule on trial reads, and that cepdb has no copy of because no defined rule does."""

from collections.abc import Iterator
from typing import Any

from psycopg import OperationalError, sql

from cepdb.engine import Zones
from cepdb.engine.model.values import Key, exact_key
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.source import Origin
from cepdb.offline.lookups import with_shapes
from cepdb.store.connection import Connection
from cepdb.store.link import dsn_of
from cepdb.store.public import past
from cepdb.tables import reading
from cepdb.tables.relation import Query


def uncopied_columns(connection: Connection, zones: Zones) -> Iterator[tuple[str, dict[Key, dict[str, Any]]]]:
    """For each such lookup, those columns by key. They are read from its table, with the caller's own rights."""
    if not zones.lookups:
        return
    for name, source, key, uncopied in past.uncopied_columns(connection):
        wanted = {column.casefold() for column in zones.lookups[name].columns} if name in zones.lookups else set()
        if columns := [column for column in uncopied if column.casefold() in wanted]:
            if source is None:
                raise CepdbError(f"the table of the lookup {name!r} was dropped, and with it its column {columns[0]!r}")
            listed = sql.SQL(", ").join(map(sql.Identifier, [key, *columns])).as_string()
            origin = Origin(f"lookup {name!r}", name, ReadOptions(plane=not zones.space.wraps), "row")
            query = Query(dsn_of(connection), f"SELECT {listed} FROM {source}")
            try:
                rows = reading.lookup(name, query, key, origin, every_row=True)
            except CepdbError as error:
                if isinstance(error.__cause__, OperationalError):  # More rights would not help.
                    raise
                raise CepdbError(
                    f"{error}\nNo defined rule reads its column {columns[0]!r}, so cepdb has no copy of that. Try the "
                    "rule as a role that may read the whole table, or name the column in the `columns` of watch_lookup."
                ) from None
            yield name, {exact_key(key): row for key, row in with_shapes(rows, zones)}
