"""Fetching a table or a query in pieces, in a read-only transaction."""

import json
import re
import sys
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from operator import itemgetter
from typing import Any

import psycopg
from psycopg import pq, sql
from psycopg.adapt import Transformer

from cepdb.files import kinds
from cepdb.files.lookups import LookupRows
from cepdb.files.source import Origin
from cepdb.files.tables import Column
from cepdb.store.connection import Connection, raw_cursor
from cepdb.store.link import message_of
from cepdb.store.public.past import snapshot
from cepdb.tables import pages
from cepdb.tables.pieces import Cells, Kind, Piece, cells_of
from cepdb.tables.relation import Relation, Table

Fetched = tuple[dict[str, Cells], int]
"""Some columns of some rows, and the number of those."""

_PIECES_A_FETCH = 4
"""The server is idle between two fetches, until the thread that sends them gets its turn."""

_ENDING = re.compile(r""";(?:[\s;]|--[^\n'"$]*+)*+\Z""")
"""A query's semicolon, and comments after it. With a quote in one, the semicolon might be inside a string."""

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["int2", "int4", "int8"], "integer"),
    **dict.fromkeys(["text", "varchar", "numeric", "json", "jsonb", "bytea", "date", "interval"], "object"),
    "float4": "float32",
    "float8": "float64",
    "bool": "bool",
    "timestamp": "timestamp",
    "timestamptz": "timestamptz",
    "geometry": "geometry",
    "geography": "geography",
}
"""The types that are fetched as they are."""

_RELATION = """
    SELECT c.oid::regclass::text, c.relkind::text, c.relhassubclass, ARRAY(
        SELECT attname::text
        FROM pg_catalog.pg_constraint, unnest(conkey) WITH ORDINALITY key (number, n), pg_catalog.pg_attribute
        WHERE conrelid = c.oid AND contype = 'p' AND attrelid = c.oid AND attnum = key.number ORDER BY n)
    FROM pg_catalog.pg_class c WHERE c.oid = %s::regclass"""
IDENTITIES = """
    SELECT d.oid, d.datname, c.oid, c.relname FROM pg_catalog.pg_database d, pg_catalog.pg_class c
    WHERE d.datname = current_database()"""
"""What tells a table from others, whichever URL or standby it is reached by."""
_LOCKED = f"{IDENTITIES} AND c.oid IN (SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid())"
_TYPES = "SELECT oid, typname::text, typcategory IN ('A', 'C') FROM pg_catalog.pg_type WHERE oid = ANY (%s::oid[])"


