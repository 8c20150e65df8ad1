-- The sequencer: it sorts the events that are due into numbered batches, once, for all shards.
--
-- `WHERE id > last` would lose events that commit out of order, and a cursor on transaction ids stalls behind any
-- open writer. So writers leave their ids in the inbox, and a row leaves the inbox only for a batch.

CREATE OR REPLACE FUNCTION cepdb.advance(until timestamptz) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cepdb._is_storable_time(until) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = format('advance needs a time in the years 1 to 9999, not %L', until);
    ELSIF until > clock_timestamp() AND cepdb._setting('clock') = 'live' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the live clock cannot advance to the future (%s)', until),
            HINT = 'To move the clock yourself: SELECT cepdb.configure(''clock'', ''events'')';
    END IF;
    INSERT INTO cepdb._advances VALUES (until);
    PERFORM cepdb._wake();
END $$;
COMMENT ON FUNCTION cepdb.advance IS
    'Declares that every event up to this time has been stored, so that deadlines up to then are decided.';

-- Ascending ids as ranges, which are read much faster than a list.
CREATE OR REPLACE FUNCTION cepdb._id_ranges(ids bigint[]) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF ids[cardinality(ids)] - ids[1] + 1 = cardinality(ids) THEN
        RETURN int8multirange(int8range(ids[1], ids[cardinality(ids)], '[]'));
    END IF;
    RETURN (SELECT range_agg(int8range(id, id + 1)) FROM unnest(ids) id);
END $$;

-- Whether inbox rows can go into batches as they are: all due, and either few enough for one or following each other.
CREATE OR REPLACE FUNCTION cepdb._need_no_sorting(pieces cepdb._inbox[], cutoff timestamptz, size integer) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        SELECT bool_and(last_at <= cutoff) AND (sum(events) <= size OR bool_and(events <= size AND follows))
        FROM (SELECT last_at, cardinality(ids) AS events,
                     (max(last_at) OVER earlier, max(ids[cardinality(ids)]) OVER earlier) < (first_at, ids[1]) IS NOT FALSE
                         AS follows
              FROM unnest(pieces)
              WINDOW earlier AS (ORDER BY first_at, ids[1] ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) judged);
END $$;

-- Cuts inbox rows into pieces that follow each other in time, of at most `size` events, none on both sides of `cutoff`.
-- The reader sorts within a batch, so the usual rows need no cutting and their events are not even read.
CREATE OR REPLACE FUNCTION cepdb._pieces(taken cepdb._inbox[], cutoff timestamptz, size integer) RETURNS cepdb._inbox[]
LANGUAGE plpgsql SET work_mem = '64MB' AS $$
DECLARE
    sliced cepdb._inbox[];
BEGIN
    IF cepdb._need_no_sorting(taken, cutoff, size) THEN
        RETURN taken;
    END IF;
    IF cardinality(taken) = 1 AND cardinality((taken[1]).ids) > size THEN  -- A large file is usually in order already.
        sliced := ARRAY(
            SELECT (e.first_at, e.last_at, slice.ids, clock_timestamp())::cepdb._inbox
            FROM unnest(taken) t, generate_series(1, cardinality(t.ids), size / 2) k,
                 LATERAL (SELECT t.ids[k:k + size / 2 - 1] AS ids OFFSET 0) slice,
                 LATERAL (SELECT min(occurred_at) AS first_at, max(occurred_at) AS last_at
                          FROM unnest(cepdb._id_ranges(slice.ids)) r, LATERAL (
                              SELECT occurred_at FROM cepdb.events WHERE id >= lower(r) AND id < upper(r) OFFSET 0) own) e
            WHERE e.first_at IS NOT NULL);
        IF cepdb._need_no_sorting(sliced, cutoff, size) THEN
            RETURN sliced;
        END IF;
    END IF;
    RETURN ARRAY(
        SELECT (min(at), max(at), array_agg(id ORDER BY id), clock_timestamp())::cepdb._inbox
        FROM (SELECT e.id, e.at, (row_number() OVER (ORDER BY e.at, e.id) - 1) / (size / 2) AS piece
              FROM unnest(taken) t, unnest(cepdb._id_ranges(t.ids)) r,
                   LATERAL (SELECT id, occurred_at AS at FROM cepdb.events
                            WHERE id >= lower(r) AND id < upper(r) OFFSET 0) e) ordered
        GROUP BY piece, at <= cutoff);
END $$;

