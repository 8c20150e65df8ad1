-- Keeping zones in step with a user's table.

-- Applies a watched table's changes. With `complete` they are all of its rows, so its other zones are retired.
CREATE OR REPLACE FUNCTION cepdb._put_zones(watch integer, changes cepdb._zone_change[], complete boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    srid constant integer := cepdb._srid();
    max_vertices constant integer := cepdb._setting('max_zone_vertices');
    change cepdb._zone_change;
    gone text;
    shape @postgis@.geometry;
    mark bigint;
    skipped bigint := 0;
BEGIN
    IF complete THEN
        FOR gone IN SELECT z.key FROM cepdb._zone_versions z WHERE z.watch = _put_zones.watch AND z.retired IS NULL
                    EXCEPT SELECT c.key FROM unnest(changes) c
        LOOP
            mark := cepdb._put_zone(watch, gone, NULL, NULL, NULL, mark);
        END LOOP;
    END IF;
    FOREACH change IN ARRAY changes LOOP
        IF change.old_key IS NOT NULL AND (change.deleted OR change.old_key IS DISTINCT FROM change.key) THEN
            mark := cepdb._put_zone(watch, change.old_key, NULL, NULL, NULL, mark);
        END IF;
        CONTINUE WHEN change.deleted;
        shape := CASE WHEN change.name IS NOT NULL AND change.key <> '[null]' AND octet_length(change.key) <= 2000
                      THEN (cepdb._zone_shape(change.geom, srid, max_vertices)).shape END;
        skipped := skipped + (shape IS NULL)::integer;
        mark := cepdb._put_zone(watch, change.key, change.name, shape, change.attrs, mark);
    END LOOP;
    PERFORM cepdb._count_bad_rows(skipped);
END $$;

-- Gives the table's owner a way to change this watch's zones and no others.
CREATE OR REPLACE FUNCTION cepdb._create_zone_door(watch integer, table_owner regrole) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format($sql$
        CREATE FUNCTION cepdb._watch_%1$s_put(cepdb._zone_change[], boolean) RETURNS void
        LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'SELECT cepdb._put_zones(%1$s, $1, $2)';
        REVOKE ALL ON FUNCTION cepdb._watch_%1$s_put FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION cepdb._watch_%1$s_put TO %2$s
    $sql$, watch, table_owner);
END $$;

CREATE OR REPLACE FUNCTION cepdb.watch_zones(
    source regclass, name_column text DEFAULT 'name', geom_column text DEFAULT NULL, key_column text DEFAULT NULL
) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    spec jsonb;
    zones cepdb._zone_change[];
    repeated text;
BEGIN
    PERFORM cepdb._claim_table(source);
    spec := jsonb_strip_nulls(jsonb_build_object(
        'name_column', cepdb._column(source, coalesce(name_column, 'name')),
        'geom_column', cepdb._geometry_column(source, geom_column),
        'key_columns', CASE WHEN key_column IS NULL THEN cepdb._primary_key(source)
                            ELSE ARRAY[cepdb._column(source, key_column)] END));
    IF NOT spec ? 'geom_column' THEN
        RAISE undefined_column USING MESSAGE = format('%s has no geometry column', source);
    ELSIF NOT spec ? 'key_columns' THEN
        RAISE invalid_table_definition USING MESSAGE = format('%s has no primary key', source),
            HINT = 'Name a column that tells its rows apart in key_column.';
    END IF;
    spec := cepdb._store_watch(source, spec);
    PERFORM cepdb._create_zone_door((spec->>'id')::integer, cepdb._owner(source));
    PERFORM cepdb._create_triggers(source, spec, '{insert,update,delete,truncate}');

    PERFORM cepdb._create_reader(source, spec, 'cepdb._zone_change',
                                 cepdb._zones_sql(spec, source, 'insert', cepdb._own_rows(source), 'r', NULL));
    EXECUTE 'SELECT ARRAY(SELECT cepdb._watch_rows())' INTO zones;
    DROP FUNCTION cepdb._watch_rows;
    SELECT key INTO repeated FROM unnest(zones) WHERE key <> '[null]' GROUP BY key HAVING count(*) > 1 LIMIT 1;
    IF FOUND THEN
        RAISE unique_violation USING MESSAGE = format('several rows of %s have the key %s', source, repeated),
            HINT = 'Name a column that tells its rows apart in key_column.';
    END IF;
    PERFORM cepdb._put_zones((spec->>'id')::integer, zones, true);
END $$;
COMMENT ON FUNCTION cepdb.watch_zones IS
    'Keeps a zone for each row of a table that you own. Its other columns are the zone''s attributes.';

CREATE OR REPLACE FUNCTION cepdb.unwatch_zones(source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._claim_table(source);
    PERFORM cepdb._remove_watch(w.id) FROM cepdb._watched w WHERE w.source = unwatch_zones.source AND NOT w.spec ? 'type';
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('%s is not watched for zones', source);
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.unwatch_zones IS 'Stops following a table of zones, and drops the zones that came from it.';
