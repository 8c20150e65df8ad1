-- Correcting stored events. 24_row_changes.sql finds those of a watched table's rows.
--
--   withdraw, amend  -+                          +-> the event is changed or removed
--   a watch's trigger +-> _edits --> sequencer --+-> _corrected has it as it was --> the shards repair both its forms
--
-- A writer only adds to _edits. Changing the event there and then would need the sequencer's lock, since batches know
-- their events' times, and an open transaction would stop all detection.

CREATE OR REPLACE VIEW cepdb._untyped_corrections AS
SELECT id AS event_id, CASE WHEN is_withdrawn THEN 'withdrawn' ELSE 'amended' END AS change, corrected_at, type,
       occurred_at, geom, attrs
FROM cepdb._corrected;
SELECT cepdb._publish('corrections');
COMMENT ON VIEW cepdb.corrections IS 'Each event that was amended or withdrawn, as it was before.';

-- Counts corrections that changed no result for a `reason`, and those whose rows have no event.
CREATE OR REPLACE FUNCTION cepdb._count_unmade(
    corrections bigint, without_event bigint DEFAULT 0, reason text DEFAULT 'retention had removed their history'
) RETURNS void LANGUAGE sql AS $$
    INSERT INTO cepdb._passed_over AS so_far (corrections, without_event, last_at, reason)
    SELECT $1, $2, CASE WHEN $1 > 0 THEN clock_timestamp() END, CASE WHEN $1 > 0 THEN $3 END WHERE $1 + $2 > 0
    ON CONFLICT (single) DO UPDATE SET (corrections, without_event, last_at, reason) = (
        so_far.corrections + $1, so_far.without_event + $2, coalesce(excluded.last_at, so_far.last_at),
        coalesce(excluded.reason, so_far.reason))
$$;

-- The batches, and with no `n` the events that are not in one yet.
CREATE OR REPLACE VIEW cepdb._runs_of_ids AS
SELECT n, first_at, last_at, ids, NULL::xid8 AS xact FROM cepdb._batches
UNION ALL SELECT NULL, first_at, last_at, cepdb._id_ranges(ids), xact FROM cepdb._inbox
UNION ALL SELECT NULL, first_at, last_at, cepdb._id_ranges(ids), NULL FROM cepdb._waiting;

-- Takes some events out of the inbox, and from among those that wait. Returns the ids of those that were there.
CREATE OR REPLACE FUNCTION cepdb._unqueue(leaving int8multirange) RETURNS int8multirange
LANGUAGE sql AS $$
    WITH due AS (
        DELETE FROM cepdb._inbox WHERE type IS NULL AND cepdb._id_ranges(ids) && leaving
        RETURNING cepdb._id_ranges(ids) AS ids, queued_at, xact, NULL::boolean AS rewound
    ), waiting AS (
        DELETE FROM cepdb._waiting WHERE cepdb._id_ranges(ids) && leaving
        RETURNING cepdb._id_ranges(ids) AS ids, queued_at, NULL::xid8, rewound
    ), rest AS MATERIALIZED (
        SELECT kept.*, queued_at, xact, rewound FROM (TABLE due UNION ALL TABLE waiting) taken, LATERAL (
            SELECT min(occurred_at), max(occurred_at), array_agg(id ORDER BY id) FROM cepdb._times_of(taken.ids - leaving)
            HAVING count(*) > 0) kept (first_at, last_at, ids)
    ), due_again AS (
        INSERT INTO cepdb._inbox (first_at, last_at, ids, queued_at, xact)
        SELECT first_at, last_at, ids, queued_at, xact FROM rest WHERE rewound IS NULL
    ), waiting_again AS (
        INSERT INTO cepdb._waiting SELECT first_at, last_at, ids, queued_at, rewound FROM rest WHERE rewound IS NOT NULL)
    SELECT coalesce(range_agg(ids), '{}') * leaving FROM (TABLE due UNION ALL TABLE waiting) taken
$$;

-- The same for the batches. `times` are those that the events had.
CREATE OR REPLACE FUNCTION cepdb._unbatch(leaving int8multirange, times tstzmultirange) RETURNS int8multirange
LANGUAGE plpgsql AS $$
DECLARE
    batch record;
    taken int8multirange := '{}';
BEGIN
    FOR batch IN SELECT n, ids * leaving AS ids, first_at <@ times OR last_at <@ times AS may_narrow FROM cepdb._batches
                 WHERE last_at >= lower(times) AND first_at <= upper(times) AND ids && leaving
    LOOP
        UPDATE cepdb._batches SET ids = ids - batch.ids, size = size - cepdb._count_ids(batch.ids) WHERE n = batch.n;
        UPDATE cepdb._batches b
        SET (first_at, last_at) = (SELECT min(occurred_at), max(occurred_at) FROM cepdb._times_of(b.ids))
        WHERE n = batch.n AND batch.may_narrow;
        taken := taken + batch.ids;
    END LOOP;
    -- A silence without PER is counted from the earliest event.
    UPDATE cepdb._sequencer SET earliest = (SELECT min(first_at) FROM cepdb._batches)
    WHERE earliest <@ times AND pruned_until IS NULL;
    RETURN taken;
