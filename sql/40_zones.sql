-- Zones. A change never overwrites: it retires a version and adds one, because old events are judged by old shapes.

CREATE OR REPLACE VIEW cepdb.zones AS
SELECT zone_id AS id, name, geom, attrs FROM cepdb._zone_versions WHERE retired IS NULL;
COMMENT ON VIEW cepdb.zones IS 'Today''s zones, from define_zone() and watch_zones().';

-- A zone's geometry as it is stored, or why it cannot be.
CREATE OR REPLACE FUNCTION cepdb._zone_shape(
    geom @postgis@.geometry, srid integer, max_vertices integer, OUT shape @postgis@.geometry, OUT fault text
) LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF geom IS NULL OR @postgis@.ST_IsEmpty(geom) THEN
        fault := 'it has no shape';
        RETURN;
    END IF;
    shape := CASE WHEN @postgis@.ST_NPoints(geom) > max_vertices THEN geom ELSE cepdb._stored_geometry(geom, srid) END;
    IF shape IS NULL THEN
        fault := 'its coordinates are impossible'
              || CASE srid WHEN 0 THEN '' ELSE ' as longitude and latitude. Check their order and the SRID' END;
    ELSIF @postgis@.ST_NPoints(shape) > max_vertices THEN
        fault := format('it has %s vertices, and max_zone_vertices is %s', @postgis@.ST_NPoints(shape), max_vertices);
    ELSE
        fault := nullif(@postgis@.ST_IsValidReason(shape), 'Valid Geometry');
        -- An edge that goes the short way across the antimeridian only seems to cross the others.
        IF fault IS NOT NULL AND srid <> 0 THEN
            IF EXISTS (SELECT FROM @postgis@.ST_DumpSegments(shape) edge
                       WHERE @postgis@.ST_XMax(edge.geom) - @postgis@.ST_XMin(edge.geom) BETWEEN 180.000001 AND 359.999999)
            THEN
                fault := nullif(@postgis@.ST_IsValidReason(@postgis@.ST_ShiftLongitude(shape)), 'Valid Geometry');
            END IF;
        END IF;
    END IF;
    IF fault IS NOT NULL THEN
        shape := NULL;
    END IF;
END $$;

-- Makes the zone with this key what is given, or retires it if `geom` is NULL.
-- Takes a mark only if something changes and none was passed in, so that a statement needs just one.
-- A scan, planned while the table was empty, would be kept for a whole load. Forbidding scans inflates costs, hence jit.
CREATE OR REPLACE FUNCTION cepdb._put_zone(
    watch integer, key text, name text, geom @postgis@.geometry, attrs jsonb, INOUT mark bigint
) LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    standing cepdb._zone_versions;
BEGIN
    LOOP  -- Goes round again when another transaction wrote the same zone first.
        SELECT * INTO standing FROM cepdb._zone_versions z
        WHERE z.watch = watch AND z.key = key AND z.retired IS NULL FOR UPDATE;
        EXIT WHEN geom IS NULL AND NOT FOUND;
        EXIT WHEN (standing.name, standing.geom::bytea, standing.attrs) = (name, geom::bytea, attrs);
        mark := coalesce(mark, cepdb._mark('zone'));
        IF FOUND THEN
            UPDATE cepdb._zone_versions z SET retired = mark WHERE z.id = standing.id;
        END IF;
        EXIT WHEN geom IS NULL;
        INSERT INTO cepdb._zone_versions (zone_id, name, geom, attrs, created, watch, key)
        VALUES (coalesce(standing.zone_id, nextval('cepdb._zone_ids')), name, geom, attrs, mark, watch, key)
        ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cepdb.define_zone(name text, geom @postgis@.geometry, attrs jsonb DEFAULT '{}') RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    checked record;
BEGIN
    attrs := coalesce(nullif(attrs, 'null'), '{}');
    IF coalesce(name, '') = '' OR octet_length(name) > 2000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a zone needs a name of 1 to 2000 bytes';
    ELSIF jsonb_typeof(attrs) <> 'object' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('a zone''s attrs must be a JSON object, not a JSON %s', jsonb_typeof(attrs));
    END IF;
    checked := cepdb._zone_shape(geom, cepdb._srid(), cepdb._setting('max_zone_vertices')::integer);
    IF checked.fault IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('zone "%s" is invalid: %s', name, checked.fault);
    END IF;
    PERFORM cepdb._put_zone(0, name, name, checked.shape, attrs, NULL);
END $$;
COMMENT ON FUNCTION cepdb.define_zone IS 'Creates or changes a zone, for the events stored after it.';

CREATE OR REPLACE FUNCTION cepdb.drop_zone(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._put_zone(z.watch, z.key, NULL, NULL, NULL, NULL) FROM cepdb._zone_versions z
    WHERE z.retired IS NULL AND (z.watch, z.key) = (0, drop_zone.name);
    IF NOT FOUND THEN  -- A zone whose table was dropped has no row left to delete.
        PERFORM cepdb._put_zone(z.watch, z.key, NULL, NULL, NULL, NULL)
        FROM cepdb._zone_versions z JOIN cepdb._watched w ON w.id = z.watch
        WHERE z.retired IS NULL AND z.name = drop_zone.name AND w.source IS NULL;
    END IF;
    IF FOUND THEN
        RETURN;
    ELSIF EXISTS (SELECT FROM cepdb.zones z WHERE z.name = drop_zone.name) THEN
        RAISE wrong_object_type USING MESSAGE = format('zone "%s" comes from a watched table', name),
            HINT = 'Delete its row there, or call cepdb.unwatch_zones.';
    END IF;
    RAISE undefined_object USING MESSAGE = format('there is no zone named "%s"', name);
END $$;
COMMENT ON FUNCTION cepdb.drop_zone IS 'Removes a zone, for the events stored after it.';
