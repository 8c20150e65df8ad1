"""What the engine has counted for each version of a rule: its events, the verdicts of its tests, and its matches."""

from alembic import op

revision = "0015"
down_revision = "0014"

TABLES = """
CREATE TABLE cepdb._counts (
    version_id integer REFERENCES cepdb._rule_versions ON DELETE CASCADE,
    id text,
    kind text NOT NULL,
    what text NOT NULL,
    passed bigint NOT NULL,
    refused bigint NOT NULL,
    nulls bigint NOT NULL,
    PRIMARY KEY (version_id, kind, id)
) WITH (fillfactor = 50);

-- The installer ends by giving these watches today's triggers, which store an interval as seconds.
UPDATE cepdb._watches SET spec = spec || '{"outdated": true}';
"""


def upgrade() -> None:
    op.execute(TABLES)
