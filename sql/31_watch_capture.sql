-- The SQL that turns a watched table's rows into events or zone changes. It is built from a watch's `spec`, which each
-- trigger carries as a constant: a writer may not read _watches, and its snapshot may be older than the watch.

-- The watch's condition on one row, whose columns get back the names that they had when it was written.
CREATE OR REPLACE FUNCTION cepdb._condition_sql(spec jsonb, source regclass, of_row text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('(SELECT %s FROM (SELECT %s) %I)', spec->>'test', (
        SELECT string_agg(format('%s AS %I', coalesce(fields->name->>'value', 'NULL'), name), ', ')
        FROM cepdb._fields(spec, source, of_row) fields, jsonb_array_elements_text(spec->'tested') name
    ), spec->>'alias')
$$;

-- The select list of a row of _captured. If the spec has `attributes_row`, that is a row of the query with the attributes.
CREATE OR REPLACE FUNCTION cepdb._event_sql(spec jsonb, source regclass, op text, of_row text, of_old_row text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields constant jsonb := cepdb._fields(spec, source, of_row);
    wanted constant jsonb := spec->'columns';
    unwanted constant jsonb := jsonb_build_array(spec->'geom_column');
    row_time constant text := cepdb._time_sql(fields->(spec->>'time_column'), spec->>'timezone', false);
    old_fields jsonb;
    type text := quote_literal(spec->>'type');
    at text := 'clock_timestamp()';
    geom text := '(NULL::cepdb._captured).geom';
    attrs text := coalesce('to_jsonb(' || (spec->>'attributes_row') || '.*)', cepdb._attributes_sql(fields, wanted, unwanted));
    row_key text := 'NULL::bigint';
BEGIN
    IF spec ? 'time_column' AND op <> 'delete' THEN
        at := cepdb._time_sql(fields->(spec->>'time_column'), spec->>'timezone', true);
    END IF;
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
        attrs := format('jsonb_build_object(''old'', %s) || %s',
                        cepdb._attributes_sql(old_fields, wanted, unwanted), attrs);
        IF spec ? 'time_column' THEN
            at := format('CASE WHEN %s IS DISTINCT FROM %s THEN %s ELSE clock_timestamp() END',
                         row_time, cepdb._time_sql(old_fields->(spec->>'time_column'), spec->>'timezone', false), at);
        END IF;
    END IF;

    -- What backfill knows a row by: its primary key, else its time, else as many columns as a function takes.
    IF spec ? 'key_columns' AND op <> 'delete' THEN
        row_key := format('hashtextextended(%s, %s)', cepdb._key_sql(fields, spec->'key_columns'), spec->'seed');
    ELSIF op = 'insert' AND spec ? 'time_column' THEN
        row_key := format('cepdb._time_key(%s, %s)', row_time, spec->'seed');
    ELSIF op = 'insert' THEN
        row_key := format('hashtextextended(%s, %s)', (
            SELECT cepdb._key_sql(fields, jsonb_agg(c->'name'))
            FROM jsonb_array_elements(jsonb_path_query_array(spec, '$.layout[0 to 99]')) c
            WHERE NOT cepdb._is_spatial(c->>'type')), spec->'seed');
    END IF;

    RETURN format('%s::text, %s::timestamptz, %s, %s, %L::text, %s', type, at, geom, attrs, op, row_key);
END $$;

-- A query for what _queue_row_change takes, if an update or a delete changed what is captured of a row.
CREATE OR REPLACE FUNCTION cepdb._row_change_sql(spec jsonb, source regclass, op text, of_row text, of_old_row text)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    old_fields constant jsonb := cepdb._fields(spec, source, of_old_row);
    time_field constant jsonb := cepdb._fields(spec, source, of_row)->(spec->>'time_column');
    -- A row's event with no time, then its time as backfill reads it, and whether it meets the condition.
    form constant text := '(SELECT %s, %s::timestamptz, %s IS TRUE OFFSET 0) %s (type, now, geom, attrs, op, row_key, at, passes)';
    bare constant jsonb := spec - 'time_column';
    deleted constant jsonb := bare - '{geom_column,lon_column,type_column,transforms}'::text[] || '{"columns": []}';
BEGIN
    IF NOT old_fields ?& ARRAY(SELECT jsonb_array_elements_text(spec->'key_columns')) THEN
        RAISE undefined_column USING MESSAGE = 'a column of the primary key was dropped, so no row can be corrected';
    END IF;
    RETURN format($sql$
        SELECT later.type, CASE WHEN later.at IS DISTINCT FROM earlier.at THEN %s::timestamptz END AS occurred_at,
               later.geom, later.attrs,
               jsonb_build_object('key', %s, 'at', earlier.at, 'had_event', earlier.passes, 'has_event', later.passes)::text AS op,
               later.row_key
        FROM %s, %s WHERE %s$sql$,
        CASE WHEN op = 'update' AND spec ? 'time_column' THEN cepdb._time_sql(time_field, spec->>'timezone', true) ELSE 'NULL' END,
        cepdb._key_sql(old_fields, spec->'key_columns'),
        format(form, cepdb._event_sql(CASE op WHEN 'update' THEN bare ELSE deleted END, source, 'insert', of_old_row, NULL),
               CASE WHEN spec ? 'time_column' THEN cepdb._time_sql(old_fields->(spec->>'time_column'), spec->>'timezone', false) ELSE 'NULL' END,
               CASE WHEN spec ? 'test' THEN cepdb._condition_sql(spec, source, of_old_row) ELSE 'true' END, 'earlier'),
        CASE op WHEN 'update' THEN format(
            form, cepdb._event_sql(bare, source, 'insert', of_row, NULL),
            CASE WHEN spec ? 'time_column' THEN cepdb._time_sql(time_field, spec->>'timezone', false) ELSE 'NULL' END,
            CASE WHEN spec ? 'test' THEN cepdb._condition_sql(spec, source, of_row) ELSE 'true' END, 'later')
        ELSE format(form, '(NULL::cepdb._captured).*', 'NULL', 'false', 'later') END,
        CASE op WHEN 'update' THEN '(later.type, later.at, later.geom::bytea, later.attrs, later.row_key, later.passes) IS DISTINCT FROM '
                                   '(earlier.type, earlier.at, earlier.geom::bytea, earlier.attrs, earlier.row_key, earlier.passes)'
                ELSE 'true' END);
END $$;

-- A query for rows of _captured. `rows` is a FROM list with the new row as r and the old as o, or NULL for $1 and $2.
CREATE OR REPLACE FUNCTION cepdb._events_sql(spec jsonb, source regclass, op text, rows text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN spec ? 'correcting' THEN cepdb._row_change_sql(spec, source, op, '($1)', '($2)')
           ELSE format('SELECT * FROM (SELECT %s%s%s) e (type, occurred_at, geom, attrs, op, row_key)',
                       cepdb._event_sql(spec, source, op, of_row, CASE WHEN rows IS NULL THEN '($2)' ELSE 'o' END),
                       ' FROM ' || rows,
                       CASE WHEN spec ? 'test' THEN ' WHERE ' || cepdb._condition_sql(spec, source, of_row) END) END
    FROM coalesce(CASE WHEN rows IS NOT NULL THEN 'r' WHEN op = 'delete' THEN '($2)' END, '($1)') of_row
$$;

-- SQL to add to a sum, for the size of a value whose type does not bound it.
CREATE OR REPLACE FUNCTION cepdb._size_sql(value text, type text) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE WHEN type ~ '^(smallint|integer|bigint|real|double precision|boolean|uuid|date|time.* zone)$' THEN ''
                   WHEN type ~ '^(text|character|character varying)$' THEN ' + coalesce(octet_length(%s), 0)'
                   ELSE ' + cepdb._bytes_at_most(%s)' END, value);

-- A query that stores the events of a packed watch's `rows`, which are as for _events_sql. It has a row for each block.
--
-- No JSON object is made for a row: each attribute is gathered into an array, which becomes JSON in one call. What a
-- block can work out is left out: the attributes of the time column and the type column, and a row key that hashes the time.
-- Unless the rows `are_few` and small, they are first weighed and sorted into pieces, which takes half as long again.
CREATE OR REPLACE FUNCTION cepdb._packing_sql(spec jsonb, source regclass, op text, rows text, are_few boolean)
RETURNS text LANGUAGE plpgsql STABLE AS $$
DECLARE
    fields constant jsonb := cepdb._fields(spec, source, 'r');
    unwanted constant jsonb := jsonb_build_array(spec->'geom_column');
    keeps_time constant boolean := op = 'insert' AND fields->(spec->>'time_column')->>'type' = 'timestamp with time zone';
    seed constant integer := CASE WHEN keeps_time AND NOT spec ? 'key_columns' THEN spec->'seed' END;
    time_attribute constant text := (
        SELECT name FROM cepdb._attributes(fields, spec->'columns', unwanted)
        WHERE keeps_time AND spec->>'timezone' = 'UTC' AND name = spec->>'time_column');
    type_attribute constant text := (
        SELECT name FROM cepdb._attributes(fields, spec->'columns', unwanted)
        WHERE name = spec->>'type_column' AND type IN ('text', 'character varying'));
    part constant text := '[first:first + 1999]';
    attributes record;
    events text;
BEGIN
    WITH numbered AS (
        SELECT *, row_number() OVER () AS n FROM (
            SELECT * FROM cepdb._attributes(fields, spec->'columns', unwanted) WHERE name IS DISTINCT FROM time_attribute
            UNION ALL SELECT 'old', cepdb._attributes_sql(cepdb._fields(spec, source, 'o'), spec->'columns', unwanted), 'jsonb'
            WHERE op = 'update' AND 'old' NOT IN (SELECT name FROM cepdb._attributes(fields, spec->'columns', unwanted))) every)
    SELECT string_agg(format(CASE WHEN type LIKE '%[]' THEN ', to_jsonb(%s) AS a%s' ELSE ', %s AS a%s' END, value, n), '') AS read,
           string_agg(cepdb._size_sql('a' || n, type), '') AS sizes,
           string_agg(format(', array_agg(a%1$s) AS a%1$s', n), '') AS gathered,
           min(format('a%s%s::text[]', n, part)) FILTER (WHERE name = type_attribute) AS types,
           (SELECT coalesce(string_agg(format('jsonb_build_object(%s)', pairs), ' || '), 'jsonb_build_object()')
            FROM (SELECT string_agg(format('%L::text, to_jsonb(a%s%s)', name, n, part), ', ') AS pairs
                  FROM numbered WHERE name IS DISTINCT FROM type_attribute GROUP BY (n - 1) / 50) calls) AS object
    INTO attributes FROM numbered;

    events := format('SELECT *, %s AS is_point FROM (SELECT %s%s FROM %s%s OFFSET 0) e (type, at, geom, attrs, op, row_key)',
        CASE WHEN spec ?| '{geom_column,lon_column}'
             THEN format('%1$s.GeometryType(geom) = ''POINT'' AND %1$s.ST_SRID(geom) IN (cepdb._srid(), 0)', cepdb._postgis())
             ELSE 'NULL::boolean' END,
        cepdb._event_sql(spec || '{"columns": []}', source, op, 'r', 'o'), attributes.read, rows,
        CASE WHEN spec ? 'test' THEN ' WHERE ' || cepdb._condition_sql(spec, source, 'r') END);
    IF NOT are_few THEN
        events := format($sql$
            SELECT cepdb._piece(weight) AS piece, * FROM (
                SELECT *, sum(cepdb._weight(octet_length(type)::bigint%s + CASE WHEN NOT is_point
                              THEN cepdb._bytes_at_most(geom) ELSE 0 END)) OVER (ROWS UNBOUNDED PRECEDING) AS weight
                FROM (%s OFFSET 0) e) weighed
            ORDER BY 1, weight$sql$, attributes.sizes, events);
    ELSIF spec ?| '{geom_column,lon_column}' THEN
        events := events || ' OFFSET 0';
    END IF;

    RETURN format($sql$
        SELECT cepdb._store_block(%2$L, %3$s, times%1$s, %4$s, %5$s, %6$L, %7$s, %12$L)
        FROM (SELECT array_agg(at) AS times, array_agg(type) AS types, array_agg(row_key) AS row_keys%8$s%9$s
              FROM (%10$s) e %11$s) gathered,
             generate_series(1, cardinality(times), 2000) first$sql$,
        part, op,
        CASE WHEN spec ? 'type_column' AND type_attribute IS NULL THEN format('NULL, types%s', part)
             ELSE format('%L, %s', spec->>'type', coalesce(attributes.types, 'NULL')) END,
        CASE WHEN spec ?| '{geom_column,lon_column}' THEN format('xs%1$s, ys%1$s, shapes%1$s', part) ELSE 'NULL, NULL, NULL' END,
        attributes.object, time_attribute,
        CASE WHEN seed IS NULL THEN format('row_keys%s, NULL', part) ELSE format('NULL, %s', seed) END,
        attributes.gathered,
        CASE WHEN spec ?| '{geom_column,lon_column}' THEN format(
            ', array_agg(CASE WHEN is_point THEN %1$s.ST_X(geom) END) AS xs'
            ', array_agg(CASE WHEN is_point THEN %1$s.ST_Y(geom) END) AS ys'
            ', CASE WHEN NOT bool_and(is_point) THEN array_agg(CASE WHEN NOT is_point THEN geom END) END AS shapes',
            cepdb._postgis()) END,
        events, CASE WHEN NOT are_few THEN 'GROUP BY piece ORDER BY piece' END, type_attribute);
END $$;

-- A statement that stores the events of several `rows`. PL/pgSQL needs `verb` to be PERFORM where it is not EXECUTEd.
CREATE OR REPLACE FUNCTION cepdb._storing_sql(spec jsonb, source regclass, op text, rows text, verb text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN spec ? 'packed' THEN format('%s FROM (%s) blocks', verb, cepdb._packing_sql(spec, source, op, rows, false))
            ELSE 'INSERT INTO cepdb._captured ' || cepdb._events_sql(spec, source, op, rows) END;

-- The function that stores one event of a watch, or queues one correction.
CREATE OR REPLACE FUNCTION cepdb._store_of(spec jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN spec ? 'correcting' THEN 'cepdb._watch_' || (spec->>'id') || '_put'
            WHEN spec ? 'packed' THEN 'cepdb._store_packed' ELSE 'cepdb._store' END;

-- The rows that a statement changed, each read by `list`. An update puts a row's two forms at the same place in its
-- two tables. A FULL JOIN is never a nested loop, which a plan that was made for a few rows would keep for a million.
CREATE OR REPLACE FUNCTION cepdb._changed_rows_sql(op text, list text) RETURNS text
LANGUAGE sql STABLE
RETURN format(CASE op WHEN 'insert' THEN '(SELECT %1$s FROM new_rows r) r' ELSE
    '(SELECT row_number() OVER () AS ctid, %1$s FROM new_rows r) r '
    'FULL JOIN (SELECT row_number() OVER () AS ctid, %1$s FROM old_rows r) o USING (ctid)' END, list);

-- The same if there is just one, and else none.
CREATE OR REPLACE FUNCTION cepdb._lone_row_sql(op text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '(SELECT * FROM new_rows WHERE NOT EXISTS (SELECT FROM new_rows OFFSET 1)) r'
    || CASE op WHEN 'update' THEN ', old_rows o' ELSE '' END;

-- What a query makes of one row, as rows like `form`. A row that cannot be read is counted, with the error but not the
-- value in it.
CREATE OR REPLACE FUNCTION cepdb._try_row(
    watch integer, query text, new_row anyelement, old_row anyelement, form anycompatible
) RETURNS SETOF anycompatible LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE query USING new_row, old_row;
EXCEPTION WHEN OTHERS OR assert_failure THEN
    PERFORM cepdb._count_bad_rows(1, watch, regexp_replace(SQLERRM, ': ".*', ''));
END $$;

-- Like _events_sql, but slow, and a row that raises an error harms no other. Each of `rows` is a column named whole.
CREATE OR REPLACE FUNCTION cepdb._careful_events_sql(spec jsonb, source regclass, op text, rows text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT event.* FROM %scepdb._try_row(%s, %L, %s, NULL::cepdb._captured) event', rows || ', ', spec->'id',
              cepdb._events_sql(spec, source, op, NULL),
              CASE WHEN rows IS NULL THEN '$1, $2' WHEN op = 'update' THEN 'r.whole, o.whole' ELSE 'r.whole, NULL' END);

-- The select list of a _zone_form.
CREATE OR REPLACE FUNCTION cepdb._zone_form_sql(spec jsonb, fields jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN format('%s, cepdb._as_meant(%s, %L, %s), %s',
    cepdb._text_sql(fields->(spec->>'name_column')),
    cepdb._geometry_sql(fields->(spec->>'geom_column')),
    spec->>'edges',
    CASE WHEN spec ? 'radius_column'
         THEN format('coalesce(%s, 0)', cepdb._coordinate_sql(fields->(spec->>'radius_column'))) ELSE 'NULL' END,
    cepdb._attributes_sql(fields, NULL, jsonb_build_array(spec->'name_column', spec->'geom_column')));

-- A query for rows of _zone_change. `rows` is a table, read as r, or NULL if the row comes from a variable. Only a change
-- that another trigger made has its former form, since only that can come early.
CREATE OR REPLACE FUNCTION cepdb._zones_sql(
    spec jsonb, source regclass, op text, rows text, of_row text, of_old_row text
) RETURNS text LANGUAGE sql STABLE AS $$
    SELECT format('SELECT %s, %s, %s, %L::boolean, %s::cepdb._zone_form%s',
        CASE op WHEN 'insert' THEN 'NULL::text'
                ELSE cepdb._key_sql(cepdb._fields(spec, source, of_old_row), spec->'key_columns') END,
        cepdb._key_sql(fields, spec->'key_columns'),
        cepdb._zone_form_sql(spec, fields),
        op = 'delete',
        CASE op WHEN 'insert' THEN 'NULL' ELSE format('CASE WHEN pg_trigger_depth() > 1 THEN ROW(%s)::cepdb._zone_form END',
                                                      cepdb._zone_form_sql(spec, cepdb._fields(spec, source, of_old_row))) END,
        ' FROM ' || rows || ' r')
    FROM cepdb._fields(spec, source, of_row) fields
$$;