class Reader:
    """One relation. Rows are fetched in `thread`, so that the server sends a piece while the last is detected."""

    def __init__(self, connection: Connection, thread: ThreadPoolExecutor, relation: Relation, origin: Origin) -> None:
        self._connection, self._thread, self.origin = connection, thread, origin
        self._cursors, self._adapting = count(), raw_cursor(connection)
        self.key: list[str] = []
        """The columns of the primary key."""
        self._has_one_order = False
        """Whether no two rows are equal in `_ties`."""
        if isinstance(relation, Table):
            if (found := connection.execute(_RELATION, [relation.name]).fetchone()) is None:  # It was taken for an oid.
                raise origin.error(None, f"there is no table {relation.name}. A name of digits needs double quotes")
            self._rows, form, has_heirs, self.key = found
            is_stored = form in "rpm"
            self._has_one_order = bool(self.key) if form == "p" else is_stored and not has_heirs
        else:
            self._rows, is_stored = f"({_ENDING.sub('', relation.sql)}\n)", False
        # Rows of one time must come in the same order on every run. A query's keep the order that it gives them.
        self._ties = ", ".join(map(_column, self.key)) or ("r.ctid" if is_stored else "row_number() OVER ()")
        described = self._send(f"SELECT * FROM {self._rows} r LIMIT 0").result()
        names = [(described.fname(n) or b"").decode() for n in range(described.nfields)]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise origin.error(None, f"two columns are named {repeated!r}. Rename one")
        oids = list(map(described.ftype, range(described.nfields)))
        types = {oid: (name, is_nested) for oid, name, is_nested in connection.execute(_TYPES, [oids])}
        self.types: dict[str, str] = {name: types[oid][0] for name, oid in zip(names, oids, strict=True)}
        self.kinds = {name: _KINDS.get(type_name, "object") for name, type_name in self.types.items()}
        self._values = {name: _value(name, *types[oid]) for name, oid in zip(names, oids, strict=True)}
        self._gatherings = {name: pages.Gathering(self.kinds[name], self.types[name]) for name in names}

    def piece(self, fetched: Fetched, origin: Origin | None = None) -> Piece:
        return Piece(origin or self.origin, self.kinds, *fetched)

    def first(self, most: int | None = None) -> Piece:
        """Any `most` rows, or all of them in a fixed order."""
        query = self._select(self.kinds) + (f" ORDER BY {self._ties}" if most is None else f" LIMIT {most:d}")
        return self.piece(self._decoded(self._send(query).result(), self.kinds))

    def extremes(self, name: str) -> tuple[Any, ...]:
        """A column's least and greatest values."""
        return self._loaded(
            self._send(f"SELECT min({_column(name)}), max({_column(name)}) FROM {self._rows} r").result()
        )[0]

    def tables(self) -> set[tuple[Any, ...]]:
        """The IDENTITIES of all that it reads, through views and partitions too. Planning it has locked those."""
        return set(self._connection.execute(_LOCKED))

    def estimate(self) -> int:
        """The planner's, of the number of rows."""
        [(plans,)] = self._loaded(self._send(f"EXPLAIN (FORMAT JSON) SELECT FROM {self._rows} r").result())
        return int(plans[0]["Plan"]["Plan Rows"])

    def fetch(self, names: Collection[str], size: int, order: str | None = None) -> Iterator[Fetched]:
        """Some columns of all the rows, by the column `order` if there is one."""
        clauses = f"ORDER BY {self._ties}" if order is None else f"ORDER BY {_column(order)}, {self._ties}"
        if order and order in names and self._can_page(names, clauses):
            clauses = yield from self._pages(names, size, order, clauses)
        cursor = f"cepdb_rows_{next(self._cursors)}"
        self._send(f"DECLARE {cursor} NO SCROLL CURSOR FOR {self._select(names)} {clauses}").result()
        coming = self._send(fetching := f"FETCH {size * _PIECES_A_FETCH:d} FROM {cursor}")
        while (result := coming.result()).ntuples:
            coming = self._send(fetching)
            for start in range(0, result.ntuples, size):
                yield self._decoded(result, names, start, start + size)

    def values(self, name: str, size: int) -> Iterator[Any]:
        """All of a column, or of a member of its objects, as it is written. Another fetch may be under way."""
        for fetched in self.fetch([self._holder(name)], size):
            yield from self.values_in(fetched, name)

    def values_in(self, fetched: Fetched, name: str) -> list[Any]:
        """The same for some rows. There are none if the column was not fetched."""
        piece = self.piece(fetched)
        values = piece.as_written(name) if self._holder(name) in fetched[0] else []
        piece.release()
        return values

    def _can_page(self, names: Collection[str], ordering: str) -> bool:
        """Each page is a query of its own, so an index must give the rows in order."""
        if not (self._has_one_order and all(self._gatherings[name].is_possible for name in names)):
            return False
        plan = self._loaded(self._send(f"EXPLAIN (FORMAT JSON) {self._select(names)} {ordering}").result())
        return '"Node Type": "Sort"' not in json.dumps(plan)

    def _pages(self, names: Collection[str], size: int, order: str, ordering: str) -> Generator[Fetched, None, str]:
        """The rows for as long as they can be gathered. Returns the clauses that select the rest."""
        # With old statistics, the planner might believe that few rows are left, and sort them all for each page.
        self._send("SET LOCAL enable_sort = off").result()
        time, most, rest = _column(order), size * _PIECES_A_FETCH, ordering
        values = ", ".join(f"{self._values[name]} AS c{n}" for n, name in enumerate(names))

        def ask() -> Future[pq.abc.PGresult]:
            gathered = ", ".join(self._gatherings[name].aggregate(f"c{n}") for n, name in enumerate(names))
            page = f"SELECT {values} FROM {self._rows} r {where} {sorting} LIMIT {most}"
            return self._send(f"SELECT count(*), {gathered} FROM ({page}) page")

        sorting, where = f"ORDER BY {time}", ""  # The index's own order is quicker, until two rows have one time.
        coming = ask()
        while length := int.from_bytes((result := coming.result()).get_value(0, 0) or b""):
            page = self._page(result, names, length)
            if unread := [self._gatherings[name] for name in names if name not in page]:
                if not all(gathering.is_joined for gathering in unread):
                    return rest
                for gathering in unread:
                    gathering.is_joined = False
                coming = ask()
                continue
            column = page[order]
            if not (isinstance(column, Column) and pages.are_whole(times := column.array)):
                return rest
            if sorting != ordering and (times[1:] == times[:-1]).any():
                sorting = ordering
                coming = ask()
                continue
            # The rows of a full page's last time may go on beyond it, so the next page begins with them.
            is_full = length == most
            if is_full and not (length := int(times.searchsorted(times[-1]))):
                return rest
            where = f"WHERE {time} {'>=' if is_full else '>'} {pages.constant(times[-1])}"
            coming = ask()
            for start in range(0, length, size):
                end = min(start + size, length)
                yield {name: pages.part(page[name], slice(start, end)) for name in names}, end - start
            rest = f"{where} OR {time} IS NULL {ordering}"
        return f"WHERE {time} IS NULL {ordering}"

    def _page(self, result: pq.abc.PGresult, names: Collection[str], length: int) -> dict[str, Cells]:
        """Those of its columns that can be read as they were gathered."""
        page = {}
        for number, name in enumerate(names, 1):
            loader = Transformer(self._adapting).get_loader(result.ftype(number), pq.Format.BINARY)
            cells = self._gatherings[name].cells(result.get_value(0, number) or b"", length, loader.load)
            if cells is not None:
                page[name] = cells
        return page

    def _holder(self, name: str) -> str:
        return name if name in self.kinds else next(column for column in self.kinds if name.startswith(f"{column}."))

    def _select(self, names: Collection[str]) -> str:
        return f"SELECT {', '.join(self._values[name] for name in names)} FROM {self._rows} r"

    def _send(self, statement: str) -> Future[pq.abc.PGresult]:
        """In this protocol the server takes one statement, so a query's text cannot end the read-only transaction."""

        def run() -> pq.abc.PGresult:
            # psycopg's own waiting would need the interpreter's lock for each part of the answer.
            result = self._connection.pgconn.exec_params(statement.encode(), None, result_format=pq.Format.BINARY)
            if result.status == pq.ExecStatus.FATAL_ERROR:
                if not result.error_field(pq.DiagnosticField.SQLSTATE):  # The driver has lost the connection.
                    raise psycopg.OperationalError(result.get_error_message())
                raise psycopg.errors.error_from_result(result)
            return result

        return self._thread.submit(run)

    def _loaded(self, result: pq.abc.PGresult, start: int = 0, end: int = sys.maxsize) -> list[tuple[Any, ...]]:
        loading = Transformer(self._adapting)
        loading.set_pgresult(result)
        return loading.load_rows(start, min(end, result.ntuples), tuple)

    def _decoded(self, result: pq.abc.PGresult, names: Collection[str], *part: int) -> Fetched:
        rows = self._loaded(result, *part)
        cells = {name: cells_of(self.kinds[name], list(map(itemgetter(n), rows))) for n, name in enumerate(names)}
        return cells, len(rows)


