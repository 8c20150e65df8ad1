-- Storing events. Every way in but a packed watch ends as an INSERT into cepdb.events, and a row in the inbox for the
-- sequencer.

COMMENT ON TABLE cepdb.events IS 'Primitive events. INSERT or COPY into (type, occurred_at, geom, attrs), or call emit(). '
    'Of a packed watch it has only those that a match lists: see events_between().';

CREATE OR REPLACE FUNCTION cepdb._queue(first_at timestamptz, last_at timestamptz, ids bigint[]) RETURNS boolean
LANGUAGE plpgsql STRICT AS $$
BEGIN
    -- The sequencer would move them too, but each round would then read the dead rows until the next vacuum.
    IF first_at > cepdb._soon() AND cepdb._setting('clock') = 'live' THEN
        INSERT INTO cepdb._waiting VALUES (first_at, last_at, ids);
    ELSE
        INSERT INTO cepdb._inbox VALUES (first_at, last_at, ids);
    END IF;
    RETURN cepdb._awoken();
END $$;

-- Whether this process applies a subscription that brings cepdb's own tables, as in a logical copy of the whole database.
-- The publisher has captured its rows already. The setting alone would also be true of a session that restores data.
CREATE OR REPLACE FUNCTION cepdb._is_copying() RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_catalog.pg_subscription_rel WHERE srrelid = 'cepdb.events'::regclass)
       AND pg_backend_pid() IN (SELECT pid FROM pg_catalog.pg_stat_subscription);
END $$;

-- The variable by which _store tells the trigger below, at one depth of triggers, that it queues its event itself.
-- Any writer could set it. So it counts only beside _store's extra_float_digits, which a watch's trigger overrides.
CREATE OR REPLACE FUNCTION cepdb._hands_off(depth integer) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'cepdb.hands_off_' || depth::text;

