"""cepdb's own Alembic revisions, rendered as SQL."""

import io
from collections.abc import Iterator
from typing import Any

from alembic.ddl.postgresql import PostgresqlImpl
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory
from sqlalchemy import Executable

from cepdb.store.install import sources


class _Verbatim(PostgresqlImpl):
    """Writes a string as it is. Alembic would take ` :name` for a parameter and write NULL in its place."""

    def execute(self, sql: Executable | str, execution_options: dict[str, Any] | None = None) -> None:
        if isinstance(sql, str):
            self.static_output(sql.strip().removesuffix(";") + ";")
        else:
            super().execute(sql, execution_options)


def upgrades() -> Iterator[tuple[str, str]]:
    """Each revision's id and the SQL of its upgrade, oldest first."""
    context = MigrationContext.configure(dialect_name="postgresql", dialect_opts={"paramstyle": "named"})
    for revision in reversed(list(ScriptDirectory(sources.MIGRATIONS).walk_revisions())):
        output = io.StringIO()
        context.impl = _Verbatim(context.dialect, None, True, False, output, {"literal_binds": True})
        # The module is our own copy. The global `alembic.op` may belong to a user's migration that is calling us.
        vars(revision.module)["op"] = Operations(context)
        revision.module.upgrade()
        yield revision.revision, output.getvalue()
