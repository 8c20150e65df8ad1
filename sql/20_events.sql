-- Storing events. Every way in ends as an INSERT into cepdb.events, and a row in the inbox for the sequencer.

COMMENT ON TABLE cepdb.events IS 'Primitive events. INSERT or COPY into (type, occurred_at, geom, attrs), or call emit().';

CREATE OR REPLACE FUNCTION cepdb._queue(first_at timestamptz, last_at timestamptz, ids bigint[]) RETURNS boolean
LANGUAGE plpgsql STRICT AS $$
BEGIN
    -- The sequencer would move them too, but each round would then read the dead rows until the next vacuum.
    IF first_at > cepdb._soon() AND cepdb._setting('clock') = 'live' THEN
        INSERT INTO cepdb._waiting VALUES (first_at, last_at, ids);
    ELSE
        INSERT INTO cepdb._inbox VALUES (first_at, last_at, ids);
    END IF;
    IF cepdb._notifies() THEN
        PERFORM cepdb._wake();
    END IF;
    RETURN true;
END $$;

-- The variable by which _store tells the trigger below, at one depth of triggers, that it queues its event itself.
-- Any writer could set it. So it counts only beside _store's extra_float_digits, which a watch's trigger overrides.
CREATE OR REPLACE FUNCTION cepdb._hands_off(depth integer) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'cepdb.hands_off_' || depth::text;

-- Mends the events of a statement, and queues them.
-- JIT is off because a plan made for a large statement is kept, and would be compiled again for each small one.
CREATE OR REPLACE FUNCTION cepdb._queue_events() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    queued record;
    max_bytes bigint;
    bad_rows bigint;
BEGIN
    IF current_setting('extra_float_digits') = '3' THEN  -- Two IFs, so that most statements never set up the second.
        IF current_setting(cepdb._hands_off(pg_trigger_depth()), true) = 'on' THEN
            RETURN NULL;
        END IF;
    END IF;
    -- One plain event goes without aggregates, which take longer to set up than the row takes to write.
    INSERT INTO cepdb._inbox SELECT occurred_at, occurred_at, ARRAY[id] FROM stored
    WHERE NOT EXISTS (SELECT FROM stored OFFSET 1) AND occurred_at <= cepdb._soon()
      AND cepdb._is_plain(type, occurred_at, geom, attrs);
    IF FOUND THEN
        IF cepdb._notifies() THEN
            PERFORM cepdb._wake();
        END IF;
        RETURN NULL;
    END IF;

    SELECT min(occurred_at) FILTER (WHERE plain) AS first_at, max(occurred_at) FILTER (WHERE plain) AS last_at,
           array_agg(id) AS ids, bool_and(plain) AS plain
    INTO queued
    FROM (SELECT id, occurred_at, cepdb._is_plain(type, occurred_at, geom, attrs) AS plain FROM stored OFFSET 0) judged;
    IF NOT queued.plain THEN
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
            SET (type, occurred_at, geom, attrs) = (excluded.type, excluded.occurred_at, excluded.geom, excluded.attrs))
        SELECT least(queued.first_at, min(occurred_at)), greatest(queued.last_at, max(occurred_at)),
               count(*) FILTER (WHERE is_bad)
        INTO queued.first_at, queued.last_at, bad_rows FROM mended;
        PERFORM cepdb._count_bad_rows(bad_rows);
    END IF;
    PERFORM cepdb._queue(queued.first_at, queued.last_at, queued.ids);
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
    stored bigint;
    flag text;
BEGIN
    IF NOT cepdb._is_plain(event.type, event.occurred_at, event.geom, event.attrs) THEN
        mended := cepdb._mend(event, cepdb._setting('max_event_bytes')::bigint);
        event := mended.event;
        IF mended.is_bad THEN
            PERFORM cepdb._count_bad_rows(1);
        END IF;
    END IF;
    flag := set_config(cepdb._hands_off(pg_trigger_depth() + 1), 'on', true);
    INSERT INTO cepdb.events (type, occurred_at, geom, attrs, op, row_key) VALUES (event.*) RETURNING id INTO stored;
    flag := set_config(cepdb._hands_off(pg_trigger_depth() + 1), '', true);
    RETURN cepdb._queue(event.occurred_at, event.occurred_at, ARRAY[stored]);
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
