"""Settings, events, and the log that orders them."""

from alembic import op

revision = "0001"
down_revision = None

TABLES = """
CREATE TABLE cepdb._settings (
    name text PRIMARY KEY,
    value text NOT NULL
);

CREATE TABLE cepdb.events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    occurred_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    late boolean NOT NULL DEFAULT false,
    backfilled boolean NOT NULL DEFAULT false,
    type text NOT NULL,
    geom @postgis@.geometry,
    attrs jsonb NOT NULL DEFAULT '{}',
    op text,
    dedup_key text
);
CREATE UNIQUE INDEX events_dedup_key ON cepdb.events (dedup_key) WHERE dedup_key IS NOT NULL;
CREATE INDEX events_occurred_at ON cepdb.events USING brin (occurred_at);

-- A row for each statement that stored events. An index here makes polling slow while any snapshot is held.
CREATE TABLE cepdb._inbox (
    first_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    ids bigint[] NOT NULL,  -- ascending
    queued_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
ALTER TABLE cepdb._inbox ALTER ids SET STORAGE EXTERNAL;

-- The log. Shards read it in order of n, and replay reads it by time.
CREATE TABLE cepdb._batches (
    n bigint PRIMARY KEY,
    first_at timestamptz,
    last_at timestamptz,
    size integer NOT NULL DEFAULT 0,
    ids int8multirange NOT NULL DEFAULT '{}',
    clock timestamptz,      -- on the last batch of a round: deadlines up to here are decided after it
    earliest timestamptz,   -- the time of the earliest event in the log so far
    rules_change boolean NOT NULL DEFAULT false,    -- before this batch
    zones_change boolean NOT NULL DEFAULT false,
    made_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX batches_last_at ON cepdb._batches (last_at);

CREATE TABLE cepdb._sequencer (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    n bigint NOT NULL DEFAULT 0,
    highest_id bigint NOT NULL DEFAULT 0,
    earliest timestamptz,
    latest timestamptz,
    clock timestamptz,
    late_events bigint NOT NULL DEFAULT 0,
    pruned_until timestamptz    -- retention has removed events up to this time
);

-- Calls of advance(). Rows, so that callers never wait for each other or for the sequencer.
CREATE TABLE cepdb._advances (
    until timestamptz NOT NULL
);

-- Where a definition falls in the stream: events with an id above `event_id`, from batch `batch` on, come after it.
CREATE TABLE cepdb._marks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    subject text NOT NULL CHECK (subject IN ('zone', 'rule', 'retirement')),
    event_id bigint NOT NULL,
    clock timestamptz,
    batch bigint,       -- null until the sequencer sees the mark; 0 if the id alone decides
    sealed bigint,      -- the first batch made after the sequencer saw it
    settled bigint      -- of a retirement: the first batch that the retired version does not see
);
CREATE INDEX marks_sealed ON cepdb._marks (sealed);
CREATE INDEX marks_open ON cepdb._marks (id) WHERE sealed IS NULL OR (subject = 'retirement' AND settled IS NULL);

-- Every shape that a zone has had. `zone_id` stays the same when a zone is reshaped.
CREATE SEQUENCE cepdb._zone_ids;
CREATE TABLE cepdb._zone_versions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    zone_id bigint NOT NULL,
    name text NOT NULL,
    geom @postgis@.geometry NOT NULL,
    attrs jsonb NOT NULL DEFAULT '{}',
    created bigint NOT NULL REFERENCES cepdb._marks,
    retired bigint REFERENCES cepdb._marks
);
CREATE INDEX zone_versions_created ON cepdb._zone_versions (created);
CREATE INDEX zone_versions_retired ON cepdb._zone_versions (retired) WHERE retired IS NOT NULL;
"""


def upgrade() -> None:
    op.execute(TABLES)
