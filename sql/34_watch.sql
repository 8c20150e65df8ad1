-- Watching a user's table for events. These run as their caller: only a table's owner can put triggers on it.

-- A condition as {test, tested, alias, test_is_built_in}: its text with every name qualified, the columns that it reads,
-- what it calls the table, and whether it uses only PostgreSQL and PostGIS. It is read on the caller's search_path, and
-- a view of it is the only way to have it spelt out. Even that may run functions, so the table's owner does it.
CREATE OR REPLACE FUNCTION cepdb._read_condition(source regclass, condition text, callers_path text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A cursor takes one statement, and text that closes a bracket of ours cannot close both kinds.
    checking constant text := format(E'SELECT ARRAY[%1$s\n] FROM %2$s WHERE false AND (%1$s\n)', condition, source);
    creating constant text := format(E'CREATE VIEW cepdb._condition AS SELECT (%s\n) IS TRUE AS passes FROM %s',
                                     condition, source);
    parsed jsonb;
BEGIN
    PERFORM cepdb._create_as_owner(
        source, jsonb_build_object('timezone', current_setting('TimeZone')), 'cepdb._watch_rows()', 'void', format(
            'DECLARE checked refcursor; BEGIN PERFORM set_config(''search_path'', %L, true); '
            'OPEN checked FOR EXECUTE %L; CLOSE checked; EXECUTE %L; END',
            replace(callers_path, '"$user"', quote_ident(current_user)), checking, creating));
    PERFORM cepdb._lend_schema(cepdb._owner(source), true);
    PERFORM cepdb._lift_row_security(source);  -- Planning a policy may fail, as one that reads a setting does.
    PERFORM cepdb._watch_rows();
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL DateStyle = ISO;
    SET LOCAL IntervalStyle = postgres;
    SET LOCAL extra_float_digits = 1;
    WITH used AS (
        SELECT ev_class, d.* FROM pg_rewrite rule JOIN pg_depend d ON (classid, objid) = ('pg_rewrite'::regclass, rule.oid)
        WHERE ev_class = to_regclass('cepdb._condition'))
    SELECT jsonb_build_object(
        'test', test,
        'alias', coalesce(substring(spelled FROM ' (new_1|old_1);$'),  -- a view reserves new and old
                          (SELECT relname FROM pg_class WHERE oid = source)),
        'tested', ARRAY(SELECT attname FROM used JOIN pg_attribute ON (attrelid, attnum) = (refobjid, refobjsubid)
                        WHERE refclassid = 'pg_class'::regclass AND refobjid = source AND attnum > 0),
        'test_is_built_in', test !~ 'SELECT' AND NOT EXISTS (
            SELECT FROM used WHERE refobjid NOT IN (source, ev_class) AND (refclassid, refobjid) NOT IN (
                SELECT d.classid, d.objid FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
                WHERE d.deptype = 'e' AND e.extname = 'postgis')))
    INTO parsed
    FROM pg_get_viewdef(to_regclass('cepdb._condition')) spelled,
         substring(spelled FROM '^\s*SELECT\s(.*) AS passes\s+FROM ') test;
    RAISE SQLSTATE 'CE000';  -- undoes all this, and whatever those functions did
EXCEPTION WHEN SQLSTATE 'CE000' THEN
    RETURN parsed;
WHEN lock_not_available OR deadlock_detected THEN
    RAISE;
WHEN OTHERS THEN
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = format('the condition is not a test of a row of %s: %s', source, SQLERRM);
END $$;

-- The argument `corrections` as it is stored: all, a duration, or NULL for none.
CREATE OR REPLACE FUNCTION cepdb._corrections_of(source regclass, given text, ops text[]) RETURNS text
LANGUAGE plpgsql STABLE STRICT SET IntervalStyle = postgres AS $$
DECLARE
    word constant text := lower(btrim(given));
    horizon constant interval := cepdb._duration_setting(word);
BEGIN
    IF word = 'none' THEN
        RETURN NULL;
    ELSIF word <> 'all' AND (horizon > '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('corrections must be none, all or a duration such as ''7 days'', not %L', given);
    ELSIF ops <> '{insert}' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'corrections needs on_change to be {insert}',
            DETAIL = 'An update or a delete is either an event of its own, or a correction of the row''s event.';
    ELSIF NOT cepdb._has_immediate_key(source) THEN
        RAISE invalid_table_definition
            USING MESSAGE = format('corrections needs a primary key on %s, and one that is not DEFERRABLE', source),
                  HINT = 'A row''s event is found by its key.';
    END IF;
    RETURN coalesce(horizon::text, word);
END $$;

CREATE OR REPLACE FUNCTION cepdb._watch(source regclass, given jsonb, callers_path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    numbers constant text := cepdb._number_types();
    ops constant text[] := ARRAY(SELECT DISTINCT lower(op) FROM jsonb_array_elements_text(given->'on_change') op
                                 ORDER BY 1);
    type constant text := coalesce(given->>'type', (SELECT relname FROM pg_class WHERE oid = source));
    spec jsonb;
BEGIN
    PERFORM cepdb._claim_table(source, cepdb._watches_on(source, 'type ' || type));
    IF ops = '{}' OR NOT ops <@ '{insert,update,delete}' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('on_change takes one or more of insert, update and delete, not %s', ops);
    ELSIF btrim(given->>'type') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the type of a watch cannot be empty';
    ELSIF given ? 'lon_column' <> given ? 'lat_column' OR given ?& '{lon_column,geom_column}' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'give either geom_column, or both lon_column and lat_column';
    END IF;

    spec := given || jsonb_build_object(
        'type', type,
        'on_change', ops,
        'corrections', cepdb._corrections_of(source, given->>'corrections', ops),
        'time_column', cepdb._column(source, given->>'time_column', 'a time', '^(timestamp .*zone|date)$|' || numbers),
        'lon_column', cepdb._column(source, given->>'lon_column', 'a number', numbers),
        'lat_column', cepdb._column(source, given->>'lat_column', 'a number', numbers),
        'geom_column', CASE WHEN NOT given ? 'lon_column' THEN cepdb._geometry_column(source, given->>'geom_column') END,
        'type_column', cepdb._column(source, given->>'type_column'),
        'key_columns', cepdb._primary_key(source),
        'columns', cepdb._columns(source, given->'columns'));
    spec := spec || jsonb_build_object('transforms', (
        SELECT format_type(atttypid, atttypmod) NOT LIKE format('%%,%s)', cepdb._srid())
        FROM pg_attribute WHERE attrelid = source AND attname = spec->>'geom_column'));
    IF given ? 'condition' THEN
        spec := spec || cepdb._read_condition(source, given->>'condition', callers_path);
    END IF;
    spec := cepdb._store_watch(source, spec);
    PERFORM cepdb._create_triggers(source, spec);
    PERFORM set_config(format('cepdb.made_watch_%s', spec->'id'), 'on', true);  -- for backfill

    -- Fail now, and not at each write, if the table's owner cannot run it.
    PERFORM cepdb._create_reader(source, spec, 'cepdb._captured', cepdb._events_sql(
        spec, source, 'insert', format('(SELECT (NULL::%s).*) r', source)) || ' LIMIT 0');
    PERFORM FROM cepdb._watch_rows();
    DROP FUNCTION cepdb._watch_rows;
END $$;

CREATE OR REPLACE FUNCTION cepdb.watch(
    source regclass, type text DEFAULT NULL, on_change text[] DEFAULT '{insert}', time_column text DEFAULT NULL,
    geom_column text DEFAULT NULL, lon_column text DEFAULT NULL, lat_column text DEFAULT NULL,
    type_column text DEFAULT NULL, columns text[] DEFAULT NULL, condition text DEFAULT NULL, packed boolean DEFAULT false,
    corrections text DEFAULT 'none'
) RETURNS void LANGUAGE sql
RETURN cepdb._watch(source, jsonb_strip_nulls(jsonb_build_object(
    'type', type, 'on_change', coalesce(on_change, '{insert}'), 'time_column', time_column, 'geom_column', geom_column,
    'lon_column', lon_column, 'lat_column', lat_column, 'type_column', type_column, 'columns', columns,
    'condition', condition, 'packed', nullif(packed, false), 'corrections', corrections)), current_setting('search_path'));
COMMENT ON FUNCTION cepdb.watch IS
    'Makes an event of each row inserted, updated or deleted in a table that you own. Replaces its watch of the same type.';

CREATE OR REPLACE FUNCTION cepdb.unwatch(source regclass, type text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._claim_table(source, cepdb._watches_on(source, 'type ' || type));
    PERFORM cepdb._remove_watch(id) FROM unnest(cepdb._watches_on(source, 'type ' || type)) id;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = concat(source, ' is not watched', ' as "' || type || '"');
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.unwatch IS 'Removes a table''s watch of one type, or all of them. Its events stay.';

-- Gives today's triggers to the watches that a migration has marked as outdated. The installer calls this as whoever
-- runs it. A watch whose triggers are disabled or missing is left alone, since new ones would hide that it missed rows.
CREATE OR REPLACE FUNCTION cepdb._renew_watches() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watch record;
    faults text[];
BEGIN
    FOR watch IN SELECT id, source, spec - 'outdated' AS spec FROM cepdb._watched
                 WHERE NOT is_dropped AND spec ? 'outdated' ORDER BY id
    LOOP
        BEGIN
            PERFORM cepdb._claim_table(watch.source, ARRAY[watch.id]);
            faults := cepdb._capture_faults(watch.id, watch.spec, watch.source);
            IF watch.spec ? 'triggers' AND faults IS NOT NULL THEN
                RAISE '%', faults[1];
            ELSIF watch.spec ? 'test' AND NOT watch.spec ? 'test_is_built_in'
                  AND NOT cepdb._is_stale(watch.spec, watch.source) THEN
                watch.spec := watch.spec || jsonb_build_object('test_is_built_in', cepdb._read_condition(
                    watch.source, watch.spec->>'test', 'pg_catalog')->'test_is_built_in');
            END IF;
            PERFORM cepdb._create_triggers(watch.source, watch.spec);
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            RAISE;
        WHEN OTHERS THEN
            RAISE WARNING 'the watch on % keeps its former triggers: %', watch.source, SQLERRM
                USING HINT = 'Have the table''s owner watch it again.';
        END;
    END LOOP;
END $$;
