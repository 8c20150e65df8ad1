-- Erasing the events that have a value, and all that came of them.
--
-- It needs no worker, so it edits the saved marking and the landmarks of episodes itself. Their formats are described
-- in cepdb/engine/run/checkpoint.py, state/packing.py and operators/episode.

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

-- Whether a token is one of some events, is made of one, or has one as its PREV. They are the keys of an object.
CREATE OR REPLACE FUNCTION cepdb._comes_of(token jsonb, events jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN events ? (token ->> 2) OR cepdb._comes_of(token -> 10, events) IS TRUE OR (
        jsonb_typeof(token #> '{9,2}') IS NOT DISTINCT FROM 'array'
        AND EXISTS (SELECT FROM jsonb_array_elements(token #> '{9,2}') part WHERE events ? (part ->> 1)));
END $$;

CREATE OR REPLACE FUNCTION cepdb._untouched(tokens jsonb, events jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(jsonb_agg(token ORDER BY n), '[]')
        FROM jsonb_array_elements(tokens) WITH ORDINALITY listed (token, n) WHERE NOT cepdb._comes_of(token, events));

-- Whether an episode began or last went on with one of the events, or has gathered a value from one in between.
-- `said` has a key for each value of the events, alone and after its attribute's name.
CREATE OR REPLACE FUNCTION cepdb._is_touched(
    key jsonb, tokens jsonb, episode jsonb, events jsonb, said jsonb, spellings jsonb[]) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN cepdb._untouched(tokens, events) <> tokens OR EXISTS (
    SELECT FROM (SELECT jsonb_path_query(episode -> 6, 'lax $[*].set[*]')
                 UNION ALL SELECT jsonb_path_query(episode -> 6, 'strict $.** ? (@.type() == "string")')) gathered (value)
    WHERE value = ANY (spellings) OR said ? value::text AND NOT EXISTS (  -- Then the events must have had its key.
        SELECT FROM jsonb_path_query(key, 'lax $[*]') part WHERE NOT EXISTS (
            SELECT FROM jsonb_each(tokens #> '{0,4}') own WHERE own.value = part AND said ? (own.key || ' ' || part::text))));

-- What is left of a shelf, or NULL. `quiets` has a key for each QUIET that a forgotten match began.
CREATE OR REPLACE FUNCTION cepdb._shelf_without(
    shelf jsonb, holder_kind text, others jsonb, events jsonb, said jsonb, spellings jsonb[], quiets jsonb)
RETURNS jsonb LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN holder_kind = 'episodes' THEN
        CASE WHEN NOT cepdb._is_touched(shelf -> 0, shelf -> 2, shelf #> '{4,episode}', events, said, spellings) THEN shelf END
    WHEN holder_kind = 'quiet' THEN (
        SELECT jsonb_set(shelf, ARRAY[slot::text], jsonb_agg(entry ORDER BY n))
        FROM (SELECT CASE WHEN shelf -> 4 IS NULL THEN 2 ELSE 4 END) of_format (slot),  -- Format 1 made up tokens.
             jsonb_array_elements(shelf -> slot) WITH ORDINALITY listed (entry, n)
        WHERE NOT quiets ? jsonb_build_array(shelf -> 0, coalesce(entry #> '{4,key}', entry -> 0), entry -> (slot / 4))::text
        GROUP BY slot)
    WHEN others = shelf -> 2 THEN shelf
    WHEN others <> '[]' AND holder_kind = 'events' THEN jsonb_set(jsonb_set(shelf, '{2}', others), '{3}', '[]') END;

-- Edits the marking. Where that takes away more than the events' own state, returns whose, and from when to replay it.
CREATE OR REPLACE FUNCTION cepdb._forget_tokens(events jsonb, said jsonb, spellings jsonb[], quiets jsonb)
RETURNS TABLE (version text, since bigint) LANGUAGE sql SET jit = off AS $$
    WITH shelves AS MATERIALIZED (
        SELECT bucket, part, page -> 'format' AS format, h, holder, kind, s, shelf,
               cepdb._shelf_without(shelf, kind, others, events, said, spellings, quiets) AS kept,
               others <> '[]' OR shelf -> 0 = '[]' AS is_shared
        FROM (SELECT bucket, part, page::jsonb FROM cepdb._marking OFFSET 0) pages,
             jsonb_array_elements(page -> 'holders') WITH ORDINALITY holders (whole, h),
             LATERAL (SELECT whole - 'shelves', CASE WHEN whole ->> 'id' LIKE 'quiet %' THEN 'quiet' ELSE coalesce(
                 (SELECT kind FROM cepdb._places WHERE id = whole ->> 'id'), '') END OFFSET 0) bare (holder, kind),
             jsonb_array_elements(whole -> 'shelves') WITH ORDINALITY own (shelf, s),
             cepdb._untouched(shelf -> 2, events) others
    ), edited AS (
        SELECT bucket, part, format, coalesce(jsonb_agg(holder ORDER BY h) FILTER (WHERE holder IS NOT NULL), '[]') AS holders
        FROM (SELECT bucket, part, format, h, bool_or(kept IS DISTINCT FROM shelf) AS is_edited,
                     jsonb_set(holder, '{shelves}', jsonb_agg(kept ORDER BY s) FILTER (WHERE kept IS NOT NULL)) AS holder
              FROM shelves GROUP BY bucket, part, format, h, shelves.holder) each_holder
        GROUP BY bucket, part, format HAVING bool_or(is_edited)
    ), written AS (
        UPDATE cepdb._marking m SET page = jsonb_build_object('format', e.format, 'holders', e.holders)::text
        FROM edited e WHERE (m.bucket, m.part) = (e.bucket, e.part))
    SELECT jsonb_array_elements_text(holder -> 'versions'),
           coalesce((shelf #>> '{4,episode,4}')::bigint,
                    (SELECT (extract(epoch FROM clock) * 1000000)::bigint + 1 FROM cepdb._sequencer))
    FROM shelves WHERE kept IS NULL AND is_shared AND kind NOT IN ('quiet', 'events')
$$;

-- A key whose landmarks are all left empty has no need of them, and they would name it. Retention may have removed the
-- events of a landmark's tokens, so those are judged by their attributes too.
CREATE OR REPLACE FUNCTION cepdb._forget_landmarks(events jsonb, said jsonb, path text[], spellings jsonb[]) RETURNS void
LANGUAGE sql SET jit = off AS $$
    WITH judged AS MATERIALIZED (
        SELECT id, version_id, key, held, (
            SELECT coalesce(jsonb_agg(episode), '[]') FROM jsonb_array_elements(held -> 'episodes') episode
            WHERE NOT cepdb._is_touched(key::jsonb, episode -> 0, episode -> 1, events, said, spellings) AND NOT EXISTS (
                SELECT FROM jsonb_array_elements(episode -> 0) token WHERE cepdb._has_value(token -> 4, path, spellings))
        ) AS kept
        FROM (SELECT id, version_id, key, memory::jsonb AS held FROM cepdb._matches WHERE phase = 'landmark' OFFSET 0) m
    ), emptied AS (
        SELECT unnest(array_agg(id)) AS id FROM judged GROUP BY version_id, key HAVING bool_and(kept = '[]')
    ), deleted AS (
        DELETE FROM cepdb._matches WHERE id IN (TABLE emptied))
    UPDATE cepdb._matches m SET memory = jsonb_set(held, '{episodes}', kept)::text FROM judged j
    WHERE m.id = j.id AND kept <> held -> 'episodes' AND j.id NOT IN (TABLE emptied)
$$;

-- The values of a key as text, so that 7 and '7' are one.
CREATE OR REPLACE FUNCTION cepdb._key_in(attrs jsonb, paths jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT (SELECT value #>> ARRAY(SELECT jsonb_array_elements_text(path - 0)) FROM jsonb_each(attrs)
                     WHERE lower(key) = lower(path ->> 0) ORDER BY key <> path ->> 0 LIMIT 1)
             FROM jsonb_array_elements(paths) path);

-- The matches that may show something of some events without listing them: those whose PREV was one, the episodes that
-- took a text or a position from one on their way, and what other rules made of these.
CREATE OR REPLACE FUNCTION cepdb._drawing_on(erased bigint[], path text[]) RETURNS SETOF bigint
LANGUAGE sql STABLE SET jit = off AS $$
    WITH RECURSIVE reported AS NOT MATERIALIZED (
        SELECT id, version_id, started_at, ended_at, phase, geom, attrs, event_ids FROM cepdb._matches
        UNION ALL SELECT id, version_id, started_at, ended_at, phase, geom, attrs, event_ids FROM cepdb._retractions
    ), keyed AS MATERIALIZED (  -- Where the value is a key, its matches all list one of the events.
        SELECT v.id, t.kind, (t.spec ->> 'depth')::integer AS depth, paths,
               ARRAY(SELECT cepdb._canonical(unnest(v.types))) AS types
        FROM cepdb._rule_versions v JOIN cepdb._transitions t ON t.id = ANY (v.nodes),
             LATERAL (SELECT coalesce(t.spec #> '{key,paths}', t.spec -> 'per', '[]')::jsonb) own (paths)
        WHERE t.kind IN ('precede', 'episode') AND NOT lower(paths::text)::jsonb @> lower(to_json(ARRAY[path])::text)::jsonb
    ), successors AS (
        SELECT k.id AS version_id, e.id FROM keyed k, LATERAL (
            SELECT id, bool_or(id IN (SELECT unnest(erased))) OVER (
                PARTITION BY cepdb._canonical(type), cepdb._key_in(attrs, paths) ORDER BY occurred_at, id
                ROWS BETWEEN (SELECT max(depth) FROM keyed) PRECEDING AND 1 PRECEDING) AS follows
            FROM cepdb.events WHERE cepdb._canonical(type) = ANY (types)) e
        WHERE kind = 'precede' AND follows
    ), gathered AS MATERIALIZED (
        SELECT k.id AS version_id, cepdb._key_in(e.attrs, paths) AS key, occurred_at, geom,
               ARRAY(SELECT value FROM jsonb_each(e.attrs) WHERE jsonb_typeof(value) = 'string'
                     AND value #>> '{}' <> ALL (cepdb._key_in(e.attrs, paths))) AS texts
        FROM keyed k, cepdb.events e
        WHERE kind = 'episode' AND e.id IN (SELECT unnest(erased)) AND cepdb._canonical(type) = ANY (types)
    ), found AS (
        SELECT id, version_id, ended_at, event_ids FROM reported m
        WHERE version_id IN (SELECT id FROM keyed WHERE kind = 'precede')
          AND EXISTS (SELECT FROM unnest(event_ids) own WHERE (m.version_id, own) IN (TABLE successors))
        UNION
        SELECT m.id, version_id, ended_at, event_ids FROM reported m JOIN keyed k ON k.id = version_id
        WHERE kind = 'episode' AND phase IN ('start', 'end') AND EXISTS (
            SELECT FROM gathered g
            WHERE (g.version_id, g.key) = (m.version_id, cepdb._key_in(m.attrs, paths))
              AND g.occurred_at BETWEEN started_at AND ended_at
              AND (@postgis@.ST_Dimension(m.geom) = 1 AND @postgis@.ST_Intersects(@postgis@.ST_Points(m.geom), g.geom)
                   OR paths <> '[]' AND texts && ARRAY(SELECT value FROM jsonb_each(m.attrs))))
        UNION
        SELECT m.id, m.version_id, m.ended_at, m.event_ids
        FROM found JOIN cepdb._rule_versions used ON used.id = found.version_id
        JOIN cepdb._rule_versions v ON used.canonical_name IN (SELECT cepdb._canonical(unnest(v.types)))
        JOIN reported m ON m.version_id = v.id AND m.ended_at >= found.ended_at AND m.event_ids @> found.event_ids)
    SELECT id FROM found
$$;

CREATE OR REPLACE FUNCTION cepdb.forget(attribute text, value text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    path constant text[] := string_to_array(attribute, '.');
    spellings constant jsonb[] := ARRAY[to_jsonb(value)] || CASE
        WHEN value ~ '^(-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false)$' THEN ARRAY[value::jsonb] END;
    -- What the text of any JSON that holds the value has in it. That is much quicker to look for.
    clue constant text := CASE WHEN spellings[2] IS NULL THEN spellings[1]::text ELSE split_part(value, '.', 1) END;
    fresh bigint[];
    drawn bigint[];
    events bigint[] := '{}';
    matches bigint[] := '{}';
    as_keys jsonb;
    said jsonb := '{}';
    quiets jsonb := '{}';
    replays jsonb;
BEGIN
    IF coalesce(attribute, '') = '' OR value IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'forget needs the name of an attribute, and a value';
    ELSIF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        RAISE active_sql_transaction USING MESSAGE = 'cepdb.forget needs a READ COMMITTED transaction',
            DETAIL = 'This one would miss what a worker has just stored.';
    END IF;
    fresh := ARRAY(SELECT id FROM cepdb.events
                   WHERE strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings));

    -- Without its lease a worker can commit nothing, and must load again what is edited here.
    PERFORM pg_advisory_xact_lock(1667592292, -4);
    PERFORM pg_advisory_xact_lock_shared(1667592292, shard) FROM (SELECT shard FROM cepdb._shards ORDER BY 1) in_order;
    UPDATE cepdb._shards SET owner = NULL;
    drawn := ARRAY(SELECT cepdb._drawing_on(fresh, path));
    LOOP
        WITH erased AS (DELETE FROM cepdb.events WHERE id IN (SELECT unnest(fresh)) RETURNING attrs)
        SELECT said || coalesce(jsonb_object_agg(spelled, true), '{}') INTO said FROM (
            SELECT DISTINCT unnest(ARRAY['', lower(own.key) || ' ']) || own.value::text FROM erased, jsonb_each(attrs) own
            WHERE own.value::text ~ '^(".{1,200}"|-?[0-9]+)$') names_and_ids (spelled);
        events := events || fresh;
        as_keys := (SELECT coalesce(jsonb_object_agg(id, true), '{}') FROM unnest(events) id);
        WITH held AS (
            DELETE FROM cepdb._matches
            WHERE as_keys ?| event_ids::text[] OR id IN (SELECT unnest(drawn))
               OR (strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings))
            RETURNING id, key, memory, ended_at
        ), retracted AS (
            DELETE FROM cepdb._retractions
            WHERE as_keys ?| event_ids::text[] OR id IN (SELECT unnest(drawn))
               OR (strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings))
            RETURNING id)
        SELECT matches || ARRAY(SELECT id FROM held UNION ALL TABLE retracted), quiets || coalesce((
            SELECT jsonb_object_agg(jsonb_build_array(
                kept_under, memory::jsonb -> 'quiet', (extract(epoch FROM ended_at) * 1000000)::bigint)::text, true)
            FROM held, unnest(ARRAY[key::jsonb, '[]']) kept_under WHERE memory::jsonb ? 'quiet'), '{}')
        INTO matches, quiets;
        -- The events that say that those matches were acknowledged, and then what came of them.
        fresh := ARRAY(SELECT id FROM cepdb.events WHERE (SELECT cepdb._setting('ack_type') <> 'none')
                       AND type = (SELECT cepdb._setting('ack_type'))
                       AND attrs -> 'composite_id' IN (SELECT to_jsonb(unnest(matches))));
        EXIT WHEN fresh = '{}';
    END LOOP;
    DELETE FROM cepdb._calls WHERE composite_id IN (SELECT unnest(matches));
    DELETE FROM cepdb._corrections WHERE id IN (SELECT unnest(matches));
    DELETE FROM cepdb._set_aside WHERE as_keys ?| event_ids::text[];
    DELETE FROM cepdb._waiting WHERE as_keys ?& ids::text[];
    UPDATE cepdb._waiting SET ids = ARRAY(SELECT id FROM unnest(ids) id WHERE NOT as_keys ? id::text)
    WHERE as_keys ?| ids::text[];
    DELETE FROM cepdb._lookup_rows  -- The present ones are copies of the user's, and go when those do.
    WHERE retired IS NOT NULL AND strpos(attrs::text, clue) > 0 AND cepdb._has_value(attrs, path, spellings);
    PERFORM cepdb._forget_landmarks(as_keys, said, path, spellings), cepdb._forget_name(value);

    SELECT jsonb_object_agg(version, since) INTO replays
    FROM (SELECT version, min(since) AS since FROM cepdb._forget_tokens(as_keys, said, spellings, quiets) GROUP BY 1) needed;
    UPDATE cepdb._shards SET state = state::jsonb || '{"is_edited": true}', spoiled = (
        SELECT json_object_agg(key, since) FROM (
            SELECT key, min(own.value::bigint) AS since
            FROM (SELECT * FROM jsonb_each_text(replays) UNION ALL SELECT * FROM json_each_text(spoiled)) own
            GROUP BY key) merged);
    PERFORM cepdb._mark('rule');  -- So that wait() waits until all is loaded and saved again.
    RETURN cardinality(events);
END $$;
COMMENT ON FUNCTION cepdb.forget(text, text) IS
    'Erases the events whose attribute has a value, and all that came of them. Returns how many events there were.';

CREATE OR REPLACE FUNCTION cepdb.forget(attribute text, value anyelement) RETURNS bigint
LANGUAGE sql AS $$ SELECT cepdb.forget(attribute, pg_catalog.to_jsonb(value) OPERATOR(pg_catalog.#>>) '{}') $$;
COMMENT ON FUNCTION cepdb.forget(text, anyelement) IS 'The same, for a value that is not text, such as a number or a uuid.';
