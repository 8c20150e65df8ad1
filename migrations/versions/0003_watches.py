"""Watched tables, where zones come from, bad rows, and who has access."""

from alembic import op

revision = "0003"
down_revision = "0002"

TABLES = """
-- The statement that stores a NULL here also replaces it, in the trigger on events.
ALTER TABLE cepdb.events ALTER occurred_at DROP NOT NULL, ALTER attrs DROP NOT NULL;

-- Summed when read, so that writers never wait for a shared counter.
CREATE TABLE cepdb._bad_row_counts (
    n bigint NOT NULL
);

ALTER TABLE cepdb._zone_versions
    ADD watch integer NOT NULL DEFAULT 0,   -- the watch that made it, or 0 for define_zone
    ADD key text;                           -- its row's key, or its name
CREATE UNIQUE INDEX zone_versions_key ON cepdb._zone_versions (watch, key) WHERE retired IS NULL;
CREATE TYPE cepdb._zone_change AS (
    old_key text, key text, name text, geom @postgis@.geometry, attrs jsonb, deleted boolean
);

-- A watch's table is not stored: a regclass would dangle when the table is dropped.
CREATE SEQUENCE cepdb._watch_ids AS integer;
CREATE TABLE cepdb._watches (
    id integer PRIMARY KEY,
    spec jsonb NOT NULL     -- its arguments, and the table's columns at the time
);

-- A hash of the watch and the row that an event came from, by which backfill knows what is already stored.
ALTER TABLE cepdb.events ADD row_key bigint;

CREATE TABLE cepdb._grants (
    role text NOT NULL,
    level text NOT NULL CHECK (level IN ('read', 'emit', 'admin')),
    PRIMARY KEY (role, level)
);
"""


def upgrade() -> None:
    op.execute(TABLES)
