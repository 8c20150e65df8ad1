-- The form in which an event is stored: one that the worker can read, and PostGIS can take back in a match.

-- An event as a writer gives it. A table's owner stores events through this view, and so needs no right on the table.
CREATE OR REPLACE VIEW cepdb._captured AS SELECT type, occurred_at, geom, attrs, op, row_key FROM cepdb.events;

-- A geometry as it is stored: flat, without curves, in `srid`. NULL if it is empty or its coordinates are impossible.
CREATE OR REPLACE FUNCTION cepdb._stored_geometry(geom @postgis@.geometry, srid integer) RETURNS @postgis@.geometry
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    -- Published borders overshoot the antimeridian by a rounding error.
    max_x constant float8 := CASE srid WHEN 0 THEN 1e15 ELSE 180.000000001 END;
    max_y constant float8 := CASE srid WHEN 0 THEN 1e15 ELSE 90 END;
BEGIN
    geom := @postgis@.ST_Force2D(geom);
    IF @postgis@.GeometryType(geom) NOT IN ('POINT', 'LINESTRING', 'POLYGON', 'MULTIPOLYGON') THEN
        geom := @postgis@.ST_ForceSFS(geom);
    END IF;
    geom := CASE WHEN srid = 0 OR @postgis@.ST_SRID(geom) IN (0, srid) THEN @postgis@.ST_SetSRID(geom, srid)
                 ELSE @postgis@.ST_Transform(geom, srid) END;
    -- A bounding box passes over NaN, and over a hole that lies outside its shell.
    IF @postgis@.GeometryType(geom) <> 'POINT' THEN
        IF @postgis@.ST_Length(@postgis@.ST_LineFromMultiPoint(@postgis@.ST_Points(geom))) >= 'Infinity' THEN
            RETURN NULL;
        END IF;
    END IF;
    RETURN CASE WHEN @postgis@.ST_XMin(geom) >= -max_x AND @postgis@.ST_XMax(geom) <= max_x
                 AND @postgis@.ST_YMin(geom) >= -max_y AND @postgis@.ST_YMax(geom) <= max_y THEN geom END;
-- So PostGIS reports an unknown SRID, a failed transform, and a spatial_ref_sys that this role may not read.
EXCEPTION WHEN internal_error OR data_exception OR insufficient_privilege THEN
    RETURN NULL;
END $$;

-- Whether a shape can make the journey to the worker and back. PostGIS builds shapes that neither it nor GEOS will
-- read, such as a ring that is open or has three points. A collection's depth is read from its text, because ST_Dump
-- crashes some versions on a deep one.
CREATE OR REPLACE FUNCTION cepdb._is_readable(geom @postgis@.geometry) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    brackets text := '';
BEGIN
    IF @postgis@.GeometryType(@postgis@.ST_GeomFromEWKB(@postgis@.ST_AsEWKB(geom))) LIKE 'GEOMETRYCOLLECTION%' THEN
        brackets := regexp_replace(@postgis@.ST_AsText(geom, 0), '[^()]+', '', 'g');
        FOR level IN 1..20 LOOP
            brackets := replace(brackets, '()', '');
        END LOOP;
    END IF;
    RETURN brackets = '';
EXCEPTION WHEN OTHERS THEN
    RETURN false;
END $$;

CREATE OR REPLACE FUNCTION cepdb._is_storable_time(at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN at >= '0001-01-01 00:00Z' AND at < '10000-01-01 00:00Z';

-- True of the usual event, which can stay as it came: it is small, and has a proper time and at most a point.
-- A lone write pays for setting up each call, and most for PostGIS's. So one test of the EWKB's first bytes says that a
-- geometry is a flat point in the stored SRID.
CREATE OR REPLACE FUNCTION cepdb._is_plain(type text, at timestamptz, geom @postgis@.geometry, attrs jsonb)
RETURNS boolean LANGUAGE sql STABLE
RETURN (
    cepdb._is_storable_time(at) AND jsonb_typeof(attrs) = 'object' AND pg_column_size(attrs) + octet_length(type) < 990
    AND (cepdb._is_utf8() OR cepdb._legible(type || attrs::text) = type || attrs::text)
    AND CASE WHEN geom IS NULL THEN true
             WHEN geom::bytea LIKE decode(CASE cepdb._srid() WHEN 0 THEN '0101000000' ELSE '0101000020e6100000' END, 'hex') || '%'
             THEN geom::point <@ CASE cepdb._srid() WHEN 0 THEN box '-1e15,-1e15,1e15,1e15' ELSE '-180,-90,180,90' END
        END
) IS TRUE;

-- A bad row that is met while a row is being read is only noted, since a write there would use up a subtransaction id.
-- Any writer could set the variable, so it can be neither negative nor large enough to overflow the sum.
CREATE OR REPLACE FUNCTION cepdb._noted_bad_rows() RETURNS integer
LANGUAGE sql VOLATILE
RETURN concat(0, current_setting('cepdb.bad_rows', true))::integer;

CREATE OR REPLACE FUNCTION cepdb._note_bad_row() RETURNS text
LANGUAGE sql VOLATILE
RETURN set_config('cepdb.bad_rows', (cepdb._noted_bad_rows() + 1)::text, true);

-- Counts `more` bad rows, and those that were noted. With `missed_by`, the rows gave that watch no event at all,
-- because of `cause`.
CREATE OR REPLACE FUNCTION cepdb._count_bad_rows(more bigint, missed_by integer DEFAULT NULL, cause text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF missed_by IS NULL AND cepdb._noted_bad_rows() > 0 THEN
        more := more + cepdb._noted_bad_rows();
        PERFORM set_config('cepdb.bad_rows', '', true);
    ELSIF more <= 0 THEN
        RETURN;
    END IF;
    -- Folding keeps the table small. Under a stricter isolation it could fail the user's transaction, and a second
    -- time in one transaction it would read all the rows that the first left dead.
    IF current_setting('transaction_isolation') = 'read committed'
       AND current_setting('cepdb.folded', true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config('cepdb.folded', 'on', true);
        WITH folded AS (
            DELETE FROM cepdb._bad_row_counts
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM cepdb._bad_row_counts WHERE watch IS NOT DISTINCT FROM missed_by
                                    FOR UPDATE SKIP LOCKED))
            RETURNING n)
        SELECT more + coalesce(sum(n), 0) INTO more FROM folded;
    END IF;
    INSERT INTO cepdb._bad_row_counts VALUES (more, missed_by, cepdb._legible(left(cause, 500)));
END $$;

CREATE OR REPLACE FUNCTION cepdb._bad_rows() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(n), 0)::bigint FROM cepdb._bad_row_counts
$$;

