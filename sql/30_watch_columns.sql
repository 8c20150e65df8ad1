-- Reading a watched table's columns, whatever has been done to them since, and whatever a row holds.
-- These functions run as the table's owner, inside the user's write.

-- A virtual column's expression, as the planner sees it today. NULL for any other column. The call of coalesce makes
-- EXPLAIN spell out the cast to the column's type.
CREATE OR REPLACE FUNCTION cepdb._todays_expression(source regclass, name text) RETURNS text
LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (VERBOSE, FORMAT JSON) SELECT %1$I, coalesce(%1$I, NULL) FROM ONLY %2$s WHERE false',
                   name, source) INTO plan;
    RETURN CASE WHEN plan #>> '{0,Plan,Output,0}' <> quote_ident(name) THEN plan #>> '{0,Plan,Output,1}' END;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN NULL;
END $$;

-- A table's columns as [{name, type, number}], with domains read as their base types. A virtual column, which no
-- trigger is given, also has its `expression`.
--
-- pg_attribute would show a REPEATABLE READ writer the columns of its snapshot; these functions see today's.
-- It is not truly IMMUTABLE. Saying so makes a call on a regclass constant run once, when it is planned, and
-- PostgreSQL plans again whenever that table is altered. So a trigger notices a change at no cost to each write.
CREATE OR REPLACE FUNCTION cepdb._layout(source regclass) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off
SET TimeZone = 'UTC' SET DateStyle = 'ISO' SET IntervalStyle = postgres SET extra_float_digits = 1 AS $$
DECLARE
    items text;
    layout jsonb;
BEGIN
    SELECT string_agg(format('(%s, %L, pg_typeof(coalesce((NULL::%s).%2$I, NULL))::text)', number,
                             (pg_identify_object_as_address('pg_class'::regclass, source, number)).object_names[3],
                             source), ', ')
    INTO items
    FROM generate_series(1, coalesce((SELECT relnatts + 100 FROM pg_class WHERE oid = source), 1600)) number
    WHERE has_column_privilege(source, number::smallint, 'SELECT') IS NOT NULL;
    IF items IS NULL THEN
        RETURN '[]';
    END IF;
    BEGIN
        EXECUTE format('SELECT jsonb_agg(c) FROM (VALUES %s) c (number, name, type)', items) INTO layout;
    EXCEPTION WHEN insufficient_privilege THEN  -- The table is in a schema that this role may not look into.
        WITH RECURSIVE typed (number, name, type) AS (
            SELECT attnum, attname, atttypid::regtype FROM pg_attribute
            WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
            UNION ALL SELECT number, name, typbasetype FROM typed JOIN pg_type ON oid = type AND typtype = 'd')
        SELECT jsonb_agg(typed) INTO layout FROM typed JOIN pg_type ON oid = type AND typtype <> 'd';
    END;
    RETURN (
        SELECT jsonb_agg(jsonb_strip_nulls(c || jsonb_build_object('expression', CASE
            WHEN attgenerated <> 'v' OR current_setting('server_version_num')::integer < 180000 THEN NULL
            WHEN pg_describe_object(d.tableoid, d.oid, 0) IS NOT NULL
            THEN format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod))
            ELSE cepdb._todays_expression(source, c->>'name')  -- It, or its expression, is newer than the snapshot.
        END)) ORDER BY c->'number')
        FROM jsonb_array_elements(layout) c
        LEFT JOIN pg_attribute ON attrelid = source AND attnum = (c->'number')::integer
        LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum));
END $$;

-- What a generated trigger relies on. Column numbers are left out, because a dump and restore changes them.
CREATE OR REPLACE FUNCTION cepdb._layout_digest(source regclass) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT sha256(convert_to(concat(
        jsonb_path_query_array(layout, '$[*].name'), jsonb_path_query_array(layout, '$[*].type'),
        nullif(jsonb_path_query_array(layout, '$[*].expression'), '[]')), 'UTF8'))
    FROM cepdb._layout(source) layout
$$;

CREATE OR REPLACE FUNCTION cepdb._postgis() RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'
$$;

