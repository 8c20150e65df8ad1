"""The `op.` operations. Each sends one statement that holds its own values, so online and offline run the same SQL."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from alembic.operations import Operations
from alembic.util import CommandError

from cepdb.cdl import CdlError, compile_rule
from cepdb.client import Client
from cepdb.errors import CepdbError
from cepdb.explaining.rulebook import Rulebook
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


class _Migration(Client):
    """A client whose calls become statements of a migration, so that operations have the arguments of its methods."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations
        self._online = None if operations.get_context().as_sql else AlchemyLink(operations.get_bind())

    def install(self) -> None:
        """Create the schema cepdb, or upgrade it to the installed package's version."""
        self._run(schema.script())
        if self._online and catalog.default_schema(self._online) == "cepdb":
            raise CepdbError(
                "the schema cepdb would come first on the search_path, as it does for a role named cepdb, and take "
                "this project's tables. Change it, for example with: ALTER ROLE cepdb SET search_path = public"
            )

    def uninstall(self) -> None:
        """Remove the schema cepdb, with all its data, and the triggers on watched tables."""
        self._run(schema.uninstall_script())

    def create_rule(self, name: str, cdl: str, since: datetime | None = None) -> None:
        """Compile a rule, then define it or its next version."""
        rule = compile_rule(cdl, name)
        if self._online:
            if not catalog.is_installed(self._online):
                raise CepdbError("cepdb is not installed in this database. Call op.install_cepdb() first.")
            Rulebook(self._online).refuse_cycle(rule)
        for warning in rule.warnings:
            log.warning("%s: %s", name, warning)
        self._define(name, cdl, since, rule)

    def _call(self, routine: str, /, **arguments: object) -> None:
        self._run(api.call_text(routine, **arguments))

    def _run(self, statement: str) -> None:
        # `op.execute` would take ` :name` for a parameter, and offline it also doubles `%` and replaces tabs.
        if self._online:
            self._online.send(statement)
        else:
            self._operations.get_context().impl.static_output(statement.strip().removesuffix(";") + ";")


def _register(name: str, method: Callable[..., None]) -> None:
    @functools.wraps(method)
    def operation(operations: Operations, /, *arguments: Any, **options: Any) -> None:
        with reporting():
            method(_Migration(operations), *arguments, **options)

    # This also defines `op.<name>`. `register_operation` would want each signature written out again.
    setattr(Operations, name, operation)


_DEFINITIONS: dict[str, tuple[Callable[..., None], Callable[..., None]]] = {
    "rule": (_Migration.create_rule, Client.drop_rule),
    "watch": (Client.watch, Client.unwatch),
    "zone": (Client.define_zone, Client.drop_zone),
    "zone_watch": (Client.watch_zones, Client.unwatch_zones),
    "lookup_watch": (Client.watch_lookup, Client.unwatch_lookup),
    "rule_view": (Client.create_view, Client.drop_view),  # Many projects have an `op.create_view` of their own.
    "action": (Client.define_action, Client.drop_action),
}

_register("install_cepdb", _Migration.install)
_register("uninstall_cepdb", _Migration.uninstall)
for _correction in (Client.withdraw, Client.amend, Client.recompute):
    _register(_correction.__name__, _correction)
for _kind, (_create, _drop) in _DEFINITIONS.items():
    # `create_` and `replace_` do the same. Their names tell a reader whether the downgrade drops or restores.
    _register(f"create_{_kind}", _create)
    _register(f"replace_{_kind}", _create)
    _register(f"drop_{_kind}", _drop)
