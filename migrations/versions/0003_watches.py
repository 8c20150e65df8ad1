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
"""


def upgrade() -> None:
    op.execute(TABLES)