-- A large statement is queued in slices, so that neither the writer nor the sequencer holds all its ids at once.
CREATE OR REPLACE FUNCTION cepdb._slice(event_id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN event_id / 10000;

-- Mends the events of a statement, and queues them.
-- JIT is off because a plan made for a large statement is kept, and would be compiled again for each small one.
CREATE OR REPLACE FUNCTION cepdb._queue_events() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    queued record;
    to_mend bigint[];
    max_bytes bigint;
    bad_rows bigint;
BEGIN
    -- Each IF is set up anew in every transaction that reaches it, so most statements meet only the first.
    IF current_setting('extra_float_digits') = '3' OR current_setting('cepdb.bad_rows', true) <> ''
       OR current_setting('session_replication_role') = 'replica' THEN
        IF current_setting('extra_float_digits') = '3' AND current_setting(cepdb._hands_off(pg_trigger_depth()), true) = 'on' THEN
            RETURN NULL;
        ELSIF current_setting('cepdb.bad_rows', true) <> '' THEN  -- See _note_bad_row.
            PERFORM cepdb._count_bad_rows(0);
        ELSIF current_setting('session_replication_role') = 'replica' AND cepdb._is_copying() THEN  -- The inbox is copied too.
            RETURN NULL;
        END IF;
    END IF;
    -- One plain event goes without aggregates, which take longer to set up than the row takes to write.
    INSERT INTO cepdb._inbox SELECT occurred_at, occurred_at, ARRAY[id] FROM stored
    WHERE NOT EXISTS (SELECT FROM stored OFFSET 1) AND occurred_at <= cepdb._soon()
      AND cepdb._is_plain(type, occurred_at, geom, attrs) AND cepdb._awoken();
    IF FOUND THEN
        RETURN NEW;  -- It is NULL here, and as a variable it needs no setting up.
    END IF;

    FOR queued IN
        SELECT cepdb._slice(id) AS slice, min(occurred_at) AS first_at, max(occurred_at) AS last_at,
               min(id) AS first_id, max(id) AS last_id, array_agg(id) AS ids, bool_and(plain) AS plain
        FROM (SELECT id, occurred_at, cepdb._is_plain(type, occurred_at, geom, attrs) AS plain FROM stored OFFSET 0) judged
        GROUP BY 1
    LOOP
        IF queued.plain THEN
            -- Sorting would add half to the cost, and is needless for a whole run of ids that has its ends in place.
            IF (queued.ids[1], queued.ids[cardinality(queued.ids)], cardinality(queued.ids))
               <> (queued.first_id, queued.last_id, queued.last_id - queued.first_id + 1) THEN
                queued.ids := ARRAY(SELECT unnest(queued.ids) ORDER BY 1);
            END IF;
            PERFORM cepdb._queue(queued.first_at, queued.last_at, queued.ids);
        ELSE
            to_mend := to_mend || queued.slice;
        END IF;
    END LOOP;
    IF to_mend IS NOT NULL THEN
        max_bytes := cepdb._setting('max_event_bytes');
        -- An UPDATE would read the table, and so make SERIALIZABLE writers fail each other.
        WITH mended AS (
            SELECT id, (m).is_bad, ((m).event).*, given *<> (m).event AS is_changed
            FROM (SELECT id, given, cepdb._mend(given, max_bytes) AS m
                  FROM stored, LATERAL (SELECT (type, occurred_at, geom, attrs, op, row_key)::cepdb._captured) g (given)
                  WHERE NOT cepdb._is_plain(type, occurred_at, geom, attrs) OFFSET 0) others
        ), rewritten AS (
            INSERT INTO cepdb.events (id, type, occurred_at, geom, attrs) OVERRIDING SYSTEM VALUE
            SELECT id, type, occurred_at, geom, attrs FROM mended WHERE is_changed
            ON CONFLICT (id) DO UPDATE
            SET (type, occurred_at, geom, attrs) = (excluded.type, excluded.occurred_at, excluded.geom, excluded.attrs)
        ), slices AS (
            SELECT cepdb._queue(min(occurred_at), max(occurred_at), array_agg(id ORDER BY id)), sum(is_bad::integer) AS bad
            FROM (SELECT id, occurred_at, is_bad FROM mended
                  UNION ALL SELECT id, occurred_at, false FROM stored
                  WHERE cepdb._slice(id) = ANY (to_mend) AND cepdb._is_plain(type, occurred_at, geom, attrs)) timed
            GROUP BY cepdb._slice(id))
        SELECT sum(bad) INTO bad_rows FROM slices;
        PERFORM cepdb._count_bad_rows(bad_rows);
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queue_events AFTER INSERT ON cepdb.events REFERENCING NEW TABLE AS stored
FOR EACH STATEMENT EXECUTE FUNCTION cepdb._queue_events();
ALTER TABLE cepdb.events ENABLE ALWAYS TRIGGER queue_events;  -- also for a watch that logical replication fires

-- Stores one event of a watch. It is mended before it is written, so nothing in it can fail the write.
-- The usual calls are assignments, because each PERFORM would start the executor.
CREATE OR REPLACE FUNCTION cepdb._store(event cepdb._captured) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET extra_float_digits = 3 AS $$
DECLARE
    mended record;
    is_bad boolean := false;
    stored bigint;
    flag text;
BEGIN
    IF NOT cepdb._is_plain(event.type, event.occurred_at, event.geom, event.attrs) THEN
        mended := cepdb._mend(event, cepdb._setting('max_event_bytes')::bigint);
        event := mended.event;
        is_bad := mended.is_bad;
    END IF;
    IF is_bad OR current_setting('cepdb.bad_rows', true) <> '' THEN
        PERFORM cepdb._count_bad_rows(is_bad::integer);
    END IF;
    flag := set_config(cepdb._hands_off(pg_trigger_depth() + 1), 'on', true);
    IF event.occurred_at > cepdb._soon() THEN
        INSERT INTO cepdb.events (type, occurred_at, geom, attrs, op, row_key) VALUES (event.*) RETURNING id INTO stored;
        PERFORM cepdb._queue(event.occurred_at, event.occurred_at, ARRAY[stored]);
    ELSE  -- Starting a statement takes longer than writing a row, so one does both.
        WITH written AS (INSERT INTO cepdb.events (type, occurred_at, geom, attrs, op, row_key) VALUES (event.*) RETURNING id)
        INSERT INTO cepdb._inbox SELECT event.occurred_at, event.occurred_at, ARRAY[id] FROM written WHERE cepdb._awoken();
    END IF;
    flag := set_config(cepdb._hands_off(pg_trigger_depth() + 1), '', true);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION cepdb.emit(
    type text, attrs jsonb DEFAULT '{}', geom @postgis@.geometry DEFAULT NULL, occurred_at timestamptz DEFAULT NULL,
    dedup_key text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    stored bigint;
BEGIN
    IF coalesce(btrim(emit.type), '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'an event needs a type';
    ELSIF octet_length(emit.dedup_key) > 2000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a dedup_key may have at most 2000 bytes';
    END IF;
    WHILE stored IS NULL LOOP  -- Retention may remove the first event between the two statements.
        INSERT INTO cepdb.events (type, occurred_at, geom, attrs, dedup_key)
        VALUES (emit.type, coalesce(emit.occurred_at, clock_timestamp()), emit.geom, coalesce(emit.attrs, '{}'),
                emit.dedup_key)
        ON CONFLICT (dedup_key) WHERE dedup_key IS NOT NULL DO NOTHING
        RETURNING id INTO stored;
        IF NOT FOUND THEN
            SELECT id INTO stored FROM cepdb.events WHERE dedup_key = emit.dedup_key;
        END IF;
    END LOOP;
    RETURN stored;
END $$;
COMMENT ON FUNCTION cepdb.emit IS
    'Stores an event, timed now by default. Returns its id or, if its dedup_key is already stored, the first one''s.';
