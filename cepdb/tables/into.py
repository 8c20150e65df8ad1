"""Matches as a table of the user's, with a typed column for each attribute."""

import json
import pickle
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import IO, Any, get_args

import psycopg
import shapely
from psycopg import sql

from cepdb.cdl import Rule
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.source import Origin
from cepdb.net import results
from cepdb.offline.feed import spelled
from cepdb.report.attributes import column, has_episodes, of_rules
from cepdb.report.formats import as_text, episode_columns
from cepdb.store.connection import Connection, connect
from cepdb.store.public.records import Match
from cepdb.tables.reading import IDENTITIES, column_types, refusing, tables_behind
from cepdb.tables.relation import IfExists, Relation, Table

_AT_ONCE = 1000
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,6})?(Z|[-+]\d\d:\d\d)", re.ASCII)
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_HOLDERS = {
    **dict.fromkeys(["int2", "int4", "int8"], "bigint"),
    **dict.fromkeys(["float4", "float8", "interval"], "double precision"),
    **dict.fromkeys(["timestamp", "timestamptz"], "timestamptz"),
    **dict.fromkeys(["json", "jsonb"], "jsonb"),
    **dict.fromkeys(["text", "varchar", "bpchar"], "text"),
    "numeric": "numeric",
    "bool": "boolean",
}
"""For the type of a column that is read, the type that holds what a rule returns of it."""
_DECLARED = {"text": "text", "number": "numeric", "time": "timestamptz"}
"""The same for what `--column-type` says of a column."""
_WRITTEN = f"""{IDENTITIES}
    AND (c.oid = to_regclass(%(name)s) OR c.oid IN (SELECT relid FROM pg_partition_tree(to_regclass(%(name)s))))"""
_NUMBERS = {"smallint", "integer", "bigint", "real", "double precision", "numeric"}
_COLUMNS = "SELECT attname, atttypid::regtype::text FROM pg_catalog.pg_attribute WHERE attrelid = to_regclass(%s)"
_POSTGIS = "SELECT extnamespace::regnamespace::text FROM pg_catalog.pg_extension WHERE extname = 'postgis'"


