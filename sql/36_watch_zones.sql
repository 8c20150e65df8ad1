-- Keeping zones in step with a user's table.

-- A row's shape with the `edges` of watch_zones, and grown by a radius if it has no area. NULL if that cannot be done.
CREATE OR REPLACE FUNCTION cepdb._as_meant(geom @postgis@.geometry, edges text, radius float8) RETURNS @postgis@.geometry
LANGUAGE plpgsql STABLE AS $$
DECLARE
    srid constant integer := cepdb._srid();
BEGIN
    IF edges IS NULL AND radius IS NULL THEN
        RETURN geom;
    END IF;
    geom := coalesce(cepdb._stored_geometry(geom, srid), geom);
    IF srid <> 0 AND edges = 'spherical' THEN
        geom := @postgis@.ST_Segmentize(geom::@postgis@.geography, 10000)::@postgis@.geometry;
    ELSIF srid <> 0 AND edges = 'straight' THEN
        geom := @postgis@.ST_Segmentize(geom, 90);
    END IF;
    RETURN CASE WHEN radius IS NULL OR @postgis@.ST_Dimension(geom) = 2 THEN geom
                WHEN radius <= 0 OR radius >= 'Infinity' THEN NULL
                WHEN srid = 0 THEN @postgis@.ST_Buffer(geom, radius, 32)
                ELSE @postgis@.ST_Buffer(geom::@postgis@.geography, radius, 32)::@postgis@.geometry END;
EXCEPTION WHEN internal_error OR data_exception THEN
    RETURN NULL;
END $$;

