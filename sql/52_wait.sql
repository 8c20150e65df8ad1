-- Waiting until all that was committed has been detected. `cepdb worker --drain` asks the same questions.

-- What is there to be detected now.
CREATE OR REPLACE FUNCTION cepdb._goal() RETURNS jsonb
LANGUAGE sql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object(
        'event', cepdb._last_event_id(),
        'mark', (SELECT max(id) FROM cepdb._marks),
        'edit', (SELECT max(n) FROM cepdb._edits),
        'advance', (SELECT max(until) FROM cepdb._advances),
        'now', CASE cepdb._setting('clock') WHEN 'live' THEN clock_timestamp() END,
        'pending', ARRAY(SELECT id FROM cepdb._rule_versions WHERE status = 'pending' AND dropped IS NULL))
$$;

-- Returns NULL once the goal is reached, else the goal to ask about next. That one remembers the batch that holds
-- the goal's last event, so that a busy feed cannot move it.
CREATE OR REPLACE FUNCTION cepdb._remaining(goal jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    called_at constant timestamptz := goal ->> 'now';
    target bigint := goal ->> 'batch';
BEGIN
    IF target IS NULL THEN
        IF EXISTS (SELECT FROM cepdb._inbox
                   WHERE ids[1] <= (goal ->> 'event')::bigint
                     AND first_at <= (SELECT coalesce(called_at, cepdb._horizon())))
           OR EXISTS (SELECT FROM cepdb._waiting
                      WHERE NOT rewound AND first_at <= (SELECT coalesce(called_at, cepdb._furthest_ahead())))
           OR EXISTS (SELECT FROM cepdb._rewinds) OR EXISTS (SELECT FROM cepdb._edits WHERE n <= (goal ->> 'edit')::bigint)
           OR EXISTS (SELECT FROM cepdb._marks WHERE sealed IS NULL AND id <= (goal ->> 'mark')::bigint)
           OR EXISTS (SELECT FROM cepdb._advances WHERE until <= (goal ->> 'advance')::timestamptz)
        THEN
            RETURN goal;
        END IF;
        target := greatest((SELECT n FROM cepdb._sequencer), (SELECT max(batch) FROM cepdb._corrected), 0);
    END IF;
    RETURN CASE WHEN coalesce((SELECT min(repaired_batch) FROM cepdb._shards), 0) < target
                  OR EXISTS (SELECT FROM cepdb._shards WHERE next_deadline <= called_at)
                THEN goal || jsonb_build_object('batch', target) END;
END $$;

CREATE OR REPLACE PROCEDURE cepdb.wait(timeout interval DEFAULT '30 s')
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    started constant timestamptz := clock_timestamp();
    goal constant jsonb := cepdb._goal();
    remaining jsonb := goal;
    failure text;
BEGIN
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
        RAISE active_sql_transaction USING MESSAGE = 'cepdb.wait cannot run in a transaction that has written',
            DETAIL = 'No worker can see those writes yet.', HINT = 'Commit first.';
    ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        RAISE active_sql_transaction USING MESSAGE = 'cepdb.wait needs a READ COMMITTED transaction',
            DETAIL = 'This one would never see what the worker does.';
    END IF;
    LOOP
        remaining := cepdb._remaining(remaining);
        EXIT WHEN remaining IS NULL;
        IF clock_timestamp() >= started + coalesce(timeout, '30 s') THEN
            RAISE 'timed out after %: %', timeout, CASE (SELECT workers FROM cepdb.status)
                WHEN 0 THEN 'no worker is running. Start one with: cepdb worker'
                ELSE 'a worker is running, but has not caught up. See cepdb.status' END;
        END IF;
        PERFORM pg_sleep(least(0.05, 0.002 + extract(epoch FROM clock_timestamp() - started) / 20));
    END LOOP;

    SELECT string_agg(format(E'rule "%s" failed:\n%s', name, error), E'\n' ORDER BY id) INTO failure
    FROM cepdb._rule_versions WHERE status = 'failed' AND goal -> 'pending' @> to_jsonb(id);
    IF failure IS NOT NULL THEN
        RAISE '%', failure;
    END IF;
END $$;
COMMENT ON PROCEDURE cepdb.wait IS
    'Returns when all that was committed before it is compiled and detected. Raises the error of a rule that failed.';
