-- The calls that matches make: adding, showing, retracting and pruning them.

-- GeoJSON has no collection inside a collection, so those are taken apart.
CREATE OR REPLACE FUNCTION cepdb._geojson(geom @postgis@.geometry) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN @postgis@.ST_AsGeoJSON(geom, 15, 0);
EXCEPTION WHEN internal_error THEN
    RETURN (SELECT @postgis@.ST_AsGeoJSON(@postgis@.ST_ForceCollection(@postgis@.ST_Collect(part.geom)), 15, 0)
            FROM @postgis@.ST_Dump(CASE WHEN cepdb._is_readable(geom) THEN geom END) part);
END $$;

-- What an action receives. NULL once retention has removed the match.
CREATE OR REPLACE FUNCTION cepdb._call_json(call_id bigint) RETURNS jsonb
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET enable_seqscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'id', c.id, 'action', c.action, 'arguments', c.arguments, 'retracts', c.retracts,
            'rule', (SELECT v.name FROM cepdb._rule_versions v WHERE v.id = m.version_id),
            'composite_id', c.composite_id, 'started_at', m.started_at, 'ended_at', m.ended_at,
            'attrs', m.attrs, 'geom', cepdb._geojson(m.geom), 'zone', zones[1], 'zones', zones,
            'phase', c.phase, 'episode', c.episode, 'reminder', c.reminder,
            'events', to_jsonb(ARRAY(
                SELECT jsonb_build_object('id', e.id, 'type', e.type, 'occurred_at', e.occurred_at,
                                          'attrs', e.attrs, 'geom', cepdb._geojson(e.geom))
                FROM unnest(m.event_ids) WITH ORDINALITY part (id, n),
                     LATERAL (SELECT * FROM cepdb.events WHERE id = part.id OFFSET 0) e
                ORDER BY part.n)))
        FROM cepdb._calls c, LATERAL (
            SELECT version_id, started_at, ended_at, attrs, geom, event_ids, cepdb._zones_of(parts) AS zones
            FROM cepdb._matches WHERE id = c.composite_id
            UNION ALL
            SELECT version_id, started_at, ended_at, attrs, geom, event_ids, cepdb._zones_of(parts) AS zones
            FROM cepdb._retractions WHERE id = c.composite_id
            LIMIT 1) m
        WHERE c.id = call_id);
END $$;

CREATE OR REPLACE VIEW cepdb.action_calls AS
SELECT id, composite_id, action, arguments, status, attempts, last_error, created_at, due_at, finished_at, retracts,
       cepdb._call_json(id) AS call, coalesce(webhook_id::text, id::text) AS webhook_id, phase, episode, reminder
FROM cepdb._calls;
COMMENT ON VIEW cepdb.action_calls IS 'A row for each call that a match made. `call` is the JSON that the action gets.';

