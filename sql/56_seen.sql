-- The types and attributes that events have had. A worker surveys each batch once, so no reader scans all the events.

-- What is seen, with what some events add to it. Of a `thinned` type it reads only every 101st id: an
-- even stride would never meet one of two feeds that take turns.
-- Most events hold nothing new, and are told by one subtraction: taking them apart costs several times as much.
CREATE OR REPLACE FUNCTION cepdb._seen_with(seen cepdb._sighting[], ids int8multirange, thinned text[] DEFAULT '{}')
RETURNS cepdb._sighting[]
LANGUAGE sql STABLE SET jit = off SET enable_seqscan = off SET enable_mergejoin = off AS $$
    WITH types AS MATERIALIZED (
        SELECT type, coalesce(array_agg(attribute) FILTER (WHERE has_value AND attribute IS NOT NULL), '{}') AS valued,
               coalesce(jsonb_object_agg(attribute, NULL::text) FILTER (WHERE NOT has_value), '{}') AS nulls,
               count(*) > 1000 AS is_full  -- Its attributes' names are data, and there is no end to them.
        FROM unnest(seen) GROUP BY type
    ), news AS (
        SELECT e.type, e.attrs
        FROM (SELECT type, attrs FROM cepdb._events_in(ids) WHERE mod(id, 101) = 0 OR type <> ALL (thinned) OFFSET 0) e
        LEFT JOIN types USING (type)
        WHERE CASE WHEN jsonb_typeof(e.attrs) = 'object' THEN types.type IS NULL OR NOT (is_full OR nulls @> (e.attrs - valued)) END
    ), merged AS (
        SELECT type, attribute, bool_or(has_value) AS has_value,
               row_number() OVER (PARTITION BY type ORDER BY attribute NULLS FIRST) AS n
        FROM (SELECT * FROM unnest(seen)
              UNION ALL SELECT type, key, value <> 'null'
              FROM news, LATERAL (SELECT * FROM jsonb_each(attrs) UNION ALL SELECT NULL, 'true') pair) every
        GROUP BY type, attribute)
    SELECT ARRAY(SELECT (type, attribute, has_value)::cepdb._sighting FROM merged WHERE n <= 1001
                 ORDER BY type, n LIMIT 50000)
$$;

-- About a thousand of the ids, spread over them all.
CREATE OR REPLACE FUNCTION cepdb._sample_ids(ids int8multirange) RETURNS int8multirange
LANGUAGE sql IMMUTABLE
RETURN ids * (SELECT coalesce(range_agg(int8range(id, id + 1)), '{}')
              FROM generate_series(lower(ids), upper(ids), (upper(ids) - lower(ids)) / 1000 + 1) id);

-- The types of which a rule wants an attribute that has had no value yet. The wanted types and names go in pairs.
CREATE OR REPLACE FUNCTION cepdb._lacking_types(seen cepdb._sighting[], wanted_types text[], wanted_names text[])
RETURNS text[] LANGUAGE sql STABLE AS $$
    SELECT coalesce(array_agg(DISTINCT kind), '{}') FROM (
        SELECT kind, lower(name) FROM unnest(wanted_types, wanted_names) wanted (kind, name)
        EXCEPT SELECT cepdb._canonical(type), lower(attribute) FROM unnest(seen) WHERE has_value) lacking
$$;

-- Surveys the next million events, and returns whether there are more. Of a type that is common among them it reads a
-- sample, unless that type is lacking. If a new rule makes it so, the survey starts again.
CREATE OR REPLACE FUNCTION cepdb._survey_events(wanted_types text[], wanted_names text[]) RETURNS boolean
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    survey cepdb._survey;
    batch record;
    runs int8multirange[] := '{}';
    events bigint := 0;
    ids int8multirange;
    sample int8multirange;
    found_now cepdb._sighting[];
    thinned text[] := '{}';
