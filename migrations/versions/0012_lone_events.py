"""New triggers for every watch: a packed one stores a lone row in one statement, and passes types as an array."""

from alembic import op

revision = "0012"
down_revision = "0011"

TABLES = """
-- The installer ends by giving these watches today's triggers.
UPDATE cepdb._watches SET spec = spec || '{"outdated": true}';

DROP FUNCTION IF EXISTS
    cepdb._batches_after(bigint, integer),
    cepdb._store_block(text, text, jsonb, timestamptz[], float8[], float8[], @postgis@.geometry[], jsonb, text,
                       bigint[], integer);
"""


def upgrade() -> None:
    op.execute(TABLES)
