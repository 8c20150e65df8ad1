"""Events that wait for their time, what is set aside, zones that come back, and what webhooks need."""

from alembic import op

revision = "0005"
down_revision = "0004"

TABLES = """
-- Inbox rows dated in the future. Each round reads the whole inbox, but of these only the first.
CREATE TABLE cepdb._waiting (
    LIKE cepdb._inbox INCLUDING DEFAULTS INCLUDING STORAGE,
    rewound boolean NOT NULL DEFAULT false  -- it waits for the clock itself, whatever the wall clock says
);
CREATE INDEX waiting_due ON cepdb._waiting (rewound, first_at);

-- Calls of rewind() that the sequencer has yet to carry out.
CREATE TABLE cepdb._rewinds (
    until timestamptz,
    made_at timestamptz NOT NULL DEFAULT statement_timestamp()
);

ALTER TABLE cepdb._sequencer ADD set_to timestamptz;    -- the latest time that the first event or advance() chose
ALTER TABLE cepdb._advances ADD made_at timestamptz NOT NULL DEFAULT statement_timestamp();
ALTER TABLE cepdb._marks ADD made_at timestamptz NOT NULL DEFAULT statement_timestamp();
ALTER TABLE cepdb._shards ADD fault text;               -- what stopped its worker, until one gets past it

-- For rows that gave no event at all: the watch that missed them, and why.
ALTER TABLE cepdb._bad_row_counts ADD watch integer, ADD error text;

-- On the last version of a zone whose row is gone: the transaction that removed it.
ALTER TABLE cepdb._zone_versions ADD vacated_by bigint;
CREATE INDEX zone_versions_vacant_key ON cepdb._zone_versions (watch, key) WHERE vacated_by IS NOT NULL;
CREATE INDEX zone_versions_vacant_shape ON cepdb._zone_versions (@postgis@.geometry_hash(geom))
WHERE vacated_by IS NOT NULL;

ALTER TABLE cepdb._actions ADD held_until timestamptz;  -- by a webhook's receiver: infinity if it is gone

-- Earlier calls have none, and keep the id that a receiver may have seen.
ALTER TABLE cepdb._calls ADD webhook_id uuid;
ALTER TABLE cepdb._calls ALTER webhook_id SET DEFAULT gen_random_uuid();

-- What a worker could not get past. Retrying is a replay of the rules concerned, from `at` on.
CREATE TABLE cepdb._set_aside (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('event', 'match', 'rule')),
    version_id integer,     -- for an event, the version that failed on it, if that is known
    event_ids bigint[] NOT NULL DEFAULT '{}',
    at timestamptz NOT NULL,
    batch bigint,           -- the one that an event was taken from, or the first that a rule may have missed
    subject text,           -- a match, as JSON
    error text,             -- null for a rule that was left behind because it was paused or dropped
    set_aside_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    retried bigint          -- the mark from which on it is tried again
);
CREATE UNIQUE INDEX set_aside_matches ON cepdb._set_aside (version_id, at, md5(subject)) WHERE kind = 'match';
INSERT INTO cepdb._set_aside (kind, version_id, at, error)
SELECT 'rule', id, '0001-01-01 00:00Z', error FROM cepdb._rule_versions WHERE status = 'stopped';

-- Retractions and revisions that wait for a user's transaction to let go of the match. The former have no attrs.
CREATE TABLE cepdb._corrections (
    id bigint PRIMARY KEY,
    started bigint,
    geom bytea,
    attrs jsonb
);

CREATE INDEX matches_attrs ON cepdb._matches USING gin (attrs jsonb_path_ops) WHERE listed;

-- Functions whose arguments change, or that are no longer needed.
DROP FUNCTION IF EXISTS
    cepdb.watch_zones(regclass, text, text, text),
    cepdb._count_bad_rows(bigint),
    cepdb._finish_call(bigint, integer, text),
    cepdb._mend_events(bigint[]),
    cepdb._to_time(text),
    cepdb._time_sql(jsonb),
    cepdb._passes(text, anyelement),
    cepdb._careful_condition_sql(jsonb, regclass, text),
    cepdb._events_sql(jsonb, regclass, text, text, text, text, boolean),
    cepdb._parse_condition(regclass, text, text),
    cepdb._create_trigger(regclass, jsonb, text, text, text),
    cepdb._create_triggers(regclass, jsonb, text[]),
    cepdb._own_rows(regclass),
    cepdb._store_missing_rows();
"""


def upgrade() -> None:
    op.execute(TABLES)
