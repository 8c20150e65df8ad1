-- Housekeeping, in steps that are each a short transaction. cepdb/worker/housekeeping.py puts them in order.

-- No shard will read the log up to here again, except by replay.
CREATE OR REPLACE FUNCTION cepdb._saved_batch() RETURNS bigint
LANGUAGE sql STABLE
RETURN coalesce((SELECT min(saved_batch) FROM cepdb._shards), 0);

-- One worker takes a step at a time. The others leave the work to it.
CREATE OR REPLACE FUNCTION cepdb._try_housekeeping() RETURNS boolean
LANGUAGE sql
RETURN pg_try_advisory_xact_lock(1667592292, -85);

-- Makes the batches from `first` to `last` one, under the last number.
CREATE OR REPLACE FUNCTION cepdb._merge_run(first bigint, last bigint) RETURNS void
LANGUAGE sql AS $$
    UPDATE cepdb._batches
    SET (first_at, last_at, size, ids, rules_change, zones_change, made_at, earliest) = (
        SELECT min(first_at), max(last_at), sum(size), range_agg(ids), bool_or(rules_change), bool_or(zones_change),
               coalesce(max(made_at) FILTER (WHERE size > 0), max(made_at)), NULL::timestamptz
        FROM cepdb._batches WHERE n BETWEEN first AND last)
    WHERE n = last AND (first < last OR earliest IS NOT NULL);
    DELETE FROM cepdb._batches WHERE n >= first AND n < last;
$$;

-- Removes empty saved batches and merges small ones. Returns whether there may be more to do.
-- Only detection reads `earliest`, so it is cleared to show how far merging has come. A change of rules or zones
-- stays a border between batches, because marks tell events apart by their batch's number.
CREATE OR REPLACE FUNCTION cepdb._merge_batches(most integer) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$
DECLARE
    saved constant bigint := cepdb._saved_batch();
    -- A merged batch is as young as its youngest event, so this is how much longer retention may keep the others.
    longest constant interval := least('1 min', nullif(cepdb._setting('retention'), 'all')::interval / 10);
    start bigint;
    stop bigint;
    batch record;
    first bigint;
    last bigint;
    began timestamptz;
    events integer := 0;
BEGIN
    IF NOT cepdb._try_housekeeping() THEN
        RETURN false;
    END IF;
    start := coalesce((SELECT max(n) FROM cepdb._batches WHERE n <= saved AND size > 0 AND earliest IS NULL), 0);
    SELECT max(n) INTO stop FROM (SELECT n FROM cepdb._batches WHERE n > start AND n <= saved ORDER BY n LIMIT most) next;
    DELETE FROM cepdb._batches WHERE n > start AND n <= stop AND size = 0 AND NOT (rules_change OR zones_change);

    FOR batch IN SELECT n, size, made_at, rules_change OR zones_change AS is_border FROM cepdb._batches
                 WHERE n >= start AND n <= stop ORDER BY n
    LOOP
        IF events > 0 AND (batch.is_border OR events + batch.size > 20000 OR batch.made_at > began + longest) THEN
            PERFORM cepdb._merge_run(first, last);
            first := NULL;
            events := 0;
        END IF;
        first := coalesce(first, batch.n);
        last := batch.n;
        -- When the last merged batch began is not known, so it grows only until its minute is over.
        began := CASE WHEN batch.n = start THEN date_trunc('minute', batch.made_at)
                      WHEN events = 0 THEN batch.made_at ELSE began END;
        events := events + batch.size;
    END LOOP;
    PERFORM cepdb._merge_run(first, last) WHERE first IS NOT NULL;
    RETURN EXISTS (SELECT FROM cepdb._batches WHERE n > stop AND n <= saved);
END $$;

-- Forgets the nets and snapshots of dropped rules that no rule ever used, and so no replay needs.
CREATE OR REPLACE FUNCTION cepdb._remove_unused_nodes() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    over constant integer[] := ARRAY(
        SELECT v.id FROM cepdb._rule_versions v JOIN cepdb._marks m ON m.id = v.dropped
        WHERE v.nodes <> '{}' AND m.settled <= (SELECT min(epoch) FROM cepdb._shards)
          AND v.canonical_name NOT IN (SELECT cepdb._canonical(unnest(types)) FROM cepdb._rule_versions));
