-- Storing events. Every way in ends as an INSERT into cepdb.events, whose trigger checks the rows and queues them.

COMMENT ON TABLE cepdb.events IS 'Primitive events. INSERT or COPY into (type, occurred_at, geom, attrs), or call emit().';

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
EXCEPTION WHEN internal_error OR data_exception THEN  -- PostGIS reports an unknown SRID or a failed transform so
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cepdb._is_storable_time(at timestamptz) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN at >= '0001-01-01 00:00Z' AND at < '10000-01-01 00:00Z';

-- True of the usual event, which can stay as it came: it is small, and has a proper time and at most a point.
CREATE OR REPLACE FUNCTION cepdb._is_plain(type text, at timestamptz, geom @postgis@.geometry, attrs jsonb)
RETURNS boolean LANGUAGE sql STABLE
RETURN (
    cepdb._is_storable_time(at) AND jsonb_typeof(attrs) = 'object'
    AND pg_column_size(attrs) + octet_length(type) < 990
    AND CASE WHEN geom IS NULL THEN true
             WHEN @postgis@.GeometryType(geom) = 'POINT'
             THEN @postgis@.ST_SRID(geom) = cepdb._srid() AND pg_column_size(geom) <= 32
              AND abs(@postgis@.ST_X(geom)) <= CASE cepdb._srid() WHEN 0 THEN 1e15::float8 ELSE 180 END
              AND abs(@postgis@.ST_Y(geom)) <= CASE cepdb._srid() WHEN 0 THEN 1e15::float8 ELSE 90 END
        END
) IS TRUE;

