-- Zones. A change never overwrites: it retires a version and adds one, because old events are judged by old shapes.

CREATE OR REPLACE VIEW cepdb._untyped_zones AS
SELECT zone_id AS id, name, geom, attrs FROM cepdb._zone_versions WHERE retired IS NULL;
SELECT cepdb._publish('zones');
COMMENT ON VIEW cepdb.zones IS 'Today''s zones, from define_zone() and watch_zones().';

-- Whether an edge spans more than 180 degrees of longitude, and so goes the short way, across the antimeridian.
CREATE OR REPLACE FUNCTION cepdb._has_long_edge(geom @postgis@.geometry) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    IF @postgis@.ST_XMax(geom) - @postgis@.ST_XMin(geom) <= 180 THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM @postgis@.ST_DumpSegments(geom) edge
                   WHERE @postgis@.ST_XMax(edge.geom) - @postgis@.ST_XMin(edge.geom) BETWEEN 180.000001 AND 359.999999);
END $$;

-- Whether a shape with a ring round a pole is valid: no ring crosses itself without its jumps of 360 degrees.
-- NULL if it has no such ring. PostGIS would judge it on a flat map, where it may have no area at all.
CREATE OR REPLACE FUNCTION cepdb._is_valid_round_pole(geom @postgis@.geometry) RETURNS boolean
LANGUAGE sql IMMUTABLE STRICT AS $$
    WITH steps AS (
        SELECT trim_array(path, 1) AS ring, path, x, y, x - lag(x) OVER (PARTITION BY trim_array(path, 1) ORDER BY path) AS step
        FROM @postgis@.ST_DumpPoints(@postgis@.ST_CollectionExtract(geom, 3)) vertex,
             @postgis@.ST_X(vertex.geom) x, @postgis@.ST_Y(vertex.geom) y
    ), unrolled AS (
        SELECT ring, path, y, x + sum(CASE WHEN abs(step) > 180 AND abs(step) < 360 THEN -360 * sign(step) ELSE 0 END)
                                  OVER (PARTITION BY ring ORDER BY path) AS x
        FROM steps
    ), rings AS (
        SELECT @postgis@.ST_MakeLine(@postgis@.ST_Point(x, y) ORDER BY path) AS line FROM unrolled GROUP BY ring
    )
    SELECT bool_and(@postgis@.ST_IsSimple(line)) FROM rings HAVING NOT bool_and(@postgis@.ST_IsClosed(line))
$$;

-- A valid shape that was drawn past longitude 180 or -180, with what lies there moved round the globe.
CREATE OR REPLACE FUNCTION cepdb._brought_back(geom @postgis@.geometry) RETURNS @postgis@.geometry
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF @postgis@.ST_SRID(geom) NOT IN (0, 4326) THEN
        RETURN NULL;
    END IF;
    geom := cepdb._stored_geometry(geom, 0);
    IF greatest(@postgis@.ST_XMax(geom), -@postgis@.ST_XMin(geom)) > 540
       OR @postgis@.ST_XMax(geom) - @postgis@.ST_XMin(geom) > 360 OR @postgis@.ST_IsValidReason(geom) <> 'Valid Geometry'
    THEN
        RETURN NULL;
    END IF;
    geom := @postgis@.ST_UnaryUnion(@postgis@.ST_WrapX(@postgis@.ST_WrapX(geom, 180, -360), -180, 360));
    RETURN cepdb._stored_geometry(@postgis@.ST_Segmentize(geom, 90), 4326);
END $$;