-- The worker calls this in a batch's transaction, after writing the matches. Each element of the arrays is a call.
CREATE OR REPLACE FUNCTION cepdb._add_calls(composite_ids bigint[], actions text[], arguments jsonb[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    added_at constant timestamptz := clock_timestamp();
BEGIN
    WITH wanted AS MATERIALIZED (
        SELECT new.*, m.phase, m.episode, m.started_at, m.follows_start, a.delay,
               (m.ended_at < added_at - a.max_age) IS NOT TRUE
                   AND (SELECT bool_and(e.backfilled) FROM cepdb.events e WHERE e.id = ANY (m.event_ids)) IS NOT TRUE
               AS is_fresh
        FROM (SELECT *, cepdb._canonical(action) AS key
              FROM unnest(composite_ids, actions, _add_calls.arguments)
                   WITH ORDINALITY given (composite_id, action, arguments, n) OFFSET 0) new
        CROSS JOIN LATERAL (SELECT * FROM cepdb._matches WHERE id = new.composite_id OFFSET 0) m
        LEFT JOIN cepdb._actions a ON a.canonical_name = new.key)
    INSERT INTO cepdb._calls (composite_id, action, canonical_name, arguments, created_at, due_at, phase, episode)
    SELECT w.composite_id, w.action, w.key, coalesce(w.arguments, '[]'), added_at, added_at + coalesce(w.delay, '0'),
           w.phase, w.episode
    FROM wanted w
    -- Once an episode's start is called, so are its end and a start that replaces it. Retention may have had the call.
    WHERE w.is_fresh OR (w.episode IS NOT NULL AND (
        w.episode IN (SELECT episode FROM wanted WHERE phase = 'start' AND is_fresh)
        OR EXISTS (SELECT FROM cepdb._calls c
                   WHERE c.episode = w.episode AND c.phase = 'start' AND c.status <> 'cancelled' OFFSET 0)
        OR (w.follows_start AND w.started_at <= (SELECT pruned_until FROM cepdb._sequencer))))
    ORDER BY w.n;
    IF FOUND THEN
        PERFORM cepdb._wake_dispatchers();
    END IF;
END $$;

-- An attempt outside the database may have had its effect although it failed. One inside has not.
CREATE OR REPLACE FUNCTION cepdb._may_have_arrived(call cepdb._calls) RETURNS boolean
LANGUAGE sql STABLE
RETURN call.status = 'done' OR call.attempts > 0 AND NOT EXISTS (
    SELECT FROM cepdb._actions WHERE canonical_name = call.canonical_name AND kind IN ('sql', 'notify'));

-- _retract calls this after moving matches to _retractions. A locked call is being made, and waiting for it would
-- hold up detection: it counts as running, and _take_calls settles both it and its on_retract call.
CREATE OR REPLACE FUNCTION cepdb._retract_calls(composite_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    UPDATE cepdb._calls SET status = 'cancelled', due_at = NULL, finished_at = clock_timestamp()
    WHERE id = ANY (ARRAY(
        SELECT id FROM cepdb._calls WHERE composite_id = ANY (composite_ids) AND status = 'pending' AND retracts IS NULL
        FOR UPDATE SKIP LOCKED));

    INSERT INTO cepdb._calls (composite_id, retracts, action, canonical_name, arguments, due_at, phase, episode)
    SELECT c.composite_id, c.id, a.on_retract, cepdb._canonical(a.on_retract), c.arguments,
           clock_timestamp() + coalesce(undo.delay, '0'), c.phase, c.episode
    FROM cepdb._calls c
    JOIN cepdb._actions a USING (canonical_name)
    LEFT JOIN cepdb._actions undo ON undo.canonical_name = cepdb._canonical(a.on_retract)
    WHERE c.composite_id = ANY (composite_ids) AND c.retracts IS NULL AND a.on_retract IS NOT NULL
      AND (c.status IN ('pending', 'running') OR cepdb._may_have_arrived(c))
    ORDER BY c.id;
    IF FOUND THEN
        PERFORM cepdb._wake_dispatchers();
    END IF;

    -- An episode whose end is taken back goes on, and so do the reminders and escalations that the end had dropped.
    UPDATE cepdb._calls SET status = 'pending', due_at = clock_timestamp(), finished_at = NULL, awaits_batch = NULL
    WHERE id = ANY (ARRAY(
        SELECT dropped.id FROM cepdb._retractions r, LATERAL (
            SELECT id FROM cepdb._calls c
            WHERE episode = r.episode AND status = 'cancelled' AND cepdb._lapses_with_episode(c)
              AND EXISTS (SELECT FROM cepdb._matches WHERE id = c.composite_id) FOR UPDATE SKIP LOCKED) dropped
        WHERE r.id = ANY (composite_ids) AND r.phase = 'end'));
END $$;

CREATE OR REPLACE FUNCTION cepdb._has_open_calls(composite_id bigint) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM cepdb._calls c WHERE c.composite_id = $1 AND c.status IN ('pending', 'running'))
$$;

-- Removes up to `most` calls that finished before a time, and returns how many.
CREATE OR REPLACE FUNCTION cepdb._prune_calls(before timestamptz, most integer) RETURNS integer
LANGUAGE sql AS $$
    WITH pruned AS (
        DELETE FROM cepdb._calls WHERE id = ANY (ARRAY(
            SELECT id FROM cepdb._calls WHERE finished_at < before ORDER BY finished_at LIMIT most
            FOR UPDATE SKIP LOCKED))
        RETURNING 1)
    SELECT count(*)::integer FROM pruned
$$;
