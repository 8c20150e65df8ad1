-- Keeping a lookup in step with a user's table. As with zones, a change retires a row and adds one.
--
-- The key column need not have a unique index, and even with one a statement may swap two keys, so a key can have
-- several rows. The first is in force. The others are spares, and one of them takes over when it goes.
--
-- Each search by key stands apart behind OFFSET 0, so that it uses its index however few rows the planner believes
-- there are.

-- One mark serves all the changes that a transaction makes with no event between them.
CREATE OR REPLACE FUNCTION cepdb._lookup_mark() RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    mark bigint := nullif(current_setting('cepdb.lookup_mark', true), '');
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._marks WHERE id = mark AND sealed IS NULL AND event_id = cepdb._last_event_id()) THEN
        mark := cepdb._mark('zone');
        PERFORM set_config('cepdb.lookup_mark', mark::text, true);
    END IF;
    RETURN mark;
END $$;

-- Rows as they are stored, in their order. One with no usable key has NULL for it.
CREATE OR REPLACE FUNCTION cepdb._keyed(given cepdb._lookup_row[], key_column text) RETURNS cepdb._lookup_row[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT ROW(CASE WHEN key <> 'null' AND octet_length(key) <= 2000 THEN key END, attrs, shapes)::cepdb._lookup_row
        FROM (SELECT CASE jsonb_typeof(attrs->key_column) WHEN 'number' THEN trim_scale((attrs->key_column)::numeric)::text
                     ELSE (attrs->key_column)::text END AS key, attrs, shapes
              FROM (SELECT CASE WHEN cepdb._is_utf8() THEN attrs ELSE cepdb._legible(attrs::text)::jsonb END AS attrs, shapes
                    FROM unnest(given) OFFSET 0) legible OFFSET 0) keyed);
END $$;

