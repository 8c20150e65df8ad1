-- A view of one rule's results, with a typed column for each attribute. It is the user's own, and stands on the public
-- view composite_events, so an upgrade leaves it alone.

-- A JSON value in the type of `form`, or NULL if it does not fit. One odd match must not fail every query.
CREATE OR REPLACE FUNCTION cepdb._as_type(value jsonb, form anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE AS $$
BEGIN
    -- RETURN would convert it only outside this block.
    form := CASE jsonb_typeof(value) WHEN 'number' THEN trim_scale(value::numeric)::text ELSE value #>> '{}' END;
    RETURN form;
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    RETURN NULL;
END $$;

-- Notes the attributes of the versions that have this text. Whoever compiles a rule calls it.
CREATE OR REPLACE FUNCTION cepdb._describe_rule(name text, cdl text, attributes jsonb) RETURNS void
LANGUAGE sql AS $$
    UPDATE cepdb._rule_versions SET attributes = $3 WHERE id IN (
        SELECT id FROM cepdb._rule_versions v
        WHERE canonical_name = cepdb._canonical($1) AND source = cdl AND v.attributes IS NULL FOR NO KEY UPDATE SKIP LOCKED)
$$;

-- The type that holds all these values, or NULL if there are none. A whole number may be followed by any other.
CREATE OR REPLACE FUNCTION cepdb._type_of_values(sample jsonb[]) RETURNS text
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN count(DISTINCT kind) > 1 THEN 'text' ELSE min(kind) END FROM (
        SELECT CASE jsonb_typeof(value)
            WHEN 'number' THEN 'numeric' WHEN 'boolean' THEN 'boolean'
            WHEN 'string' THEN CASE WHEN value #>> '{}' ~ '^[0-9]{4}-[0-9-]{5}T[0-9:.]+(Z|[-+][0-9:]+)$' THEN 'timestamptz' ELSE 'text' END
            ELSE 'jsonb' END
        FROM unnest(sample) value WHERE value <> 'null') kinds (kind)
$$;

-- Each attribute of a rule with its type: that of the watched column that it comes from, else of its latest values, else
-- the one that the rule implies, else that of the latest events' values.
CREATE OR REPLACE FUNCTION cepdb._attribute_types(rule cepdb._rule_versions) RETURNS TABLE (name text, type text, n bigint)
LANGUAGE sql STABLE ROWS 10 SET jit = off AS $$
    WITH latest AS MATERIALIZED (
        SELECT key AS name, array_agg(value) AS sample
        FROM (SELECT attrs FROM cepdb._matches
              WHERE version_id IN (SELECT id FROM cepdb._rule_versions WHERE canonical_name = rule.canonical_name AND source = rule.source)
              ORDER BY id DESC LIMIT 1000) m, jsonb_each(attrs) GROUP BY key
    ), described AS (
        SELECT * FROM ROWS FROM (jsonb_to_recordset(rule.attributes) AS (name text, type text, reads text, of_types text[]))
        WITH ORDINALITY
    )
    SELECT name, coalesce(
        (SELECT min(c->>'type') FROM cepdb._watches w, jsonb_array_elements(w.spec->'layout') c
         WHERE cepdb._canonical(w.spec->>'type') = ANY (of_types) AND lower(c->>'name') = lower(reads)
         HAVING count(DISTINCT c->>'type') = 1 AND count(DISTINCT w.spec->>'type') = cardinality(of_types) AND min(c->>'type') ~
             '^(smallint|integer|bigint|numeric|real|double precision|boolean|text|uuid|date|timestamp with.*)$'),
        cepdb._type_of_values(sample), described.type,
        (SELECT cepdb._type_of_values(array_agg(value))
         FROM cepdb._events_between(lowest_id => cepdb._last_event_id() - 10000) e, jsonb_each(e.attrs)
         WHERE reads IS NOT NULL AND cepdb._canonical(e.type) = ANY (of_types) AND lower(key) = lower(reads)),
        'text'), ordinality
    FROM described FULL JOIN latest USING (name)
$$;

-- The view of this name, if create_view made it. Refuses anything else that has the name.
CREATE OR REPLACE FUNCTION cepdb._rule_view(name text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF to_regclass(name) IS NOT NULL AND NOT EXISTS (
        SELECT FROM pg_catalog.pg_description
        WHERE (classoid, objoid, objsubid) = ('pg_catalog.pg_class'::regclass, to_regclass(name), 1) AND description = 'See cepdb.create_view.')
    THEN
        RAISE duplicate_table USING MESSAGE = format('%s exists, and was not made by cepdb.create_view', to_regclass(name));
    END IF;
    RETURN to_regclass(name);
END $$;

CREATE OR REPLACE FUNCTION cepdb.create_view(rule text, name text, columns jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    fixed constant text[] := '{id,started_at,ended_at,detected_at,revised_at,acknowledged_at,note,phase,episode,zones,event_ids,geom,attrs}';
    newest constant cepdb._rule_versions := cepdb._lock_rule(rule, required => true);
    view constant text := (SELECT string_agg(quote_ident(part), '.') FROM unnest(parse_ident(name)) part);
    former constant regclass := cepdb._rule_view(view);
    typed text;
    unknown text;
    creating text;
    statement text;
BEGIN
    columns := coalesce(columns, '{}');
    IF view IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the view needs a name';
    ELSIF jsonb_typeof(columns) <> 'object' OR columns @? 'strict $.* ? (@.type() != "string")' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'columns must map attributes to types, as {"peak": "real"} does';
    ELSIF newest.attributes IS NULL AND columns = '{}' AND NOT EXISTS (SELECT FROM cepdb._attribute_types(newest)) THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('rule "%s" is not compiled, so its attributes are not known', rule),
            HINT = 'Commit, and CALL cepdb.wait() while a worker runs. Or name the attributes in columns.';
    END IF;
    SELECT string_agg(format(', %s AS %I', CASE
               WHEN type = 'text'::regtype THEN format('attrs ->> %L', key)
               WHEN type IN ('jsonb'::regtype, 'json'::regtype) THEN format('(attrs -> %L)::%s', key, type)
               ELSE format('cepdb._as_type(attrs -> %L, NULL::%s)', key, type) END,
               CASE WHEN lower(key) = ANY (fixed) THEN 'attrs.' || key ELSE key END), '' ORDER BY n, key),
           min(key) FILTER (WHERE known_type IS NULL AND newest.attributes IS NOT NULL)
    INTO typed, unknown
    FROM cepdb._attribute_types(newest) known (key, known_type) FULL JOIN jsonb_each_text(columns) given USING (key),
         LATERAL (SELECT coalesce(given.value, known_type)::regtype) chosen (type);
    IF unknown IS NOT NULL THEN
        RAISE undefined_column USING MESSAGE = format('rule "%s" has no attribute "%s"', rule, unknown);
    END IF;

    creating := format($sql$
        CREATE OR REPLACE VIEW %s AS SELECT %s%s FROM cepdb.composite_events
        WHERE translate(upper(rule), '_ ', '--') = translate(upper(%L), '_ ', '--')$sql$,
        coalesce(former::text, view), array_to_string(fixed, ', '), typed, newest.name);
    BEGIN
        EXECUTE creating;
    EXCEPTION WHEN invalid_table_definition THEN  -- Only a new view can lose a column, or change one's type.
        IF former IS NULL THEN
            RAISE;
        END IF;
        FOREACH statement IN ARRAY ARRAY[format('DROP VIEW %s', former), creating] || cepdb._fittings(former) LOOP
            EXECUTE statement;
        END LOOP;
    END;
    EXECUTE format('COMMENT ON COLUMN %s.id IS ''See cepdb.create_view.''', view);
END $$;
COMMENT ON FUNCTION cepdb.create_view IS
    'Creates or replaces a view of a rule''s composite events, with a typed column for each attribute.';

CREATE OR REPLACE FUNCTION cepdb.drop_view(name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cepdb._rule_view(name) IS NULL THEN
        RAISE undefined_table USING MESSAGE = format('there is no view named %s', name);
    END IF;
    EXECUTE format('DROP VIEW %s', cepdb._rule_view(name));
END $$;
COMMENT ON FUNCTION cepdb.drop_view IS 'Drops a view that create_view made.';
