"""What shows that a watched table was changed behind its triggers, and the columns that rules read and return."""

from alembic import op

revision = "0014"
down_revision = "0013"

TABLES = """
-- The installer ends by giving these watches today's triggers.
UPDATE cepdb._watches SET spec = spec || '{"outdated": true}';
ALTER TABLE cepdb._watches ADD stamps jsonb;    -- the catalog's rows for its table, when it was last known to be whole

ALTER TABLE cepdb._rule_versions
    ADD lookup_columns jsonb,                   -- for each lookup, the columns that it reads, in lower case
    ADD attributes jsonb;                       -- those of its matches, as cepdb/net/results.py describes them

ALTER TABLE cepdb._lookups ADD copied text[];   -- the columns that are stored, in lower case. NULL for all.

-- The forms of rows that a trigger changed again before the write that made them was captured.
CREATE TABLE cepdb._early_forms (
    subject text NOT NULL,
    digest bytea NOT NULL,
    depth integer NOT NULL,
    xact xid8 NOT NULL DEFAULT pg_current_xact_id()
);
CREATE INDEX early_forms_digest ON cepdb._early_forms (subject, digest);

CREATE TYPE cepdb._zone_form AS (name text, geom @postgis@.geometry, attrs jsonb);
ALTER TYPE cepdb._zone_change ADD ATTRIBUTE former cepdb._zone_form;

DROP FUNCTION IF EXISTS
    cepdb._claim_table(regclass),
    cepdb._lookup_capture_sql(jsonb, regclass, text, text),
    cepdb._lookup_filling_sql(jsonb, text),
    cepdb.watch_lookup(text, regclass, text);
"""


def upgrade() -> None:
    op.execute(TABLES)