-- Retires the zone of a row that is gone, and notes that it may come back.
CREATE OR REPLACE FUNCTION cepdb._vacate_zone(watch integer, key text, INOUT mark bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    UPDATE cepdb._zone_versions z SET vacated_by = txid_current()
    WHERE z.watch = watch AND z.key = key AND z.retired IS NULL;
    mark := cepdb._put_zone(watch, key, NULL, NULL, NULL, mark);
END $$;

-- Gives a new row the zone that it had before its table was emptied, so that the tracks in it go on.
-- A refill may number the rows anew, so name and shape together count for more than the key and one of them.
CREATE OR REPLACE FUNCTION cepdb._revive_zone(watch integer, change cepdb._zone_change, INOUT mark bigint)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    former cepdb._zone_versions;
BEGIN
    -- Each search stands apart, so that it can use only its own index, however few rows the planner believes there are.
    SELECT z.* INTO former FROM (
        (SELECT * FROM cepdb._zone_versions v
         WHERE v.vacated_by IS NOT NULL AND v.watch = watch AND v.key = change.key OFFSET 0)
        UNION ALL
        (SELECT * FROM cepdb._zone_versions v
         WHERE v.vacated_by IS NOT NULL AND @postgis@.geometry_hash(v.geom) = @postgis@.geometry_hash(change.geom) OFFSET 0)) z,
        LATERAL (SELECT z.key = change.key, z.name = change.name, z.geom::bytea = change.geom::bytea) same (key, name, shape)
    WHERE z.watch = watch AND same.key::integer + same.name::integer + same.shape::integer >= 2
    ORDER BY same.name AND same.shape DESC, same.key DESC, z.id DESC LIMIT 1;
    IF NOT FOUND OR EXISTS (SELECT FROM cepdb._zone_versions z
                            WHERE z.watch = watch AND z.key = change.key AND z.retired IS NULL) THEN
        RETURN;
    END IF;
    PERFORM FROM cepdb._zone_versions WHERE id = former.id AND vacated_by IS NOT NULL FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN  -- Another writer was first.
        RETURN;
    ELSIF former.vacated_by = txid_current() AND (SELECT sealed IS NULL FROM cepdb._marks WHERE id = former.retired) THEN
        -- No one else has seen it go, so it never went, not even for the events that were stored meanwhile.
        UPDATE cepdb._zone_versions SET retired = NULL, vacated_by = NULL, key = change.key WHERE id = former.id;
    ELSE
        UPDATE cepdb._zone_versions SET vacated_by = NULL WHERE id = former.id;
        mark := coalesce(mark, cepdb._mark('zone'));
        INSERT INTO cepdb._zone_versions (zone_id, name, geom, attrs, created, watch, key)
        VALUES (former.zone_id, change.name, change.geom, change.attrs, mark, watch, change.key) ON CONFLICT DO NOTHING;
    END IF;
END $$;

-- Whether changes can be applied without waiting or failing. See _claim_lookup_rows.
CREATE OR REPLACE FUNCTION cepdb._claim_zones(watch integer, changes cepdb._zone_change[], complete boolean, is_unique boolean)
RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    isolation constant text := current_setting('transaction_isolation');
    change constant cepdb._zone_change := changes[1];
BEGIN
    IF complete OR cardinality(changes) <> 1 OR (is_unique AND isolation = 'read committed') THEN
        RETURN true;
    ELSIF isolation = 'serializable' OR change.key IS DISTINCT FROM change.old_key THEN
        RETURN false;
    END IF;
    PERFORM FROM cepdb._zone_versions z
    WHERE z.watch = _claim_zones.watch AND key = change.key AND retired IS NULL AND (xmax = 0 OR isolation = 'read committed')
    FOR UPDATE SKIP LOCKED;
    RETURN FOUND;
END $$;

-- Whether a row, in this form, is what its zone was made from. That cannot be known of one that makes no zone.
CREATE OR REPLACE FUNCTION cepdb._is_stored_zone(watch integer, key text, form cepdb._zone_form) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    RETURN cepdb._is_readable(form.geom) IS TRUE AND EXISTS (
        SELECT FROM cepdb._zone_versions z
        WHERE z.watch = watch AND z.key = key AND z.retired IS NULL
          AND z.name = form.name AND jsonb_strip_nulls(z.attrs) = jsonb_strip_nulls(form.attrs)
          AND z.geom::bytea = (cepdb._zone_shape(form.geom, cepdb._srid(), cepdb._setting('max_zone_vertices')::integer)).shape::bytea);
END $$;

-- Applies a watched table's changes. With `complete` they are all of its rows, so its other zones are retired.
CREATE OR REPLACE FUNCTION cepdb._put_zones(watch integer, changes cepdb._zone_change[], complete boolean) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    srid constant integer := cepdb._srid();
    max_vertices constant integer := cepdb._setting('max_zone_vertices');
    change cepdb._zone_change;
    gone text;
    mark bigint;
    skipped bigint := 0;
    has_vacant boolean;
BEGIN
    IF complete THEN
        FOR gone IN SELECT z.key FROM cepdb._zone_versions z WHERE z.watch = _put_zones.watch AND z.retired IS NULL
                    EXCEPT SELECT c.key FROM unnest(changes) c
        LOOP
            mark := cepdb._vacate_zone(watch, gone, mark);
        END LOOP;
    END IF;
    has_vacant := EXISTS (SELECT FROM cepdb._zone_versions z WHERE z.watch = _put_zones.watch AND z.vacated_by IS NOT NULL);
    FOREACH change IN ARRAY changes LOOP
        IF (change.former).attrs IS NOT NULL AND NOT cepdb._is_stored_zone(watch, change.old_key, change.former) THEN
            PERFORM cepdb._note_early_form('zones ' || watch, concat(change.old_key, change.former));
        END IF;
        IF change.old_key IS NOT NULL AND (change.deleted OR change.old_key IS DISTINCT FROM change.key) THEN
            mark := cepdb._vacate_zone(watch, change.old_key, mark);
            has_vacant := true;
        END IF;
        CONTINUE WHEN change.deleted;
        IF cepdb._has_early_forms() THEN
            CONTINUE WHEN cepdb._was_overtaken('zones ' || watch, concat(change.key, ROW(change.name, change.geom, change.attrs)));
        END IF;
        change.geom := CASE WHEN change.name IS NOT NULL AND change.key <> '[null]' AND octet_length(change.key) <= 2000
                             AND cepdb._is_readable(change.geom)
                            THEN (cepdb._zone_shape(change.geom, srid, max_vertices)).shape END;
        skipped := skipped + (change.geom IS NULL)::integer;
        IF NOT cepdb._is_utf8() THEN
            change.name := cepdb._legible(change.name);
            change.attrs := cepdb._legible(change.attrs::text);
        END IF;
        IF has_vacant AND change.geom IS NOT NULL THEN
            mark := cepdb._revive_zone(watch, change, mark);
        END IF;
        mark := cepdb._put_zone(watch, change.key, change.name, change.geom, change.attrs, mark);
    END LOOP;
    PERFORM cepdb._count_bad_rows(skipped);
END $$;

-- Says where a table's shapes may not mean to cepdb what they meant to their author.
CREATE OR REPLACE FUNCTION cepdb._warn_of_shapes(source regclass, spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    fields constant jsonb := cepdb._fields(spec, source, 'r');
    radius constant text := (SELECT min(name) FROM jsonb_object_keys(fields) name WHERE name ~* 'radius');
    shapes record;
BEGIN
    SELECT bool_or(@postgis@.ST_Dimension(geom) = 0) AS has_points,
           bool_or(CASE WHEN cepdb._srid() <> 0 AND @postgis@.ST_XMax(geom) - @postgis@.ST_XMin(geom) BETWEEN 180 AND 359.9
                        THEN @postgis@.ST_NPoints(@postgis@.ST_Segmentize(geom, 180)) > @postgis@.ST_NPoints(geom)
                         AND @postgis@.ST_IsValidReason(geom) = 'Valid Geometry' END) AS has_long_edges
    INTO shapes FROM cepdb._zone_versions WHERE watch = (spec->'id')::integer AND retired IS NULL;
    IF NOT spec ? 'radius_column' AND coalesce(shapes.has_points, radius IS NOT NULL) THEN
        RAISE WARNING 'a zone of % that is a point has no area to be inside', source
            USING HINT = format('To give it a radius in metres, pass radius_column => %L.', coalesce(radius, 'NAME'));
    END IF;
    IF spec ? 'edges' THEN
        RETURN;
    ELSIF fields->(spec->>'geom_column')->>'type' LIKE '%.geography' THEN
        RAISE WARNING 'the zones of % are geography, but their edges are read as straight on a flat map', source
            USING HINT = 'For great circles, pass edges => ''spherical''. To confirm these, pass edges => ''short''.';
    ELSIF shapes.has_long_edges THEN
        RAISE WARNING 'a zone of % has an edge of more than 180 degrees, which goes the short way round', source
            USING HINT = 'For what a flat map shows, pass edges => ''straight''. To confirm it, pass edges => ''short''.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb.watch_zones(
    source regclass, name_column text DEFAULT 'name', geom_column text DEFAULT NULL, key_column text DEFAULT NULL,
    radius_column text DEFAULT NULL, edges text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spec jsonb;
    zones cepdb._zone_change[];
    repeated text;
    was_forced boolean;
BEGIN
    PERFORM cepdb._claim_table(source, cepdb._watches_on(source, 'zones'));
    spec := jsonb_strip_nulls(jsonb_build_object(
        'name_column', cepdb._column(source, coalesce(name_column, 'name')),
        'geom_column', cepdb._geometry_column(source, geom_column),
        'radius_column', cepdb._column(source, radius_column, 'a number', cepdb._number_types()),
        'edges', lower(edges),
        'key_columns', CASE WHEN key_column IS NULL THEN cepdb._primary_key(source)
                            ELSE ARRAY[cepdb._column(source, key_column)] END));
    IF NOT spec ? 'geom_column' THEN
        RAISE undefined_column USING MESSAGE = format('%s has no geometry column', source);
    ELSIF spec->>'edges' NOT IN ('short', 'straight', 'spherical') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('edges must be short, straight or spherical, not %L', edges);
    ELSIF NOT spec ? 'key_columns' THEN
        RAISE invalid_table_definition USING MESSAGE = format('%s has no primary key', source),
            HINT = 'Name a column that tells its rows apart in key_column.';
    END IF;
    spec := cepdb._store_watch(source, spec);
    PERFORM cepdb._create_triggers(source, spec);

    PERFORM cepdb._create_reader(source, spec, 'cepdb._zone_change', cepdb._zones_sql(
        spec, source, 'insert', cepdb._covered_rows(source, spec, '*'), 'r', NULL));
    was_forced := cepdb._lift_row_security(source);
    EXECUTE 'SELECT ARRAY(SELECT cepdb._watch_rows())' INTO zones;
    PERFORM cepdb._force_row_security(source) WHERE was_forced;
    PERFORM cepdb._note_old_snapshot((spec->>'id')::integer);
    DROP FUNCTION cepdb._watch_rows;
    SELECT key INTO repeated FROM unnest(zones) WHERE key <> '[null]' GROUP BY key HAVING count(*) > 1 LIMIT 1;
    IF FOUND THEN
        RAISE unique_violation USING MESSAGE = format('several rows of %s have the key %s', source, repeated),
            HINT = 'Name a column that tells its rows apart in key_column.';
    END IF;
    PERFORM cepdb._put_zones((spec->>'id')::integer, zones, true);
    PERFORM cepdb._warn_of_shapes(source, spec);
END $$;
COMMENT ON FUNCTION cepdb.watch_zones IS
    'Keeps a zone for each row of a table that you own. Its other columns are the zone''s attributes.';

CREATE OR REPLACE FUNCTION cepdb.unwatch_zones(source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._claim_table(source, cepdb._watches_on(source, 'zones'));
    PERFORM cepdb._remove_watch(id) FROM unnest(cepdb._watches_on(source, 'zones')) id;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('%s is not watched for zones', source);
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.unwatch_zones IS 'Stops following a table of zones, and drops the zones that came from it.';
