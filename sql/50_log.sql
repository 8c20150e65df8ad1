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

-- Moves what is due from the inbox into one or more batches after `log`, and brings `log` to their end. Only inbox rows
-- that began by `boundary`, an event's id, are taken. The clock goes to `new_clock`, or else as far as the events take it.
--
-- The reader sorts within a batch. So rows that are all due, and are few enough for one batch or follow each other, go
-- in as they are, and their events are not even read. Others are cut into pieces that follow each other.
--
-- An array of the rows would take memory in proportion to the backlog. So it is one query, each of whose dozen steps
-- spills to disk beyond work_mem.
CREATE OR REPLACE FUNCTION cepdb._add_batches(
    INOUT log cepdb._sequencer, cutoff timestamptz, boundary bigint, new_clock timestamptz
) LANGUAGE plpgsql SET work_mem = '4MB' AS $$
DECLARE
    piece_size constant integer := 10000;
    batch_size constant integer := 2 * piece_size;
    mixed_size constant integer := 5 * piece_size;  -- for rows whose times overlap, which it would be costly to sort here
BEGIN
    WITH taken AS (
        DELETE FROM cepdb._inbox i WHERE first_at <= cutoff AND (boundary IS NULL OR ids[1] <= boundary)
                                     AND (xact IN (SELECT xact FROM cepdb._edits)) IS NOT TRUE  -- See _steps_of.
        RETURNING first_at, last_at, ids, ids[1] AS first_id, ids[cardinality(ids)] AS last_id, cardinality(ids) AS events,
                  CASE WHEN type IS NOT NULL THEN cepdb._lone_event(i) END AS lone
    ), packed AS (
        SELECT cepdb._pack(array_agg(lone)) FROM taken WHERE (lone).id IS NOT NULL GROUP BY first_id / 2000
    ), shape AS (
        SELECT bool_or(last_at > cutoff OR events > batch_size) OR (sum(events) > mixed_size AND NOT bool_and(follows))
                   AS needs_sorting,
               bool_and(follows) AS is_in_order
        FROM (SELECT last_at, events,
                     (max(last_at) OVER earlier, max(last_id) OVER earlier) < (first_at, first_id) IS NOT FALSE AS follows
              FROM taken WINDOW earlier AS (ORDER BY first_at, first_id
                                            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) judged
    ), pieces AS (
        SELECT first_at, last_at, ids FROM taken WHERE NOT (SELECT needs_sorting FROM shape)
        UNION ALL
        SELECT min(at), max(at), array_agg(id ORDER BY id)
        FROM (SELECT e.id, e.at, (row_number() OVER (ORDER BY e.at, e.id) - 1) / piece_size AS piece
              FROM taken, LATERAL (SELECT first_id, first_at WHERE events = 1
                                   UNION ALL SELECT * FROM cepdb._times_of(cepdb._id_ranges(ids)) WHERE events > 1) e (id, at)
              WHERE (SELECT needs_sorting FROM shape)) ordered
        GROUP BY piece, at <= cutoff
    ), not_due AS (
        INSERT INTO cepdb._inbox SELECT * FROM pieces WHERE first_at > cutoff
    ), ending AS (
        SELECT least(log.earliest, min(first_at)) AS earliest, greatest(log.latest, max(last_at)) AS latest,
               greatest(log.highest_id, max(ids[cardinality(ids)])) AS highest_id, sum(cardinality(ids)) AS total,
               -- An event leaves the deadlines of its own instant open: more events of that instant may follow.
               coalesce(new_clock, greatest(log.clock, greatest(log.latest, max(last_at)) - interval '1 us')) AS clock
        FROM pieces WHERE first_at <= cutoff
    ), parts AS (
        SELECT part, min(first_at) AS first_at, max(last_at) AS last_at, sum(cardinality(ids)) AS events,
               range_agg(cepdb._id_ranges(ids)) AS ids
        FROM (SELECT *, CASE WHEN (SELECT total <= batch_size OR NOT (is_in_order OR needs_sorting) FROM ending, shape) THEN 0
                             ELSE (sum(cardinality(ids)) OVER (ORDER BY first_at, ids[1]) - 1) / piece_size END AS part
              FROM pieces WHERE first_at <= cutoff) due
        GROUP BY part
        UNION ALL SELECT 0, NULL, NULL, 0, '{}' FROM ending WHERE total IS NULL
    ), made AS (
        INSERT INTO cepdb._batches (n, first_at, last_at, size, ids, clock, earliest)
        SELECT log.n + row_number() OVER in_order, first_at, last_at, events, ids,
               CASE WHEN lead(part) OVER in_order IS NULL THEN clock END, earliest
        FROM parts, ending WINDOW in_order AS (ORDER BY part)
        RETURNING n)
    SELECT (SELECT max(n) FROM made), earliest, latest, highest_id, clock
    INTO log.n, log.earliest, log.latest, log.highest_id, log.clock FROM ending, (SELECT count(*) FROM packed) stored;
END $$;

-- Marks and counts the events of the batches after `before` that sort before one that was in the log by then, whose
-- time and id are at most `latest` and `highest_id`, or before a decided deadline.
CREATE OR REPLACE FUNCTION cepdb._mark_late(before bigint, latest timestamptz, highest_id bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    decided constant timestamptz := (SELECT max(s.decided) FROM cepdb._shards s);
    marked bigint;
BEGIN
    SELECT sum(cepdb._mark_events_late(ids + '{}', latest, highest_id, decided)) INTO marked
    FROM cepdb._batches WHERE n > before AND first_at <= greatest(latest, decided);
    IF marked > 0 THEN
        UPDATE cepdb._sequencer SET late_events = late_events + marked;
    END IF;
EXCEPTION WHEN invalid_column_reference THEN  -- A publication of only some rows or columns of events forbids updates.
    RAISE WARNING 'late events are repaired, but cannot be marked: %', SQLERRM;
END $$;

-- Whether there are corrections to make now. They wait for a backfill. And finding a few rows' events costs as much as
-- finding many, so under a heavy feed they are gathered for half a second. That is only for changes to what the clock
-- has passed, in transactions that store no event: the clock must overtake nothing on their account.
CREATE OR REPLACE FUNCTION cepdb._are_edits_due() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    recently constant timestamptz := clock_timestamp() - interval '0.5 s';
BEGIN
    IF NOT (EXISTS (SELECT FROM cepdb._edits WHERE n > 0) AND pg_try_advisory_xact_lock_shared(1667592292, -35)) THEN
        RETURN false;
    END IF;
    RETURN (SELECT coalesce(sum(size), 0) < 5000 FROM (
                SELECT cardinality(ids) FROM cepdb._inbox
                UNION ALL SELECT size FROM (SELECT size, made_at FROM cepdb._batches ORDER BY n DESC LIMIT 3) latest
                          WHERE made_at > clock_timestamp() - interval '100 ms') fed (size))
        OR EXISTS (SELECT FROM cepdb._edits WHERE n > 0 AND (
               queued_at > recently AND old_at <= (SELECT clock FROM cepdb._sequencer) AND occurred_at IS NULL
               AND xact NOT IN (SELECT xact FROM cepdb._inbox WHERE xact IS NOT NULL)) IS NOT TRUE);
END $$;

-- A round with all that may come up: a backlog, events that are not due, advances, corrections and changes of definitions.
-- Returns the last batch's number.
CREATE OR REPLACE FUNCTION cepdb._full_round(live boolean, cutoff timestamptz) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    too_far timestamptz := cepdb._soon();
    advanced timestamptz;
    boundary bigint;
    log cepdb._sequencer;
    next cepdb._sequencer;
    changed text[];
BEGIN
    INSERT INTO cepdb._sequencer SELECT WHERE NOT EXISTS (TABLE cepdb._sequencer);
    SELECT * INTO log FROM cepdb._sequencer;

    -- What was stored before a rule was replaced or dropped has a round to itself, as if a worker had kept up.
    SELECT min(m.event_id) INTO boundary FROM cepdb._marks m
    WHERE m.sealed IS NULL AND m.subject = 'retirement'
      AND EXISTS (SELECT FROM cepdb._inbox WHERE first_at <= cutoff AND ids[1] <= m.event_id);

    -- The order matters: an advance is read before the events that it vouches for, and events before the
    -- definitions that precede them, so that a later snapshot always holds what an earlier one depends on.
    WITH taken AS (DELETE FROM cepdb._advances WHERE boundary IS NULL RETURNING until)
    SELECT max(until) INTO advanced FROM taken;
    cutoff := greatest(cutoff, advanced, log.clock);
    IF advanced IS NOT NULL OR cepdb._are_edits_due() THEN
        PERFORM cepdb._apply_edits(named_only => false);
        SELECT * INTO log FROM cepdb._sequencer;
    END IF;
    next := log;
    next.clock := greatest(log.clock, advanced);
    next := cepdb._add_batches(next, cutoff, boundary, CASE WHEN live AND boundary IS NULL THEN cutoff END);
    next.set_to := greatest(log.set_to, advanced, CASE WHEN log.latest IS NULL THEN next.earliest END);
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
    SELECT array_agg(DISTINCT subject) INTO changed FROM sealing;
    IF changed IS NOT NULL THEN
        UPDATE cepdb._batches SET rules_change = changed && '{rule,retirement}', zones_change = 'zone' = ANY (changed)
        WHERE n = log.n + 1;
    END IF;

    -- A first event or an advance that came in the meantime may start a simulation, so the next round judges.
    too_far := greatest(CASE WHEN live THEN too_far END, cutoff);
    WITH taken AS (
        DELETE FROM cepdb._inbox i
        WHERE first_at > too_far AND (live OR (next.latest IS NOT NULL AND NOT EXISTS (SELECT FROM cepdb._advances)
                                               AND (advanced > clock_timestamp()) IS NOT TRUE))
        RETURNING first_at, last_at, ids, queued_at,
                  CASE WHEN type IS NOT NULL THEN cepdb._pack(ARRAY[cepdb._lone_event(i)]) END)
    INSERT INTO cepdb._waiting SELECT first_at, last_at, ids, queued_at FROM taken;

    PERFORM cepdb._mark_late(log.n, log.latest, log.highest_id);
    UPDATE cepdb._sequencer
    SET (n, highest_id, earliest, latest, clock, set_to)
      = (next.n, next.highest_id, next.earliest, next.latest, next.clock, next.set_to);
    RETURN next.n;
END $$;

-- The changes of definitions that await a round: now, or once the clock is at `due_at`.
CREATE OR REPLACE VIEW cepdb._open_marks AS
SELECT CASE WHEN sealed IS NOT NULL THEN clock END AS due_at FROM cepdb._marks
WHERE sealed IS NULL OR (subject = 'retirement' AND settled IS NULL);

-- One round. It adds batches for the events that are due, or an empty one if only the clock or a definition moved.
-- Returns the last batch's number and, if it can tell, in how many seconds the live clock makes another round due.
--
-- A busy feed has a round for every few events, and setting a statement up takes longer than running it. So the usual
-- round, in which all that is due makes one batch as it is, is three statements and reads the inbox once.
CREATE OR REPLACE FUNCTION cepdb._sequence(OUT last_batch bigint, OUT due_in float8)
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    batch_size constant integer := 20000;
    done text := cepdb._lock_sequencer();  -- An assignment is several times as quick as PERFORM.
    too_far timestamptz := cepdb._soon();
    log record;
    due record;
    grace interval;
    cutoff timestamptz;
    new_clock timestamptz;
    edits_wait boolean;
BEGIN
    LOOP
        SELECT s.*, configured.*, EXISTS (SELECT FROM cepdb._rewinds) AS rewinds, EXISTS (SELECT FROM cepdb._waiting) AS waits
        INTO log
        FROM (SELECT bool_or(name = 'clock' AND value = 'live') AS live,
                     min(value) FILTER (WHERE name = 'lateness')::interval AS lateness
              FROM cepdb.settings WHERE name IN ('clock', 'lateness')) configured LEFT JOIN cepdb._sequencer s ON true;
        last_batch := coalesce(log.n, 0);
        EXIT WHEN NOT log.rewinds OR done = 'rewinding';
        IF NOT cepdb._rewind_when_quiet() THEN
            RETURN;
        END IF;
        done := 'rewinding';
    END LOOP;
    IF log.waits THEN
        PERFORM cepdb._end_waiting(CASE WHEN log.live THEN too_far ELSE cepdb._furthest_ahead() END,
                                   CASE WHEN log.live THEN too_far ELSE cepdb._coming_clock() END);
    END IF;
    -- A busy feed has something due at every instant. This lets a round gather more than one event.
    grace := least(log.lateness, '1 s') / CASE WHEN cepdb._notifies() THEN 20 ELSE 5 END;
    cutoff := CASE WHEN log.live THEN clock_timestamp() - log.lateness ELSE 'infinity' END;

    -- One snapshot, so that no advance or definition is missed on which these events depend.
    SELECT queued.*, shards.*, EXISTS (SELECT FROM cepdb._edits WHERE n > 0) AS has_edits,
           EXISTS (SELECT FROM cepdb._advances) OR EXISTS (SELECT FROM cepdb._corrected WHERE batch > log.n) OR EXISTS (
               SELECT FROM cepdb._open_marks
               WHERE due_at IS NULL OR due_at <= greatest(CASE WHEN log.live THEN cutoff END, log.clock)) AS has_changes
    INTO due
    FROM (SELECT array_agg(ctid) AS places, min(first_at) AS first_at, max(last_at) AS last_at, bool_or(is_lone) AS has_lone,
                 bool_or(first_at > too_far) AS has_future, coalesce(sum(cardinality(ids)), 0) AS size
          FROM (SELECT ctid, first_at, last_at, ids, type IS NOT NULL AS is_lone FROM cepdb._inbox
                WHERE (first_at <= greatest(cutoff, log.clock) OR first_at > too_far)
                  AND (xact IN (SELECT xact FROM cepdb._edits WHERE n > 0)) IS NOT TRUE  -- See _steps_of.
                LIMIT batch_size + 1) some_rows) queued,
         (SELECT max(decided) AS decided, bool_or(next_deadline <= cutoff AND batch = log.n) AS has_deadline
          FROM cepdb._shards) shards;
    edits_wait := due.has_edits AND NOT cepdb._are_edits_due();
    due.has_changes := due.has_changes OR due.has_edits AND NOT edits_wait;
    IF (due.first_at <= cutoff - grace OR due.has_future OR due.size > batch_size OR due.has_changes
        OR log.live AND due.has_deadline) IS NOT TRUE
    THEN
        due_in := CASE WHEN edits_wait THEN 0.02 WHEN log.live THEN extract(epoch FROM log.lateness + least(
            (SELECT min(first_at) + grace FROM cepdb._inbox), (SELECT min(next_deadline) FROM cepdb._shards))
            - clock_timestamp()) END;
        RETURN;
    END IF;

    -- A shard's commit flushes this one, and a crash before that only leaves the events in the inbox.
    done := set_config('synchronous_commit', 'off', true);
    IF NOT log.live THEN
        cutoff := cepdb._horizon();
    END IF;
    IF log.latest IS NULL OR due.has_changes OR due.size > batch_size OR due.last_at > greatest(cutoff, log.clock) THEN
        last_batch := cepdb._full_round(log.live, cutoff);
        RETURN;
    END IF;

    IF due.has_lone THEN
        PERFORM cepdb._pack(array_agg(cepdb._lone_event(i))) FROM cepdb._inbox i WHERE ctid = ANY (due.places) AND type IS NOT NULL
        GROUP BY ids[1] / 2000;
    END IF;
    -- An event leaves the deadlines of its own instant open: more events of that instant may follow.
    new_clock := greatest(log.clock, CASE WHEN log.live THEN cutoff ELSE greatest(log.latest, due.last_at) - interval '1 us' END);
    WITH taken AS (
        DELETE FROM cepdb._inbox WHERE ctid = ANY (due.places)
        RETURNING CASE cardinality(ids) WHEN 1 THEN int8multirange(int8range(ids[1], ids[1] + 1)) ELSE cepdb._id_ranges(ids) END AS ids
    ), made AS (
        INSERT INTO cepdb._batches (n, first_at, last_at, size, ids, clock, earliest)
        SELECT log.n + 1, due.first_at, due.last_at, due.size, coalesce(range_agg(ids), '{}'), new_clock,
               least(log.earliest, due.first_at)
        FROM taken RETURNING *)
    UPDATE cepdb._sequencer s
    SET (n, highest_id, earliest, latest, clock)
      = (made.n, greatest(s.highest_id, upper(made.ids) - 1), made.earliest, greatest(s.latest, made.last_at), made.clock)
    FROM made RETURNING s.n INTO last_batch;
    IF due.first_at <= greatest(log.latest, due.decided) THEN
        PERFORM cepdb._mark_late(log.n, log.latest, log.highest_id);
    END IF;
    -- A busy feed that is up to date has a whole inbox that is not yet due, and to ask again would be to read it all.
    IF log.live AND due.size >= 500 AND due.first_at > cutoff - 3 * grace THEN
        due_in := extract(epoch FROM cutoff + grace + log.lateness - clock_timestamp());
    END IF;
END $$;

-- The next batches, as a worker reads them. It is not STABLE, so that it sees a round that its own statement has made.
-- If the first has up to `few` events and all are small, they come with it as columns, which saves a round trip.
CREATE OR REPLACE FUNCTION cepdb._batches_after(after bigint, most integer, few integer)
RETURNS TABLE (n bigint, size integer, clock timestamptz, earliest timestamptz, rules_change boolean, zones_change boolean,
               pruned_until timestamptz, has_blocks boolean, corrects integer,
               numbers bytea, types text[], geoms bytea[], ops text[], objects bytea)
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT b.n, b.size, b.clock, b.earliest, b.rules_change, b.zones_change, (SELECT s.pruned_until FROM cepdb._sequencer s),
           b.has_blocks, (SELECT count(*)::integer FROM cepdb._corrected WHERE batch = b.n), sent.*
    FROM (SELECT *, EXISTS (SELECT FROM cepdb._blocks WHERE last_id >= lower(b.ids) AND first_id < upper(b.ids)
                                                        AND last_id < upper(b.ids) + cepdb._block_span() OFFSET 0) AS has_blocks
          FROM cepdb._batches b WHERE b.n > after ORDER BY b.n LIMIT most) b
    LEFT JOIN LATERAL (
        SELECT string_agg(timestamptz_send(occurred_at) || int8send(id), ''), array_agg(type), array_agg(geom::bytea),
               array_agg(op), string_agg(jsonb_send(attrs), '')
        FROM (SELECT * FROM cepdb._row_events(b.ids) UNION ALL SELECT * FROM cepdb._packed_events(b.ids) WHERE b.has_blocks) e
        WHERE b.n = after + 1 AND b.size <= few AND cepdb._weight_of(type, geom, attrs) = cepdb._weight(0)
        HAVING count(*) = b.size) sent ON true
    ORDER BY b.n;
END $$;
