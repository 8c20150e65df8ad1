"""Reference data through time."""

from alembic import op

revision = "0007"
down_revision = "0006"

TABLES = """
CREATE TABLE cepdb._lookups (
    name text PRIMARY KEY,
    key_column text NOT NULL,
    columns text[] NOT NULL
);

-- Every row that a key has had, in order of id. No foreign keys, which would double the time of a load.
CREATE TABLE cepdb._lookup_rows (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created bigint,     -- a mark, or null for a spare: a row whose key another has
    retired bigint,
    vacated_by bigint,  -- the transaction that deleted it, unless a row took its place
    lookup text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,  -- JSON
    attrs jsonb NOT NULL,
    shapes jsonb NOT NULL           -- its geometry columns, as hexadecimal EWKB
);
CREATE UNIQUE INDEX lookup_rows_key ON cepdb._lookup_rows (lookup, key) WHERE created IS NOT NULL AND retired IS NULL;
CREATE INDEX lookup_rows_spare ON cepdb._lookup_rows (lookup, key) WHERE created IS NULL;
CREATE INDEX lookup_rows_vacant ON cepdb._lookup_rows (vacated_by, lookup, key) WHERE vacated_by IS NOT NULL;
CREATE INDEX lookup_rows_created ON cepdb._lookup_rows (created);
CREATE INDEX lookup_rows_retired ON cepdb._lookup_rows (retired) WHERE retired IS NOT NULL;

CREATE TYPE cepdb._lookup_row AS (key text COLLATE "C", attrs jsonb, shapes jsonb);

DROP FUNCTION IF EXISTS cepdb._create_zone_door(integer, regrole);
"""


def upgrade() -> None:
    op.execute(TABLES)
