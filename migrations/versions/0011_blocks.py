"""Packed watches: events in blocks of columns."""

from alembic import op

revision = "0011"
down_revision = "0010"

TABLES = """
-- Events that have the same op and the same attribute names. Each array, of JSON too, has an element for each event.
CREATE TABLE cepdb._blocks (
    first_id bigint NOT NULL,
    last_id bigint NOT NULL,
    first_at timestamptz NOT NULL,
    last_at timestamptz NOT NULL,
    size integer NOT NULL,
    seed integer,                       -- if it is given, each row key is the hash of the event's time
    backfilled boolean NOT NULL DEFAULT false,
    awaits_merging boolean NOT NULL,
    op text,
    type text,                          -- null if they differ
    time_attribute text,                -- one that is not stored, because it spells the event's time in UTC
    late int8multirange NOT NULL DEFAULT '{}',
    ids bigint[],                       -- ascending; null if they are consecutive
    times timestamptz[] NOT NULL,
    xs float8[],                        -- NaN where an event has no point; null if none has
    ys float8[],
    row_keys bigint[],
    types jsonb,
    shapes jsonb,                       -- the geometries that are not points, as hexadecimal EWKB; null if none is
    attrs jsonb NOT NULL,               -- {"speed": [12, 9], "van": ["a", "b"]}
    PRIMARY KEY (last_id, first_id)
);
CREATE INDEX blocks_awaiting_merging ON cepdb._blocks (last_id) WHERE awaits_merging;

-- A packed watch's lone event is its own inbox row, until the sequencer puts it in a block.
ALTER TABLE cepdb._inbox
    ADD type text, ADD geom @postgis@.geometry, ADD attrs jsonb, ADD op text, ADD row_key bigint;

-- The default, pglz, would make capture several times as costly.
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{ids,times,xs,ys,row_keys,types,shapes,attrs}'::text[] LOOP
        EXECUTE format('ALTER TABLE cepdb._blocks ALTER %I SET COMPRESSION lz4', name);
    END LOOP;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END $$;

-- Such a row is the copy of an event in a block, made because a match lists it.
ALTER TABLE cepdb.events ADD packed boolean NOT NULL DEFAULT false;

-- An event, wherever it is kept.
CREATE TYPE cepdb._event AS (
    id bigint, occurred_at timestamptz, late boolean, backfilled boolean, type text, geom @postgis@.geometry,
    attrs jsonb, op text, dedup_key text, row_key bigint,
    block bigint,   -- the last id of the block that it is in
    sought jsonb    -- the attribute that its reader asked for
);

DROP FUNCTION IF EXISTS
    cepdb.watch(regclass, text, text[], text, text, text, text, text, text[], text),
    cepdb._mark_late(cepdb._sequencer);
"""


def upgrade() -> None:
    op.execute(TABLES)