def _column(name: str) -> str:
    return f"r.{sql.Identifier(name).as_string()}"


def _value(name: str, kind: str, is_nested: bool) -> str:
    if kind == "date":  # Python has no other dates, such as `infinity`. A timestamp out of range is missing too.
        return f"CASE WHEN {_column(name)} BETWEEN '0001-01-01' AND '9999-12-31' THEN {_column(name)} END"
    if kind == "interval":  # Nor has it one of a billion days.
        return f"CASE WHEN abs(extract(epoch FROM {_column(name)})) < 8e13 THEN {_column(name)} END"
    return _column(name) if kind in _KINDS else f"to_jsonb({_column(name)})" if is_nested else f"{_column(name)}::text"


@contextmanager
def refusing(origin: Origin) -> Iterator[None]:
    """Gives any failure of the server or the driver as the origin's refusal, whose `__cause__` it is."""
    try:
        yield
    except psycopg.Error as error:
        raise origin.error(None, _cause(error)) from error


def _cause(error: psycopg.Error) -> str:
    said = message_of(error.diag) or " ".join(str(error).split())
    if error.sqlstate == "40001":  # A read-only transaction meets this only on a standby.
        return f"{said}\nAsk the primary, or turn on the standby's hot_standby_feedback."
    if error.sqlstate == "57014" and "timeout" in said:
        return f"{said}. To allow longer, give the URL options=-cstatement_timeout%3D0"
    if error.sqlstate is None and isinstance(error, psycopg.OperationalError):
        return f"there is no connection to its database: {said}"
    return said


@contextmanager
def reading(relation: Relation, origin: Origin, every_row: bool = False) -> Iterator[Reader]:
    """With `every_row` it fails where row-level security would leave some out."""
    with refusing(origin), snapshot(relation.dsn) as connection, ThreadPoolExecutor(1) as thread:
        connection.execute("SET LOCAL cursor_tuple_fraction = 1")  # Plan for all the rows, and not for the first few.
        if every_row:
            connection.execute("SET LOCAL row_security = off")
        try:
            yield Reader(connection, thread, relation, origin)
        except BaseException:
            with suppress(psycopg.Error):
                connection.cancel_safe()  # The thread may be waiting for a long sort.
            raise


def whole(relation: Relation, origin: Origin) -> Piece:
    """All the rows, which for zones must fit in memory anyway."""
    with reading(relation, origin) as reader:
        return reader.first()


def tables_behind(relation: Relation, origin: Origin) -> set[tuple[Any, ...]]:
    """The IDENTITIES of the tables that reading it would read."""
    with reading(relation, origin) as reader:
        return reader.tables()


def column_types(relation: Relation, origin: Origin) -> dict[str, str]:
    """By the catalog's names for them, such as `int4`."""
    with reading(relation, origin) as reader:
        return reader.types


def lookup(name: str, relation: Relation, key: str | None, origin: Origin, every_row: bool = False) -> LookupRows:
    """The default key is a primary key of one column, or else the first column."""
    with reading(relation, origin, every_row) as reader:
        key = key or (reader.key[0] if len(reader.key) == 1 else None)
        return LookupRows(name, origin, kinds.records(origin, reader.first().lookup_records), key)
