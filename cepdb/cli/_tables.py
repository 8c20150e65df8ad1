"""The options of `detect` that name tables and queries."""

import functools
import re
from dataclasses import dataclass
from typing import Any, get_args

import click
from click.core import ParameterSource

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._options import Command, pairs_option
from cepdb.files import ReadOptions
from cepdb.files.source import Origin
from cepdb.tables.relation import IfExists, Query, Relation, Table

_NAMING = ("table", "query", "zones_table", "zones_query", "lookup_table", "lookup_query", "into")


@dataclass(frozen=True)
class Tables:
    events: Relation | None
    zones: list[Relation]
    lookups: dict[str, tuple[Relation, str | None]]
    """Each with its key column, if that was named."""
    into: Table | None
    if_exists: IfExists

    def read(self) -> list[Relation]:
        return [*filter(None, [self.events]), *self.zones, *(relation for relation, _ in self.lookups.values())]


def origin_of(relation: Relation, options: ReadOptions) -> Origin:
    name = "the query" if isinstance(relation, Query) else relation.name
    return Origin(name, name.removeprefix("the "), options, "row")


def table_options(command: Command) -> Command:
    """Adds the options, and passes them to the command as `tables`. A server is looked for only if one is given."""

    @click.option("--table", metavar="NAME", help="Read the events from this table or view, and not from FILES.")
    @click.option("--query", metavar="SQL", help="Read the events from this SELECT, and not from FILES.")
    @click.option("--zones-table", metavar="NAME", multiple=True, help="A table of zones. May be repeated.")
    @click.option("--zones-query", metavar="SQL", multiple=True, help="A SELECT of zones. May be repeated.")
    @pairs_option(
        "--lookup-table",
        metavar="NAME=TABLE[:KEY]",
        value=".+",
        help="A table for LOOKUP('NAME', ...), by the column KEY, or else its primary key. May be repeated.",
    )
    @pairs_option(
        "--lookup-query",
        metavar="NAME=SQL",
        value=".+",
        help="A SELECT for LOOKUP('NAME', ...), by its first column. May be repeated.",
    )
    @click.option("--into", metavar="TABLE", help="Write the matches to this table, in place of printing them.")
    @click.option(
        "--if-exists",
        type=click.Choice(get_args(IfExists)),
        default="fail",
        show_default=True,
        help="What to do if the table of --into exists.",
    )
    @dsn_option
    @functools.wraps(command)
    def with_tables(dsn: str | None, if_exists: IfExists, **options: Any) -> None:
        table, query, zones_tables, zones_queries, lookup_tables, lookup_queries, into = given = [
            options.pop(name) for name in _NAMING
        ]
        if [bool(options["files"]), bool(table), bool(query)].count(True) != 1:
            raise click.UsageError("Give the events in one way: as FILES, with --table or with --query.")
        source_of = click.get_current_context().get_parameter_source
        if into and {source_of("format_name"), source_of("path")} != {ParameterSource.DEFAULT}:
            raise click.UsageError("--into does not go with --output or --format.")
        names = [*options["lookup"], *lookup_tables, *lookup_queries]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise click.UsageError(f"The lookup {twice} is given twice.")
        dsn = resolve(dsn) if any(given) else ""
        lookups = {name: _keyed(dsn, place) for name, place in lookup_tables.items()}
        tables = Tables(
            Table(dsn, table) if table else Query(dsn, query) if query else None,
            [*(Table(dsn, name) for name in zones_tables), *(Query(dsn, text) for text in zones_queries)],
            lookups | {name: (Query(dsn, text), None) for name, text in lookup_queries.items()},
            Table(dsn, into) if into else None,
            if_exists,
        )
        command(tables=tables, **options)

    return with_tables


def _keyed(dsn: str, place: str) -> tuple[Relation, str | None]:
    """From TABLE or TABLE:KEY. A colon in double quotes is part of the table's name."""
    parts = re.fullmatch(r'((?:"[^"]*"|[^":])+):(.+)', place)
    return (Table(dsn, parts[1]), parts[2]) if parts else (Table(dsn, place), None)
