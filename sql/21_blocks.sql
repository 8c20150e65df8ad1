-- Writing the events of packed watches. 17_reading.sql reads them.
--
--   (7, 10:00, PING, POINT(1 2), {"van": "a"})       ids 7 to 8, type PING, times {10:00, 10:01},
--   (8, 10:01, PING, POINT(3 4), {"van": "b"})  =>   xs {1, 3}, ys {2, 4}, attrs {"van": ["a", "b"]}
--
-- Only _store_block and _pack make blocks. The first takes a statement's rows as columns, and is the quick way. The
-- second takes any events. Batches and the inbox name ids and never blocks, so a block may be replaced at any time.

-- Events are cut into blocks by their running weight. So a block has at most 2,000, and fewer if they are large.
CREATE OR REPLACE FUNCTION cepdb._weight(bytes bigint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN least(greatest(bytes, 4000), 8000000);

CREATE OR REPLACE FUNCTION cepdb._piece(running_weight bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (running_weight - 1) / 8000000;

-- The size of a value. That of a compressed one is not known without the work of unpacking it.
CREATE OR REPLACE FUNCTION cepdb._bytes_at_most(value anyelement) RETURNS integer
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN pg_catalog.pg_column_compression(value) IS NULL THEN coalesce(pg_catalog.pg_column_size(value), 0)
                ELSE 1000000000 END
$$;

CREATE OR REPLACE FUNCTION cepdb._weight_of(type text, geom @postgis@.geometry, attrs jsonb) RETURNS integer
LANGUAGE sql STABLE
RETURN cepdb._weight(octet_length(type)::bigint + cepdb._bytes_at_most(geom) + cepdb._bytes_at_most(attrs));

-- A block this small takes more room than its events, and is not compressed. Large events are left alone.
CREATE OR REPLACE FUNCTION cepdb._is_worth_merging(size bigint, bytes bigint) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN size < 64 AND bytes < 4000 * size;

-- Puts events, which are in their stored form and have their ids, into as few blocks as they allow.
CREATE OR REPLACE FUNCTION cepdb._pack(events cepdb._event[], may_be_merged boolean DEFAULT true) RETURNS boolean
LANGUAGE plpgsql SET jit = off SET plan_cache_mode = force_generic_plan SET TimeZone = 'UTC' AS $$
DECLARE
    -- Most events have the attributes of the first. Their `names` are NULL below, which is quicker to find and to sort.
    usual constant text[] := ARRAY(SELECT jsonb_object_keys(events[1].attrs));
BEGIN
    INSERT INTO cepdb._blocks (first_id, last_id, first_at, last_at, size, backfilled, awaits_merging, op, type,
                               time_attribute, late, ids, times, xs, ys, row_keys, types, shapes, attrs)
    SELECT first_id, last_id, first_at, last_at, size, backfilled,
           may_be_merged AND cepdb._is_worth_merging(size, pg_column_size(attrs) + coalesce(pg_column_size(shapes), 0)),
           op, type, time_attribute, late, ids, times, xs, ys, row_keys, types, shapes,
           CASE WHEN time_attribute IS NULL THEN attrs ELSE attrs - time_attribute END
    FROM (
        SELECT min(id) AS first_id, max(id) AS last_id, min(occurred_at) AS first_at, max(occurred_at) AS last_at,
               count(*) AS size, backfilled, op, names, array_agg(occurred_at) AS times, array_agg(attrs) AS objects,
               coalesce(range_agg(int8range(id, id + 1)) FILTER (WHERE late), '{}') AS late,
               CASE WHEN max(id) - min(id) >= count(*) THEN array_agg(id) END AS ids,
               CASE WHEN min(type COLLATE "C") = max(type COLLATE "C") THEN min(type COLLATE "C") END AS type,
               CASE WHEN min(type COLLATE "C") < max(type COLLATE "C") THEN to_jsonb(array_agg(type)) END AS types,
               CASE WHEN count(point) > 0 THEN array_agg(coalesce(@postgis@.ST_X(point), 'NaN')) END AS xs,
               CASE WHEN count(point) > 0 THEN array_agg(coalesce(@postgis@.ST_Y(point), 'NaN')) END AS ys,
               CASE WHEN count(geom) > count(point)
                    THEN to_jsonb(array_agg(CASE WHEN point IS NULL THEN geom::text END)) END AS shapes,
               CASE WHEN count(row_key) > 0 THEN array_agg(row_key) END AS row_keys
        FROM (
            SELECT *, cepdb._piece(sum(cepdb._weight_of(type, geom, attrs)) OVER (
                          PARTITION BY span, backfilled, op, names ORDER BY id ROWS UNBOUNDED PRECEDING)) AS piece
            FROM (SELECT *, id / cepdb._block_span() AS span,
                         CASE WHEN NOT (attrs ?& usual AND attrs - usual = '{}')
                              THEN ARRAY(SELECT jsonb_object_keys(attrs)) END COLLATE "C" AS names,
                         CASE WHEN @postgis@.GeometryType(geom) = 'POINT' THEN geom END AS point
                  FROM unnest(events) OFFSET 0) e
            ORDER BY span, backfilled, op, names, piece, id) in_order
        GROUP BY span, backfilled, op, names, piece
    ) grouped, LATERAL (
        SELECT coalesce(jsonb_object_agg(name, content), '{}') AS attrs,
               min(name) FILTER (WHERE CASE WHEN content -> 0 = to_jsonb(times[1]) THEN content = to_jsonb(times) END)
                   AS time_attribute
        FROM (SELECT name, to_jsonb(ARRAY(SELECT unnest(objects) -> name)) AS content
              FROM unnest(coalesce(names, usual)) name OFFSET 0) each
    ) transposed;
    RETURN true;
END $$;

-- Stores and queues a packed watch's events, in their order. Nothing in them can fail the write.
CREATE OR REPLACE FUNCTION cepdb._store_events(given cepdb._captured[], are_backfilled boolean) RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    max_bytes constant bigint := cepdb._setting('max_event_bytes');
    stored record;
BEGIN
    SELECT array_agg((id, occurred_at, false, are_backfilled, type, geom, attrs, op, NULL, row_key, NULL, NULL)::cepdb._event)
               AS events,
           min(occurred_at) AS first_at, max(occurred_at) AS last_at, array_agg(id) AS ids,
           count(*) FILTER (WHERE is_bad) AS bad_rows
    INTO stored
    FROM (SELECT nextval('cepdb.events_id_seq') AS id, mended.is_bad, (coalesce(mended.event, one)).*
          FROM (SELECT unnest(given)) each (one) LEFT JOIN LATERAL (
              SELECT * FROM cepdb._mend(one, max_bytes)
              WHERE NOT cepdb._is_plain((one).type, (one).occurred_at, (one).geom, (one).attrs) OFFSET 0) mended ON true) e;
    PERFORM cepdb._pack(stored.events), cepdb._queue(stored.first_at, stored.last_at, stored.ids),
            cepdb._count_bad_rows(stored.bad_rows);
END $$;

-- Stores one event of a packed watch. A block and an inbox row would be two writes and an index entry, so the usual
-- event is one inbox row that holds it all.
CREATE OR REPLACE FUNCTION cepdb._store_packed(event cepdb._captured) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mended record;
BEGIN
    IF NOT cepdb._is_plain(event.type, event.occurred_at, event.geom, event.attrs) THEN
        mended := cepdb._mend(event, cepdb._setting('max_event_bytes')::bigint);
        event := mended.event;
        PERFORM cepdb._count_bad_rows(mended.is_bad::integer);
        -- The sequencer gathers thousands of inbox rows at once, so none may be large.
        IF cepdb._weight_of(event.type, event.geom, event.attrs) > cepdb._weight(0) THEN
            PERFORM cepdb._store_events(ARRAY[event], false);
            RETURN true;
        END IF;
    ELSIF current_setting('cepdb.bad_rows', true) <> '' THEN  -- See _note_bad_row.
        PERFORM cepdb._count_bad_rows(0);
    END IF;
    IF event.occurred_at > cepdb._soon() THEN
        PERFORM cepdb._store_events(ARRAY[event], false);
        RETURN true;
    END IF;
    INSERT INTO cepdb._inbox (first_at, last_at, type, geom, attrs, op, row_key)
    VALUES (event.occurred_at, event.occurred_at, event.type, event.geom, event.attrs, event.op, event.row_key);
    RETURN cepdb._awoken();
END $$;

-- The same for a plain event that is due soon, without the call of a function and a second statement. An INSERT into
-- this view passes over any other event. Rules write with their owner's rights. The first has each value worked out
-- only once, so that what the second tests is what it stores. A subquery in one rule would cost a nested loop.
CREATE OR REPLACE VIEW cepdb._captured_alone AS SELECT * FROM cepdb._captured WHERE false;
CREATE OR REPLACE VIEW cepdb._worked_out AS SELECT * FROM cepdb._captured WHERE false;

CREATE OR REPLACE RULE queue AS ON INSERT TO cepdb._captured_alone DO INSTEAD
INSERT INTO cepdb._worked_out SELECT NEW.* OFFSET 0;

CREATE OR REPLACE RULE queue AS ON INSERT TO cepdb._worked_out DO INSTEAD
INSERT INTO cepdb._inbox (first_at, last_at, type, geom, attrs, op, row_key)
SELECT NEW.occurred_at, NEW.occurred_at, NEW.type, NEW.geom, NEW.attrs, NEW.op, NEW.row_key
WHERE cepdb._is_plain(NEW.type, NEW.occurred_at, NEW.geom, NEW.attrs) AND NEW.occurred_at <= cepdb._soon() AND cepdb._awoken();

-- The event that an inbox row holds.
CREATE OR REPLACE FUNCTION cepdb._lone_event(queued cepdb._inbox) RETURNS cepdb._event
LANGUAGE sql IMMUTABLE
RETURN (queued.ids[1], queued.first_at, false, false, queued.type, queued.geom, queued.attrs, queued.op, NULL,
        queued.row_key, NULL, NULL)::cepdb._event;

-- Whether the events of some columns are all within max_event_bytes, and can all be sent to a worker.
CREATE OR REPLACE FUNCTION cepdb._columns_are_plain(types jsonb, attrs jsonb, type_attribute text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- With room for a point and a time, and for the types once more as an attribute.
    bytes bigint := 2 * pg_column_size(types) + pg_column_size(attrs) + 300;
    max_bytes constant bigint := CASE WHEN bytes > 1024 THEN cepdb._setting('max_event_bytes') END;
BEGIN
    IF bytes > max_bytes THEN
        SELECT 200 + sum(octet_length(name) + 6 + (SELECT max(octet_length(each::text)) FROM jsonb_array_elements(content) each))
        INTO bytes FROM (SELECT * FROM jsonb_each(attrs) UNION ALL VALUES ('', types), (type_attribute, types)) given (name, content);
    END IF;
    RETURN (bytes > max_bytes) IS NOT TRUE
       AND (cepdb._is_utf8() OR cepdb._legible(types::text || attrs::text) = types::text || attrs::text);
END $$;

-- Stores and queues the rows of a statement, given as the columns of a block. `shapes` has the geometries that are not
-- points in the stored SRID, and xs and ys are NULL where there is no point. With a `type_attribute`, `types` are its
-- values too, and `type` is for the events in which that is NULL or empty. A trigger that an upgrade could not renew
-- gives none.
--
-- Whole columns are checked at once. If something is unusual they are taken apart, so that _mend sees each event.
CREATE OR REPLACE FUNCTION cepdb._store_block(
    op text, type text, types text[], times timestamptz[], xs float8[], ys float8[], shapes @postgis@.geometry[],
    attrs jsonb, time_attribute text, row_keys bigint[], seed integer, type_attribute text DEFAULT NULL
) RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    size constant integer := cardinality(times);
    max_x constant float8 := CASE cepdb._srid() WHEN 0 THEN 1e15 ELSE 180 END;
    max_y constant float8 := CASE cepdb._srid() WHEN 0 THEN 1e15 ELSE 90 END;
    spelled_types jsonb := to_jsonb(types);
    ids bigint[];
    first_at timestamptz;
    last_at timestamptz;
    mended record;
    bad_rows integer := 0;
BEGIN
    IF type_attribute IS NOT NULL THEN
        IF '' <> ALL (types) IS NOT TRUE THEN
            attrs := attrs || jsonb_build_object(type_attribute, spelled_types);
            types := array_replace(array_replace(types, NULL, type), '', type);
            SELECT to_jsonb(types), NULL INTO spelled_types, type_attribute;
        END IF;
        type := NULL;
    END IF;
    IF (size <= 2000 AND (type IS NULL) <> (types IS NULL) AND (xs IS NULL) = (ys IS NULL)
        AND format('[1:%s]', size) = ALL (array_remove(ARRAY[array_dims(times), array_dims(xs), array_dims(ys),
                                                             array_dims(shapes), array_dims(row_keys), array_dims(types)], NULL))
        AND coalesce(num_nulls(VARIADIC types), 0) = 0 AND jsonb_typeof(attrs) = 'object'
        AND NOT attrs @? format('strict $.* ? (@.type() != "array" || @.size() != %s)', size)::jsonpath) IS NOT TRUE
    THEN
        RAISE invalid_parameter_value USING MESSAGE = 'the columns of a block must have the same length, and each event a type';
    END IF;

    IF num_nonnulls(VARIADIC shapes) > 0 IS NOT TRUE AND '0001-01-01 00:00Z' <= ALL (times) AND '10000-01-01 00:00Z' > ALL (times)
       AND cepdb._columns_are_plain(coalesce(spelled_types, jsonb_build_array(type)), attrs, type_attribute)
    THEN
        SELECT min(at), max(at), array_agg(nextval('cepdb.events_id_seq')) INTO first_at, last_at, ids
        FROM (SELECT unnest(times)) each (at);
    END IF;
    IF (ids[size] - ids[1] < cepdb._block_span()) IS NOT TRUE THEN
        PERFORM cepdb._store_events(array_agg((
            coalesce(type, spelled_types ->> (n - 1)), at, coalesce(shape, @postgis@.ST_Point(x, y, cepdb._srid())),
            (SELECT coalesce(jsonb_object_agg(name, content), '{}')
             FROM (SELECT name, attrs #> ARRAY[name, (n - 1)::text] FROM jsonb_object_keys(attrs) name
                   UNION ALL VALUES (time_attribute, to_jsonb(at)), (type_attribute, spelled_types -> (n - 1))
                  ) each (name, content) WHERE name IS NOT NULL),
            op, coalesce(row_key, cepdb._time_key(at, seed)))::cepdb._captured), false)
        FROM (SELECT generate_series(1, size), unnest(times), unnest(xs), unnest(ys), unnest(shapes), unnest(row_keys)
             ) each (n, at, x, y, shape, row_key);
        RETURN true;
    END IF;

    -- Many feeds spell "no position" as an impossible one, so that alone must not take the slow way. NaN is above all.
    IF NOT (max_x >= ALL (xs) AND -max_x <= ALL (xs) AND max_y >= ALL (ys) AND -max_y <= ALL (ys)) THEN
        FOR mended IN
            SELECT n, m.is_bad, (m.event).geom FROM unnest(xs, ys) WITH ORDINALITY each (x, y, n),
                   cepdb._mend(('', first_at, @postgis@.ST_Point(x, y, cepdb._srid()), '{}', op, NULL), 1024) m
            WHERE abs(x) > max_x OR abs(y) > max_y
        LOOP
            xs[mended.n] := @postgis@.ST_X(mended.geom);
            ys[mended.n] := @postgis@.ST_Y(mended.geom);
            bad_rows := bad_rows + mended.is_bad::integer;
        END LOOP;
    END IF;
    IF bad_rows > 0 OR current_setting('cepdb.bad_rows', true) <> '' THEN
        PERFORM cepdb._count_bad_rows(bad_rows);
    END IF;

    INSERT INTO cepdb._blocks (first_id, last_id, first_at, last_at, size, seed, awaits_merging, op, type, time_attribute,
                               type_attribute, ids, times, xs, ys, row_keys, types, attrs)
    VALUES (ids[1], ids[size], first_at, last_at, size, seed, cepdb._is_worth_merging(size, pg_column_size(attrs)), op, type,
            time_attribute, type_attribute, CASE WHEN ids[size] - ids[1] >= size THEN ids END, times,
            array_replace(xs, NULL, 'NaN'), array_replace(ys, NULL, 'NaN'), row_keys, spelled_types, attrs);
    RETURN cepdb._queue(first_at, last_at, ids);
END $$;

-- Gives cepdb.events a copy of each packed event among some that matches list. The caller holds _match_ids, so no
-- other shard does so meanwhile.
CREATE OR REPLACE FUNCTION cepdb._list_events(listed bigint[]) RETURNS void
LANGUAGE plpgsql SET extra_float_digits = 3 SET jit = off SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    unlisted int8multirange;
BEGIN
    SELECT range_agg(int8range(event, event + 1)) INTO unlisted FROM unnest(listed) event
    WHERE event > (SELECT max(id) FROM cepdb.events) OR NOT EXISTS (SELECT FROM cepdb.events WHERE id = event OFFSET 0);
    IF unlisted IS NOT NULL THEN
        PERFORM set_config(cepdb._hands_off(pg_trigger_depth() + 1), 'on', true);
        INSERT INTO cepdb.events (id, occurred_at, late, backfilled, type, geom, attrs, op, row_key, packed)
        OVERRIDING SYSTEM VALUE
        SELECT id, occurred_at, late, backfilled, type, geom, attrs, op, row_key, true FROM cepdb._block_events(unlisted);
        PERFORM set_config(cepdb._hands_off(pg_trigger_depth() + 1), '', true);
    END IF;
END $$;