-- The smallest attributes that fit in `room` bytes of JSON.
CREATE OR REPLACE FUNCTION cepdb._attrs_that_fit(attrs jsonb, room bigint) RETURNS jsonb
LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(jsonb_object_agg(key, value), '{}')
    FROM (SELECT key, value, sum(size) OVER (ORDER BY size, key) AS total
          FROM jsonb_each(attrs), octet_length(jsonb_build_object(key, value)::text) size) sized
    WHERE total <= room
$$;

-- Brings an event into its stored form, and says whether something of it was lost.
-- What cannot be stored is refused, except from a watch (it has an op), which must not fail the user's write.
CREATE OR REPLACE FUNCTION cepdb._mend(INOUT event cepdb._captured, max_bytes bigint, OUT is_bad boolean)
LANGUAGE plpgsql AS $$
DECLARE
    given constant cepdb._captured := event;
    bytes bigint;
BEGIN
    is_bad := false;
    IF cepdb._srid() = 0 OR @postgis@.ST_SRID(event.geom) = 0 THEN  -- Most often only the SRID is missing.
        event.geom := @postgis@.ST_SetSRID(event.geom, cepdb._srid());
        IF cepdb._is_plain(event.type, event.occurred_at, event.geom, event.attrs) THEN
            RETURN;
        END IF;
    END IF;

    event.attrs := coalesce(nullif(event.attrs, 'null'), '{}');
    bytes := octet_length(event.type) + octet_length(event.attrs::text) + coalesce(@postgis@.ST_MemSize(event.geom), 0);
    IF event.op IS NULL AND NOT cepdb._is_storable_time(event.occurred_at) THEN
        RAISE datetime_field_overflow
            USING MESSAGE = format('an event''s time must be in the years 1 to 9999, not %s', event.occurred_at);
    ELSIF jsonb_typeof(event.attrs) <> 'object' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('an event''s attrs must be a JSON object, not a JSON %s', jsonb_typeof(event.attrs));
    ELSIF event.op IS NULL AND bytes > max_bytes THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('an event of %s bytes is over the limit of %s', bytes, max_bytes),
                  DETAIL = format('Its type is %s, and its time %s.', left(event.type, 100), event.occurred_at),
                  HINT = 'The limit is the setting max_event_bytes.';
    END IF;

    IF cepdb._is_storable_time(event.occurred_at) IS NOT TRUE THEN
        event.occurred_at := clock_timestamp();
        is_bad := event.op IS NOT NULL;
    END IF;
    event.geom := cepdb._stored_geometry(event.geom, cepdb._srid());
    IF NOT @postgis@.ST_IsEmpty(given.geom) AND cepdb._is_readable(event.geom) IS NOT TRUE THEN
        event.geom := NULL;
        is_bad := true;
    END IF;
    IF bytes > max_bytes THEN
        event.type := left(event.type, 100);
        event.geom := CASE WHEN @postgis@.ST_MemSize(event.geom) <= max_bytes / 2 THEN event.geom END;
        event.attrs := cepdb._attrs_that_fit(
            event.attrs, max_bytes - octet_length(event.type) - coalesce(@postgis@.ST_MemSize(event.geom), 0));
        is_bad := true;
    END IF;
    IF NOT cepdb._is_utf8() AND cepdb._legible(event.type || event.attrs::text) <> event.type || event.attrs::text THEN
        event.type := cepdb._legible(event.type);
        event.attrs := cepdb._legible(event.attrs::text);
        is_bad := true;
    END IF;
EXCEPTION WHEN program_limit_exceeded THEN  -- Attributes can be too large even to be measured.
    IF event.op IS NULL THEN
        RAISE;
    END IF;
    event.type := left(event.type, 100);
    event.attrs := '{}';
    event := (cepdb._mend(event, max_bytes)).event;
    is_bad := true;
END $$;
