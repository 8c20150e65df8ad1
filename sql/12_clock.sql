-- Which events may move the clock, and which are dated so far in the future that they wait.

-- Under the live clock, events dated after this are kept apart from the inbox.
CREATE OR REPLACE FUNCTION cepdb._soon() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp() + interval '1 min';

CREATE OR REPLACE FUNCTION cepdb._furthest_ahead() RETURNS timestamptz
LANGUAGE sql VOLATILE
RETURN clock_timestamp() + cepdb._setting('future_limit')::interval;

-- Under the events clock, new events dated after this wait. None does in a simulation, whose clock was put in the
-- future by its first event or by advance(). Just being ahead is no sign of one: in any fleet some device is fast.
CREATE OR REPLACE FUNCTION cepdb._horizon() RETURNS timestamptz
LANGUAGE plpgsql STABLE AS $$
DECLARE
    wall constant timestamptz := clock_timestamp();
    ahead constant interval := cepdb._setting('future_limit');
    log cepdb._sequencer;
    set_to timestamptz;
BEGIN
    SELECT * INTO log FROM cepdb._sequencer;
    set_to := greatest(log.set_to, (SELECT max(until) FROM cepdb._advances),
                       (SELECT min(first_at) FROM cepdb._inbox WHERE log.latest IS NULL));
    RETURN CASE WHEN set_to > wall OR log.latest > wall + ahead THEN 'infinity' ELSE greatest(wall, log.latest) + ahead END;
END $$;

-- Where the events clock will stand once all that is stored, and need not wait, has been detected.
CREATE OR REPLACE FUNCTION cepdb._coming_clock() RETURNS timestamptz
LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    horizon constant timestamptz := cepdb._horizon();
BEGIN
    RETURN greatest(
        (SELECT greatest(clock, latest) FROM cepdb._sequencer),
        (SELECT max(until) FROM cepdb._advances),
        (SELECT max(CASE WHEN last_at <= horizon THEN last_at ELSE (
                    SELECT max(occurred_at) FROM cepdb._times_of(cepdb._id_ranges(ids)) WHERE occurred_at <= horizon) END)
         FROM cepdb._inbox WHERE first_at <= horizon));
END $$;

-- Moves the waiting events whose time has come to the inbox: those up to `wall`, and those that the clock has reached.
CREATE OR REPLACE FUNCTION cepdb._end_waiting(wall timestamptz, clock timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    WITH taken AS (
        DELETE FROM cepdb._waiting WHERE ctid IN (
            SELECT ctid FROM cepdb._waiting
            WHERE (NOT rewound AND first_at <= greatest(wall, clock)) OR (rewound AND first_at <= clock)
            FOR UPDATE SKIP LOCKED)
        RETURNING first_at, last_at, ids)
    INSERT INTO cepdb._inbox TABLE taken;
END $$;

-- The events dated so far ahead that some clock is probably wrong.
CREATE OR REPLACE FUNCTION cepdb._future_events() RETURNS bigint
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    furthest constant timestamptz := cepdb._furthest_ahead();
    horizon constant timestamptz := CASE cepdb._setting('clock') WHEN 'live' THEN furthest ELSE cepdb._horizon() END;
BEGIN
    RETURN (SELECT coalesce(sum(cardinality(ids)), 0) FROM (
        SELECT ids FROM cepdb._waiting WHERE first_at > furthest
        UNION ALL SELECT ARRAY[e.id] FROM cepdb._waiting, cepdb._times_of(cepdb._id_ranges(ids)) e
                  WHERE first_at <= furthest AND last_at > furthest AND e.occurred_at > furthest
        UNION ALL SELECT ids FROM cepdb._inbox WHERE first_at > horizon) future);
END $$;

CREATE OR REPLACE FUNCTION cepdb.drop_future_events() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    furthest constant timestamptz := cepdb._furthest_ahead();
    future int8multirange;
BEGIN
    -- One row may have nearer events too.
    WITH taken AS (
        DELETE FROM cepdb._waiting WHERE last_at > furthest RETURNING ids, queued_at
    ), each AS (
        SELECT ids[1] AS first_id, queued_at, e.* FROM taken, cepdb._times_of(cepdb._id_ranges(ids)) e
    ), kept AS (
        INSERT INTO cepdb._waiting SELECT min(occurred_at), max(occurred_at), array_agg(id ORDER BY id), queued_at
        FROM each WHERE occurred_at <= furthest GROUP BY first_id, queued_at)
    SELECT coalesce(range_agg(int8range(id, id + 1)), '{}') INTO future FROM each WHERE occurred_at > furthest;
    RETURN cepdb._remove_events(future);
END $$;
COMMENT ON FUNCTION cepdb.drop_future_events IS
    'Deletes the events that wait because they are dated more than future_limit in the future. Returns how many.';