BEGIN
    INSERT INTO cepdb._survey SELECT true, 0, '{}' WHERE NOT EXISTS (TABLE cepdb._survey) ON CONFLICT DO NOTHING;
    SELECT * INTO survey FROM cepdb._survey FOR UPDATE;
    IF survey.skimmed && cepdb._lacking_types(survey.seen, wanted_types, wanted_names) THEN
        UPDATE cepdb._survey SET batch = 0, skimmed = '{}' RETURNING * INTO survey;
    END IF;
    FOR batch IN SELECT b.n, b.size, b.ids FROM cepdb._batches b WHERE b.n > survey.batch AND b.size > 0 ORDER BY b.n LOOP
        runs := array_append(runs, batch.ids);
        events := events + batch.size;
        survey.batch := batch.n;
        EXIT WHEN events >= 1000000;
    END LOOP;
    IF events = 0 THEN
        RETURN false;
    END IF;
    ids := (SELECT coalesce(range_agg(run), '{}') FROM unnest(runs) run);
    sample := cepdb._sample_ids(ids);
    found_now := cepdb._seen_with(survey.seen, sample);
    IF events > 50000 THEN
        thinned := ARRAY(
            SELECT e.type FROM cepdb._events_in(sample) e
            GROUP BY e.type HAVING count(*) >= 20
               AND cepdb._canonical(e.type) <> ALL (cepdb._lacking_types(found_now, wanted_types, wanted_names)));
    END IF;
    found_now := cepdb._seen_with(found_now, ids, thinned);
    UPDATE cepdb._survey SET batch = survey.batch, seen = CASE WHEN seen = found_now THEN seen ELSE found_now END,
        skimmed = ARRAY(SELECT unnest(skimmed) UNION SELECT cepdb._canonical(unnest(thinned)));
    RETURN events >= 1000000;
END $$;

CREATE OR REPLACE FUNCTION cepdb.seen(most bigint DEFAULT 1000000)
RETURNS TABLE (type text, attribute text, has_value boolean, complete boolean)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    WITH survey AS (
        SELECT coalesce((SELECT batch FROM cepdb._survey), 0) AS batch,
               coalesce((SELECT seen FROM cepdb._survey), '{}') AS seen
    ), rest AS MATERIALIZED (
        SELECT coalesce(range_agg(ids), '{}') AS ids FROM (
            SELECT ids FROM cepdb._batches WHERE n > (SELECT batch FROM survey)
            UNION ALL SELECT int8multirange(int8range(sequenced, greatest(sequenced, (SELECT highest FROM cepdb._id_bounds)), '(]'))
            FROM coalesce((SELECT highest_id FROM cepdb._sequencer), 0) sequenced) parts
    ), answer AS MATERIALIZED (
        SELECT complete, CASE WHEN complete THEN cepdb._seen_with(sampled, ids) ELSE sampled END AS seen
        FROM survey, rest, cepdb._seen_with(seen, cepdb._sample_ids(ids)) sampled,
             LATERAL (SELECT coalesce(sum(upper(run) - lower(run)), 0) <= most AS complete FROM unnest(ids) run) size)
    SELECT s.*, complete FROM answer, unnest(seen) s
$$;
COMMENT ON FUNCTION cepdb.seen IS
    'Each type that events have had, and its attributes. If over `most` await a worker''s survey, those are sampled.';

-- The survey holds names and no values, but a name may be spelled like one. What stays is then found again.
CREATE OR REPLACE FUNCTION cepdb._forget_name(name text) RETURNS void
LANGUAGE sql AS $$
    WITH dropped AS (DELETE FROM cepdb._survey WHERE EXISTS (SELECT FROM unnest(seen) WHERE name IN (type, attribute)) RETURNING 1)
    UPDATE cepdb._rule_versions SET warnings = '{}'
    WHERE EXISTS (TABLE dropped) AND strpos(upper(warnings::text), upper(left(_forget_name.name, 60))) > 0
$$;
