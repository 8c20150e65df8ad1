"""The types and attributes that events have had, against which rules are checked."""

from alembic import op

revision = "0008"
down_revision = "0007"

TABLES = """
-- A type, with no attribute, or one of its attributes.
CREATE TYPE cepdb._sighting AS (type text, attribute text, has_value boolean);

CREATE TABLE cepdb._survey (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    batch bigint NOT NULL,          -- the log is surveyed up to here
    seen cepdb._sighting[] NOT NULL,
    skimmed text[] NOT NULL DEFAULT '{}'  -- the types of which only samples were read, as canonical names
);
"""


def upgrade() -> None:
    op.execute(TABLES)
