"""A block need not store the attribute that its events' types come from."""

from alembic import op

revision = "0017"
down_revision = "0016"

TABLES = """
ALTER TABLE cepdb._blocks ADD type_attribute text;  -- one that is not stored, because it is the same as `types`

DROP FUNCTION IF EXISTS
    cepdb._columns_are_plain(jsonb, jsonb),
    cepdb._store_block(text, text, text[], timestamptz[], float8[], float8[], @postgis@.geometry[], jsonb, text,
                       bigint[], integer);

UPDATE cepdb._watches SET spec = spec || '{"outdated": true}';
"""


def upgrade() -> None:
    op.execute(TABLES)