-- A zone's geometry as it is stored, or why it cannot be.
CREATE OR REPLACE FUNCTION cepdb._zone_shape(
    geom @postgis@.geometry, srid integer, max_vertices integer, OUT shape @postgis@.geometry, OUT fault text
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    closed @postgis@.geometry;
BEGIN
    IF geom IS NULL OR @postgis@.ST_IsEmpty(geom) THEN
        fault := 'it has no shape';
        RETURN;
    ELSIF NOT cepdb._is_readable(geom) THEN
        fault := 'it has a ring of too few points, or collections nested too deeply';
        RETURN;
    END IF;
    shape := CASE WHEN @postgis@.ST_NPoints(geom) > max_vertices THEN geom ELSE cepdb._stored_geometry(geom, srid) END;
    IF shape IS NULL AND srid <> 0 THEN
        shape := cepdb._brought_back(geom);
    END IF;
    IF shape IS NULL THEN
        fault := 'its coordinates are impossible'
              || CASE srid WHEN 0 THEN '' ELSE ' as longitude and latitude. Check their order and the SRID' END;
    ELSIF @postgis@.ST_NPoints(shape) > max_vertices THEN
        fault := format('it has %s vertices, and max_zone_vertices is %s', @postgis@.ST_NPoints(shape), max_vertices);
    ELSE
        fault := nullif(@postgis@.ST_IsValidReason(shape), 'Valid Geometry');
    END IF;
    IF fault IS NOT NULL AND srid <> 0 AND @postgis@.ST_NPoints(shape) BETWEEN 4 AND max_vertices THEN
        -- A ring that runs from -180 to 180, and is invalid on a flat map, goes round a pole.
        IF @postgis@.GeometryType(shape) = 'POLYGON' AND @postgis@.ST_NRings(shape) = 1 THEN
            SELECT @postgis@.ST_MakeLine(@postgis@.ST_Point(CASE x WHEN 180 THEN -180 ELSE x END, y, srid) ORDER BY path)
            INTO closed
            FROM @postgis@.ST_DumpPoints(shape) vertex, @postgis@.ST_X(vertex.geom) x, @postgis@.ST_Y(vertex.geom) y;
            closed := CASE WHEN @postgis@.ST_IsClosed(closed) THEN @postgis@.ST_MakePolygon(closed) END;
            shape := CASE WHEN cepdb._is_valid_round_pole(closed) THEN closed ELSE shape END;
        END IF;
        -- An edge that goes the short way across the antimeridian only seems to cross the others.
        IF cepdb._has_long_edge(shape) THEN
            fault := CASE cepdb._is_valid_round_pole(shape) WHEN true THEN NULL WHEN false THEN 'Ring Self-intersection'
                     ELSE nullif(@postgis@.ST_IsValidReason(@postgis@.ST_ShiftLongitude(shape)), 'Valid Geometry') END;
        END IF;
    END IF;
    IF fault IS NOT NULL THEN
        shape := NULL;
    END IF;
EXCEPTION WHEN internal_error OR data_exception THEN  -- PostGIS gave up on it.
    shape := NULL;
    fault := SQLERRM;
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
    IF cepdb._srid() <> 0 AND cepdb._has_long_edge(checked.shape) THEN
        IF @postgis@.ST_IsValidReason(checked.shape) = 'Valid Geometry' THEN
            RAISE WARNING 'zone "%" has an edge of more than 180 degrees, which goes the short way, across the antimeridian', name
                USING HINT = 'For the zone that a flat map shows, pass ST_Segmentize(geom, 90).';
        END IF;
    ELSIF cepdb._stored_geometry(geom, cepdb._srid()) IS NULL THEN
        RAISE WARNING 'zone "%" lies past longitude 180, and is brought round the globe', name
            USING HINT = 'If its coordinates are metres on a floor plan, configure the setting space.';
    ELSIF @postgis@.ST_Dimension(checked.shape) < 2 AND EXISTS (SELECT FROM jsonb_object_keys(attrs) key WHERE key ~* '^rad(ius|$)') THEN
        RAISE WARNING 'zone "%" is a point or a line, with no area to be inside, whatever its radius says', name
            USING HINT = 'For a circle, pass ST_Buffer(geom::geography, metres)::geometry.';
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
