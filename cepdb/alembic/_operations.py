"""The `op.` operations. Each sends one statement that holds its own values, so online and offline run the same SQL."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from alembic.operations import Operations
from alembic.util import CommandError
from shapely.geometry.base import BaseGeometry

from cepdb.cdl import CdlError, compile_rule
from cepdb.errors import CepdbError
from cepdb.history.rulebook import Rulebook
from cepdb.store.install import catalog, schema
from cepdb.store.link import AlchemyLink
from cepdb.store.public import api

log = logging.getLogger("alembic.cepdb")


@contextmanager
def reporting() -> Iterator[None]:
    """Alembic prints its own kind of error as a message, and any other as a traceback."""
    try:
        yield
    except (CdlError, CepdbError) as error:
        raise CommandError(str(error)) from error


# `create_` and `replace_` do the same. Their names tell a reader whether the downgrade drops or restores.
@Operations.register_operation("install_cepdb")
@Operations.register_operation("uninstall_cepdb")
@Operations.register_operation("create_rule")
@Operations.register_operation("replace_rule", "create_rule")
@Operations.register_operation("drop_rule")
@Operations.register_operation("create_watch")
@Operations.register_operation("replace_watch", "create_watch")
@Operations.register_operation("drop_watch")
@Operations.register_operation("create_zone")
@Operations.register_operation("replace_zone", "create_zone")
@Operations.register_operation("drop_zone")
@Operations.register_operation("create_zone_watch")
@Operations.register_operation("replace_zone_watch", "create_zone_watch")
@Operations.register_operation("drop_zone_watch")
@Operations.register_operation("create_lookup_watch")
@Operations.register_operation("replace_lookup_watch", "create_lookup_watch")
@Operations.register_operation("drop_lookup_watch")
@Operations.register_operation("create_action")
@Operations.register_operation("replace_action", "create_action")
@Operations.register_operation("drop_action")
class _CepdbOperations:
    @classmethod
    def install_cepdb(cls, operations: Operations) -> None:
        """Create the schema cepdb, or upgrade it to the installed package's version."""
        _run(operations, schema.script())
        link = _link(operations)
        if link and catalog.default_schema(link) == "cepdb":
            raise CommandError(
                "the schema cepdb would come first on the search_path, as it does for a role named cepdb, and take "
                "this project's tables. Change it, for example with: ALTER ROLE cepdb SET search_path = public"
            )

    @classmethod
    def uninstall_cepdb(cls, operations: Operations) -> None:
        """Remove the schema cepdb, with all its data, and the triggers on watched tables."""
        _run(operations, schema.uninstall_script())

    @classmethod
    def create_rule(cls, operations: Operations, name: str, cdl: str, since: datetime | None = None) -> None:
        """Compile a rule, then define it or its next version."""
        with reporting():
            rule = compile_rule(cdl, name)
            if link := _link(operations):
                if not catalog.is_installed(link):
                    raise CepdbError("cepdb is not installed in this database. Call op.install_cepdb() first.")
                Rulebook(link).refuse_cycle(rule)
        for warning in rule.warnings:
            log.warning("%s: %s", name, warning)
        _call(operations, "define_rule", name=name, cdl=cdl, since=since)

    @classmethod
    def drop_rule(cls, operations: Operations, name: str) -> None:
        """Remove a rule. Its composite events stay."""
        _call(operations, "drop_rule", name=name)

    @classmethod
    def create_watch(
        cls,
        operations: Operations,
        source: str,
        type: str | None = None,
        on_change: Sequence[str] = ("insert",),
        time_column: str | None = None,
        geom_column: str | None = None,
        lon_column: str | None = None,
        lat_column: str | None = None,
        type_column: str | None = None,
        columns: Sequence[str] | None = None,
        condition: str | None = None,
    ) -> None:
        """Make an event of each row that changes in the table `source`."""
        _call(
            operations,
            "watch",
            source=source,
            type=type,
            on_change=on_change,
            time_column=time_column,
            geom_column=geom_column,
            lon_column=lon_column,
            lat_column=lat_column,
            type_column=type_column,
            columns=columns,
            condition=condition,
        )

    @classmethod
    def drop_watch(cls, operations: Operations, source: str, type: str | None = None) -> None:
        """Remove a table's watch of one type, or all of them."""
        _call(operations, "unwatch", source=source, type=type)

    @classmethod
    def create_zone(
        cls, operations: Operations, name: str, geom: BaseGeometry | str, attrs: Mapping[str, Any] | None = None
    ) -> None:
        """Define a zone from a Shapely geometry, WKT or EWKT."""
        _call(operations, "define_zone", name=name, geom=geom, attrs=attrs)

    @classmethod
    def drop_zone(cls, operations: Operations, name: str) -> None:
        """Remove a zone."""
        _call(operations, "drop_zone", name=name)

    @classmethod
    def create_zone_watch(
        cls,
        operations: Operations,
        source: str,
        name_column: str = "name",
        geom_column: str | None = None,
        key_column: str | None = None,
        radius_column: str | None = None,
        edges: str | None = None,
    ) -> None:
        """Keep a zone for each row of the table `source`."""
        columns = {"name_column": name_column, "geom_column": geom_column, "key_column": key_column}
        _call(operations, "watch_zones", source=source, **columns, radius_column=radius_column, edges=edges)

    @classmethod
    def drop_zone_watch(cls, operations: Operations, source: str) -> None:
        """Stop following a table of zones, and drop the zones that came from it."""
        _call(operations, "unwatch_zones", source=source)

    @classmethod
    def create_lookup_watch(cls, operations: Operations, name: str, source: str, key_column: str | None = None) -> None:
        """Follow the table `source`, so that `LOOKUP(name, key)` gives its row."""
        _call(operations, "watch_lookup", name=name, source=source, key_column=key_column)

    @classmethod
    def drop_lookup_watch(cls, operations: Operations, name: str) -> None:
        """Stop following a lookup's table."""
        _call(operations, "unwatch_lookup", name=name)

    @classmethod
    def create_action(
        cls, operations: Operations, name: str, kind: str, target: str, options: Mapping[str, Any] | None = None
    ) -> None:
        """Say what a rule's `TODO name` does."""
        _call(operations, "define_action", name=name, kind=kind, target=target, options=options)

    @classmethod
    def drop_action(cls, operations: Operations, name: str) -> None:
        """Remove an action's definition."""
        _call(operations, "drop_action", name=name)


def _link(operations: Operations) -> AlchemyLink | None:
    return None if operations.get_context().as_sql else AlchemyLink(operations.get_bind())


@reporting()
def _call(operations: Operations, routine: str, /, **arguments: object) -> None:
    _run(operations, api.call_text(routine, **arguments))


@reporting()
def _run(operations: Operations, statement: str) -> None:
    # `op.execute` would take ` :name` for a parameter, and offline it also doubles percent signs and replaces tabs.
    if link := _link(operations):
        link.send(statement)
    else:
        operations.get_context().impl.static_output(statement.strip().removesuffix(";") + ";")
