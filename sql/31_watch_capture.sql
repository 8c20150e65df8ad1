-- The SQL that turns a watched table's rows into events or zone changes. It is built from a watch's `spec`, which each
-- trigger carries as a constant: a writer may not read _watches, and its snapshot may be older than the watch.

-- A table's owner stores events through this view, and so needs no right on cepdb.events.
CREATE OR REPLACE VIEW cepdb._captured AS SELECT type, occurred_at, geom, attrs, op, row_key FROM cepdb.events;

-- The watch's condition on one row, whose columns get back the names that they had when it was written.
CREATE OR REPLACE FUNCTION cepdb._condition_sql(spec jsonb, source regclass, of_row text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(SELECT %s FROM (SELECT %s) %I)', spec->>'test', (
        SELECT string_agg(format('%s AS %I', coalesce(fields->name->>'value', 'NULL'), name), ', ')
        FROM cepdb._fields(spec, source, of_row) fields, jsonb_array_elements_text(spec->'tested') name
    ), spec->>'alias')
$$;

-- The same, but slow and unable to raise.
CREATE OR REPLACE FUNCTION cepdb._careful_condition_sql(spec jsonb, source regclass, of_row text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('cepdb._passes(%L, %s)', cepdb._condition_sql(spec, source, '($1)'),
                  CASE of_row WHEN 'r' THEN format('ROW(r.*)::%s', source) ELSE of_row END)
$$;

-- A query for rows of _captured. `rows` is a table, read as r, or NULL if the row comes from a variable.
CREATE OR REPLACE FUNCTION cepdb._events_sql(
    spec jsonb, source regclass, op text, rows text, of_row text, of_old_row text, careful boolean
) RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields constant jsonb := cepdb._fields(spec, source, of_row);
    wanted constant jsonb := spec->'columns';
    unwanted constant jsonb := jsonb_build_array(spec->'geom_column');
    row_time constant text := cepdb._time_sql(fields->(spec->>'time_column'));
    old_fields jsonb;
    type text := quote_literal(spec->>'type');
    at text := CASE WHEN spec ? 'time_column' AND op <> 'delete' THEN row_time ELSE 'clock_timestamp()' END;
    geom text := '(NULL::cepdb._captured).geom';
    attrs text := 'to_jsonb(a.*)';
    row_key text := 'NULL::bigint';
    tables text := concat(rows || ' r, ', format('LATERAL (SELECT %s) a', cepdb._attributes_sql(fields, wanted, unwanted)));
BEGIN
    IF spec ? 'type_column' THEN
        type := format('coalesce(nullif(%s, ''''), %s)', cepdb._text_sql(fields->(spec->>'type_column')), type);
    END IF;

    IF spec ? 'lon_column' THEN
        geom := format('%s.ST_Point(%s, %s, cepdb._srid())', cepdb._postgis(),
                       cepdb._coordinate_sql(fields->(spec->>'lon_column')),
                       cepdb._coordinate_sql(fields->(spec->>'lat_column')));
    ELSIF spec ? 'geom_column' THEN
        geom := cepdb._geometry_sql(fields->(spec->>'geom_column'));
    END IF;
    IF (spec->'transforms')::boolean THEN  -- The trigger on events would too, but by writing the event a second time.
        geom := format('CASE WHEN %1$s.ST_SRID(%2$s) = cepdb._srid() THEN %2$s '
                       'ELSE coalesce(cepdb._stored_geometry(%2$s, cepdb._srid()), %2$s) END', cepdb._postgis(), geom);
    END IF;

    IF op = 'update' THEN
        old_fields := cepdb._fields(spec, source, of_old_row);
        tables := tables || format(', LATERAL (SELECT %s) o', cepdb._attributes_sql(old_fields, wanted, unwanted));
        attrs := 'jsonb_build_object(''old'', to_jsonb(o.*)) || ' || attrs;
        at := format('CASE WHEN %s IS DISTINCT FROM %s THEN %s ELSE clock_timestamp() END',
                     row_time, cepdb._time_sql(old_fields->(spec->>'time_column')), at);
    END IF;

    -- What backfill knows a row by: its primary key, else its time, else as many columns as a function takes.
    IF spec ? 'key_columns' AND op <> 'delete' THEN
        row_key := format('hashtextextended(%s, %s)', cepdb._key_sql(fields, spec->'key_columns'), spec->'seed');
    ELSIF op = 'insert' AND spec ? 'time_column' THEN
        row_key := format('hashfloat8extended(coalesce(date_part(''epoch'', %s), ''NaN''), %s)', row_time, spec->'seed');
    ELSIF op = 'insert' THEN
        row_key := format('hashtextextended(%s, %s)', (
            SELECT cepdb._key_sql(fields, jsonb_agg(c->'name'))
            FROM jsonb_array_elements(jsonb_path_query_array(spec, '$.layout[0 to 99]')) c
            WHERE NOT cepdb._is_spatial(c->>'type')), spec->'seed');
    END IF;

    RETURN format('SELECT %s::text, %s, %s, %s, %L::text, %s FROM %s', type, at, geom, attrs, op, row_key, tables)
        || CASE WHEN NOT spec ? 'test' THEN ''
                WHEN careful THEN ' WHERE ' || cepdb._careful_condition_sql(spec, source, of_row)
                ELSE ' WHERE ' || cepdb._condition_sql(spec, source, of_row) END;
END $$;

-- A query for rows of _zone_change. The arguments are those of _events_sql.
CREATE OR REPLACE FUNCTION cepdb._zones_sql(
    spec jsonb, source regclass, op text, rows text, of_row text, of_old_row text
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT %s, %s, %s, %s, to_jsonb(a.*), %L::boolean FROM %sLATERAL (SELECT %s) a',
        CASE op WHEN 'insert' THEN 'NULL::text'
                ELSE cepdb._key_sql(cepdb._fields(spec, source, of_old_row), spec->'key_columns') END,
        cepdb._key_sql(fields, spec->'key_columns'),
        cepdb._text_sql(fields->(spec->>'name_column')),
        cepdb._geometry_sql(fields->(spec->>'geom_column')),
        op = 'delete',
        rows || ' r, ',
        cepdb._attributes_sql(fields, NULL, jsonb_build_array(spec->'name_column', spec->'geom_column')))
    FROM cepdb._fields(spec, source, of_row) fields
$$;

-- What a trigger EXECUTEs, with NEW and OLD as $1 and $2, for the table as it is today. IMMUTABLE as _layout is.
CREATE OR REPLACE FUNCTION cepdb._capture_sql(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    rows constant text := CASE level WHEN 'STATEMENT' THEN 'new_rows' END;
    of_row constant text := CASE WHEN level = 'STATEMENT' THEN 'r' WHEN op = 'delete' THEN '($2)' ELSE '($1)' END;
BEGIN
    IF spec ? 'type' THEN
        RETURN 'INSERT INTO cepdb._captured ' || cepdb._events_sql(spec, source, op, rows, of_row, '($2)', true);
    ELSIF op = 'truncate' THEN
        RETURN format('SELECT cepdb._watch_%s_put(''{}'', true)', spec->'id');
    END IF;
    RETURN format('SELECT cepdb._watch_%s_put(ARRAY(SELECT ROW(c.*)::cepdb._zone_change FROM (%s) c), false)',
                  spec->'id', cepdb._zones_sql(spec, source, op, rows, of_row, '($2)'));
END $$;

-- The body of a trigger function. While the table is as it was, it runs a statement whose plan is kept.
-- The statement stays outside any EXCEPTION block, where each write would use up a subtransaction id.
CREATE OR REPLACE FUNCTION cepdb._trigger_body(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rows constant text := CASE level WHEN 'STATEMENT' THEN 'new_rows' END;
    of_row constant text := CASE WHEN level = 'STATEMENT' THEN 'r' WHEN op = 'delete' THEN 'OLD' ELSE 'NEW' END;
    has_its_name constant text := CASE
        WHEN pg_partition_root(source) IS NULL THEN format('to_regclass(%L) = TG_RELID', source)
        ELSE format('pg_partition_root(to_regclass(%L)) = pg_partition_root(TG_RELID)', source) END;
    planned text := '';
BEGIN
    IF spec ? 'type' THEN
        planned := format('INSERT INTO cepdb._captured %s; RETURN NULL;',
                          cepdb._events_sql(spec, source, op, rows, of_row, 'OLD', false));
        IF spec ? 'test' THEN
            planned := format($body$
            BEGIN
                SELECT count(*) INTO passing %s WHERE %s;
            EXCEPTION WHEN OTHERS THEN
                passing := NULL;
            END;
            IF passing = 0 THEN RETURN NULL; ELSIF passing > 0 THEN %s END IF;$body$,
                'FROM ' || rows || ' r', cepdb._condition_sql(spec, source, of_row), planned);
        END IF;
        planned := format($body$
        IF cepdb._layout_digest(%L::regclass) = %L::bytea THEN
            %s
        END IF;$body$, source, cepdb._layout_digest(source), planned);
    END IF;
    RETURN format($body$
#variable_conflict use_column
DECLARE
    passing bigint;
BEGIN
    IF %1$s THEN %2$s
        EXECUTE cepdb._capture_sql(%3$L, %4$L::regclass, %5$L, %6$L) USING NEW, OLD;
    ELSE
        EXECUTE cepdb._capture_sql(%3$L, coalesce(pg_partition_root(TG_RELID), TG_RELID), %5$L, %6$L) USING NEW, OLD;
    END IF;
    RETURN NULL;
END$body$, has_its_name, planned, spec, source, op, level);
END $$;
