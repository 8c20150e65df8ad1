-- Removing and changing stored events, wherever they are kept.
--
-- A block is edited by replacing it. Two transactions that did so at once would each miss the other's new block, so
-- they take turns. The sequencer moves lone events from the inbox to blocks: whoever may meet one keeps it out first.

CREATE OR REPLACE FUNCTION cepdb._lock_blocks() RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(1667592292, -5);

CREATE OR REPLACE FUNCTION cepdb._lock_sequencer() RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(1667592292, -3);

CREATE OR REPLACE FUNCTION cepdb._ids_of(first_id bigint, last_id bigint, ids bigint[]) RETURNS int8multirange
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN ids IS NULL THEN int8multirange(int8range(first_id, last_id, '[]')) ELSE cepdb._id_set(ids) END;

-- Takes some events out of their blocks, and returns the ids of those that were in one.
CREATE OR REPLACE FUNCTION cepdb._take_from_blocks(unwanted int8multirange) RETURNS int8multirange
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    block record;
    kept cepdb._event[];
    taken int8multirange[] := '{}';
BEGIN
    IF EXISTS (SELECT FROM cepdb._blocks_with(unwanted)) THEN
        PERFORM cepdb._lock_blocks();
        FOR block IN SELECT last_id, cepdb._ids_of(first_id, last_id, ids) AS ids FROM cepdb._blocks_with(unwanted) LOOP
            CONTINUE WHEN NOT block.ids && unwanted;
            taken := array_append(taken, block.ids * unwanted);
            kept := ARRAY(SELECT e FROM (SELECT block.ids - taken[cardinality(taken)] OFFSET 0) rest (ids),
                                        cepdb._block_events(rest.ids) e);
            DELETE FROM cepdb._blocks WHERE last_id = block.last_id;
            PERFORM cepdb._pack(kept);
        END LOOP;
    END IF;
    RETURN (SELECT coalesce(range_agg(ids), '{}') FROM unnest(taken) ids);
END $$;

-- Returns how many of them were stored.
CREATE OR REPLACE FUNCTION cepdb._remove_events(unwanted int8multirange) RETURNS bigint
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_nestloop = on SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    run int8range;
    removed bigint;
BEGIN
    IF EXISTS (SELECT FROM cepdb._sequencer WHERE keyed_until > 0) THEN
        DELETE FROM cepdb._row_keys WHERE ctid = ANY (ARRAY(
            SELECT k.ctid FROM cepdb._stored_events(unwanted) e,
                 LATERAL (SELECT ctid FROM cepdb._row_keys WHERE (row_key, event_id) = (e.row_key, e.id) OFFSET 0) k));
    END IF;
    DELETE FROM cepdb._inbox WHERE type IS NOT NULL AND ids[1] <@ unwanted;
    GET DIAGNOSTICS removed = ROW_COUNT;
    removed := removed + cepdb._count_ids(cepdb._take_from_blocks(unwanted));
    FOR run IN SELECT unnest(unwanted) LOOP
        WITH gone AS (DELETE FROM cepdb.events WHERE id >= lower(run) AND id < upper(run) RETURNING packed)
        SELECT removed + count(*) INTO removed FROM gone WHERE NOT packed;
    END LOOP;
    RETURN removed;
END $$;

-- Gives stored events another type, time, geometry, attributes and row key, which must be in their stored form. Batches
-- and matches are the caller's concern.
CREATE OR REPLACE FUNCTION cepdb._change_events(changed cepdb._event[]) RETURNS void
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET enable_nestloop = on AS $$
DECLARE
    wanted constant int8multirange := cepdb._id_set(ARRAY(SELECT id FROM unnest(changed)));
    taken int8multirange;