BEGIN
    -- Compiling holds this lock, and counts on the nodes that it finds.
    IF over = '{}' OR NOT pg_try_advisory_xact_lock(1667592292, -2) THEN
        RETURN;
    END IF;
    UPDATE cepdb._rule_versions SET nodes = '{}'
    WHERE id = ANY (ARRAY(SELECT id FROM cepdb._rule_versions WHERE id = ANY (over) FOR UPDATE SKIP LOCKED));
    DELETE FROM cepdb._snapshots WHERE versions <@ ARRAY(SELECT id::bigint FROM cepdb._rule_versions WHERE nodes = '{}');
    WITH used AS (SELECT unnest(nodes) AS id FROM cepdb._rule_versions)
    DELETE FROM cepdb._arcs WHERE place NOT IN (TABLE used) OR transition NOT IN (TABLE used);
    DELETE FROM cepdb._places WHERE id NOT IN (SELECT unnest(nodes) FROM cepdb._rule_versions);
    DELETE FROM cepdb._transitions WHERE id NOT IN (SELECT unnest(nodes) FROM cepdb._rule_versions);
END $$;

-- Removes the rows that nothing refers to. Returns whether there may be more.
CREATE OR REPLACE FUNCTION cepdb._remove_leftovers(most integer) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_nestloop = off SET enable_seqscan = off AS $$
BEGIN
    IF NOT cepdb._try_housekeeping() THEN
        RETURN false;
    END IF;
    DELETE FROM cepdb._workers WHERE name = ANY (ARRAY(
        SELECT name FROM cepdb._workers WHERE seen_at < clock_timestamp() - interval '1 h' FOR UPDATE SKIP LOCKED));
    PERFORM cepdb._remove_unused_nodes(), cepdb._renew_stamps();
    DELETE FROM cepdb._early_forms WHERE subject LIKE 'zones %';  -- A row that made no zone leaves one, and is no fault.
    DELETE FROM cepdb._marks WHERE id = ANY (ARRAY(
        SELECT id FROM cepdb._marks m
        WHERE sealed <= (SELECT cepdb._saved_batch())
          AND NOT EXISTS (SELECT FROM cepdb._zone_versions WHERE created = m.id)
          AND NOT EXISTS (SELECT FROM cepdb._zone_versions WHERE retired = m.id)
          AND NOT EXISTS (SELECT FROM cepdb._lookup_rows WHERE created = m.id OFFSET 0)  -- by index: they may be millions
          AND NOT EXISTS (SELECT FROM cepdb._lookup_rows WHERE retired = m.id OFFSET 0)
          AND NOT EXISTS (SELECT FROM (SELECT unnest(ARRAY[defined, dropped, stopped]) FROM cepdb._rule_versions
                                       UNION ALL SELECT unnest(ARRAY[paused, resumed]) FROM cepdb._pauses) used (id)
                          WHERE used.id = m.id)
        LIMIT most));
    RETURN FOUND;
END $$;

-- Rows stored before this time have expired. NULL if all are kept, or while a new rule's replay may need them.
CREATE OR REPLACE FUNCTION cepdb._expiry() RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT statement_timestamp() - nullif(cepdb._setting('retention'), 'all')::interval
    WHERE NOT EXISTS (SELECT FROM cepdb._rule_versions WHERE status = 'pending' AND (since IS NOT NULL OR version > 1))
$$;

-- The expiry, at a moment when no shard awaits repair, else NULL. Under a delayed feed such moments are brief.
CREATE OR REPLACE FUNCTION cepdb._await_expiry() RETURNS timestamptz
LANGUAGE plpgsql AS $$
DECLARE
    deadline constant timestamptz := clock_timestamp() + interval '5 s';
    is_attended boolean;
BEGIN
    LOOP
        SELECT bool_and(coalesce(owner, '') IN (TABLE cepdb._alive)) INTO is_attended
        FROM cepdb._shards WHERE pending IS NOT NULL;
        IF is_attended IS NULL THEN
            RETURN cepdb._expiry();
        ELSIF NOT is_attended OR clock_timestamp() > deadline THEN
            RETURN NULL;
        END IF;
        PERFORM pg_sleep(0.005);
    END LOOP;
