"""Reading events row by row, in pieces of bounded size. Large ones are left out at first, and fetched in their turn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from cepdb.engine import Events
from cepdb.space import Space
from cepdb.store.connection import Connection, raw_cursor
from cepdb.store.detection import columns

_SMALL, _PIECE = 3_000, 16_000_000
"""In bytes."""
_WITHOUT_LARGE = f"""
    SELECT occurred_at, id, batch, CASE WHEN bytes <= {_SMALL} THEN type END,
           CASE WHEN bytes <= {_SMALL} THEN attrs END, CASE WHEN bytes <= {_SMALL} THEN geom END, op, bytes
    FROM ({{rows}} OFFSET 0) e,
         LATERAL (SELECT octet_length(type) + octet_length(attrs) + coalesce(octet_length(geom), 0)) sized (bytes)
    ORDER BY 1, 2"""
_WITHOUT_ANY = f"SELECT occurred_at, id, batch, NULL, NULL, NULL, NULL, {_PIECE} FROM ({{rows}}) e ORDER BY 1, 2"
_BY_ID = f"SELECT {columns.ROW.format(batch='0')} FROM cepdb._events_by_id(%b::bigint[]) e"


class Care(IntEnum):
    """How far events are kept apart, so that a fault can be traced to one of them."""

    NONE = 0
    DECODE_EACH = 1
    FETCH_EACH = 2


@dataclass
class RowReader:
    care: Care = Care.NONE
    event: int | None = None
    """The id of the event that is being read or detected, if they are taken one by one."""

    def query(self, rows: str) -> str:
        """Wrap SQL that selects `columns.ROW`, so that it gives the rows that `pieces` takes."""
        return (_WITHOUT_ANY if self.care == Care.FETCH_EACH else _WITHOUT_LARGE).format(rows=rows)

    def pieces(self, rows: Sequence[Any], connection: Connection, space: Space) -> Iterator[Events]:
        start = size = 0
        for end, row in enumerate(rows, 1):
            size += row[-1]
            if self.care or size >= _PIECE or end == len(rows):
                self.event = row[1] if self.care else None
                yield columns.from_rows(_completed(rows[start:end], connection), space)
                self.event, start, size = None, end, 0


def _completed(rows: Sequence[Any], connection: Connection) -> list[Any]:
    large = {}
    if ids := [row[1] for row in rows if row[3] is None]:
        with raw_cursor(connection) as cursor:
            large = {row[1]: row[3:] for row in cursor.execute(_BY_ID, [ids])}
    return [
        (*row[:3], *large[row[1]]) if row[1] in large else row[:-1]
        for row in rows
        if row[3] is not None or row[1] in large
    ]
