"""The reports of episodes, and one order for matches, revisions and retractions."""

from alembic import op

revision = "0006"
down_revision = "0005"

TABLES = """
-- `phase` is start, end, or landmark for a row whose memory is all the episodes that a key had open.
-- `position` is that of its last revision, or of its retraction. Positions are drawn with the ids.
ALTER TABLE cepdb._matches ADD phase text, ADD episode text, ADD revised_at timestamptz, ADD position bigint;
ALTER TABLE cepdb._retractions ADD phase text, ADD episode text, ADD revised_at timestamptz, ADD position bigint;
ALTER TABLE cepdb._match_ids ADD others bigint NOT NULL DEFAULT 0;  -- how many of the numbers went to no match

UPDATE cepdb._retractions r SET position = (SELECT last FROM cepdb._match_ids) + n
FROM (SELECT id, row_number() OVER (ORDER BY retracted_at, id) AS n FROM cepdb._retractions) numbered
WHERE numbered.id = r.id;
UPDATE cepdb._match_ids SET (last, others) = (SELECT last + count(*), count(*) FROM cepdb._retractions);

CREATE INDEX matches_landmarks ON cepdb._matches (version_id, left(key, 200), ended_at) WHERE phase = 'landmark';
CREATE INDEX matches_position ON cepdb._matches (position) WHERE position IS NOT NULL;
CREATE INDEX retractions_position ON cepdb._retractions (position);

ALTER TABLE cepdb._calls ADD phase text, ADD episode text;
CREATE INDEX calls_episode ON cepdb._calls (episode) WHERE episode IS NOT NULL;

-- The late events that could not be repaired, because retention had removed their past.
CREATE TABLE cepdb._passed_over (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    events bigint NOT NULL
);
"""


def upgrade() -> None:
    op.execute(TABLES)