BEGIN
    INSERT INTO cepdb._row_keys SELECT row_key, id FROM unnest(changed)
    WHERE row_key IS NOT NULL AND EXISTS (SELECT FROM cepdb._sequencer WHERE keyed_until > 0) ON CONFLICT DO NOTHING;
    UPDATE cepdb._inbox i SET (type, first_at, last_at, geom, attrs, row_key) = (
        SELECT type, occurred_at, occurred_at, geom, attrs, row_key FROM unnest(changed) WHERE id = i.ids[1])
    WHERE type IS NOT NULL AND ids[1] <@ wanted;
    taken := cepdb._take_from_blocks(wanted);
    PERFORM cepdb._pack(ARRAY(SELECT c FROM unnest(changed) c WHERE c.id <@ taken)) WHERE taken <> '{}';
    UPDATE cepdb.events e SET (type, occurred_at, geom, attrs, row_key) = (c.type, c.occurred_at, c.geom, c.attrs, c.row_key)
    FROM unnest(changed) c WHERE e.id = c.id;
END $$;

-- Marks as late those of some events that sort before a time and an id, or are no later than `decided`. Returns how many.
CREATE OR REPLACE FUNCTION cepdb._mark_events_late(
    among int8multirange, latest timestamptz, highest_id bigint, decided timestamptz
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    until constant timestamptz := greatest(latest, decided);
    marked bigint := 0;
BEGIN
    IF EXISTS (SELECT FROM cepdb._blocks_with(among) WHERE first_at <= until) THEN
        PERFORM cepdb._lock_blocks();
        WITH found AS (
            SELECT block, range_agg(int8range(id, id + 1)) AS ids, count(*) AS events
            FROM cepdb._block_events(among, until => until)
            WHERE (occurred_at, id) < (latest, highest_id) OR occurred_at <= decided GROUP BY block
        ), noted AS (
            UPDATE cepdb._blocks b SET late = b.late + found.ids FROM found WHERE b.last_id = found.block)
        SELECT coalesce(sum(events), 0) INTO marked FROM found;
    END IF;
    WITH noted AS (
        UPDATE cepdb.events SET late = true WHERE ctid = ANY (ARRAY(
            SELECT e.ctid FROM unnest(among) run, LATERAL (
                SELECT ctid FROM cepdb.events WHERE id >= lower(run) AND id < upper(run)
                   AND ((occurred_at, id) < (latest, highest_id) OR occurred_at <= decided) OFFSET 0) e))
        RETURNING packed)
    SELECT marked + count(*) INTO marked FROM noted WHERE NOT packed;
    RETURN marked;
END $$;

-- Makes full blocks of small ones, once there are enough for one. Returns whether there may be more to do.
-- What it makes is never merged again, or a slow feed would have its events rewritten hundreds of times.
CREATE OR REPLACE FUNCTION cepdb._merge_blocks(most integer) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    small record;
    events cepdb._event[];
BEGIN
    IF NOT pg_try_advisory_xact_lock(1667592292, -5) THEN
        RETURN false;
    END IF;
    SELECT array_agg(last_id) AS last_ids, range_agg(cepdb._ids_of(first_id, last_id, ids)) AS ids, sum(size) AS size INTO small
    FROM (SELECT *, sum(size) OVER (ORDER BY last_id) AS so_far
          FROM (SELECT first_id, last_id, ids, size FROM cepdb._blocks WHERE awaits_merging
                ORDER BY last_id LIMIT most) next) counted
    WHERE so_far <= most;
    IF (small.size >= 1000) IS NOT TRUE THEN
        RETURN false;
    END IF;
    events := ARRAY(SELECT e FROM cepdb._block_events(small.ids) e);
    DELETE FROM cepdb._blocks WHERE last_id = ANY (small.last_ids);
    RETURN cepdb._pack(events, may_be_merged => false);
END $$;

-- TRUNCATE would look like an erasure, and with RESTART IDENTITY give new events the ids of those in blocks.
CREATE OR REPLACE FUNCTION cepdb._refuse_truncation() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM cepdb._blocks) OR EXISTS (SELECT FROM cepdb._lone_events) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'cepdb.events cannot be truncated: that would leave the events of packed watches behind',
            HINT = 'Remove events with cepdb.forget or the setting retention.';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER refuse_truncation BEFORE TRUNCATE ON cepdb.events EXECUTE FUNCTION cepdb._refuse_truncation();
