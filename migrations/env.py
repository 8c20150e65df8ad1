"""Lets Alembic's own commands, such as `current`, read cepdb's version table in the database at `sqlalchemy.url`.

They do not change it. `cepdb install` applies the revisions, as it must fill in PostGIS's schema and then apply sql/.
"""

from alembic import context
from alembic.util import CommandError
from sqlalchemy import create_engine, pool

REFUSAL = "cepdb's revisions are applied by `cepdb install`, and printed by `cepdb install --sql`"

if context.is_offline_mode():
    raise CommandError(REFUSAL)
with create_engine(
    context.config.get_main_option("sqlalchemy.url", ""), poolclass=pool.NullPool
).connect() as connection:
    context.configure(connection=connection, version_table_schema="cepdb")
    if "destination_rev" in context.get_context().opts:
        raise CommandError(REFUSAL)
    context.run_migrations()
