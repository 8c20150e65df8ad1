"""The batches that a shard has lately read, kept in memory while its feed has late events.

Events have no index by key, so the server finds one key's only by reading all those of the period. Most late events are
of the recent past, in which NumPy finds them ten times as fast.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cepdb.engine import Events
from cepdb.store.connection import Connection
from cepdb.store.detection import choosing, columns

_FEWEST = 500
"""The server is as quick with a smaller batch."""
_MOST_BYTES, _BYTES_AN_EVENT, _BYTES_FOR_EACH_SENT = 32_000_000, 50, 6
"""A text takes several times the bytes in memory that its JSON took to send."""


class _Kept(NamedTuple):
    n: int
    size: int
    """As the log had it. A batch that has been merged or pruned since, or has lost an event, has another."""
    events: Events
    bytes: int
    keys: dict[str | None, Any]


class Recent:
    """It lasts as long as one net and one lease, so its columns are those that the rules read, and `forget` ends it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._kept: deque[_Kept] = deque()
        self._bytes = 0

    def add(self, n: int, size: int, events: Events, bytes_sent: int) -> None:
        if len(events) >= _FEWEST:
            self._kept.append(_Kept(n, size, events, _BYTES_AN_EVENT * size + _BYTES_FOR_EACH_SENT * bytes_sent, {}))
            self._bytes += self._kept[-1].bytes
            while self._bytes > _MOST_BYTES:
                self._bytes -= self._kept.popleft().bytes

    def find(self, connection: Connection, wanted: choosing.KeyedPeriods) -> tuple[str, Events]:
        """The ids that need not be read from the server, as a multirange, and the wanted events among them."""
        kept = [each for each in self._kept if wanted.may_have(each.events)]
        if not kept:
            return "{}", Events()
        query = """
            SELECT (ids - cepdb._id_set(amended))::text, numbers, amended FROM (
                SELECT coalesce(range_agg(ids), '{}') AS ids, coalesce(array_agg(n), '{}') AS numbers
                FROM unnest(%s::bigint[], %s::integer[]) kept (n, size) JOIN cepdb._batches USING (n, size)) same,
            LATERAL (SELECT ARRAY(SELECT id FROM cepdb._corrected WHERE batch > %s) AS amended) since"""
        given = [each.n for each in kept], [each.size for each in kept], kept[0].n
        ((ids, same, amended),) = connection.execute(query, given).fetchall()
        found = [each.events.take(wanted.among(each.events, each.keys)) for each in kept if each.n in same]
        if amended:
            found = [events.take(np.flatnonzero(~np.isin(events.ids, amended))) for events in found]
        return ids, columns.joined(found, self._names)

    def merged(self, found: Events, pieces: Iterable[Events]) -> Iterator[Events]:
        """What `find` gave, in order with the pieces that the server gives."""
        for piece in filter(len, pieces):
            time, event_id = piece.times[-1], piece.ids[-1]
            is_before = (found.times < time) | ((found.times == time) & (found.ids < event_id))
            yield columns.joined([found.take(np.flatnonzero(is_before)), piece], self._names)
            found = found.take(np.flatnonzero(~is_before))
        yield found