CREATE OR REPLACE FUNCTION cepdb._is_spatial(type text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT type IN (cepdb._postgis() || '.geometry', cepdb._postgis() || '.geography')
$$;

-- For each name that a watch knows, and each of today's, that column as {value: SQL that reads it from `of_row`, type}.
-- A renamed column is found by its number. After a restore numbers have shifted, so its position and type must do.
-- A `wary` watch reads the types that users can make as text, since any other way may call a cast of theirs.
CREATE OR REPLACE FUNCTION cepdb._fields(spec jsonb, source regclass, of_row text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    WITH today AS MATERIALIZED (
        SELECT *, format('%s.%I', of_row, name) AS stored
        FROM ROWS FROM (jsonb_to_recordset(cepdb._layout(source))
                        AS (name text, type text, number integer, expression text))
        WITH ORDINALITY
    ), known AS (
        SELECT * FROM ROWS FROM (jsonb_to_recordset(spec->'layout') AS (name text, type text, number integer))
        WITH ORDINALITY
    ), named AS (
        SELECT name AS known_as, * FROM today
        UNION ALL
        SELECT known.name, today.*
        FROM known JOIN today ON CASE WHEN source::oid = (spec->>'oid')::oid THEN known.number = today.number
                                      ELSE (known.ordinality, known.type) = (today.ordinality, today.type)
                                       AND today.name NOT IN (SELECT name FROM known) END
        WHERE known.name NOT IN (SELECT name FROM today)
    )
    SELECT coalesce(jsonb_object_agg(known_as, CASE
        WHEN expression IS NOT NULL THEN jsonb_build_object('type', type, 'value', format(
            '(SELECT %s FROM (SELECT %s) stored)', expression,
            (SELECT string_agg(stored, ', ') FROM today WHERE expression IS NULL)))
        WHEN spec ? 'wary' AND type LIKE '%.%' AND NOT cepdb._is_spatial(type)
        THEN jsonb_build_object('type', 'text', 'value', format('nullif(concat(%s), '''')', stored))
        ELSE jsonb_build_object('type', type, 'value', stored) END), '{}')
    FROM named
$$;

-- Conversions that give up instead of raising. The SQL builders below use them only where a plain cast could raise.

CREATE OR REPLACE FUNCTION cepdb._to_coordinate(value text) RETURNS float8
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN nullif(btrim(value), '')::float8;
EXCEPTION WHEN OTHERS THEN
    RETURN 'Infinity';  -- impossible, so the row is counted
END $$;

CREATE OR REPLACE FUNCTION cepdb._to_geometry(value text) RETURNS @postgis@.geometry
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN value::@postgis@.geometry;
EXCEPTION WHEN OTHERS THEN
    RETURN @postgis@.ST_Point('Infinity', 'Infinity');
END $$;

-- No setting of the writer's changes the result. They are pinned here, since each one on a trigger slows every write.
CREATE OR REPLACE FUNCTION cepdb._to_json(value anyelement) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT
SET DateStyle = ISO SET IntervalStyle = postgres SET bytea_output = hex SET lc_monetary FROM CURRENT AS $$
BEGIN
    RETURN to_jsonb(value);
EXCEPTION WHEN OTHERS OR assert_failure THEN  -- a curve, \u0000 in json, a user's own cast
    RETURN to_jsonb(concat(value));
END $$;

-- SQL that reads a field as one kind of value. The field is NULL if its column was dropped.

CREATE OR REPLACE FUNCTION cepdb._text_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field IS NULL THEN 'NULL::text'
            WHEN field->>'type' NOT LIKE '%.%' THEN format('%s::text', field->>'value')
            ELSE format('nullif(concat(%s), '''')', field->>'value') END;

CREATE OR REPLACE FUNCTION cepdb._time_sql(field jsonb, zone text, counts boolean) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field->>'type' = 'timestamp with time zone' THEN field->>'value'
            WHEN field->>'type' IN ('timestamp without time zone', 'date') THEN format(
                'CASE WHEN %1$s NOT BETWEEN ''0001-01-01'' AND ''10000-01-01'' THEN NULL '
                || CASE WHEN counts AND zone <> 'UTC' AND field->>'type' <> 'date'  -- Only just after the clocks went back.
                        THEN 'WHEN (%1$s - interval ''3 h'')::timestamptz + interval ''3 h'' < %1$s::timestamptz '
                             'THEN cepdb._instant(%1$s, %2$L, true) ' ELSE '' END
                || 'ELSE %1$s::timestamptz END', field->>'value', zone)
            ELSE format('cepdb._to_time(%s, %s)', cepdb._text_sql(field), counts::text) END;

CREATE OR REPLACE FUNCTION cepdb._coordinate_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field->>'type' IN ('double precision', 'real', 'smallint', 'integer', 'bigint') THEN field->>'value'
            WHEN field->>'type' = 'numeric'
            THEN format('CASE WHEN abs(%1$s) > 1e30 THEN ''Infinity'' ELSE round(%1$s, 20)::float8 END', field->>'value')
            ELSE format('cepdb._to_coordinate(%s)', cepdb._text_sql(field)) END;

CREATE OR REPLACE FUNCTION cepdb._geometry_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN cepdb._is_spatial(field->>'type') THEN format('%s::%s.geometry', field->>'value', cepdb._postgis())
            ELSE format('cepdb._to_geometry(%s)', cepdb._text_sql(field)) END;

-- The field in a form of which to_jsonb cannot fail, and is the same for every writer.
CREATE OR REPLACE FUNCTION cepdb._json_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field IS NULL THEN 'NULL'
            WHEN field->>'type' = 'bytea' THEN format('(chr(92) || ''x'' || encode(%s, ''hex''))', field->>'value')
            WHEN field->>'type' ~ ('^(smallint|integer|bigint|numeric|real|double precision|boolean|uuid|jsonb|inet|text'
                                   '|character( varying)?|date|time(stamp)? with(out)? time zone)(\[\])?$')
            THEN field->>'value'
            ELSE format('cepdb._to_json(%s)', field->>'value') END;

-- The fields named in `wanted` or, if that is NULL, all but those in `unwanted`, each with SQL for its attribute.
-- A char(n) loses its padding, which SQL ignores. An interval becomes seconds, as a duration in a rule is.
CREATE OR REPLACE FUNCTION cepdb._attributes(fields jsonb, wanted jsonb, unwanted jsonb)
RETURNS TABLE (name text, value text, type text) LANGUAGE sql STABLE AS $$
    SELECT name, CASE field->>'type'
               WHEN 'character' THEN cepdb._json_sql(field) || '::text'
               WHEN 'character[]' THEN cepdb._json_sql(field) || '::text[]'
               WHEN 'interval' THEN format('trim_scale(extract(epoch FROM %s))', field->>'value')
               WHEN 'interval[]' THEN format('CASE WHEN %1$s IS NOT NULL THEN ARRAY(SELECT trim_scale(extract(epoch FROM item)) '
                                             'FROM unnest(%1$s) item) END', field->>'value')
               ELSE cepdb._json_sql(field) END,
           regexp_replace(field->>'type', '^interval', 'numeric')
    FROM jsonb_each(fields) each (name, field)
    WHERE coalesce(wanted ? name, field NOT IN (SELECT value FROM jsonb_each(fields) WHERE unwanted ? key))
$$;

-- A JSON object of those attributes.
CREATE OR REPLACE FUNCTION cepdb._attributes_sql(fields jsonb, wanted jsonb, unwanted jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    WITH chosen AS (
        SELECT (row_number() OVER () - 1) / 50 AS call,  -- A function takes at most 100 arguments.
               format('%L::text, %s', name, value) AS pair
        FROM cepdb._attributes(fields, wanted, unwanted))
    SELECT coalesce(string_agg(format('jsonb_build_object(%s)', pairs), ' || '), 'jsonb_build_object()')
    FROM (SELECT string_agg(pair, ', ') AS pairs FROM chosen GROUP BY call) calls
$$;

-- The text that identifies a row by the columns in `names`: a JSON array. Whole numbers are much quicker to spell by hand.
CREATE OR REPLACE FUNCTION cepdb._key_sql(fields jsonb, names jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN count(*) = 1 AND min(fields->name->>'type') IN ('smallint', 'integer', 'bigint')
                THEN format('coalesce(''['' || %s::text || '']'', ''[null]'')', min(fields->name->>'value'))
                ELSE format('jsonb_build_array(%s)::text', string_agg(cepdb._json_sql(fields->name), ', ' ORDER BY n)) END
    FROM jsonb_array_elements_text(names) WITH ORDINALITY key (name, n)
$$;