-- Marks the events that sort before one already in the log, or before a decided deadline. Returns how many.
CREATE OR REPLACE FUNCTION cepdb._mark_late(log cepdb._sequencer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    decided constant timestamptz := (SELECT max(s.decided) FROM cepdb._shards s);
    span int8range;
    marked bigint;
    total bigint := 0;
BEGIN
    FOR span IN SELECT unnest(ids) FROM cepdb._batches WHERE n > log.n AND first_at <= greatest(log.latest, decided) LOOP
        UPDATE cepdb.events SET late = true
        WHERE id >= lower(span) AND id < upper(span)
          AND ((occurred_at, id) < (log.latest, log.highest_id) OR occurred_at <= decided);
        GET DIAGNOSTICS marked = ROW_COUNT;
        total := total + marked;
    END LOOP;
    RETURN total;
EXCEPTION WHEN invalid_column_reference THEN  -- A publication of only some rows or columns of events forbids updates.
    RAISE WARNING 'late events are repaired, but cannot be marked: %', SQLERRM;
    RETURN 0;
END $$;

-- One round. It adds batches for the events that are due, or an empty one if only the clock or a definition moved.
-- Returns the last batch's number, and in how many seconds the live clock makes something due.
CREATE OR REPLACE FUNCTION cepdb._sequence(OUT last_batch bigint, OUT due_in float8)
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    size constant integer := 20000;
    live constant boolean := cepdb._setting('clock') = 'live';
    lateness constant interval := cepdb._setting('lateness');
    -- A busy feed has something due at every instant. This lets a round gather more than one event.
    grace constant interval := least(lateness, '1 s') / CASE WHEN cepdb._notifies() THEN 20 ELSE 5 END;
    cutoff timestamptz := CASE WHEN live THEN clock_timestamp() - lateness ELSE 'infinity' END;
    too_far timestamptz := cepdb._soon();
    advanced timestamptz;
    boundary bigint;
    log cepdb._sequencer;
    next cepdb._sequencer;
    pieces cepdb._inbox[];
    changed text[];
BEGIN
    IF EXISTS (SELECT FROM cepdb._rewinds) THEN  -- Not AND, which promises no order.
        IF NOT cepdb._rewind_when_quiet() THEN
            last_batch := (SELECT n FROM cepdb._sequencer);
            RETURN;
        END IF;
    END IF;
    SELECT * INTO log FROM cepdb._sequencer;
    IF EXISTS (SELECT FROM cepdb._waiting) THEN
        PERFORM cepdb._end_waiting(CASE WHEN live THEN too_far ELSE cepdb._furthest_ahead() END,
                                   CASE WHEN live THEN too_far ELSE cepdb._coming_clock() END);
    END IF;
    IF EXISTS (SELECT FROM cepdb._inbox WHERE first_at <= cutoff - grace OR first_at > too_far)
       OR EXISTS (SELECT FROM cepdb._advances)
       OR EXISTS (SELECT FROM cepdb._marks WHERE sealed IS NULL)
       OR EXISTS (SELECT FROM cepdb._marks WHERE subject = 'retirement' AND settled IS NULL
                  AND (clock IS NULL OR clock <= CASE WHEN live THEN cutoff ELSE log.clock END))
       OR live AND EXISTS (SELECT FROM cepdb._shards WHERE next_deadline <= cutoff AND batch = log.n)
    THEN
        -- A shard's commit flushes this one, and a crash before that only leaves the events in the inbox.
        SET LOCAL synchronous_commit = off;
        IF log IS NULL THEN
            INSERT INTO cepdb._sequencer DEFAULT VALUES ON CONFLICT DO NOTHING;
        END IF;
        SELECT * INTO log FROM cepdb._sequencer FOR UPDATE;
        IF NOT live THEN
            cutoff := cepdb._horizon();
        END IF;

        -- What was stored before a rule was replaced or dropped has a round to itself, as if a worker had kept up.
        SELECT min(m.event_id) INTO boundary FROM cepdb._marks m
        WHERE m.sealed IS NULL AND m.subject = 'retirement'
          AND EXISTS (SELECT FROM cepdb._inbox WHERE first_at <= cutoff AND ids[1] <= m.event_id);

        -- The order matters: an advance is read before the events that it vouches for, and events before the
        -- definitions that precede them, so that a later snapshot always holds what an earlier one depends on.
        WITH taken AS (DELETE FROM cepdb._advances WHERE boundary IS NULL RETURNING until)
        SELECT max(until) INTO advanced FROM taken;
        cutoff := greatest(cutoff, advanced, log.clock);
        WITH taken AS (
            DELETE FROM cepdb._inbox i WHERE first_at <= cutoff AND (boundary IS NULL OR ids[1] <= boundary) RETURNING i)
        SELECT cepdb._pieces(array_agg(i), cutoff, size) INTO pieces FROM taken HAVING count(*) > 0;
        WITH sealing AS (
            UPDATE cepdb._marks
            SET sealed = coalesce(sealed, log.n + 1),
                batch = coalesce(batch, CASE WHEN event_id < log.highest_id THEN log.n + 1 ELSE 0 END),
                clock = CASE WHEN sealed IS NULL THEN greatest(clock, log.clock, log.latest) ELSE clock END,
                settled = CASE WHEN sealed IS NOT NULL THEN log.n + 1 END
            WHERE (sealed IS NULL AND (boundary IS NULL OR event_id < boundary))
               OR (subject = 'retirement' AND settled IS NULL AND sealed IS NOT NULL
                   AND (clock IS NULL OR clock <= log.clock))
            RETURNING subject)
        SELECT coalesce(array_agg(DISTINCT subject), '{}') INTO changed FROM sealing;

        INSERT INTO cepdb._inbox SELECT * FROM unnest(pieces) WHERE first_at > cutoff;
        next := log;
        SELECT least(log.earliest, min(first_at)), greatest(log.latest, max(last_at)),
               greatest(log.highest_id, max(ids[cardinality(ids)]))
        INTO next.earliest, next.latest, next.highest_id FROM unnest(pieces) WHERE first_at <= cutoff;
        -- An event leaves the deadlines of its own instant open: more events of that instant may follow.
        next.clock := CASE WHEN live AND boundary IS NULL THEN cutoff
                           ELSE greatest(log.clock, advanced, next.latest - interval '1 us') END;
        next.set_to := greatest(log.set_to, advanced, CASE WHEN log.latest IS NULL THEN next.earliest END);

        -- A first event or an advance that came in the meantime may start a simulation, so the next round judges.
        too_far := greatest(CASE WHEN live THEN too_far END, cutoff);
        WITH taken AS (
            DELETE FROM cepdb._inbox
            WHERE first_at > too_far AND (live OR (next.latest IS NOT NULL AND NOT EXISTS (SELECT FROM cepdb._advances)
                                                   AND (advanced > clock_timestamp()) IS NOT TRUE))
            RETURNING *)
        INSERT INTO cepdb._waiting TABLE taken;

        WITH due AS (
            SELECT *, CASE WHEN sum(cardinality(ids)) OVER () <= size THEN 0
                           ELSE (sum(cardinality(ids)) OVER (ORDER BY first_at, ids[1]) - 1) / (size / 2) END AS part
            FROM unnest(pieces) WHERE first_at <= cutoff
        ), parts AS (
            SELECT part, min(first_at) AS first_at, max(last_at) AS last_at, sum(cardinality(ids)) AS events,
                   range_agg(cepdb._id_ranges(ids)) AS ids
            FROM due GROUP BY part
            UNION ALL SELECT 0, NULL, NULL, 0, '{}' WHERE NOT EXISTS (SELECT FROM due)
        ), made AS (
            INSERT INTO cepdb._batches (n, first_at, last_at, size, ids, clock, earliest, rules_change, zones_change)
            SELECT log.n + k, first_at, last_at, events, ids, CASE WHEN k = total THEN next.clock END, next.earliest,
                   k = 1 AND changed && '{rule,retirement}', k = 1 AND 'zone' = ANY (changed)
            FROM (SELECT *, row_number() OVER (ORDER BY part) AS k, count(*) OVER () AS total FROM parts) numbered
            RETURNING n)
        SELECT max(n) INTO next.n FROM made;

        next.late_events := log.late_events + cepdb._mark_late(log);
        UPDATE cepdb._sequencer
        SET (n, highest_id, earliest, latest, clock, set_to, late_events)
          = (next.n, next.highest_id, next.earliest, next.latest, next.clock, next.set_to, next.late_events);
        log := next;
    END IF;

    last_batch := coalesce(log.n, 0);
    IF live THEN
        due_in := extract(epoch FROM least((SELECT min(first_at) + grace FROM cepdb._inbox),
                                           (SELECT min(next_deadline) FROM cepdb._shards)) + lateness - clock_timestamp());
    END IF;
END $$;
