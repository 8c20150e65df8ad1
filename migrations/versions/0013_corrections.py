"""Corrections of events, alarms that keep their identity, the causes of retractions and revisions, and reminders."""

from alembic import op

revision = "0013"
down_revision = "0012"

TABLES = """
-- Corrections that have been asked for and not yet made. A NULL part of the event stays as it is.
CREATE TABLE cepdb._edits (
    n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    xact xid8 NOT NULL DEFAULT pg_current_xact_id(),
    queued_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    after_id bigint NOT NULL,                   -- the last event id that was drawn before it
    event_id bigint,                            -- if it names its event. Otherwise it comes of a watched row:
    old_key bigint,
    old_at timestamptz,
    had_event boolean NOT NULL DEFAULT true,    -- whether the row met the watch's condition
    is_nested boolean NOT NULL DEFAULT false,   -- whether another trigger changed it, perhaps before it was captured
    keeps_time boolean NOT NULL DEFAULT false,  -- whether the watch has no time column
    horizon timestamptz NOT NULL DEFAULT '-infinity',
    is_withdrawal boolean NOT NULL,
    type text,
    occurred_at timestamptz,
    geom @postgis@.geometry,                    -- an empty one clears it
    attrs jsonb,
    row_key bigint
);
CREATE INDEX edits_event ON cepdb._edits (event_id) WHERE event_id IS NOT NULL;

-- Each event as it was before a correction.
CREATE TABLE cepdb._corrected (
    n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id bigint NOT NULL,
    batch bigint NOT NULL,                      -- the one that tells the shards, or 0 if none had read the event
    corrected_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    occurred_at timestamptz NOT NULL,
    is_withdrawn boolean NOT NULL,
    type text NOT NULL,
    geom @postgis@.geometry,
    attrs jsonb NOT NULL,
    op text,
    row_key bigint                              -- of a row that stays in its table, though its event was withdrawn
);
CREATE INDEX corrected_batch ON cepdb._corrected (batch);
CREATE INDEX corrected_event ON cepdb._corrected (id);

-- The events of watched rows by their keys, for the batches up to keyed_until.
CREATE TABLE cepdb._row_keys (row_key bigint, event_id bigint, PRIMARY KEY (row_key, event_id));
ALTER TABLE cepdb._sequencer ADD keyed_until bigint NOT NULL DEFAULT 0;

ALTER TABLE cepdb._inbox ADD xact xid8;
ALTER TABLE cepdb._inbox ALTER xact SET DEFAULT pg_current_xact_id();

ALTER TABLE cepdb._passed_over
    ALTER events SET DEFAULT 0,
    ADD corrections bigint NOT NULL DEFAULT 0,
    ADD without_event bigint NOT NULL DEFAULT 0,
    ADD last_at timestamptz,                    -- when a correction was last passed over, and why
    ADD reason text;

ALTER TABLE cepdb._rule_versions ADD recomputes boolean NOT NULL DEFAULT false;

ALTER TABLE cepdb._matches
    ADD alarm text,                             -- what repair knows it by, as cepdb/engine/model/alarms.py spells it
    ADD found_as text,                          -- the engine's name for its episode, if `episode` is an inherited one
    ADD revision_cause text,                    -- that of its last revision
    ADD revision_event_ids bigint[];            -- the events that are that cause
CREATE INDEX matches_episode ON cepdb._matches (episode) WHERE episode IS NOT NULL;
CREATE INDEX matches_found_as ON cepdb._matches (found_as) WHERE found_as IS NOT NULL;

ALTER TABLE cepdb._retractions ADD cause text, ADD cause_event_ids bigint[] NOT NULL DEFAULT '{}';

-- The changes that wait for a user's transaction to let go of a match. One with no revision is a retraction.
CREATE TABLE cepdb._held_changes (id bigint PRIMARY KEY, revision jsonb, cause text, cause_event_ids bigint[]);
INSERT INTO cepdb._held_changes
SELECT id, CASE WHEN c.attrs IS NOT NULL THEN jsonb_build_array(
           version_id, c.started, (extract(epoch FROM ended_at) * 1000000)::bigint, follows_start,
           encode(c.geom, 'base64'), c.attrs, event_ids::text, parts, key, phase, episode, NULL, NULL, '[]'::jsonb) END
FROM cepdb._corrections c JOIN cepdb._matches USING (id);
-- A user's view may stand on `warnings`, which reads the old table and so keeps it from being dropped.
DO $$
BEGIN
    IF to_regclass('cepdb.warnings') IS NOT NULL THEN
        CREATE OR REPLACE VIEW cepdb.warnings (kind, subject, message)
        AS SELECT ''::text, ''::text, ''::text WHERE false;
    END IF;
END $$;
DROP TABLE cepdb._corrections;

ALTER TABLE cepdb._actions
    ADD unless_acknowledged boolean NOT NULL DEFAULT false,
    ADD repeat interval,
    DROP CONSTRAINT _actions_kind_check,
    ADD CONSTRAINT _actions_kind_check CHECK (kind IN ('sql', 'notify', 'webhook', 'python', 'apprise'));
ALTER TABLE cepdb._calls
    ADD reminder integer NOT NULL DEFAULT 0,    -- how many times it has been made before
    ADD awaits_batch bigint;                    -- the save that will show whether its episode is still open

DROP VIEW IF EXISTS cepdb._withdrawn;
DROP FUNCTION IF EXISTS
    cepdb.watch(regclass, text, text[], text, text, text, text, text, text[], text, boolean),
    cepdb._batches_after(bigint, integer, integer),
    cepdb._add_matches(jsonb, bigint[], jsonb),
    cepdb._retract(bigint[]),
    cepdb._revise(bigint[], bigint[], bytea[], jsonb[]),
    cepdb._retry_corrections();
"""


def upgrade() -> None:
    op.execute(TABLES)