END $$;

-- Gives stored events their new forms. One with no type is withdrawn.
--
-- One whose time changes leaves its batch and is queued again, so that it is sorted, or waits, like any new event.
CREATE OR REPLACE FUNCTION cepdb._correct_events(corrected cepdb._event[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    amended constant cepdb._event[] := ARRAY(SELECT c FROM unnest(corrected) c WHERE type IS NOT NULL);
    withdrawn constant int8multirange := cepdb._id_set(ARRAY(SELECT id FROM unnest(corrected) WHERE type IS NULL));
    every constant int8multirange := withdrawn + cepdb._id_set(ARRAY(SELECT id FROM unnest(amended)));
    unread constant int8multirange := (SELECT coalesce(range_agg(ids), '{}') FROM cepdb._runs_of_ids WHERE n IS NULL);
    leaving int8multirange;
    times tstzmultirange;
    moved int8multirange;
BEGIN
    PERFORM pg_advisory_xact_lock(1667592292, -85);  -- Housekeeping rewrites batches too.
    PERFORM FROM cepdb._match_ids WHERE EXISTS (SELECT FROM cepdb._blocks_with(every)) FOR UPDATE;  -- See _list_events.
    WITH compared AS MATERIALIZED (
        SELECT e.id, e.occurred_at, c.type IS NULL AS is_withdrawn, e.type, e.geom, e.attrs, e.op,
               CASE WHEN c.type IS NULL THEN c.row_key END AS row_key, c.occurred_at <> e.occurred_at AS moves
        FROM cepdb._stored_events(every) e JOIN unnest(corrected) c USING (id)
        WHERE (e.type, e.occurred_at, e.geom::bytea, e.attrs) IS DISTINCT FROM (c.type, c.occurred_at, c.geom::bytea, c.attrs)
    ), recorded AS (
        INSERT INTO cepdb._corrected (id, batch, occurred_at, is_withdrawn, type, geom, attrs, op, row_key)
        SELECT id, CASE WHEN id <@ unread THEN 0 ELSE coalesce((SELECT n FROM cepdb._sequencer), 0) + 1 END, occurred_at,
               is_withdrawn, type, geom, attrs, op, row_key
        FROM compared ORDER BY id)
    SELECT range_agg(int8range(id, id + 1)), range_agg(tstzrange(occurred_at, occurred_at, '[]')) INTO leaving, times
    FROM compared WHERE is_withdrawn OR moves;

    PERFORM cepdb._remove_events(withdrawn);
    PERFORM cepdb._change_events(amended);
    IF leaving IS NOT NULL THEN
        DELETE FROM cepdb._set_aside WHERE kind = 'event' AND event_ids[1] <@ withdrawn;
        moved := cepdb._unqueue(leaving) + cepdb._unbatch(leaving, times) - withdrawn;
        PERFORM cepdb._queue(min(occurred_at), max(occurred_at), array_agg(id ORDER BY id))
        FROM cepdb._times_of(moved) GROUP BY cepdb._slice(id);
    END IF;
END $$;

-- Makes the next few corrections, or only those that name their events. The caller holds the sequencer's lock.
-- Returns whether there were any. It gives way to a backfill, and to a transaction that holds one of the events. It then
-- returns NULL, and a later round tries again.
CREATE OR REPLACE FUNCTION cepdb._apply_edits(named_only boolean) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '500ms' SET jit = off SET work_mem = '64MB' SET plan_cache_mode = force_generic_plan
SET enable_seqscan = on SET enable_nestloop = off AS $$
DECLARE
    edits cepdb._edits[];
    corrected cepdb._event[];
    one cepdb._event;
BEGIN
    IF NOT named_only AND EXISTS (SELECT FROM cepdb._edits) AND NOT pg_try_advisory_xact_lock_shared(1667592292, -35) THEN
        RETURN NULL;
    END IF;
    WITH taken AS (
        DELETE FROM cepdb._edits e WHERE (event_id IS NOT NULL OR NOT named_only) AND n <= (
            SELECT max(n) FROM (
                SELECT n, sum(cepdb._weight_of(coalesce(type, ''), geom, attrs)) OVER (ORDER BY n) AS weight
                FROM (SELECT * FROM cepdb._edits WHERE event_id IS NOT NULL OR NOT named_only ORDER BY n LIMIT 20000) next) weighed
            WHERE cepdb._piece(weight) < 25)
        RETURNING e)
    SELECT array_agg(e) INTO edits FROM taken;
    IF edits IS NULL THEN
        RETURN false;
    END IF;
    corrected := cepdb._edited_events(edits);
    BEGIN
        PERFORM cepdb._correct_events(corrected) WHERE corrected <> '{}';
    EXCEPTION WHEN integrity_constraint_violation OR plpgsql_error OR invalid_column_reference THEN
        IF named_only THEN  -- A foreign key, a trigger or a publication of the user's refuses it.
            RAISE;
        END IF;
        FOREACH one IN ARRAY corrected LOOP
            BEGIN
                PERFORM cepdb._correct_events(ARRAY[one]);
            EXCEPTION WHEN integrity_constraint_violation OR plpgsql_error OR invalid_column_reference THEN
                PERFORM cepdb._count_unmade(1, 0, SQLERRM);
            END;
        END LOOP;
    END;
    RETURN true;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN NULL;
END $$;

-- So that an event reads as corrected once the call has committed, with or without a worker. Under a stricter isolation
-- the log would be seen as it was, so that is left to a worker.
CREATE OR REPLACE FUNCTION cepdb._apply_at_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = '500ms' SET enable_seqscan = off AS $$
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' AND current_setting('cepdb.edited', true) = 'on' THEN
        PERFORM set_config('cepdb.edited', '', true);
        BEGIN
            PERFORM cepdb._lock_sequencer();
            WHILE cepdb._apply_edits(named_only => true) LOOP END LOOP;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            NULL;
        END;
    END IF;
    RETURN NULL;
END $$;

DO $$
BEGIN
    CREATE CONSTRAINT TRIGGER apply_at_commit AFTER INSERT ON cepdb._edits INITIALLY DEFERRED
    FOR EACH ROW WHEN (NEW.event_id IS NOT NULL) EXECUTE FUNCTION cepdb._apply_at_commit();
EXCEPTION WHEN duplicate_object THEN  -- Such a trigger cannot be replaced.
    NULL;
END $$;

-- The event that a call names, unless it is being withdrawn.
CREATE OR REPLACE FUNCTION cepdb._event_to_correct(wanted bigint) RETURNS cepdb._event
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    event cepdb._event;
BEGIN
    SELECT * INTO event FROM cepdb._events_by_id(ARRAY[wanted])
    WHERE NOT EXISTS (SELECT FROM cepdb._edits WHERE event_id = wanted AND is_withdrawal);
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no event with the id %s', coalesce(wanted::text, 'NULL')),
            HINT = 'It may have been withdrawn, or removed by retention. cepdb.events_between() lists the events.';
    END IF;
    PERFORM set_config('cepdb.edited', 'on', true), cepdb._wake();
    RETURN event;
END $$;

CREATE OR REPLACE FUNCTION cepdb.withdraw(event_id bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (cepdb._event_to_correct(event_id)).dedup_key IS NOT NULL THEN  -- This transaction may go on to store it anew.
        UPDATE cepdb.events SET dedup_key = NULL WHERE id = event_id;
    END IF;
    INSERT INTO cepdb._edits (after_id, event_id, is_withdrawal) VALUES (cepdb._last_event_id(), withdraw.event_id, true);
END $$;
COMMENT ON FUNCTION cepdb.withdraw IS 'Says that an event never happened. It is removed, and the results are repaired.';

CREATE OR REPLACE FUNCTION cepdb.amend(
    event_id bigint, attrs jsonb DEFAULT NULL, geom @postgis@.geometry DEFAULT NULL, occurred_at timestamptz DEFAULT NULL,
    type text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored constant cepdb._event := cepdb._event_to_correct(event_id);
    mended record;
BEGIN
    IF btrim(type) = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'an event needs a type';
    ELSIF num_nonnulls(attrs, geom, occurred_at, type) = 0 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'amend needs at least one of attrs, geom, occurred_at and type';
    END IF;
    mended := cepdb._mend((coalesce(type, stored.type), coalesce(occurred_at, stored.occurred_at), coalesce(geom, stored.geom),
                           coalesce(attrs, stored.attrs), NULL, NULL), cepdb._setting('max_event_bytes')::bigint);
    IF (mended.event).geom IS NULL AND NOT @postgis@.ST_IsEmpty(geom) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the geometry has impossible coordinates, an unknown SRID or a broken ring',
            HINT = 'Longitude comes first. An empty geometry clears the event''s.';
    END IF;
    INSERT INTO cepdb._edits (after_id, event_id, is_withdrawal, type, occurred_at, geom, attrs)
    VALUES (cepdb._last_event_id(), amend.event_id, false, CASE WHEN amend.type IS NOT NULL THEN (mended.event).type END,
            amend.occurred_at, CASE WHEN amend.geom IS NOT NULL THEN coalesce((mended.event).geom, 'POINT EMPTY') END,
            CASE WHEN amend.attrs IS NOT NULL THEN (mended.event).attrs END);
END $$;
COMMENT ON FUNCTION cepdb.amend IS
    'Replaces each part of an event that is given, and has the results repaired. An empty geometry clears the event''s.';
