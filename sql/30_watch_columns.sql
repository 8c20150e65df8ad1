-- Reading a watched table's columns, whatever has been done to them since, and whatever a row holds.
-- These functions run as the table's owner, inside the user's write. None of them may fail it.

-- A table's columns as [{name, type, number}], with domains read as their base types.
--
-- pg_attribute would show a REPEATABLE READ writer the columns of its snapshot; these functions see today's.
-- It is not truly IMMUTABLE. Saying so makes a call on a regclass constant run once, when it is planned, and
-- PostgreSQL plans again whenever that table is altered. So a trigger notices a change at no cost to each write.
CREATE OR REPLACE FUNCTION cepdb._layout(source regclass) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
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
    IF items IS NOT NULL THEN
        EXECUTE format('SELECT jsonb_agg(c ORDER BY number) FROM (VALUES %s) c (number, name, type)', items) INTO layout;
    END IF;
    RETURN coalesce(layout, '[]');
END $$;

-- What a generated trigger relies on. Column numbers are left out, because a dump and restore changes them.
CREATE OR REPLACE FUNCTION cepdb._layout_digest(source regclass) RETURNS bytea
LANGUAGE sql IMMUTABLE AS $$
    SELECT sha256(convert_to(jsonb_path_query_array(layout, '$[*].name')::text
                          || jsonb_path_query_array(layout, '$[*].type')::text, 'UTF8'))
    FROM cepdb._layout(source) layout
$$;

-- For each name that a watch knows, and each of today's, that column as {value: SQL that reads it from `of_row`, type}.
-- A renamed column is found by its number. After a restore numbers have shifted, so its position and type must do.
CREATE OR REPLACE FUNCTION cepdb._fields(spec jsonb, source regclass, of_row text) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    WITH today AS MATERIALIZED (
        SELECT * FROM ROWS FROM (jsonb_to_recordset(cepdb._layout(source)) AS (name text, type text, number integer))
        WITH ORDINALITY
    ), known AS (
        SELECT * FROM ROWS FROM (jsonb_to_recordset(spec->'layout') AS (name text, type text, number integer))
        WITH ORDINALITY
    ), named AS (
        SELECT name AS known_as, name, type FROM today
        UNION ALL
        SELECT known.name, today.name, today.type
        FROM known JOIN today ON CASE WHEN source::oid = (spec->>'oid')::oid THEN known.number = today.number
                                      ELSE (known.ordinality, known.type) = (today.ordinality, today.type)
                                       AND today.name NOT IN (SELECT name FROM known) END
        WHERE known.name NOT IN (SELECT name FROM today)
    )
    SELECT coalesce(jsonb_object_agg(known_as, jsonb_build_object('value', format('%s.%I', of_row, name), 'type', type)),
                    '{}')
    FROM named
$$;

CREATE OR REPLACE FUNCTION cepdb._postgis() RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'postgis'
$$;

CREATE OR REPLACE FUNCTION cepdb._is_spatial(type text) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT type IN (cepdb._postgis() || '.geometry', cepdb._postgis() || '.geography')
$$;

-- Conversions that give up instead of raising. The SQL builders below use them only where a plain cast could raise.

CREATE OR REPLACE FUNCTION cepdb._to_time(value text) RETURNS timestamptz
LANGUAGE plpgsql STABLE STRICT SET DateStyle = 'ISO, YMD' AS $$
BEGIN
    IF value ~ '^-?[0-9.]+(e[-+]?[0-9]+)?$' THEN  -- since 1970: seconds, or milliseconds if that would pass the year 5000
        RETURN to_timestamp(value::float8 / CASE WHEN abs(value::float8) < 1e11 THEN 1 ELSE 1000 END);
    END IF;
    RETURN value::timestamptz;
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;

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

CREATE OR REPLACE FUNCTION cepdb._to_json(value anyelement) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN to_jsonb(value);
EXCEPTION WHEN OTHERS THEN  -- a curve, \u0000 in json, a user's own cast
    RETURN to_jsonb(concat(value));
END $$;

-- Runs `test` on one row. A row on which it raises does not pass, and is counted.
CREATE OR REPLACE FUNCTION cepdb._passes(test text, candidate anyelement) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    passes boolean;
BEGIN
    EXECUTE 'SELECT ' || test INTO passes USING candidate;
    RETURN passes;
EXCEPTION WHEN OTHERS THEN
    PERFORM cepdb._count_bad_rows(1);
    RETURN false;
END $$;

-- SQL that reads a field as one kind of value. The field is NULL if its column was dropped.

CREATE OR REPLACE FUNCTION cepdb._text_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field IS NULL THEN 'NULL::text'
            WHEN field->>'type' NOT LIKE '%.%' THEN format('%s::text', field->>'value')
            ELSE format('nullif(concat(%s), '''')', field->>'value') END;

CREATE OR REPLACE FUNCTION cepdb._time_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field->>'type' = 'timestamp with time zone' THEN field->>'value'
            WHEN field->>'type' IN ('timestamp without time zone', 'date')
            THEN format('CASE WHEN %1$s BETWEEN ''0001-01-01'' AND ''10000-01-01'' THEN %1$s::timestamptz END',
                        field->>'value')
            ELSE format('cepdb._to_time(%s)', cepdb._text_sql(field)) END;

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

-- The field in a form of which to_jsonb cannot fail. Only types from outside pg_catalog have a dot in their name.
CREATE OR REPLACE FUNCTION cepdb._json_sql(field jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN field->>'type' ~ '\.|^json(\[|$)' THEN format('cepdb._to_json(%s)', field->>'value')
            ELSE coalesce(field->>'value', 'NULL') END;

-- A select list of the fields named in `wanted` or, if that is NULL, of all but those in `unwanted`.
CREATE OR REPLACE FUNCTION cepdb._attributes_sql(fields jsonb, wanted jsonb, unwanted jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT coalesce(string_agg(format('%s AS %I', cepdb._json_sql(field), name), ', '), '')
    FROM jsonb_each(fields) each (name, field)
    WHERE coalesce(wanted ? name, field NOT IN (SELECT value FROM jsonb_each(fields) WHERE unwanted ? key))
$$;

-- The text that identifies a row by the columns in `names`. JSON is spelt alike whatever the writer's DateStyle.
CREATE OR REPLACE FUNCTION cepdb._key_sql(fields jsonb, names jsonb) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('jsonb_build_array(%s)::text', string_agg(cepdb._json_sql(fields->name), ', ' ORDER BY n))
    FROM jsonb_array_elements_text(names) WITH ORDINALITY key (name, n)
$$;
