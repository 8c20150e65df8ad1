-- Setting the clock back.
--
-- A rule's tokens are of no use once the clock has passed them. So the marking becomes snapshots, and each rule
-- catches up from the last ones before the new time, as one that was stopped does.
-- That needs a moment at which every shard has saved the whole log.

CREATE OR REPLACE FUNCTION cepdb.rewind(until timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT cepdb._is_storable_time(until) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('rewind needs a time in the years 1 to 9999, not %L', until);
    ELSIF cepdb._setting('clock') = 'live' THEN
        IF until IS NOT NULL THEN
            RAISE invalid_parameter_value USING MESSAGE = 'the live clock can be set back only to now',
                HINT = 'Call cepdb.rewind() without a time.';
        END IF;
        until := clock_timestamp() - cepdb._setting('lateness')::interval;
    END IF;
    DELETE FROM cepdb._advances a WHERE a.until > coalesce(rewind.until, clock_timestamp());
    INSERT INTO cepdb._rewinds VALUES (until);
    PERFORM cepdb._wake();
END $$;
COMMENT ON FUNCTION cepdb.rewind IS
    'Sets the clock back, by default to the latest event that is not in the future. Later matches are retracted.';

-- The events of the batches that reach past a time.
CREATE OR REPLACE FUNCTION cepdb._batched_past(at timestamptz) RETURNS TABLE (n bigint, id bigint, occurred_at timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT b.n, e.* FROM cepdb._batches b, cepdb._times_of(b.ids) e WHERE b.last_at > at
$$;

-- Leaves nothing in the log, the results or the shards that says the clock was ever past a time.
CREATE OR REPLACE FUNCTION cepdb._undo_after(until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    micros constant bigint := cepdb._to_micros(until);
BEGIN
    WITH reaching AS (
        SELECT * FROM cepdb._batched_past(until)
    ), waiting AS (
        INSERT INTO cepdb._waiting (first_at, last_at, ids, rewound)
        SELECT occurred_at, occurred_at, array_agg(id ORDER BY id), true FROM reaching WHERE occurred_at > until GROUP BY 1)
    UPDATE cepdb._batches b SET (first_at, last_at, size, ids) = (kept.first_at, kept.last_at, kept.size, kept.ids)
    FROM (SELECT n, min(occurred_at) FILTER (WHERE stays) AS first_at, max(occurred_at) FILTER (WHERE stays) AS last_at,
                 count(*) FILTER (WHERE stays) AS size,
                 coalesce(range_agg(int8range(id, id + 1)) FILTER (WHERE stays), '{}') AS ids
          FROM reaching, LATERAL (SELECT occurred_at <= until) judged (stays) GROUP BY n) kept
    WHERE b.n = kept.n;
    PERFORM cepdb._retract(ARRAY(SELECT (id, NULL, 'rewind', '{}')::cepdb._held_changes FROM cepdb._standing_matches WHERE ended_at > until));

    UPDATE cepdb._marks SET clock = until WHERE clock > until;
    UPDATE cepdb._sequencer
    SET clock = until, set_to = until, earliest = CASE WHEN earliest <= until THEN earliest END,
        latest = CASE WHEN latest > until THEN until ELSE latest END,
        pruned_until = CASE WHEN pruned_until > until THEN until ELSE pruned_until END;
    UPDATE cepdb._shards  -- Without its lease a worker cannot save its old clock over this.
    SET owner = NULL, decided = CASE WHEN decided > until THEN until ELSE decided END,
        state = state::jsonb || (SELECT jsonb_object_agg(counter, least((state ->> counter)::bigint, micros))
                                 FROM unnest('{clock,frontier,decided}'::text[]) counter) || (
            SELECT jsonb_build_object('families', coalesce(jsonb_object_agg(family, ARRAY[micros - 1, 0]), '{}'))
            FROM json_object_keys(state -> 'families') family);
    PERFORM cepdb._keep_as_snapshots(NULL);
    DELETE FROM cepdb._marking;
END $$;

-- Has each rule catch up from a time, in a batch of its own, as if a match of that time had been set aside.
CREATE OR REPLACE FUNCTION cepdb._restart_rules(until timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    log cepdb._sequencer;
    mark bigint;
BEGIN
    UPDATE cepdb._sequencer SET n = n + 1 RETURNING * INTO log;
    INSERT INTO cepdb._batches (n, clock, earliest, rules_change) VALUES (log.n, log.clock, log.earliest, true);
    INSERT INTO cepdb._marks (subject, event_id, clock, batch, sealed)
    VALUES ('rule', log.highest_id, log.clock, 0, log.n) RETURNING id INTO mark;
    UPDATE cepdb._marks SET settled = log.n WHERE subject = 'retirement' AND settled IS NULL AND sealed IS NOT NULL;
    INSERT INTO cepdb._set_aside (kind, version_id, at, retried)
    SELECT 'match', id, until, mark FROM cepdb._rule_versions WHERE dropped IS NULL AND status = 'active';
END $$;

-- The sequencer calls this while a rewind is asked for. It returns false to hold back batches until the shards have saved.
CREATE OR REPLACE FUNCTION cepdb._rewind_when_quiet() RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = on AS $$
DECLARE
    wall constant timestamptz := clock_timestamp();
    log cepdb._sequencer;
    until timestamptz;
BEGIN
    SELECT * INTO log FROM cepdb._sequencer FOR UPDATE;
    IF NOT pg_try_advisory_xact_lock(1667592292, -1) THEN
        RETURN true;
    ELSIF EXISTS (SELECT FROM cepdb._marks WHERE sealed IS NULL AND subject <> 'zone')
          OR EXISTS (SELECT FROM cepdb._rule_versions WHERE status = 'pending') THEN
        RETURN true;  -- Changes to rules go first.
    ELSIF EXISTS (SELECT FROM cepdb._shards WHERE saved_batch < log.n OR pending IS NOT NULL) THEN
        RETURN false;
    END IF;
    WITH taken AS (DELETE FROM cepdb._rewinds r RETURNING r.until)
    SELECT min(coalesce(taken.until, greatest(
        (SELECT max(last_at) FROM cepdb._batches WHERE last_at <= wall),
        (SELECT max(occurred_at) FROM cepdb._batched_past(wall) WHERE occurred_at <= wall)), wall))
    INTO until FROM taken;
    IF until < greatest(log.clock, log.latest) THEN
        PERFORM cepdb._undo_after(until);
        PERFORM cepdb._restart_rules(until);
    END IF;
    RETURN true;
END $$;