class Into:
    def __init__(self, table: Table, if_exists: IfExists, option: str, read: Iterable[object]) -> None:
        """Refuses before the work what it would after it. `option` names `if_exists`, and `read` is the run's input."""
        if if_exists not in get_args(IfExists):
            raise CepdbError(f"if_exists is one of {', '.join(get_args(IfExists))}, not {if_exists!r}")
        self._table, self._if_exists, self._option = table, if_exists, option
        self._origin = Origin(table.name, table.name, ReadOptions())
        with refusing(self._origin), connect(table.dsn) as connection, connection.transaction(force_rollback=True):
            if written := set(connection.execute(_WRITTEN, {"name": table.name})):
                sources = (source for source in read if isinstance(source, Relation))
                if any(written & tables_behind(source, self._origin) for source in sources):
                    raise self._origin.error(None, "the rules read this table, so the matches cannot go there")
            if not self._exists(connection):
                connection.execute(sql.SQL("CREATE TABLE {} ()").format(self._name(connection)))

    def write(self, matches: Iterable[Match], rules: Sequence[Rule], options: ReadOptions, events: object) -> int:
        """All or none, and returns how many. A column's type may depend on all its values, so they wait in a file."""
        names, more, written = of_rules(rules), episode_columns(has_episodes(rules)), 0
        kinds: dict[str, set[str | None]] = {name: set() for name in names}
        with TemporaryFile() as file:
            coming = iter(matches)
            while some := list(islice(coming, _AT_ONCE)):
                for name in names:
                    kinds[name].update(_kind(match.attrs.get(name)) for match in some)
                pickle.dump(_rows(some, names, more, options.plane), file)
                written += len(some)
            implied = self._implied_types(rules, options, events)
            types = {name: _type(kinds[name] - {None}, implied[name] - {None}) for name in names}
            self._store(file, types, more, options.plane)
        return written

    def _implied_types(self, rules: Sequence[Rule], options: ReadOptions, events: object) -> dict[str, set[str | None]]:
        """What the rules and the columns that they read say. One run's values could all be whole, or all be NULL."""
        read = column_types(events, self._origin) if isinstance(events, Relation) else {}
        # The catalog's name for an array begins with an underscore.
        holders = {name: "jsonb" if kind.startswith("_") else _HOLDERS.get(kind) for name, kind in read.items()}
        holders |= {spelled(name, read) or name: _DECLARED[kind] for name, kind in options.column_types}
        implied: dict[str, set[str | None]] = defaultdict(set)
        for attribute in chain.from_iterable(map(results.attributes, rules)):
            holder = holders.get(spelled(attribute.get("reads", ""), holders) or "")
            implied[attribute["name"]].add(holder or attribute.get("type"))
        return implied

    def _store(self, file: IO[bytes], attributes: dict[str, str], more: Sequence[str], plane: bool) -> None:
        fixed = {"rule": "text", "started_at": "timestamptz", "ended_at": "timestamptz", "zones": "text[]"}
        fixed |= {"events": "integer", **dict.fromkeys(more, "text"), "geom": "text"}
        with refusing(self._origin), connect(self._table.dsn) as connection, connection.transaction():
            if postgis := connection.execute(_POSTGIS).fetchone():
                fixed["geom"] = f"{postgis[0]}.geometry(Geometry, {0 if plane else 4326})"
            types = fixed | {column(name, [*fixed, *_SYSTEM_COLUMNS]): kind for name, kind in attributes.items()}
            table, exists = self._name(connection), self._exists(connection)
            if exists and self._if_exists == "replace":
                connection.execute(sql.SQL("DROP TABLE {}").format(table))
            if not exists or self._if_exists == "replace":
                declared = (sql.Identifier(name) + sql.SQL(f" {kind}") for name, kind in types.items())
                connection.execute(sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(", ").join(declared)))
            spellings = [json.dumps if kind == "jsonb" else as_text for kind in attributes.values()]
            copying = sql.SQL("COPY {} ({}) FROM STDIN").format(table, sql.SQL(", ").join(map(sql.Identifier, types)))
            with self._naming_misfits(connection, types), connection.cursor().copy(copying) as copy:
                for head, ewkb, values in _rows_in(file):
                    geom = ewkb if postgis or ewkb is None else shapely.from_wkb(ewkb).wkt
                    cells = (None if it is None else spell(it) for it, spell in zip(values, spellings, strict=True))
                    copy.write_row((*head, geom, *cells))

    @contextmanager
    def _naming_misfits(self, connection: Connection, types: dict[str, str]) -> Iterator[None]:
        """An existing table may lack a column, or have too narrow a one. COPY names that only in an error's context."""
        existing: dict[str, str] = dict(connection.execute(_COLUMNS, [self._table.name]).fetchall())

        def refusal(name: str, fault: str, change: str, kind: str) -> CepdbError:
            quoted, replace = sql.Identifier(name).as_string(), self._option.format("replace")
            advice = f"Run ALTER TABLE {self._table.name} {change.format(quoted)} {kind}, or replace it with {replace}"
            return self._origin.error(None, f"its column {quoted} {fault}. {advice}")

        if missing := next((name for name in types if name not in existing), None):
            raise refusal(missing, "is missing", "ADD {}", types[missing])
        try:
            yield
        except psycopg.DataError as error:
            context = error.diag.context or ""  # As in `COPY found, line 1, column peak: "10.5"`, in any language.
            if not (named := [name for name in types if name != "geom" and f" {name}: " in context]):
                raise
            name = min(named, key=lambda name: context.index(f" {name}: "))
            wider = "numeric" if {existing[name], types[name]} <= _NUMBERS else "text"
            fault = f"of type {existing[name]} cannot hold a value ({error.diag.message_primary})"
            raise refusal(name, fault, "ALTER {} TYPE", wider) from error

    def _name(self, connection: Connection) -> sql.Identifier:
        return sql.Identifier(*connection.execute("SELECT parse_ident(%s)", [self._table.name]).fetchall()[0][0])

    def _exists(self, connection: Connection) -> bool:
        exists = _found(connection, self._table.name) is not None
        if exists and self._if_exists == "fail":
            advice = (
                f"Replace it with {self._option.format('replace')}, or add to it with {self._option.format('append')}"
            )
            raise self._origin.error(None, f"it exists already. {advice}")
        return exists


def _found(connection: Connection, name: str) -> int | None:
    oid: int | None = connection.execute("SELECT to_regclass(%s)::oid", [name]).fetchall()[0][0]
    return oid


def _rows(matches: Sequence[Match], names: Sequence[str], more: Sequence[str], plane: bool) -> list[Any]:
    """For each, its fixed cells, its geometry and its attributes."""
    shapes = shapely.set_srid([match.geom for match in matches], 0 if plane else 4326)
    return [
        (
            (m.rule, m.started_at, m.ended_at, m.zones, len(m.event_ids), *(getattr(m, name) for name in more)),
            ewkb,
            list(map(m.attrs.get, names)),
        )
        for m, ewkb in zip(matches, shapely.to_wkb(shapes, hex=True, include_srid=True), strict=True)
    ]


def _rows_in(file: IO[bytes]) -> Iterator[Any]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield from pickle.load(file)


def _kind(value: Any) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return "boolean"
        case int():
            return "integer" if abs(value) < 2**53 else "bigint" if abs(value) < 2**63 else "numeric"
        case float():
            return "double precision"
        case str():
            return "timestamptz" if _TIME.fullmatch(value) else "text"
    return "jsonb"


def _type(kinds: set[str | None], implied: set[str | None]) -> str:
    """The implied type, unless the values prove it wrong: `a.due + 1 h` reads as a number, and may be a time."""
    both = _narrowest(kinds | implied)
    return _narrowest(kinds) if kinds and both == "text" and "text" not in implied else both


def _narrowest(kinds: set[str | None]) -> str:
    """The narrowest that holds each value exactly. `integer` stands for those that a float holds too."""
    if not kinds:
        return "text"
    for name, held in (
        ("bigint", {"integer", "bigint"}),
        ("double precision", {"integer", "double precision"}),
        ("numeric", {"integer", "bigint", "numeric", "double precision"}),
        ("boolean", {"boolean"}),
        ("timestamptz", {"timestamptz"}),
    ):
        if kinds <= held:
            return name
    return "jsonb" if "jsonb" in kinds else "text"
