"""New triggers for every watch, and a sequencer that holds no array of the backlog."""

from alembic import op

revision = "0010"
down_revision = "0009"

TABLES = """
-- The installer ends by giving these watches today's triggers.
UPDATE cepdb._watches SET spec = spec || '{"outdated": true}';

DROP TRIGGER IF EXISTS space_changed ON cepdb._settings;
DROP FUNCTION IF EXISTS
    cepdb._count_ids(int8multirange),
    cepdb._create_door(integer, regrole),
    cepdb._fail_local_call(bigint, integer, text),
    cepdb._need_no_sorting(cepdb._inbox[], timestamptz, integer),
    cepdb._pieces(cepdb._inbox[], timestamptz, integer),
    cepdb._space_changed(),
    cepdb._try_event(integer, text, anyelement, anyelement);
"""


def upgrade() -> None:
    op.execute(TABLES)
