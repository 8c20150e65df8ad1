-- What a watch's trigger runs. Nothing may fail the user's write, so it tries up to three ways, each slower than the
-- last: _direct_capture for rows that cannot raise an error, _quick_capture inside an EXCEPTION block, and _capture_sql
-- for one row after another. What is still missed is counted for the view `watches`.
--
-- One block round everything would be simpler, but a write inside one uses up a subtransaction id, and more than 64 in
-- a transaction slow every session. So a lone row is read inside a block, and stored after it.
--
-- The IMMUTABLE functions here are not truly so: like _layout, they run when the trigger's statements are planned.

-- A watch's table. Its triggers say which that is, since they follow it through a rename or a restore. The tables
-- that inherit from it have them too.
CREATE OR REPLACE FUNCTION cepdb._table_of(watch integer) RETURNS regclass
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (
        WITH carrying AS MATERIALIZED (
            SELECT t.tgrelid, t.tgnargs FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
            WHERE t.tgparentid = 0 AND p.pronamespace = 'cepdb'::regnamespace AND p.proname ~ ('^_watch_' || watch || '_'))
        SELECT tgrelid FROM carrying c
        WHERE tgnargs = 0 AND NOT EXISTS (SELECT FROM pg_catalog.pg_inherits
                                          WHERE inhrelid = c.tgrelid AND inhparent IN (SELECT tgrelid FROM carrying))
        ORDER BY 1 LIMIT 1);
END $$;

-- The table, if it is as a trigger was generated for, its owner has all the rights that the trigger runs with, and
-- those are enough. `captured` is an argument so that a REVOKE on it has the call planned anew.
CREATE OR REPLACE FUNCTION cepdb._unchanged(source regclass, digest bytea, captured regclass) RETURNS regclass
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN cepdb._layout_digest(source) = digest AND pg_has_role(cepdb._owner(source), current_user, 'USAGE')
                 AND has_table_privilege(captured, 'INSERT')
                 AND has_function_privilege('cepdb._store(cepdb._captured)', 'EXECUTE') THEN source END;
END $$;

-- Whether a publication of only some rows or columns of cepdb.events keeps them from being updated or deleted.
CREATE OR REPLACE FUNCTION cepdb._events_are_filtered() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM pg_catalog.pg_publication_rel r JOIN pg_catalog.pg_publication p ON p.oid = r.prpubid
                   WHERE prrelid = 'cepdb.events'::regclass AND (pubupdate OR pubdelete)
                     AND (prqual IS NOT NULL OR 1 <> ALL (prattrs::smallint[])))
$$;

-- The table, if it is no partition and nothing would refuse its events. `events` is an argument for the same reason.
CREATE OR REPLACE FUNCTION cepdb._unhindered(source regclass, events regclass) RETURNS regclass
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN CASE WHEN pg_partition_root(source) IS NULL AND NOT cepdb._events_are_filtered()
                 AND has_schema_privilege(cepdb._postgis()::regnamespace, 'USAGE') THEN source END;
END $$;

