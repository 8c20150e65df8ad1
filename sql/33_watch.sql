-- Watching a user's table for events. These run as their caller: only a table's owner can put triggers on it.

CREATE OR REPLACE FUNCTION cepdb._is_stale(spec jsonb, source regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (source::text, cepdb._layout_digest(source)) <> (spec->>'name', (spec->>'digest')::bytea);
EXCEPTION WHEN insufficient_privilege THEN  -- cepdb's owner may not look into the table's schema
    RETURN NULL;
END $$;

CREATE OR REPLACE VIEW cepdb.watches AS
SELECT w.source, CASE WHEN s.type IS NULL THEN 'zones' ELSE 'events' END AS kind, s.*,
       cepdb._is_stale(w.spec, w.source) AS stale
FROM cepdb._watched w, jsonb_to_record(w.spec) s (
    type text, on_change text[], time_column text, geom_column text, lon_column text, lat_column text,
    type_column text, columns text[], condition text, name_column text, key_columns text[])
WHERE w.source IS NOT NULL;
COMMENT ON VIEW cepdb.watches IS
    'Watched tables. A stale one was altered since: it is still captured, but more slowly until it is watched again.';

-- A condition as {test, tested, alias}: its text with every name qualified, the columns that it reads, and what it
-- calls the table. It is read on the caller's search_path, and a view of it is the only way to have it spelt out.
CREATE OR REPLACE FUNCTION cepdb._parse_condition(source regclass, condition text, callers_path text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller constant regrole := quote_ident(current_user);
    -- A cursor takes one statement, and text that closes a bracket of ours cannot close both kinds.
    checking constant text := format(E'SELECT ARRAY[%1$s\n] FROM %2$s WHERE false AND (%1$s\n)', condition, source);
    creating constant text := format(E'CREATE VIEW cepdb._condition AS SELECT (%s\n) IS TRUE AS passes FROM %s',
                                     condition, source);
    checked refcursor;
    parsed jsonb;
BEGIN
    PERFORM cepdb._lend_schema(caller, true);
    BEGIN
        PERFORM set_config('search_path', callers_path, true);
        OPEN checked FOR EXECUTE checking;
        CLOSE checked;
        EXECUTE creating;
        SET LOCAL search_path = pg_catalog, pg_temp;
        SELECT jsonb_build_object(
            'test', substring(pg_get_viewdef(ev_class) FROM '^\s*SELECT\s(.*) AS passes\s+FROM '),
            'alias', coalesce(substring(pg_get_viewdef(ev_class) FROM ' (new_1|old_1);$'),  -- a view reserves new and old
                              (SELECT relname FROM pg_class WHERE oid = source)),
            'tested', ARRAY(SELECT attname FROM pg_depend JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
                            WHERE classid = 'pg_rewrite'::regclass AND objid = rule.oid
                              AND refclassid = 'pg_class'::regclass AND refobjid = source AND attnum > 0))
        INTO parsed FROM pg_rewrite rule WHERE ev_class = to_regclass('cepdb._condition');
        RAISE SQLSTATE 'CE000';  -- undoes the view and the search_path
    EXCEPTION WHEN SQLSTATE 'CE000' THEN
        PERFORM cepdb._lend_schema(caller, false);
    WHEN OTHERS THEN
        RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('the condition is not a test of a row of %s: %s', source, SQLERRM);
    END;
    RETURN parsed;
END $$;

CREATE OR REPLACE FUNCTION cepdb._watch(source regclass, given jsonb, callers_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers constant text := '^(smallint|integer|bigint|numeric|real|double precision)$';
    ops constant text[] := ARRAY(SELECT DISTINCT lower(op) FROM jsonb_array_elements_text(given->'on_change') op
                                 ORDER BY 1);
    spec jsonb;
BEGIN
    PERFORM cepdb._claim_table(source);
    IF ops = '{}' OR NOT ops <@ '{insert,update,delete}' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('on_change takes one or more of insert, update and delete, not %s', ops);
    ELSIF btrim(given->>'type') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the type of a watch cannot be empty';
    ELSIF given ? 'lon_column' <> given ? 'lat_column' OR given ?& '{lon_column,geom_column}' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'give either geom_column, or both lon_column and lat_column';
    END IF;

    spec := given || jsonb_build_object(
        'type', coalesce(given->>'type', (SELECT relname FROM pg_class WHERE oid = source)),
        'on_change', ops,
        'time_column', cepdb._column(source, given->>'time_column', 'a time', '^(timestamp .*zone|date)$|' || numbers),
        'lon_column', cepdb._column(source, given->>'lon_column', 'a number', numbers),
        'lat_column', cepdb._column(source, given->>'lat_column', 'a number', numbers),
        'geom_column', CASE WHEN NOT given ? 'lon_column' THEN cepdb._geometry_column(source, given->>'geom_column') END,
        'type_column', cepdb._column(source, given->>'type_column'),
        'key_columns', cepdb._primary_key(source),
        'columns', CASE WHEN given ? 'columns' THEN ARRAY(
            SELECT cepdb._column(source, coalesce(name, '')) FROM jsonb_array_elements_text(given->'columns') name) END);
    spec := spec || jsonb_build_object('transforms', (
        SELECT format_type(atttypid, atttypmod) NOT LIKE format('%%,%s)', cepdb._srid())
        FROM pg_attribute WHERE attrelid = source AND attname = spec->>'geom_column'));
    IF given ? 'condition' THEN
        spec := spec || cepdb._parse_condition(source, given->>'condition', callers_path);
    END IF;
    spec := cepdb._store_watch(source, spec);
    PERFORM cepdb._create_triggers(source, spec, ops);

    -- Fail now, and not at each write, if the table's owner cannot run it.
    PERFORM cepdb._create_reader(source, spec, 'cepdb._captured', cepdb._events_sql(
        spec, source, 'insert', format('(SELECT (NULL::%s).*)', source), 'r', NULL, false) || ' LIMIT 0');
    PERFORM FROM cepdb._watch_rows();
    DROP FUNCTION cepdb._watch_rows;
END $$;

CREATE OR REPLACE FUNCTION cepdb.watch(
    source regclass, type text DEFAULT NULL, on_change text[] DEFAULT '{insert}', time_column text DEFAULT NULL,
    geom_column text DEFAULT NULL, lon_column text DEFAULT NULL, lat_column text DEFAULT NULL,
    type_column text DEFAULT NULL, columns text[] DEFAULT NULL, condition text DEFAULT NULL
) RETURNS void LANGUAGE sql
RETURN cepdb._watch(source, jsonb_strip_nulls(jsonb_build_object(
    'type', type, 'on_change', coalesce(on_change, '{insert}'), 'time_column', time_column, 'geom_column', geom_column,
    'lon_column', lon_column, 'lat_column', lat_column, 'type_column', type_column, 'columns', columns,
    'condition', condition)), current_setting('search_path'));
COMMENT ON FUNCTION cepdb.watch IS
    'Makes an event of each row inserted, updated or deleted in a table that you own. Replaces its watch of the same type.';

CREATE OR REPLACE FUNCTION cepdb.unwatch(source regclass, type text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._claim_table(source);
    PERFORM cepdb._remove_watch(w.id) FROM cepdb._watched w
    WHERE w.source = unwatch.source AND w.spec->>'type' = coalesce(type, w.spec->>'type');
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = concat(source, ' is not watched', ' as "' || type || '"');
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.unwatch IS 'Removes a table''s watch of one type, or all of them. Its events stay.';
