-- Erasing the events that have a value, and all that came of them.
--
-- It needs no worker. It removes every stored state that may have drawn on the events, going by the columns that stand
-- beside a state, and leaves a pending repair by which a worker rebuilds what others shared.

-- Whether JSON has a value at a path. Names are alike in any case, as in a rule, and may have dots of their own.
CREATE OR REPLACE FUNCTION cepdb._has_value(attrs jsonb, path text[], spellings jsonb[]) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN path = '{}' THEN attrs = ANY (spellings) WHEN jsonb_typeof(attrs) = 'object' THEN EXISTS (
        SELECT FROM jsonb_each(attrs), generate_series(1, cardinality(path)) n
        WHERE CASE WHEN lower(key) = lower(array_to_string(path[:n], '.'))
                   THEN cepdb._has_value(value, path[n + 1:], spellings) END)
        ELSE false END;
END $$;

-- The values of a key as text, so that 7, 7.0 and '7' are one.
CREATE OR REPLACE FUNCTION cepdb._as_text(value jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE jsonb_typeof(value) WHEN 'number' THEN trim_scale(value::numeric)::text ELSE value #>> '{}' END;

CREATE OR REPLACE FUNCTION cepdb._key_in(attrs jsonb, paths jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT (SELECT cepdb._as_text(value #> ARRAY(SELECT jsonb_array_elements_text(path - 0)))
                     FROM jsonb_each(attrs) WHERE lower(key) = lower(path ->> 0) ORDER BY key <> path ->> 0 LIMIT 1)
             FROM jsonb_array_elements(paths) path);

-- Each version with the versions whose work goes into its own: itself, and the rules that it uses, however indirectly.
CREATE OR REPLACE VIEW cepdb._sources AS
WITH RECURSIVE uses (version_id, source_id) AS (
    SELECT id, id FROM cepdb._rule_versions
    UNION SELECT version_id, used.id FROM uses JOIN cepdb._rule_versions v ON v.id = source_id
          JOIN cepdb._rule_versions used ON used.canonical_name IN (SELECT cepdb._canonical(unnest(v.types))))
SELECT version_id, source_id, v.nodes, ARRAY(
           SELECT cepdb._canonical(unnest(inner_rule.types)) FROM uses deeper
           JOIN cepdb._rule_versions inner_rule ON inner_rule.id = deeper.source_id WHERE deeper.version_id = v.id) AS types,
       (SELECT lower(spec ->> 'reads') FROM cepdb._transitions WHERE id = v.nodes[cardinality(v.nodes)]) AS reads
FROM uses JOIN cepdb._rule_versions v ON v.id = source_id;

CREATE OR REPLACE VIEW cepdb._reports AS
SELECT id, version_id, started_at, ended_at, event_ids FROM cepdb._matches
UNION ALL SELECT id, version_id, started_at, ended_at, event_ids FROM cepdb._retractions;

-- The reports that may show something of some events without listing them: those whose PREV, OVER or AMONG had one,
-- and the episodes that gathered more than a count while one came by. That holds too for what other rules made
-- of these.
CREATE OR REPLACE FUNCTION cepdb._drawing_on(erased bigint[], path text[]) RETURNS SETOF bigint
LANGUAGE sql STABLE SET jit = off AS $$
    WITH keyed AS MATERIALIZED (  -- A rule that is keyed by the value is left out: its reports list the events.
        SELECT s.version_id, s.source_id, s.types, t.kind, (t.spec ->> 'depth')::integer AS depth, paths
        FROM cepdb._sources s JOIN cepdb._transitions t ON t.id = ANY (s.nodes), LATERAL (
            SELECT coalesce(t.spec #> '{key,paths}', t.spec -> 'per', (  -- A PATTERN has its rule's key.
                       SELECT spec -> 'per' FROM cepdb._transitions
                       WHERE t.kind = 'recognize' AND id = s.nodes[cardinality(s.nodes)]), '[]')::jsonb
                   || jsonb_path_query_array(coalesce((t.spec -> 'by')::jsonb, '[]'),
                                             '$[*] ? (@[0] == "attr" && @[2][0] == "var")[1]'::jsonpath)) of_key (paths)
        WHERE (t.kind = 'precede' OR t.kind = 'episode' AND t.spec::text ~ '[[]"(MIN|MAX|SUM|AVG|STDDEV|LIST|MIN_BY|MAX_BY|MEDIAN|PERCENTILE|PATH|POINTS)"'
               OR t.kind = 'recognize' AND (t.spec ->> 'depth')::integer > 0)
          AND NOT lower(paths::text)::jsonb @> lower(to_json(ARRAY[path])::text)::jsonb
    ), successors AS (
        SELECT k.version_id, e.id FROM keyed k, LATERAL (
            SELECT id, bool_or(id IN (SELECT unnest(erased))) OVER (
                PARTITION BY read_as, cepdb._key_in(attrs, paths) ORDER BY occurred_at, id
                ROWS BETWEEN (SELECT max(depth) FROM keyed) PRECEDING AND 1 PRECEDING) AS follows
            FROM cepdb._events_between(), unnest(ARRAY[cepdb._canonical(type), CASE  -- (* e) reads no acknowledgement.
                WHEN op IS DISTINCT FROM 'update' OR attrs ? 'old' OR NOT attrs ? 'composite_id' THEN '*' END]) read_as
            WHERE read_as = ANY (types)) e
        WHERE kind = 'precede' AND follows
    ), recalled AS MATERIALIZED (  -- The events whose OVER, AMONG or PREV beside those may have had one: see DrawSpec.
        SELECT s.version_id, e.id
        FROM cepdb._sources s JOIN cepdb._transitions t ON t.id = s.nodes[cardinality(s.nodes)],
             jsonb_to_recordset((t.spec -> 'draws')::jsonb) d (type text, paths jsonb, duration bigint, events bigint),
             LATERAL (
                SELECT id, n - max(n) FILTER (WHERE is_erased) OVER so_far AS events,
                       time - max(time) FILTER (WHERE is_erased) OVER so_far AS duration
                FROM (SELECT id, key, cepdb._to_micros(occurred_at) AS time,
                             row_number() OVER (PARTITION BY key ORDER BY occurred_at, id) AS n,
                             id IN (SELECT unnest(erased)) AND (is_of_type OR NOT is_stored) AS is_erased
                      FROM cepdb._events_between() e, LATERAL (
                          SELECT cepdb._key_in(attrs, d.paths), d.type IN (cepdb._canonical(e.type), '*'), NOT EXISTS (
                              SELECT FROM cepdb._rule_versions WHERE canonical_name = d.type)) judged (key, is_of_type, is_stored)
                      WHERE s.types && ARRAY[cepdb._canonical(e.type), '*']
                        AND (is_of_type OR d.events IS NULL OR NOT is_stored)) numbered
                WINDOW so_far AS (PARTITION BY key ORDER BY n)) e
        WHERE NOT lower(d.paths::text)::jsonb @> lower(to_json(ARRAY[path])::text)::jsonb AND e.events IS NOT NULL
          AND (e.duration > d.duration OR e.events > d.events AND NOT EXISTS (
                  SELECT FROM cepdb._rule_versions WHERE canonical_name = d.type)) IS NOT TRUE
    ), gathered AS MATERIALIZED (
        SELECT k.version_id, paths, cepdb._key_in(e.attrs, paths) AS key, range_agg(tstzrange(occurred_at, occurred_at, '[]')) AS times
        FROM keyed k,
             LATERAL (SELECT erased || ARRAY(SELECT id FROM (TABLE successors UNION TABLE recalled) later
                                            WHERE version_id = k.version_id) OFFSET 0) drawn (ids),
             cepdb._events_by_id(ids) e
        WHERE kind <> 'precede' AND types && ARRAY[cepdb._canonical(type), '*'] GROUP BY 1, 2, 3)
    SELECT m.id FROM cepdb._reports m, unnest(event_ids) listed WHERE (m.version_id, listed) IN (TABLE successors UNION TABLE recalled)
    -- A PATTERN's PREV passes over what WHERE left out. But it ends within `depth` starts of its key's matches. That
    -- bounds nothing if the rows are another rule's matches, which may come any time after their events.
    UNION
    SELECT id FROM (
        SELECT id, ended_at, times, CASE WHEN is_own THEN lag(first_at, depth) OVER (
            PARTITION BY version_id, key, is_own ORDER BY started_at) END AS since
        FROM (SELECT DISTINCT m.id, m.version_id, m.started_at, m.ended_at, k.depth, g.key, g.times,
                     least(m.started_at, min(e.occurred_at) OVER (PARTITION BY m.id)) AS first_at,
                     m.version_id NOT IN (SELECT version_id FROM cepdb._sources WHERE source_id <> version_id)
                         AND m.id NOT IN (SELECT id FROM cepdb._retractions) AS is_own
              FROM cepdb._reports m JOIN keyed k ON k.version_id = m.version_id AND k.kind = 'recognize'
              JOIN cepdb.events e ON e.id = ANY (m.event_ids)
              JOIN gathered g ON (g.version_id, g.paths, g.key) = (m.version_id, k.paths, cepdb._key_in(e.attrs, k.paths))
        ) of_their_keys) reaching
    WHERE times && tstzrange(since, ended_at, '[]')
    UNION
    SELECT m.id FROM cepdb._reports m JOIN (SELECT DISTINCT version_id, paths FROM keyed WHERE kind = 'episode') k USING (version_id)
    JOIN cepdb.events e ON e.id = ANY (m.event_ids)
    JOIN gathered g ON (g.version_id, g.paths, g.key) = (m.version_id, k.paths, cepdb._key_in(e.attrs, k.paths))
    WHERE g.times && tstzrange(least(m.started_at, e.occurred_at, m.ended_at), m.ended_at, '[]')
$$;

-- Removes the states that hold some events or a value, and all that the keys of those events have had since.
-- Returns the versions that had such a state under another key than the value, and from when it began to change.
CREATE OR REPLACE FUNCTION cepdb._forget_states(drawn_on bigint[], path text[], spellings jsonb[], clue text)
RETURNS TABLE (version bigint, since bigint) LANGUAGE sql SET jit = off AS $$
    WITH keyed AS MATERIALIZED (
        SELECT DISTINCT s.version_id::bigint, s.types, coalesce(t.spec #> '{key,paths}', '[]')::jsonb AS paths
        FROM cepdb._sources s JOIN cepdb._transitions t ON t.id = ANY (s.nodes)
        WHERE s.source_id = s.version_id AND t.kind IN ('select', 'episode', 'report')
    ), keyed_by_it AS MATERIALIZED (
        SELECT ARRAY(SELECT version_id FROM keyed WHERE lower(paths::text)::jsonb @> lower(to_json(ARRAY[path])::text)::jsonb)
    ), reading_it AS MATERIALIZED (
        SELECT ARRAY(SELECT version_id::bigint FROM cepdb._sources WHERE strpos(reads, lower(to_json(path[1])::text)) > 0)
    ), touched AS MATERIALIZED (  -- Where a rule in between works the key out, the event lacks it and any key may be meant.
        SELECT version_id, paths = '[]' AS is_unkeyed, array_remove(cepdb._key_in(attrs, paths), NULL) AS key,
               min(time) FILTER (WHERE NOT is_before_history) AS since, max(time) FILTER (WHERE is_before_history) AS last_old
        FROM keyed, (SELECT type, occurred_at, attrs FROM cepdb._events_by_id(drawn_on) OFFSET 0) e, LATERAL (
            SELECT cepdb._to_micros(occurred_at),
                   (occurred_at <= (SELECT pruned_until FROM cepdb._sequencer)) IS TRUE) judged (time, is_before_history)
        WHERE types && ARRAY[cepdb._canonical(type), '*'] GROUP BY 1, 2, 3
    ), states AS NOT MATERIALIZED (
        SELECT ctid, true AS is_live, started, ended, draws_from, versions, key, event_ids, tokens, state FROM cepdb._marking
        UNION ALL SELECT ctid, false, started, ended, draws_from, versions, key, event_ids, tokens, state FROM cepdb._snapshots
    ), tainted AS MATERIALIZED (
        SELECT s.ctid, is_live FROM states s, unnest(versions) version, LATERAL (
            SELECT ARRAY(SELECT cepdb._as_text(jsonb_path_query(s.key, 'lax $[*]'))) OFFSET 0) spelled (key),
            unnest(spelled.key || ''::text) part
        JOIN touched t ON coalesce(t.key[1], '') = part
        WHERE t.version_id = version AND t.key <@ spelled.key AND t.is_unkeyed = (s.key = '[]')
          AND (ended >= since OR last_old BETWEEN least(draws_from, started) AND ended)
        -- What a rule keeps for all its keys together, for AMONG or for another key of OVER or PREV.
        UNION SELECT s.ctid, is_live FROM states s JOIN (
            SELECT version_id, min(since) AS since, max(last_old) AS last_old FROM touched GROUP BY 1) t ON t.version_id = ANY (versions)
        WHERE s.key = '[[]]' AND (ended >= since OR last_old BETWEEN least(draws_from, started) AND ended)
        UNION SELECT ctid, is_live FROM states, unnest(event_ids) id WHERE id IN (SELECT unnest(drawn_on))
        -- Retention may have removed the events. Then only the value itself can be looked for, where a rule reads it.
        UNION SELECT ctid, is_live FROM states
        WHERE (versions && (TABLE keyed_by_it) AND key @> ANY (spellings))
           OR (versions && (TABLE reading_it) AND spellings[2] IS NULL AND position(convert_to(clue, 'UTF8') IN state) > 0)
           OR CASE WHEN strpos(tokens, clue) > 0 THEN EXISTS (
                  SELECT FROM jsonb_path_query(tokens::jsonb, 'strict $.**.attrs', silent => true) attrs
                  WHERE cepdb._has_value(attrs, path, spellings)) END
    ), live AS (
        DELETE FROM cepdb._marking WHERE ctid = ANY (ARRAY(SELECT ctid FROM tainted WHERE is_live))
        RETURNING versions, key, started
    ), past AS (
        DELETE FROM cepdb._snapshots WHERE ctid = ANY (ARRAY(SELECT ctid FROM tainted WHERE NOT is_live))
        RETURNING versions, key, started)
    SELECT version, min(started) FROM (TABLE live UNION ALL TABLE past) removed, unnest(versions) version
    WHERE NOT (key @> ANY (spellings) AND ARRAY[version] && (TABLE keyed_by_it)) GROUP BY version
$$;

-- Whether some JSON has a value under any name.
CREATE OR REPLACE FUNCTION cepdb._shows(anything jsonb, spellings jsonb[]) RETURNS boolean
LANGUAGE sql STABLE
RETURN jsonb_path_exists(anything, '$.** ? (@ == $values[*])', jsonb_build_object('values', spellings));

CREATE OR REPLACE FUNCTION cepdb.forget(attribute text, value text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    path constant text[] := string_to_array(attribute, '.');
    spellings constant jsonb[] := ARRAY[to_jsonb(value)] || CASE
        WHEN value ~ '^(-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false)$' THEN ARRAY[value::jsonb] END;
    -- What the text of any JSON that holds the value has in it. That is much quicker to look for.
    clue constant text := CASE WHEN spellings[2] IS NULL THEN spellings[1]::text ELSE split_part(value, '.', 1) END;
    ack_type constant text := cepdb._setting('ack_type');
    fresh bigint[];
    drawn bigint[];
    erased bigint[] := '{}';
    matches bigint[] := '{}';
    updates bigint[];
    as_keys jsonb;
    rebuilt jsonb;
    corrected constant bigint := (SELECT coalesce(max(n), 0) FROM cepdb._corrected);
    former bigint[];
    has_edits boolean;
    unrepaired_from bigint;
BEGIN
    IF coalesce(attribute, '') = '' OR value IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'forget needs the name of an attribute, and a value';
    ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        RAISE active_sql_transaction USING MESSAGE = 'cepdb.forget needs a READ COMMITTED transaction',
            DETAIL = 'This one would miss what a worker has just stored.';
    END IF;
    fresh := ARRAY(SELECT id FROM (SELECT id, attrs FROM cepdb._events_between() OFFSET 0) every
                   WHERE strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings));

    PERFORM cepdb._lock_sequencer();
    -- Without its lease a worker can commit nothing, and must load again what is edited here.
    PERFORM pg_advisory_xact_lock(1667592292, -4);
    PERFORM pg_advisory_xact_lock_shared(1667592292, shard) FROM (SELECT shard FROM cepdb._shards ORDER BY 1) in_order;
    UPDATE cepdb._shards SET owner = NULL;
    -- A correction may have given an event the value meanwhile, or taken it away. The event as it was goes too.
    LOOP
        has_edits := cepdb._apply_edits(named_only => false);
        EXIT WHEN NOT has_edits;
        IF has_edits IS NULL THEN
            RAISE lock_not_available USING MESSAGE = 'cepdb.forget must first make some corrections, which are held up',
                HINT = 'A backfill is running, or a transaction holds one of their events. Try again when it has ended.';
        END IF;
    END LOOP;
    fresh := fresh || ARRAY(SELECT id FROM cepdb._corrected WHERE n > corrected);
    fresh := ARRAY(SELECT id FROM cepdb._events_by_id(fresh) WHERE cepdb._has_value(attrs, path, spellings));
    WITH gone AS (
        DELETE FROM cepdb._corrected WHERE id IN (SELECT unnest(fresh)) OR strpos(attrs::text, clue) > 0
            AND (cepdb._has_value(attrs, path, spellings) OR cepdb._has_value(attrs, 'old'::text || path, spellings))
        RETURNING id, occurred_at, batch > (SELECT coalesce(min(least(saved_batch, repaired_batch)), 0) FROM cepdb._shards) AS is_unrepaired)
    SELECT coalesce(array_agg(id), '{}'), cepdb._to_micros(min(occurred_at) FILTER (WHERE is_unrepaired))
    INTO former, unrepaired_from FROM gone;
    -- An update that gave a row to someone else is that one's event, but the row as it was is not.
    updates := ARRAY(SELECT id FROM (SELECT id, attrs FROM cepdb._events_between() WHERE op = 'update' OFFSET 0) updated
                     WHERE strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, 'old'::text || path, spellings)
                       AND id NOT IN (SELECT unnest(fresh)));
    drawn := ARRAY(
        SELECT cepdb._drawing_on(fresh || updates, path)
        UNION SELECT id FROM cepdb._reports WHERE updates <> '{}' AND event_ids && updates
              AND version_id IN (SELECT version_id FROM cepdb._sources WHERE strpos(reads, '"old"') > 0)
        UNION SELECT id FROM cepdb._retractions WHERE former <> '{}' AND event_ids && former
        -- A repair may not have reached a match of such an event, and never will if its rule is dropped.
        UNION SELECT id FROM cepdb._matches m WHERE former <> '{}' AND event_ids && former AND (
            cepdb._shows(attrs, spellings) OR version_id IN (SELECT id FROM cepdb._rule_versions WHERE dropped IS NOT NULL)
            OR cardinality(event_ids) > (SELECT count(*) FROM cepdb._events_by_id(m.event_ids))));
    DELETE FROM cepdb._calls WHERE former <> '{}' AND cepdb._shows(arguments, spellings)
        AND composite_id IN (SELECT id FROM cepdb._matches WHERE event_ids && former);
    LOOP
        erased := erased || fresh;
        as_keys := (SELECT coalesce(jsonb_object_agg(id, true), '{}') FROM unnest(erased) id);
        WITH listed AS (
            DELETE FROM cepdb._matches
            WHERE as_keys ?| event_ids::text[] OR id IN (SELECT unnest(drawn))
               OR (strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings))
            RETURNING id
        ), retracted AS (
            DELETE FROM cepdb._retractions
            WHERE as_keys ?| event_ids::text[] OR id IN (SELECT unnest(drawn))
               OR (strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings))
            RETURNING id)
        SELECT matches || ARRAY(TABLE listed UNION ALL TABLE retracted) INTO matches;
        -- The events that say that those matches were acknowledged, and then what came of them.
        fresh := ARRAY(SELECT id FROM cepdb._events_between() WHERE ack_type <> 'none' AND type = ack_type
                       AND NOT as_keys ? id::text
                       AND attrs -> 'composite_id' IN (SELECT to_jsonb(unnest(matches))));
        EXIT WHEN fresh = '{}';
    END LOOP;
    SELECT jsonb_object_agg(version, since) INTO rebuilt FROM cepdb._forget_states(erased || updates, path, spellings, clue);
    PERFORM cepdb._remove_events(cepdb._id_set(erased));
    PERFORM cepdb._change_events(ARRAY(
        SELECT (id, occurred_at, late, backfilled, type, geom, attrs - 'old', op, dedup_key, row_key, block, sought)::cepdb._event
        FROM cepdb._events_by_id(updates)));
    DELETE FROM cepdb._calls WHERE composite_id IN (SELECT unnest(matches));
    DELETE FROM cepdb._held_changes WHERE id IN (SELECT unnest(matches));
    DELETE FROM cepdb._set_aside WHERE as_keys ?| event_ids::text[];
    DELETE FROM cepdb._waiting WHERE as_keys ?& ids::text[];
    UPDATE cepdb._waiting SET ids = ARRAY(SELECT id FROM unnest(ids) id WHERE NOT as_keys ? id::text)
    WHERE as_keys ?| ids::text[];
    DELETE FROM cepdb._lookup_rows  -- The present ones are copies of the user's, and go when those do.
    WHERE retired IS NOT NULL AND strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings);
    PERFORM cepdb._forget_name(value);

    UPDATE cepdb._set_aside  -- A rule that is stopped rebuilds when it is retried.
    SET at = least(at, cepdb._from_micros((rebuilt ->> version_id::text)::bigint))
    WHERE kind = 'rule' AND rebuilt ? version_id::text;
    -- The matches up to a shard's position stay as they are, so rebuilding adds none and calls nothing.
    UPDATE cepdb._shards s SET pending = (
        SELECT json_object_agg(version, json_build_array(state_from, results_from, recomputes)) FROM (
            SELECT version, min(least(state_from, results_from)) AS state_from, min(results_from) AS results_from,
                   bool_or(recomputes) IS TRUE AS recomputes FROM (
                SELECT key, (times ->> 0)::bigint, (times ->> 1)::bigint, (times ->> 2)::boolean FROM json_each(s.pending) earlier (key, times)
                UNION ALL SELECT id::text, unrepaired_from, unrepaired_from, false FROM cepdb._rule_versions
                          WHERE unrepaired_from IS NOT NULL AND status = 'active' AND dropped IS NULL
                UNION ALL SELECT key, since::bigint, 1 + greatest((s.state ->> 'frontier')::bigint, (s.state ->> 'clock')::bigint, (
                    SELECT cepdb._to_micros(max(greatest(clock, last_at))) FROM cepdb._batches WHERE n <= s.batch)), false
                FROM jsonb_each_text(rebuilt) needed (key, since)) wanted (version, state_from, results_from, recomputes)
            GROUP BY version) merged);
    PERFORM cepdb._mark('rule');  -- So that wait() waits until all is loaded and saved again.
    RETURN cardinality(erased);
END $$;
COMMENT ON FUNCTION cepdb.forget(text, text) IS
    'Erases the events whose attribute has a value, and all that came of them. Returns how many events there were.';

CREATE OR REPLACE FUNCTION cepdb.forget(attribute text, value anyelement) RETURNS bigint
LANGUAGE sql AS $$ SELECT cepdb.forget(attribute, pg_catalog.to_jsonb(value) OPERATOR(pg_catalog.#>>) '{}') $$;
COMMENT ON FUNCTION cepdb.forget(text, anyelement) IS 'The same, for a value that is not text, such as a number or a uuid.';