CREATE OR REPLACE FUNCTION cepdb._add_lookup_rows(name text, added cepdb._lookup_row[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    mark constant bigint := cepdb._lookup_mark();
    writer constant bigint := txid_current();
BEGIN
    -- No one has seen the rows go that this transaction deleted. So one that comes back as it was never went, and
    -- any other lasts until its successor, even for the events that were stored meanwhile.
    IF EXISTS (SELECT FROM cepdb._lookup_rows WHERE vacated_by = writer AND lookup = name) THEN
        WITH former AS MATERIALIZED (
            SELECT DISTINCT ON (r.id) r.id, a.ordinality, (r.attrs, r.shapes) = (a.attrs, a.shapes) AND NOT EXISTS (
                SELECT FROM cepdb._lookup_rows s
                WHERE s.lookup = name AND s.key = a.key AND s.created IS NOT NULL AND s.retired IS NULL OFFSET 0) AS is_same
            FROM unnest(added) WITH ORDINALITY a, LATERAL (
                SELECT * FROM cepdb._lookup_rows WHERE vacated_by = writer AND lookup = name AND key = a.key OFFSET 0) r
            WHERE (SELECT sealed IS NULL FROM cepdb._marks WHERE id = r.retired)  -- A restore may bring another's number.
            ORDER BY r.id, a.ordinality
        ), revived AS (
            UPDATE cepdb._lookup_rows r SET vacated_by = NULL, retired = CASE WHEN NOT is_same THEN mark END
            FROM former WHERE r.id = former.id)
        SELECT array_agg(ROW(key, attrs, shapes)::cepdb._lookup_row) INTO added FROM unnest(added) WITH ORDINALITY
        WHERE ordinality NOT IN (SELECT ordinality FROM former WHERE is_same);
    END IF;
    WITH given AS MATERIALIZED (
        SELECT *, row_number() OVER (PARTITION BY key ORDER BY ordinality) = 1 AS is_first
        FROM unnest(added) WITH ORDINALITY WHERE key IS NOT NULL
    ), placed AS (
        INSERT INTO cepdb._lookup_rows (created, lookup, key, attrs, shapes)
        SELECT mark, name, key, attrs, shapes FROM given WHERE is_first ON CONFLICT DO NOTHING RETURNING key)
    INSERT INTO cepdb._lookup_rows (lookup, key, attrs, shapes)
    SELECT name, key, attrs, shapes FROM given WHERE NOT is_first OR key NOT IN (TABLE placed);
END $$;

-- Removes a row, and puts `successor` in its place if there is one, which has the same key.
CREATE OR REPLACE FUNCTION cepdb._replace_lookup_row(name text, gone cepdb._lookup_row, successor cepdb._lookup_row)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    mark constant bigint := cepdb._lookup_mark();
    spare cepdb._lookup_rows;
    is_it boolean;
BEGIN
    SELECT * INTO spare FROM cepdb._lookup_rows WHERE lookup = name AND key = gone.key AND created IS NULL
    ORDER BY (attrs, shapes) = (gone.attrs, gone.shapes) DESC, id LIMIT 1 FOR UPDATE;
    is_it := FOUND AND (spare.attrs, spare.shapes) = (gone.attrs, gone.shapes);
    IF FOUND AND (is_it OR successor.key IS NULL) THEN
        DELETE FROM cepdb._lookup_rows WHERE id = spare.id;
        IF NOT is_it THEN
            successor := ROW(spare.key, spare.attrs, spare.shapes);
        END IF;
    END IF;
    IF NOT is_it THEN
        UPDATE cepdb._lookup_rows SET retired = mark, vacated_by = CASE WHEN successor.key IS NULL THEN txid_current() END
        WHERE lookup = name AND key = gone.key AND created IS NOT NULL AND retired IS NULL;
        IF NOT FOUND THEN
            RAISE 'a row that changed was not in the lookup';
        END IF;
    END IF;
    IF successor.key IS NOT NULL THEN
        INSERT INTO cepdb._lookup_rows (created, lookup, key, attrs, shapes)
        VALUES (CASE WHEN NOT is_it THEN mark END, name, successor.key, successor.attrs, successor.shapes);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb._empty_lookup(name text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    mark constant bigint := cepdb._lookup_mark();
BEGIN
    DELETE FROM cepdb._lookup_rows WHERE lookup = name AND created IS NULL;
    UPDATE cepdb._lookup_rows SET retired = mark, vacated_by = txid_current()
    WHERE lookup = name AND created IS NOT NULL AND retired IS NULL;
END $$;

-- Whether a write can be applied without waiting or failing. It locks the row that goes. A key that comes is free only
-- if the table's own index has made sure of that, and the snapshot is new. A whole statement has its trigger's block.
CREATE OR REPLACE FUNCTION cepdb._claim_lookup_rows(
    name text, key_column text, op text, given cepdb._lookup_row[], is_unique boolean
) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    isolation constant text := current_setting('transaction_isolation');
    keyed constant cepdb._lookup_row[] := cepdb._keyed(given[:2], key_column);
    going constant text := CASE WHEN op <> 'insert' THEN (keyed[1]).key END;
    coming constant text := (keyed[CASE op WHEN 'insert' THEN 1 ELSE 2 END]).key;
BEGIN
    IF op IN ('truncate', 'widen') OR (op = 'insert' AND cardinality(given) > 1) THEN
        RETURN true;
    ELSIF isolation = 'serializable'
          OR (coming IS NOT NULL AND coming IS DISTINCT FROM going AND NOT (is_unique AND isolation = 'read committed')) THEN
        RETURN false;
    END IF;
    PERFORM FROM cepdb._lookup_rows
    WHERE lookup = name AND key = going AND created IS NOT NULL AND retired IS NULL
      AND (xmax = 0 OR isolation = 'read committed')
      AND NOT EXISTS (SELECT FROM cepdb._lookup_rows WHERE lookup = name AND key = going AND created IS NULL)
    FOR UPDATE SKIP LOCKED;
    RETURN FOUND OR going IS NULL;
END $$;

-- Whether a key has this row, in force or spare. A stored row may lack a newer column, or have one that is no longer copied.
CREATE OR REPLACE FUNCTION cepdb._has_lookup_row(name text, form cepdb._lookup_row) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM (
            (SELECT attrs || shapes FROM cepdb._lookup_rows
             WHERE lookup = name AND key = form.key AND created IS NOT NULL AND retired IS NULL OFFSET 0)
            UNION ALL
            (SELECT attrs || shapes FROM cepdb._lookup_rows WHERE lookup = name AND key = form.key AND created IS NULL OFFSET 0)
        ) stored (columns)
        WHERE NOT EXISTS (SELECT FROM jsonb_each(form.attrs || form.shapes) WHERE value <> coalesce(columns->key, 'null')));
END $$;

-- Gives the rows in force the columns that they lack.
CREATE OR REPLACE FUNCTION cepdb._widen_lookup_rows(name text, wider cepdb._lookup_row[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET enable_hashjoin = off SET enable_mergejoin = off SET jit = off AS $$
BEGIN
    UPDATE cepdb._lookup_rows r SET attrs = w.attrs || r.attrs, shapes = w.shapes || r.shapes
    FROM unnest(wider) w, LATERAL (SELECT id FROM cepdb._lookup_rows
                                   WHERE lookup = name AND key = w.key AND created IS NOT NULL AND retired IS NULL OFFSET 0) stored
    WHERE r.id = stored.id;
END $$;

-- Applies a write. Those of an update are the row's old form and then its new one. If it comes early, the new form is a
-- spare until the write that it overtook removes the stored one.
CREATE OR REPLACE FUNCTION cepdb._put_lookup_rows(name text, key_column text, op text, given cepdb._lookup_row[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    coming cepdb._lookup_row[] := cepdb._keyed(given, key_column);
    gone cepdb._lookup_row;
BEGIN
    IF op IN ('update', 'delete') THEN
        gone := coming[1];
        coming := coming[2:];
    END IF;
    IF cepdb._has_early_forms() THEN
        coming := ARRAY(SELECT r FROM unnest(coming) r WHERE NOT cepdb._was_overtaken('lookup ' || name, r::text));
    END IF;
    IF gone.key IS NOT NULL AND pg_trigger_depth() > 1 AND NOT cepdb._has_lookup_row(name, gone) THEN
        PERFORM cepdb._note_early_form('lookup ' || name, gone::text);
        gone := NULL;
    END IF;

    IF op = 'truncate' THEN
        PERFORM cepdb._empty_lookup(name);
    ELSIF op = 'widen' THEN
        PERFORM cepdb._widen_lookup_rows(name, coming);
        coming := '{}';
    ELSIF gone.key = (coming[1]).key THEN
        PERFORM cepdb._replace_lookup_row(name, gone, coming[1]) WHERE gone <> coming[1];
    ELSE
        PERFORM cepdb._replace_lookup_row(name, gone, NULL) WHERE gone.key IS NOT NULL;
        PERFORM cepdb._add_lookup_rows(name, coming) WHERE coming <> '{}';
    END IF;
    PERFORM cepdb._count_bad_rows((SELECT count(*) - count(key) FROM unnest(coming)));
END $$;

-- A geometry column's value as a lookup keeps it. One that cannot be used is NULL, and is counted.
CREATE OR REPLACE FUNCTION cepdb._lookup_shape(geom @postgis@.geometry) RETURNS text
LANGUAGE plpgsql STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape @postgis@.geometry;
BEGIN
    IF @postgis@.GeometryType(geom) = 'POINT' THEN
        shape := cepdb._stored_geometry(geom, cepdb._srid());
    ELSIF cepdb._is_readable(geom) THEN
        shape := (cepdb._zone_shape(geom, cepdb._srid(), cepdb._setting('max_zone_vertices')::integer)).shape;
    END IF;
    IF shape IS NULL AND NOT @postgis@.ST_IsEmpty(geom) THEN
        PERFORM cepdb._note_bad_row();
    END IF;
    RETURN encode(@postgis@.ST_AsEWKB(shape), 'hex');
END $$;

-- SQL for one row of the table as a _lookup_row, whose key is still to be found. It is NULL if it fails the condition.
CREATE OR REPLACE FUNCTION cepdb._lookup_row_sql(spec jsonb, source regclass, of_row text) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT format('CASE WHEN %s THEN ROW(NULL, %s, %s)::cepdb._lookup_row END',
                  CASE WHEN spec ? 'test' THEN cepdb._condition_sql(spec, source, of_row) ELSE 'true' END,
                  cepdb._attributes_sql(fields, NULL, coalesce(shapes, '{}')),
                  cepdb._attributes_sql(coalesce(shapes, '{}'), NULL, '[]'))
    FROM (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(cepdb._fields(spec, source, of_row))
          WHERE ((spec->'columns') || (spec->'key_columns')) ? key IS NOT FALSE) given (fields), LATERAL (
        SELECT jsonb_object_agg(name, jsonb_build_object(
            'type', 'text', 'value', format('cepdb._lookup_shape(%s)', cepdb._geometry_sql(field))))
        FROM jsonb_each(fields) each (name, field) WHERE cepdb._is_spatial(field->>'type')) spatial (shapes)
$$;

-- SQL that puts the rows of a query, a few thousand at a time, since an array cannot hold a large table.
CREATE OR REPLACE FUNCTION cepdb._lookup_filling_sql(spec jsonb, op text, query text) RETURNS text
LANGUAGE sql STABLE
RETURN format('SELECT count(done) FROM (SELECT cepdb._watch_%s_put(%L, array_agg(one)) AS done FROM ('
              'SELECT one, row_number() OVER () / 5000 AS piece FROM (%s) given (one) ORDER BY 2) cut GROUP BY piece) pieces',
              spec->'id', op, query);

-- What _capture_sql gives for a lookup.
CREATE OR REPLACE FUNCTION cepdb._lookup_capture_sql(spec jsonb, source regclass, op text, level text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN op = 'truncate' THEN format('SELECT cepdb._watch_%s_put(''truncate'', ''{}'')', spec->'id')
    WHEN level = 'STATEMENT'
    THEN cepdb._lookup_filling_sql(spec, op, format('SELECT %s FROM new_rows r', cepdb._lookup_row_sql(spec, source, 'r')))
    ELSE format('SELECT cepdb._watch_%1$s_put(%2$L, array_agg(r)) '
                'FROM cepdb._try_row(%1$s, %3$L, $1, $2, NULL::cepdb._lookup_row) r HAVING count(*) > 0', spec->'id', op,
                format('SELECT * FROM unnest(ARRAY[%s])', concat_ws(', ',
                    CASE WHEN op <> 'insert' THEN cepdb._lookup_row_sql(spec, source, '($2)') END,
                    CASE WHEN op <> 'delete' THEN cepdb._lookup_row_sql(spec, source, '($1)') END))) END;

CREATE OR REPLACE FUNCTION cepdb._repeated_key(name text) RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT min(key) FROM cepdb._lookup_rows WHERE lookup = name AND created IS NULL
$$;

-- Puts all the table's rows, and returns how many pieces that took. The `op` insert replaces the lookup's rows, and
-- widen adds columns to them. It runs as the table's owner.
CREATE OR REPLACE FUNCTION cepdb._fill_lookup(spec jsonb, op text) RETURNS bigint
LANGUAGE plpgsql SET row_security = off AS $$
DECLARE
    source constant regclass := cepdb._table_of((spec->'id')::integer);
    was_forced boolean;
    pieces bigint;
BEGIN
    spec := cepdb._spec_for_owner(spec, source);
    was_forced := cepdb._lift_row_security(source);
    PERFORM cepdb._lock_gently(ARRAY[source], '{}');
    IF op = 'insert' THEN
        EXECUTE cepdb._lookup_capture_sql(spec, source, 'truncate', 'STATEMENT');
    END IF;
    EXECUTE cepdb._lookup_filling_sql(spec, op, format(
        'SELECT %s FROM %s r', cepdb._lookup_row_sql(spec, source, 'r'), cepdb._covered_rows(source, spec, '*'))) INTO pieces;
    PERFORM cepdb._force_row_security(source) WHERE was_forced;
    RETURN pieces;
END $$;

CREATE OR REPLACE FUNCTION cepdb._watch_lookup(
    name text, source regclass, key_column text, columns text[], condition text, callers_path text
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    spec jsonb;
    earlier record;
BEGIN
    IF coalesce(name, '') = '' OR octet_length(convert_to(name, 'UTF8')) > 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a lookup needs a name of 1 to 200 bytes';
    END IF;
    PERFORM cepdb._lock_rule(NULL, required => false);  -- Or a rule that is being defined would miss its columns.
    PERFORM cepdb._claim_table(source, ARRAY(SELECT w.id FROM cepdb._watches w WHERE w.spec->>'lookup' = name));
    IF key_column IS NULL AND cardinality(cepdb._primary_key(source)) IS DISTINCT FROM 1 THEN
        RAISE invalid_table_definition USING MESSAGE = format('%s has no primary key of one column', source),
            HINT = 'Name the column that rules look rows up by in key_column.';
    END IF;
    key_column := cepdb._column(source, coalesce(key_column, (cepdb._primary_key(source))[1]));
    IF cepdb._is_spatial(cepdb._fields('{}', source, 'r')->key_column->>'type') THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" of %s is a geometry, not a key', key_column, source);
    END IF;
    FOR earlier IN SELECT * FROM cepdb._watched w WHERE w.spec->>'lookup' = name AND w.source IS DISTINCT FROM source LOOP
        PERFORM cepdb._claim_table(earlier.source, '{}') WHERE NOT earlier.is_dropped;
        PERFORM cepdb._remove_watch(earlier.id);
    END LOOP;
    spec := jsonb_build_object('lookup', name, 'key_columns', ARRAY[key_column], 'condition', condition,
                               'columns', cepdb._columns(source, to_jsonb(columns)));
    IF condition IS NOT NULL THEN
        spec := spec || cepdb._read_condition(source, condition, callers_path);
    END IF;
    spec := cepdb._store_watch(source, spec);
    PERFORM cepdb._create_triggers(source, spec);
    DELETE FROM cepdb._early_forms WHERE subject = cepdb._purpose(spec);
    PERFORM cepdb._refill_lookup((spec->'id')::integer, name, 'fill');
    IF cepdb._repeated_key(name) IS NOT NULL THEN
        RAISE unique_violation USING MESSAGE = format('several rows of %s have the key %s', source, cepdb._repeated_key(name)),
            HINT = 'Name a column that tells its rows apart in key_column.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb.watch_lookup(
    name text, source regclass, key_column text DEFAULT NULL, columns text[] DEFAULT NULL, condition text DEFAULT NULL
) RETURNS void LANGUAGE sql
RETURN cepdb._watch_lookup(name, source, key_column, columns, condition, current_setting('search_path'));
COMMENT ON FUNCTION cepdb.watch_lookup IS
    'Follows a table that you own, so that LOOKUP(name, key) in a rule gives the row with that key.';

CREATE OR REPLACE FUNCTION cepdb.unwatch_lookup(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    watch record;
BEGIN
    PERFORM cepdb._lock_rule(NULL, required => false);
    SELECT * INTO watch FROM cepdb._watched WHERE spec->>'lookup' = name;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no lookup named "%s"', name);
    END IF;
    PERFORM cepdb._claim_table(watch.source, ARRAY[watch.id]) WHERE NOT watch.is_dropped;
    PERFORM cepdb._remove_watch(watch.id);
END $$;
COMMENT ON FUNCTION cepdb.unwatch_lookup IS 'Stops following a lookup''s table. For later events it has no rows.';

-- The columns that rules may read.
CREATE OR REPLACE FUNCTION cepdb._lookup_columns(spec jsonb, source regclass) RETURNS text[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(name ORDER BY name) FROM (
        SELECT jsonb_object_keys(cepdb._fields(spec, source, 'r')) WHERE source IS NOT NULL
        UNION SELECT c->>'name' FROM jsonb_array_elements(spec->'layout') c WHERE source IS NULL) names (name)
    WHERE ((spec->'columns') || (spec->'key_columns')) ? name IS NOT FALSE
$$;

-- Those of them that are copied, but for any that only a replaced version reads.
CREATE OR REPLACE FUNCTION cepdb._shown_columns(spec jsonb, readable text[], copied text[]) RETURNS text[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
    SELECT ARRAY(
        SELECT name FROM unnest(readable) name
        WHERE lower(name) = ANY (copied) IS NOT FALSE AND (spec ? 'columns' OR spec->'key_columns' ? name OR lower(name) IN (
            SELECT r.name FROM cepdb._read_columns r WHERE r.lookup = spec->>'lookup' AND r.is_current)))
$$;

CREATE OR REPLACE VIEW cepdb.lookups AS
SELECT l.name, w.source, l.key_column, readable.columns, cepdb._shown_columns(w.spec, readable.columns, l.copied) AS copied_columns
FROM cepdb._lookups l LEFT JOIN cepdb._watched w ON w.spec->>'lookup' = l.name, LATERAL (
    SELECT coalesce(cepdb._lookup_columns(w.spec, CASE WHEN NOT w.is_dropped THEN w.source END), l.columns) OFFSET 0) readable (columns);
COMMENT ON VIEW cepdb.lookups IS 'The lookups that rules can read, from watch_lookup(), and the columns that lookup_rows has of each.';

CREATE OR REPLACE VIEW cepdb.lookup_rows AS
WITH shown AS MATERIALIZED (SELECT name, copied_columns FROM cepdb.lookups)
SELECT lookup, key::jsonb AS key,
       attrs - ARRAY(SELECT name FROM jsonb_object_keys(attrs) name WHERE name <> ALL (copied_columns)) AS attrs,
       shapes - ARRAY(SELECT name FROM jsonb_object_keys(shapes) name WHERE name <> ALL (copied_columns)) AS shapes
FROM cepdb._lookup_rows JOIN shown ON shown.name = lookup WHERE created IS NOT NULL AND retired IS NULL;
COMMENT ON VIEW cepdb.lookup_rows IS
    'Today''s rows of each lookup, with the columns that rules read. Geometry columns are in `shapes`, as text to cast to geometry.';
