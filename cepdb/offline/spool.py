"""The events of files, which may be larger than memory and in any order.

They wait in a temporary SQLite database, which sorts on disk and finds a match's events by id. Its file has no name, so
nothing is left behind however the process ends.
"""

import sqlite3
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from typing import Any

import msgspec

from cepdb import engine
from cepdb.engine.model.values import to_datetime, to_micros
from cepdb.errors import CepdbError
from cepdb.files import events as files
from cepdb.files.declarations import Stored
from cepdb.offline.feed import PIECE, Feed
from cepdb.space import Space
from cepdb.space.geom import givens_of
from cepdb.store.public.records import Event

_SCHEMA = """
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -131072;  -- In KiB. A sort takes as much again.
    CREATE TABLE events (id INTEGER PRIMARY KEY, time INTEGER, type TEXT, geom BLOB, attrs BLOB)"""


class Spool(Feed):
    def __init__(self, database: sqlite3.Connection, space: Space) -> None:
        self._database, self._space = database, space
        self._attributes: dict[str, dict[str, bool]] = {}
        self._keys: set[str] = set()
        database.executescript(_SCHEMA)

    def add(self, events: Iterable[files.Event]) -> int:
        """Returns how many are left out, since their `eventID` has come before."""
        self._repeats = 0
        rows = ((to_micros(time), kind, geom, attrs) for kind, time, geom, attrs in filter(self._is_new, events))
        self._database.executemany("INSERT INTO events (time, type, geom, attrs) VALUES (?, ?, ?, ?)", rows)
        return self._repeats

    def _is_new(self, event: files.Event) -> bool:
        if not isinstance(event, files.Once):
            return True
        is_new = (key := event.key) not in self._keys
        self._keys.add(key)
        self._repeats += not is_new
        return is_new

    def events_at(self, times: Collection[datetime]) -> Iterator[Stored]:
        return self._stored("time", list(map(to_micros, times)))

    def events_named(self, attribute: str, names: Collection[str]) -> Iterator[Stored]:
        return self._stored(f"json_extract(CAST(attrs AS TEXT), '$.{attribute}')", list(names))

    def withdraw(self, ids: Collection[int]) -> None:
        self._database.executemany("DELETE FROM events WHERE id = ?", zip(ids))

    def _stored(self, column: str, values: Sequence[object]) -> Iterator[Stored]:
        query = f"SELECT id, time, attrs FROM events WHERE {column} IN (SELECT value FROM json_each(?))"
        for number, time, attrs in self._database.execute(query, [msgspec.json.encode(values).decode()]):
            yield number, to_datetime(time), msgspec.json.decode(attrs)

    def counts(self) -> tuple[int, int]:
        """How many events there are, and how many of them have a geometry."""
        count, located = self._database.execute("SELECT count(*), count(geom) FROM events").fetchone()
        return count, located

    def span(self) -> tuple[int, int] | None:
        first, last = self._database.execute("SELECT min(time), max(time) FROM events").fetchone()
        return None if first is None else (first, last)

    def pieces(self, names: Collection[str], size: int = PIECE) -> Iterator[engine.Events]:
        cursor = self._database.execute("SELECT * FROM events ORDER BY time, id")
        while rows := cursor.fetchmany(size):
            ids, times, types, geoms, attrs = self._decoded(rows)
            self._note_attributes(types, attrs)
            yield engine.Events(times, ids, 0, types, attrs, self._space.read_batch(geoms))

    def events(self, ids: list[int]) -> dict[int, Event]:
        query = "SELECT * FROM events WHERE id IN (SELECT value FROM json_each(?))"
        if not (rows := self._database.execute(query, [str(ids)]).fetchall()):
            return {}
        found, times, types, geoms, attrs = self._decoded(rows)
        return dict(
            zip(
                found,
                map(Event, types, map(to_datetime, times), attrs, givens_of(self._space.read(geoms))),
                strict=True,
            )
        )

    def attributes_by_type(self, compared: Collection[str]) -> dict[str, dict[str, bool]]:
        """They are noted as the pieces are read, since a pass of their own would decode every event again."""
        if not self._attributes:
            deque(self.pieces(()), maxlen=0)
        return self._attributes

    def _decoded(self, rows: Sequence[Any]) -> tuple[Any, ...]:
        ids, times, types, geoms, texts = zip(*rows, strict=True)
        attrs = msgspec.json.decode(b"[%b]" % b",".join(texts))
        return ids, times, types, geoms, attrs

    def _note_attributes(self, types: Sequence[str], objects: Sequence[dict[str, Any]]) -> None:
        known = {kind: self._attributes.setdefault(kind, {}) for kind in set(types)}
        valued = {kind: {name for name, has_value in known[kind].items() if has_value} for kind in known}
        for kind, attrs in zip(types, objects, strict=True):
            if not valued[kind].issuperset(attrs):
                for name in attrs.keys() - valued[kind]:
                    known[kind][name] = attrs[name] is not None
                    if known[kind][name]:
                        valued[kind].add(name)


@contextmanager
def spooling(space: Space) -> Iterator[Spool]:
    """An empty spool, which lasts as long as the block."""
    try:
        with closing(sqlite3.connect("")) as database:
            yield Spool(database, space)
    except sqlite3.OperationalError as error:
        advice = "It needs about five times the size of their text. The variable TMPDIR chooses its folder"
        raise CepdbError(f"the events cannot be sorted in a temporary file: {error}. {advice}") from None