END $$;

-- The next expired matches. Ids follow the order of detection, so the first young match ends the search.
CREATE OR REPLACE FUNCTION cepdb._expired_matches(
    expiry timestamptz, after bigint, most integer, OUT last bigint, OUT latest timestamptz)
LANGUAGE sql STABLE SET jit = off SET enable_seqscan = off AS $$
    SELECT max(id), max(ended_at) FILTER (WHERE NOT cepdb._has_open_calls(id))
    FROM (SELECT id, ended_at, detected_at FROM cepdb._matches WHERE id > after ORDER BY id LIMIT most) next
    WHERE detected_at < expiry AND (SELECT detected_at FROM cepdb._matches WHERE id > after ORDER BY id LIMIT 1) < expiry
$$;

-- Removes the expired among the next matches. Returns the last id that it looked at, or NULL if it cannot go on.
CREATE OR REPLACE FUNCTION cepdb._prune_matches(after bigint, last bigint, until timestamptz, most integer)
RETURNS bigint LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$
DECLARE
    expiry constant timestamptz := cepdb._await_expiry();
    stop constant bigint := (
        SELECT max(id) FROM (SELECT id FROM cepdb._matches WHERE id > after AND id <= last ORDER BY id LIMIT most) next);
BEGIN
    IF expiry IS NULL THEN
        RETURN NULL;
    END IF;
    DELETE FROM cepdb._matches WHERE id = ANY (ARRAY(
        SELECT id FROM cepdb._matches
        WHERE id > after AND id <= stop AND detected_at < expiry AND ended_at <= until AND NOT cepdb._has_open_calls(id)
          AND (found_as IS NULL OR episode NOT IN (SELECT episode FROM cepdb.episodes))  -- Its end is to inherit from it.
        FOR UPDATE SKIP LOCKED));
    RETURN coalesce(stop, last);
END $$;

-- Removes expired retractions, corrections and calls, which no replay reads. Returns whether there may be more.
CREATE OR REPLACE FUNCTION cepdb._prune_records(most integer) RETURNS boolean
LANGUAGE sql SET jit = off AS $$
    WITH expiry (at) AS MATERIALIZED (SELECT cepdb._await_expiry()), pruned AS (
        DELETE FROM cepdb._retractions WHERE id = ANY (ARRAY(
            SELECT id FROM cepdb._retractions
            WHERE retracted_at < (TABLE expiry) AND NOT cepdb._has_open_calls(id)
            LIMIT most FOR UPDATE SKIP LOCKED))
        RETURNING 1
    ), corrections AS (
        DELETE FROM cepdb._corrected WHERE n = ANY (ARRAY(
            SELECT n FROM (SELECT n, batch, corrected_at FROM cepdb._corrected ORDER BY n LIMIT most) oldest
            WHERE corrected_at < (TABLE expiry) AND batch <= (SELECT cepdb._saved_batch())))
        RETURNING 1)
    SELECT most IN (count(*), (SELECT count(*) FROM corrections), cepdb._prune_calls((TABLE expiry), most)) FROM pruned
$$;

-- Removes the snapshots that no repair can reach. Of those before the history that is left, each key's last one stays.
CREATE OR REPLACE FUNCTION cepdb._prune_snapshots(most integer) RETURNS boolean
LANGUAGE sql SET jit = off AS $$
    WITH cut (time) AS MATERIALIZED (
        SELECT cepdb._to_micros(pruned_until) FROM cepdb._sequencer
        WHERE cepdb._await_expiry() IS NOT NULL AND cepdb._try_housekeeping()
    ), over AS MATERIALIZED (  -- The versions whose time lies wholly before it.
        SELECT v.id::bigint FROM cepdb._rule_versions v
        JOIN cepdb._rule_versions later ON later.canonical_name = v.canonical_name
        JOIN cepdb._marks m ON m.id = v.dropped OR (m.id = later.defined AND later.version > v.version
                                                    AND later.status = 'active' AND NOT later.is_same)
        WHERE m.clock <= (SELECT pruned_until FROM cepdb._sequencer) AND m.settled <= (SELECT cepdb._saved_batch())
    ), old AS (
        SELECT ctid, tokens = '[]' AS is_empty, versions, key, ended FROM cepdb._snapshots WHERE ended <= (TABLE cut)
    ), pruned AS (
        DELETE FROM cepdb._snapshots WHERE ctid = ANY (ARRAY(
            SELECT old.ctid FROM old, LATERAL (
                SELECT min(s.ended) AS first, max(s.ended) AS last FROM cepdb._snapshots s
                WHERE jsonb_hash_extended(s.key, 0) = jsonb_hash_extended(old.key, 0) AND s.key = old.key
                  AND s.versions && old.versions AND s.ended <= (TABLE cut)) of_key
            -- An empty one goes last, or the one before it would be taken for the key's state.
            WHERE ended < last OR (is_empty AND ended = first) OR versions <@ ARRAY(TABLE over)
            UNION ALL SELECT old.ctid FROM old JOIN cepdb._marking m USING (key, versions)  -- The present state is later.
            WHERE old.ended < m.ended AND m.started <= m.ended AND m.ended <= (TABLE cut) LIMIT most))
        RETURNING 1)
    SELECT count(*) > 0 FROM pruned