-- After ALTER TABLE OWNER a trigger still runs as the former owner, and so must run nothing that the new one can write.
CREATE OR REPLACE FUNCTION cepdb._spec_for_owner(spec jsonb, source regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_has_role(cepdb._owner(source), current_user, 'USAGE') IS NOT FALSE THEN
        RETURN spec;
    ELSIF spec ? 'test' AND (spec->'test_is_built_in')::boolean IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = 'the condition is not run as the table''s former owner';
    END IF;
    RETURN spec || '{"wary": true}';
END $$;

-- _events_sql for a table that was altered.
CREATE OR REPLACE FUNCTION cepdb._altered_sql(spec jsonb, source regclass, op text, rows text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN cepdb._events_sql(cepdb._spec_for_owner(spec, source), source, op, rows);
END $$;

-- _storing_sql for a table that was altered.
CREATE OR REPLACE FUNCTION cepdb._altered_storing_sql(spec jsonb, source regclass, op text, rows text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN cepdb._storing_sql(cepdb._spec_for_owner(spec, source), source, op, rows, 'SELECT');
END $$;

-- The last resort for events, and the only way for zones and lookups. It is EXECUTEd with NEW and OLD as $1 and $2.
-- At the level of a row, it reads inside a block and then writes.
CREATE OR REPLACE FUNCTION cepdb._capture_sql(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    spec := cepdb._spec_for_owner(spec, source);
    IF spec ? 'type' THEN
        RETURN format('SELECT count(%s(ROW(event.*))) FROM (%s) event', cepdb._store_of(spec), cepdb._careful_events_sql(
            spec, source, op,
            CASE level WHEN 'STATEMENT' THEN cepdb._changed_rows_sql(op, format('concat(r.*)::%s AS whole', source)) END));
    ELSIF spec ? 'lookup' THEN
        RETURN cepdb._lookup_capture_sql(spec, source, op, level);
    ELSIF op = 'truncate' THEN
        RETURN format('SELECT cepdb._watch_%s_put(''{}'', true)', spec->'id');
    END IF;
    RETURN format('SELECT cepdb._watch_%s_put(ARRAY(SELECT ROW(c.*)::cepdb._zone_change FROM %s c), false)', spec->'id',
        CASE level WHEN 'STATEMENT' THEN format('(%s)', cepdb._zones_sql(spec, source, op, 'new_rows', 'r', NULL))
        ELSE format('cepdb._try_row(%s, %L, $1, $2, NULL::cepdb._zone_change)', spec->'id', cepdb._zones_sql(
            spec, source, op, NULL, CASE op WHEN 'delete' THEN '($2)' ELSE '($1)' END, '($2)')) END);
END $$;

-- SQL for the watch's table, as a constant of the plan. A snapshot older than the watch sees no triggers.
CREATE OR REPLACE FUNCTION cepdb._source_sql(spec jsonb, source regclass) RETURNS text
LANGUAGE sql STABLE
RETURN format('coalesce(cepdb._table_of(%s), %s::oid::regclass)', spec->'id', source::oid);

-- SQL that calls one of the three functions above. The comparison keeps the table in the plan, to invalidate it.
CREATE OR REPLACE FUNCTION cepdb._todays_sql(builder text, spec jsonb, source regclass, op text, last text) RETURNS text
LANGUAGE sql STABLE
RETURN format('CASE WHEN (%3$s = TG_RELID) IS NOT NULL THEN cepdb.%1$s(%2$L, %3$s, %4$L, %5$L) END',
              builder, spec, cepdb._source_sql(spec, source), op, last);

-- Statements that store a statement's rows if they are small, and then return. NEW is NULL here, and as a variable it
-- needs no setting up. A whole row becomes JSON more quickly than names and values do.
CREATE OR REPLACE FUNCTION cepdb._small_rows_capture(spec jsonb, source regclass, op text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($body$
        INSERT INTO cepdb._captured %s%s;
        IF FOUND THEN RETURN NEW; END IF;$body$,
        cepdb._events_sql(spec || '{"attributes_row": "a"}', source, op, format(
            '%s, LATERAL (SELECT %s) a', CASE op WHEN 'insert' THEN 'new_rows r' ELSE cepdb._lone_row_sql(op) END,
            (SELECT string_agg(format('%s AS %I', a.value, a.name), ', ') FROM cepdb._attributes(
                cepdb._fields(spec, source, 'r'), spec->'columns', jsonb_build_array(spec->'geom_column')) a))),
        -- However well they are compressed, such values are far from the 256 MB that JSON can hold.
        format(' WHERE NOT EXISTS (SELECT FROM %s r WHERE ',
               CASE op WHEN 'insert' THEN 'new_rows' ELSE '(TABLE new_rows UNION ALL TABLE old_rows)' END)
        || string_agg(format('pg_column_size(r.%I) > 2000', name), ' OR ') || ')')
    FROM jsonb_to_recordset(cepdb._layout(source)) AS (name text, type text)
    WHERE name IS DISTINCT FROM spec->>'geom_column' AND type IN (SELECT format_type(oid, NULL) FROM pg_type WHERE typlen < 0)
$$;

-- The same for a packed watch. JSON's limit then holds for a whole block, and all the rows are in memory at once.
-- A lone row that is not plain is read a second time, so the first way is only for times that cannot count as bad.
CREATE OR REPLACE FUNCTION cepdb._small_rows_packing(spec jsonb, source regclass, op text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT concat(CASE WHEN cepdb._time_sql(time_field, spec->>'timezone', true) IS NOT DISTINCT FROM
                            cepdb._time_sql(time_field, spec->>'timezone', false) OR NOT spec ? 'time_column' THEN format($body$
        INSERT INTO cepdb._captured_alone %s;
        IF FOUND THEN RETURN NEW; END IF;$body$, lone) END, format($body$
        PERFORM cepdb._store_packed(ROW(e.*)) FROM (%s) e;
        IF FOUND THEN RETURN NULL; END IF;$body$, lone), CASE op WHEN 'insert' THEN format($body$
        PERFORM FROM (%s) blocks
        WHERE NOT EXISTS (SELECT FROM new_rows OFFSET 10000) AND NOT EXISTS (SELECT FROM new_rows r WHERE %s);
        IF FOUND THEN RETURN NULL; END IF;$body$, cepdb._packing_sql(spec, source, op, 'new_rows r', true), is_large) END)
    FROM (SELECT format('0::bigint%s > 4000', string_agg(of_new, '')),
                 format('0::bigint%s <= 4000', string_agg(of_new || of_old, '') FILTER (WHERE is_attribute))
          FROM (SELECT cepdb._size_sql(format('r.%I', name), type) AS of_new,
                       CASE op WHEN 'update' THEN cepdb._size_sql(format('o.%I', name), type) ELSE '' END AS of_old,
                       name IS DISTINCT FROM spec->>'geom_column' AS is_attribute
                FROM jsonb_to_recordset(cepdb._layout(source)) AS (name text, type text)) sized
         ) guard (is_large, has_small_attributes),
         cepdb._events_sql(spec, source, op, cepdb._lone_row_sql(op) || ' WHERE ' || has_small_attributes) lone,
         LATERAL (SELECT cepdb._fields(spec, source, 'r')->(spec->>'time_column')) timed (time_field)
$$;

-- The shortest way, for rows that cannot raise an error: small ones, with no condition or virtual column.
CREATE OR REPLACE FUNCTION cepdb._direct_capture(spec jsonb, source regclass, op text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format($body$
    BEGIN
        has_event := cepdb._unhindered(cepdb._unchanged(%s, %L, 'cepdb._captured'), 'cepdb.events') = TG_RELID;
    EXCEPTION WHEN OTHERS THEN
        NULL;
    END;
    IF has_event THEN%s
    END IF;$body$, cepdb._source_sql(spec, source), cepdb._layout_digest(source),
        CASE WHEN spec ? 'packed' THEN cepdb._small_rows_packing(spec, source, op)
             ELSE cepdb._small_rows_capture(spec, source, op) END)
    WHERE NOT spec ? 'test' AND NOT cepdb._layout(source) @? '$[*].expression'
$$;

-- Statements that read a lone row into `event`, or store several. While the table is as it was, their plans are kept.
CREATE OR REPLACE FUNCTION cepdb._quick_capture(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    of_row constant text := CASE op WHEN 'delete' THEN 'OLD' ELSE 'NEW' END;
    lone constant text := CASE level WHEN 'STATEMENT' THEN cepdb._lone_row_sql(op) END;
    several constant text := cepdb._changed_rows_sql(op, '*');
    planned text;
    altered text := format('EXECUTE %s INTO event USING NEW, OLD; has_event := event.op IS NOT NULL;',
                           cepdb._todays_sql('_altered_sql', spec, source, op, lone));
BEGIN
    IF level = 'STATEMENT' THEN
        planned := format('%s INTO event; has_event := FOUND; IF NOT has_event THEN %s; END IF;',
                          cepdb._events_sql(spec, source, op, lone), cepdb._storing_sql(spec, source, op, several, 'PERFORM'));
        altered := altered || format(' IF NOT has_event THEN EXECUTE %s; END IF;',
                                     cepdb._todays_sql('_altered_storing_sql', spec, source, op, several));
    ELSIF spec ? 'correcting' THEN
        planned := format('%s INTO event; has_event := FOUND;', cepdb._row_change_sql(spec, source, op, 'NEW', 'OLD'));
    ELSE  -- An assignment is several times as quick as a query.
        planned := format('has_event := %s; IF has_event THEN event := ROW(%s)::cepdb._captured; END IF;',
                          CASE WHEN spec ? 'test' THEN cepdb._condition_sql(spec, source, of_row) ELSE 'true' END,
                          cepdb._event_sql(spec, source, op, of_row, 'OLD'));
    END IF;
    RETURN format($body$
    BEGIN
        IF (cepdb._unchanged(%s, %L, 'cepdb._captured') = TG_RELID) IS NOT NULL THEN
            %s
        ELSIF has_function_privilege('cepdb._store(cepdb._captured)'::regprocedure, 'EXECUTE') THEN
            %s
        ELSE
            has_event := NULL;
        END IF;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        has_event := NULL;
    END;
    IF has_event THEN
        has_event := %s((event.type, event.occurred_at, event.geom, event.attrs, event.op, event.row_key));
        RETURN NULL;
    ELSIF NOT has_event THEN
        RETURN NULL;
    END IF;$body$, cepdb._source_sql(spec, source), cepdb._layout_digest(source), planned, altered, cepdb._store_of(spec));
END $$;

CREATE OR REPLACE FUNCTION cepdb._trigger_body(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_tables constant boolean := level = 'STATEMENT' AND op <> 'truncate';
BEGIN
    RETURN format($body$
#variable_conflict use_column
DECLARE
    event record;
    has_event boolean;
    query text;
    cause text;
BEGIN%1$s%2$s%3$s
    BEGIN
        query := %4$s;
        IF (%7$s) IS NOT TRUE THEN
            EXECUTE query USING NEW, OLD;
            RETURN NULL;
        END IF;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        cause := SQLERRM;
        BEGIN
            PERFORM cepdb._count_bad_rows(%5$s, %6$s, cause);
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'cepdb missed a write to %%: %%', TG_TABLE_NAME, cause USING HINT = 'See the view cepdb.watches.';
        END;
        RETURN NULL;
    END;
    EXECUTE query USING NEW, OLD;
    RETURN NULL;
END$body$,
        CASE WHEN has_tables AND spec ? 'type' THEN cepdb._direct_capture(spec, source, op) END,
        -- The write is captured elsewhere: by the row trigger of what has become a partition, or by the publisher.
        CASE WHEN has_tables THEN E'\n    IF pg_partition_root(TG_RELID) IS NOT NULL THEN RETURN NULL; END IF;' ELSE $body$
    IF current_setting('session_replication_role') = 'replica' THEN
        BEGIN
            IF cepdb._is_copying() THEN RETURN NULL; END IF;
        EXCEPTION WHEN insufficient_privilege THEN
            NULL;
        END;
    END IF;$body$ END,
        CASE WHEN spec ? 'type' THEN cepdb._quick_capture(spec, source, op, level) END,
        cepdb._todays_sql('_capture_sql', spec, source, op, level),
        CASE WHEN has_tables THEN '(SELECT count(*) FROM new_rows)' ELSE '1' END,
        spec->'id',
        -- Whether the query has blocks of its own for all that can fail.
        CASE WHEN level = 'STATEMENT' THEN 'false' ELSE format(
            'has_function_privilege(%L::regproc, ''EXECUTE'') AND has_function_privilege(%L::regproc, ''EXECUTE'')',
            'cepdb._try_row', CASE WHEN spec ? 'type' THEN cepdb._store_of(spec) ELSE format('cepdb._watch_%s_put', spec->'id') END)
        END);
END $$;