CREATE OR REPLACE FUNCTION cepdb._count_bad_rows(more bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF more <= 0 THEN
        RETURN;
    END IF;
    -- Folding keeps the table small. Under a stricter isolation it could fail the user's transaction, and a second
    -- time in one transaction it would read all the rows that the first left dead.
    IF current_setting('transaction_isolation') = 'read committed'
       AND current_setting('cepdb.folded', true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config('cepdb.folded', 'on', true);
        WITH folded AS (
            DELETE FROM cepdb._bad_row_counts
            WHERE ctid = ANY (ARRAY(SELECT ctid FROM cepdb._bad_row_counts FOR UPDATE SKIP LOCKED))
            RETURNING n)
        SELECT more + coalesce(sum(n), 0) INTO more FROM folded;
    END IF;
    INSERT INTO cepdb._bad_row_counts VALUES (more);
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

-- Brings events that are not plain into their stored form, and returns their earliest and latest time.
-- What cannot be stored is refused, except from a watch (it has an op), which must not fail the user's write.
CREATE OR REPLACE FUNCTION cepdb._mend_events(ids bigint[], OUT first_at timestamptz, OUT last_at timestamptz)
LANGUAGE plpgsql STRICT SET enable_seqscan = off AS $$
DECLARE
    srid constant integer := cepdb._srid();
    max_bytes constant bigint := cepdb._setting('max_event_bytes');
    stored_at constant timestamptz := clock_timestamp();
    event record;
    at timestamptz;
    shape @postgis@.geometry;
    attributes jsonb;
    bytes bigint;
    is_bad boolean;
    bad_rows bigint := 0;
BEGIN
    -- Most often only the SRID is missing, and one statement gives it to all.
    WITH labelled AS (
        UPDATE cepdb.events e SET geom = @postgis@.ST_SetSRID(e.geom, srid)
        WHERE e.id = ANY (ids) AND (srid = 0 OR @postgis@.ST_SRID(e.geom) = 0)
          AND cepdb._is_plain(e.type, e.occurred_at, @postgis@.ST_SetSRID(e.geom, srid), e.attrs)
        RETURNING e.id, e.occurred_at)
    SELECT min(occurred_at), max(occurred_at), ARRAY(SELECT unnest(ids) EXCEPT SELECT id FROM labelled)
    INTO first_at, last_at, ids FROM labelled;

    FOR event IN SELECT e.ctid, e.* FROM cepdb.events e WHERE e.id = ANY (ids) LOOP
        at := CASE WHEN cepdb._is_storable_time(event.occurred_at) THEN event.occurred_at ELSE stored_at END;
        attributes := coalesce(nullif(event.attrs, 'null'), '{}');
        bytes := octet_length(event.type) + octet_length(attributes::text)
               + coalesce(@postgis@.ST_MemSize(event.geom), 0);
        IF event.op IS NULL AND at <> event.occurred_at THEN
            RAISE datetime_field_overflow
                USING MESSAGE = format('an event''s time must be in the years 1 to 9999, not %s', event.occurred_at);
        ELSIF jsonb_typeof(attributes) <> 'object' THEN
            RAISE invalid_parameter_value
                USING MESSAGE = format('an event''s attrs must be a JSON object, not a JSON %s', jsonb_typeof(attributes));
        ELSIF event.op IS NULL AND bytes > max_bytes THEN
            RAISE program_limit_exceeded
                USING MESSAGE = format('an event of %s bytes is over the limit of %s', bytes, max_bytes),
                      HINT = 'The limit is the setting max_event_bytes.';
        END IF;

        shape := cepdb._stored_geometry(event.geom, srid);
        is_bad := (shape IS NULL AND NOT @postgis@.ST_IsEmpty(event.geom)) OR bytes > max_bytes
               OR (event.op IS NOT NULL AND at IS DISTINCT FROM event.occurred_at);
        bad_rows := bad_rows + (is_bad IS TRUE)::integer;
        IF bytes > max_bytes THEN
            event.type := left(event.type, 100);
            shape := CASE WHEN @postgis@.ST_MemSize(shape) <= max_bytes / 2 THEN shape END;
            attributes := cepdb._attrs_that_fit(
                attributes, max_bytes - octet_length(event.type) - coalesce(@postgis@.ST_MemSize(shape), 0));
        END IF;

        IF (at, shape::bytea, attributes) IS DISTINCT FROM (event.occurred_at, event.geom::bytea, event.attrs)
           OR bytes > max_bytes THEN
            UPDATE cepdb.events SET type = event.type, occurred_at = at, geom = shape, attrs = attributes
            WHERE ctid = event.ctid;
        END IF;
        first_at := least(first_at, at);
        last_at := greatest(last_at, at);
    END LOOP;
    PERFORM cepdb._count_bad_rows(bad_rows);
END $$;

-- JIT is off because a plan made for a large statement is kept, and would be compiled again for each small one.
CREATE OR REPLACE FUNCTION cepdb._queue_events() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    -- One plain event goes without aggregates, which take longer to set up than the row takes to write.
    INSERT INTO cepdb._inbox (first_at, last_at, ids)
    SELECT occurred_at, occurred_at, ARRAY[id] FROM stored
    WHERE NOT EXISTS (SELECT FROM stored OFFSET 1) AND cepdb._is_plain(type, occurred_at, geom, attrs);
    IF NOT FOUND THEN
        INSERT INTO cepdb._inbox (first_at, last_at, ids)
        SELECT least(s.first_at, mended.first_at), greatest(s.last_at, mended.last_at), s.ids
        FROM (SELECT min(occurred_at) FILTER (WHERE plain) AS first_at, max(occurred_at) FILTER (WHERE plain) AS last_at,
                     array_agg(id) AS ids, array_agg(id) FILTER (WHERE NOT plain) AS others
              FROM (SELECT id, occurred_at, cepdb._is_plain(type, occurred_at, geom, attrs) AS plain
                    FROM stored OFFSET 0) judged
              HAVING count(*) > 0) s,
             cepdb._mend_events(s.others) mended;
    END IF;
    IF FOUND AND cepdb._notifies() THEN
        PERFORM cepdb._wake();
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER queue_events AFTER INSERT ON cepdb.events REFERENCING NEW TABLE AS stored
FOR EACH STATEMENT EXECUTE FUNCTION cepdb._queue_events();
ALTER TABLE cepdb.events ENABLE ALWAYS TRIGGER queue_events;  -- also for a watch that logical replication fires

CREATE OR REPLACE FUNCTION cepdb.emit(
    type text, attrs jsonb DEFAULT '{}', geom @postgis@.geometry DEFAULT NULL, occurred_at timestamptz DEFAULT NULL,
    dedup_key text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_column
DECLARE
    stored bigint;
BEGIN
    IF coalesce(btrim(emit.type), '') = '' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'an event needs a type';
    ELSIF octet_length(emit.dedup_key) > 2000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a dedup_key may have at most 2000 bytes';
    END IF;
    WHILE stored IS NULL LOOP  -- Retention may remove the first event between the two statements.
        INSERT INTO cepdb.events (type, occurred_at, geom, attrs, dedup_key)
        VALUES (emit.type, coalesce(emit.occurred_at, clock_timestamp()), emit.geom, coalesce(emit.attrs, '{}'),
                emit.dedup_key)
        ON CONFLICT (dedup_key) WHERE dedup_key IS NOT NULL DO NOTHING
        RETURNING id INTO stored;
        IF NOT FOUND THEN
            SELECT id INTO stored FROM cepdb.events WHERE dedup_key = emit.dedup_key;
        END IF;
    END LOOP;
    RETURN stored;
END $$;
COMMENT ON FUNCTION cepdb.emit IS
    'Stores an event, timed now by default. Returns its id or, if its dedup_key is already stored, the first one''s.';