$$;

-- For the next expired batches, of about `most` events together: the events that no token, match or retraction holds,
-- and the time of the latest. Both are NULL for a batch that has none.
CREATE OR REPLACE FUNCTION cepdb._expired_events(expiry timestamptz, after bigint, most integer)
RETURNS TABLE (n bigint, ids int8multirange, latest timestamptz)
LANGUAGE sql STABLE SET jit = off SET enable_nestloop = off SET work_mem = '64MB' AS $$
    WITH expired AS MATERIALIZED (
        SELECT * FROM (
            SELECT n, ids, size, last_at, sum(size) OVER (ORDER BY n) - size AS before FROM cepdb._batches
            WHERE n > after AND n <= (SELECT cepdb._saved_batch()) AND made_at < expiry AND size > 0
              AND (SELECT made_at FROM cepdb._batches WHERE n > after AND size > 0 ORDER BY n LIMIT 1) < expiry) counted
        WHERE before < most
    ), held (id) AS (
        SELECT unnest(event_ids) FROM cepdb._marking
        UNION ALL SELECT unnest(event_ids) FROM cepdb._snapshots  -- Else `forget` could not tell whose its tokens are.
        UNION ALL SELECT unnest(event_ids) FROM cepdb._matches WHERE started_at <= (SELECT max(last_at) FROM expired)
        UNION ALL SELECT unnest(event_ids) FROM cepdb._retractions
    ), free AS MATERIALIZED (
        SELECT n, count(*) AS size, cepdb._id_ranges(array_agg(id ORDER BY id)) AS ids
        FROM (SELECT min(n) AS n, id FROM (
                  SELECT n, generate_series(lower(r), upper(r) - 1) AS id FROM expired, unnest(ids) r
                  UNION ALL SELECT 0, id FROM held WHERE EXISTS (SELECT FROM expired)) both_kinds
              GROUP BY id HAVING min(n) > 0) unheld  -- Not a join: the planner cannot guess the size of either side.
        GROUP BY n
    )
    SELECT n, free.ids, CASE WHEN free.size = expired.size THEN last_at ELSE coalesce((
        SELECT max(occurred_at) FROM cepdb._times_of(free.ids)), CASE WHEN free.size > 0 THEN last_at END) END
    FROM expired LEFT JOIN free USING (n) ORDER BY n
$$;

-- Removes some of a batch's events. The rest stay in it, where replay finds them. Returns whether pruning may go on.
CREATE OR REPLACE FUNCTION cepdb._prune_events(batch bigint, expired int8multirange) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_seqscan = off AS $$
BEGIN
    IF cepdb._await_expiry() IS NULL OR NOT cepdb._try_housekeeping() THEN
        RETURN false;
    END IF;
    UPDATE cepdb._batches SET ids = ids - expired, size = size - cepdb._count_ids(expired)
    WHERE n = batch AND ids @> expired AND earliest IS NULL;
    IF FOUND THEN  -- Else another worker was first, or the batch is still to be merged and may be a border.
        PERFORM cepdb._remove_events(expired);
        DELETE FROM cepdb._batches WHERE n = batch AND size = 0;
    END IF;
    RETURN true;
END $$;

-- The lowest batch and id of the events that may yet be detected or replayed. NULL if there are none.
CREATE OR REPLACE VIEW cepdb._replayable AS
SELECT min(n) AS batch, least(min(lower(ids)), (SELECT min(ids[1]) FROM cepdb._inbox),
                              (SELECT min(ids[1]) FROM cepdb._waiting)) AS event_id
FROM cepdb._batches
WHERE size > 0 AND (made_at >= (SELECT cepdb._expiry()) OR n > (SELECT cepdb._saved_batch())
                    OR last_at > (SELECT coalesce(pruned_until, '-infinity') FROM cepdb._sequencer));

-- The marks that all those events come after.
CREATE OR REPLACE VIEW cepdb._passed_marks AS
SELECT m.* FROM cepdb._marks m, cepdb._replayable r
WHERE m.sealed <= (SELECT cepdb._saved_batch()) AND (m.event_id >= r.event_id OR m.batch > r.batch) IS NOT TRUE;

-- The ids and batches of held events, whose conditions may yet be tested against the lookups of their day.
-- Those that `since` reaches back to count as stored just after their rule.
CREATE OR REPLACE VIEW cepdb._held_moments AS
SELECT range_agg(int8range(id, id + 1)) AS ids, range_agg(int8range(batch, batch + 1)) AS batches FROM (
    SELECT id, batch FROM cepdb._tokens
    UNION SELECT m.event_id + 1, m.sealed FROM cepdb._rule_versions v JOIN cepdb._marks m ON m.id = v.defined
          WHERE v.since IS NOT NULL AND v.dropped IS NULL AND m.sealed IS NOT NULL) held (id, batch);

-- Removes the former shapes of zones that no token holds and no event can still be judged against. A dropped zone's
-- last shape also stays for the EXIT of each track that is in it. Returns whether there may be more.
CREATE OR REPLACE FUNCTION cepdb._prune_shapes(most integer) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_nestloop = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._zone_versions WHERE retired IS NOT NULL) OR cepdb._await_expiry() IS NULL
       OR NOT cepdb._try_housekeeping() THEN
        RETURN false;
    END IF;
    WITH passed AS MATERIALIZED (SELECT id FROM cepdb._passed_marks), held AS MATERIALIZED (
        SELECT zone_versions, zone_ids FROM cepdb._marking UNION SELECT zone_versions, zone_ids FROM cepdb._snapshots
    ), needed (id) AS (
        SELECT unnest(zone_versions) FROM held
        UNION SELECT max(id) FROM cepdb._zone_versions
              WHERE created IN (TABLE passed) AND zone_id IN (SELECT unnest(zone_ids) FROM held) GROUP BY zone_id)
    DELETE FROM cepdb._zone_versions WHERE id = ANY (ARRAY(
        SELECT z.id FROM cepdb._zone_versions z
        WHERE z.retired IN (TABLE passed) AND NOT EXISTS (SELECT FROM needed WHERE id = z.id) LIMIT most));
    RETURN FOUND;
END $$;

-- Removes the former rows of lookups that no event can still meet. Returns whether there may be more.
CREATE OR REPLACE FUNCTION cepdb._prune_lookups(most integer) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET enable_nestloop = off AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._lookup_rows WHERE retired IS NOT NULL) OR cepdb._await_expiry() IS NULL
       OR NOT cepdb._try_housekeeping() THEN
        RETURN false;
    END IF;
    most := 20 * most;  -- Finding what tokens hold costs as much for few rows as for many.
    WITH held AS MATERIALIZED (TABLE cepdb._held_moments)
    DELETE FROM cepdb._lookup_rows WHERE id = ANY (ARRAY(
        SELECT r.id FROM cepdb._lookup_rows r
        JOIN cepdb._marks c ON c.id = r.created JOIN cepdb._passed_marks e ON e.id = r.retired
        WHERE (int8range(c.event_id, greatest(c.event_id, e.event_id), '(]') && (SELECT ids FROM held)
               OR int8range(c.sealed, greatest(c.sealed, e.sealed)) && (SELECT batches FROM held)) IS NOT TRUE
        LIMIT most));
    RETURN FOUND;
END $$;
