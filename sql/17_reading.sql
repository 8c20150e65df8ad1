-- Reading events, wherever they are kept. All that needs more than the events which matches list comes here.
--
--   cepdb.events   direct events and those of ordinary watches, and copies of the packed ones that a match lists
--   _blocks        the events of packed watches, as columns
--   _inbox         a packed watch's lone events, until the sequencer puts them in a block
--
-- A view could not take an id or a period down to the blocks, so these are functions. They have no settings of their
-- own, so that the planner inlines them. It then unpacks only the columns that a query reads, and only for the events
-- that pass its tests. Putting `attrs` together is by far the costliest. So a test of one attribute is better made on
-- `sought`, which is the one that the argument `attribute` names, or is NULL where that is not at hand.
-- An argument that is a subquery prevents inlining.

-- A block's first and last id are less than this apart, so that one index finds the block of an id. A block is no run
-- of ids, because concurrent writers draw them in turn.
CREATE OR REPLACE FUNCTION cepdb._block_span() RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN 16000;

-- Ids in any order, as ranges.
CREATE OR REPLACE FUNCTION cepdb._id_set(ids bigint[]) RETURNS int8multirange
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(range_agg(int8range(id, id + 1)), '{}') FROM unnest(ids) id WHERE id BETWEEN 0 AND 1e18::bigint);

-- Ascending ids as ranges, which are read much faster than a list.
CREATE OR REPLACE FUNCTION cepdb._id_ranges(ids bigint[]) RETURNS int8multirange
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF ids[cardinality(ids)] - ids[1] + 1 = cardinality(ids) THEN
        RETURN int8multirange(int8range(ids[1], ids[cardinality(ids)], '[]'));
    END IF;
    RETURN (SELECT range_agg(int8range(id, id + 1)) FROM unnest(ids) id);
END $$;

CREATE OR REPLACE FUNCTION cepdb._count_ids(ids int8multirange) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(sum(upper(run) - lower(run)), 0) FROM unnest(ids) run);

-- A time as to_jsonb spells it in UTC, whatever the session's zone is.
CREATE OR REPLACE FUNCTION cepdb._spelled_time(at timestamptz) RETURNS jsonb
LANGUAGE sql STABLE
RETURN to_jsonb((to_jsonb(at AT TIME ZONE 'UTC') #>> '{}') || '+00:00');

-- What backfill knows a row by, if its table has no primary key.
CREATE OR REPLACE FUNCTION cepdb._time_key(at timestamptz, seed integer) RETURNS bigint
LANGUAGE sql STABLE
RETURN hashfloat8extended(coalesce(date_part('epoch', at), 'NaN'), seed);

-- The blocks that may have some ids. Adding nothing to a value unpacks it once, and not at each use.
CREATE OR REPLACE FUNCTION cepdb._blocks_with(wanted int8multirange) RETURNS SETOF cepdb._blocks
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT b.* FROM (SELECT wanted + '{}' OFFSET 0) given (runs), LATERAL (
        SELECT unnest(range_agg(int8range(lower(run), upper(run) + cepdb._block_span()))) FROM unnest(runs) run
    ) searched (ends), LATERAL (
        SELECT * FROM cepdb._blocks
        WHERE last_id >= lower(ends) AND last_id < upper(ends) AND first_id < upper(ends) - cepdb._block_span()
          AND int8range(first_id, last_id, '[]') && runs OFFSET 0) b;
END;

-- The events in blocks that have some ids, from `since` to `until`.
--
-- Read it from the inside out. Binary searches turn the wanted runs of ids into positions in each block. Then the
-- columns of a block that has any are decompressed, by adding nothing to them. Each OFFSET 0 keeps such a step from
-- being taken again for every event.
CREATE OR REPLACE FUNCTION cepdb._block_events(
    wanted int8multirange, since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity',
    attribute text DEFAULT NULL
) RETURNS SETOF cepdb._event LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id, times[n], id <@ late, backfilled, coalesce(type, types ->> (n - 1)),
           CASE WHEN xs[n] <> 'NaN' THEN @postgis@.ST_Point(xs[n], ys[n], cepdb._srid())
                ELSE (shapes ->> (n - 1))::@postgis@.geometry END,
           (SELECT coalesce(jsonb_object_agg(name, CASE name WHEN time_attribute THEN cepdb._spelled_time(times[n])
                                                             WHEN type_attribute THEN types -> (n - 1)
                                                             ELSE attrs #> ARRAY[name, (n - 1)::text] END), '{}')
            FROM (SELECT unnest(names)) each (name)),
           op, NULL::text, CASE WHEN seed IS NULL THEN row_keys[n] ELSE cepdb._time_key(times[n], seed) END,
           last_id, sought -> (n - 1)
    FROM (
        SELECT *, array_remove(ARRAY(SELECT jsonb_object_keys(attrs)) || time_attribute || type_attribute, NULL) AS names,
               CASE WHEN attribute = type_attribute THEN types WHEN attrs ? attribute THEN attrs -> attribute
                    WHEN upper(attribute COLLATE "C") = type_attribute THEN types
                    ELSE attrs -> upper(attribute COLLATE "C") END AS sought
        FROM (
            SELECT first_id, last_id, seed, backfilled, op, type, time_attribute, type_attribute, positions, own AS ids,
                   late + '{}' AS late, times || '{}' AS times, xs || '{}' AS xs, ys || '{}' AS ys,
                   row_keys || '{}' AS row_keys, types || '[]' AS types, shapes || '[]' AS shapes, attrs || '{}' AS attrs
            FROM (
                SELECT *, ARRAY(
                    SELECT generate_series(1 + coalesce(width_bucket(first - 1, own), greatest(first - first_id, 0))::integer,
                                           coalesce(width_bucket(last, own), least(last - first_id + 1, size))::integer)
                    FROM (SELECT unnest(firsts[low:high]), unnest(lasts[low:high])) reaching (first, last)) AS positions
                FROM (
                    SELECT *, nullif(ids || '{}', '{}') AS own, 1 + width_bucket(first_id - 1, lasts) AS low,
                           width_bucket(last_id, firsts) AS high
                    FROM (SELECT array_agg(lower(run)), array_agg(upper(run) - 1) FROM unnest(wanted) run) runs (firsts, lasts),
                         cepdb._blocks_with(wanted)
                    WHERE last_at >= since AND first_at <= until OFFSET 0) found
                OFFSET 0) searched
            WHERE positions <> '{}' OFFSET 0) opened
        OFFSET 0) block,
        LATERAL (SELECT unnest(positions)) each (n),
        LATERAL (SELECT coalesce(ids[n], first_id + n - 1)) event (id)
    WHERE times[n] BETWEEN since AND until;
END;

-- A batch's blocks as a worker reads them, with the columns whose names are `wanted` in lower case, if any are. Only
-- Python knows how it folds other scripts, so names that are not ASCII are always sent.
-- There are none if they have over `most` events or any shapes. `sent` is NULL where it is over its share of `room` bytes.
CREATE OR REPLACE FUNCTION cepdb._batch_blocks(batch bigint, wanted text[], most integer, room bigint)
RETURNS TABLE (size integer, first_id bigint, op text, type text, ids bytea, times bytea, xs bytea, ys bytea, types bytea,
               names text[], sent bytea[], runs bytea)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
SET work_mem = '64MB' AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT size, first_id, op, type, array_send(ids), array_send(times), array_send(xs), array_send(ys), jsonb_send(types),
           names, CASE WHEN bytes <= room * size / total THEN sent END, runs
    FROM (SELECT k.*, sum(k.size) OVER () AS total, count(k.shapes) OVER () AS with_shapes,
                 CASE WHEN row_number() OVER () = 1 THEN multirange_send(b.ids) END AS runs
          FROM cepdb._batches b, cepdb._blocks_with(b.ids) k WHERE b.n = batch ORDER BY last_id) block,
    LATERAL (
        SELECT coalesce(array_agg(name), '{}') AS names, coalesce(array_agg(sent), '{}') AS sent,
               coalesce(sum(length(sent)), 0) AS bytes
        FROM (SELECT name, jsonb_send(coalesce(content, (SELECT jsonb_agg(cepdb._spelled_time(at)) FROM unnest(times) at)))
              FROM (SELECT * FROM jsonb_each(attrs) WHERE wanted IS NOT NULL
                    UNION ALL VALUES (time_attribute, NULL), (type_attribute, types)) each (name, content)
              WHERE lower(name COLLATE "C") = ANY (wanted) OR octet_length(convert_to(name, 'UTF8')) <> length(name)
              OFFSET 0) read (name, sent)) read
    WHERE total <= most AND with_shapes = 0;
END $$;

-- The events with some ids that are rows. OFFSET 0 keeps each run an index scan, whatever the statistics say, and has
-- `sought` looked up only once. Without a period, the planner drops the test of the time.
CREATE OR REPLACE FUNCTION cepdb._row_events(
    wanted int8multirange, since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity',
    attribute text DEFAULT NULL
) RETURNS SETOF cepdb._event LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id, occurred_at, late, backfilled, type, geom, attrs, op, dedup_key, row_key, NULL::bigint, sought
    FROM unnest(wanted) run, LATERAL (
        SELECT *, coalesce(attrs -> attribute, attrs -> upper(attribute COLLATE "C")) AS sought FROM cepdb.events
        WHERE id >= lower(run) AND id < upper(run) AND NOT packed
          AND (since = '-infinity' AND until = 'infinity' OR occurred_at BETWEEN since AND until) OFFSET 0) e;
END;

CREATE OR REPLACE VIEW cepdb._lone_events AS
SELECT ids[1] AS id, first_at AS occurred_at, false AS late, false AS backfilled, type, geom, attrs, op,
       NULL::text AS dedup_key, row_key, NULL::bigint AS block, NULL::jsonb AS sought
FROM cepdb._inbox WHERE type IS NOT NULL;

-- The events with some ids, from `since` to `until`. Ids that a batch has need not be looked for in the inbox, which
-- has no index.
CREATE OR REPLACE FUNCTION cepdb._events_in(
    wanted int8multirange, since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity',
    attribute text DEFAULT NULL, are_batched boolean DEFAULT false
) RETURNS SETOF cepdb._event LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT * FROM cepdb._row_events(wanted, since, until, attribute)
    UNION ALL SELECT * FROM cepdb._block_events(wanted, since, until, attribute)
    UNION ALL SELECT * FROM cepdb._lone_events
              WHERE NOT are_batched AND id <@ (SELECT wanted + '{}') AND occurred_at BETWEEN since AND until;
END;

CREATE OR REPLACE FUNCTION cepdb._events_by_id(ids bigint[]) RETURNS SETOF cepdb._event
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT e.* FROM cepdb._id_set(ids) wanted, cepdb._events_in(wanted) e;
END;

-- `_block_events` for a query that seldom needs it, and would otherwise set it up each time.
CREATE OR REPLACE FUNCTION cepdb._packed_events(wanted int8multirange) RETURNS SETOF cepdb._event
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT * FROM cepdb._block_events(wanted);
END $$;

-- The same for `_events_in`. Its callers may forbid nested loops, which this needs.
CREATE OR REPLACE FUNCTION cepdb._stored_events(wanted int8multirange) RETURNS SETOF cepdb._event
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET enable_nestloop = on SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT * FROM cepdb._events_in(wanted);
END $$;

-- The times of the events that a batch or an inbox row names. It is not inlined, for the same reason.
CREATE OR REPLACE FUNCTION cepdb._times_of(wanted int8multirange) RETURNS TABLE (id bigint, occurred_at timestamptz)
LANGUAGE plpgsql STABLE SET jit = off SET enable_seqscan = off SET enable_nestloop = on SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT e.id, e.occurred_at FROM cepdb._events_in(wanted, are_batched => true) e;
END $$;

-- The events from `since` to `until` with an id of at least `lowest_id`. The tests stand outside the union: one inside
-- would keep the planner from reading the table in the order of an index.
CREATE OR REPLACE FUNCTION cepdb._events_between(
    since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity', attribute text DEFAULT NULL,
    lowest_id bigint DEFAULT NULL
) RETURNS SETOF cepdb._event LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id, occurred_at, late, backfilled, type, geom, attrs, op, dedup_key, row_key, block, sought FROM (
        SELECT id, occurred_at, late, backfilled, type, geom, attrs, op, dedup_key, row_key, NULL::bigint AS block,
               coalesce(attrs -> attribute, attrs -> upper(attribute COLLATE "C")) AS sought, packed AS is_copy
        FROM cepdb.events
        UNION ALL SELECT *, false FROM cepdb._block_events(
            int8multirange(int8range(coalesce(lowest_id, 0), 1e18::bigint)), since, until, attribute)
        UNION ALL SELECT *, false FROM cepdb._lone_events) every
    WHERE NOT is_copy AND occurred_at BETWEEN since AND until AND (lowest_id IS NULL OR id >= lowest_id);
END;

-- The lowest and the highest id that are stored.
CREATE OR REPLACE VIEW cepdb._id_bounds AS
SELECT least((SELECT min(id) FROM cepdb.events), (SELECT min(id) FROM cepdb._lone_events), (
           SELECT min(first_id) FROM cepdb._blocks
           WHERE last_id < (SELECT min(last_id) FROM cepdb._blocks) + cepdb._block_span())) AS lowest,
       greatest((SELECT max(id) FROM cepdb.events), (SELECT max(id) FROM cepdb._lone_events),
                (SELECT max(last_id) FROM cepdb._blocks)) AS highest;

-- An id that none of the last `count` events of a period is below. Without it, finding those would unpack every block.
CREATE OR REPLACE FUNCTION cepdb._newest_from(
    count bigint, since timestamptz DEFAULT '-infinity', until timestamptz DEFAULT 'infinity'
) RETURNS bigint LANGUAGE sql STABLE
RETURN (
    SELECT lowest FROM (
        SELECT min(first_id) OVER newer AS lowest, sum(size) OVER newer AS events FROM cepdb._blocks
        WHERE first_at >= since AND last_at <= until WINDOW newer AS (ORDER BY last_id DESC ROWS UNBOUNDED PRECEDING)) counted
    WHERE events >= count LIMIT 1);

CREATE OR REPLACE FUNCTION cepdb.events_between(since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
RETURNS TABLE (id bigint, occurred_at timestamptz, late boolean, backfilled boolean, type text, geom @postgis@.geometry,
               attrs jsonb, op text, dedup_key text)
LANGUAGE sql STABLE BEGIN ATOMIC
    SELECT id, occurred_at, late, backfilled, type, geom, attrs, op, dedup_key
    FROM cepdb._events_between(coalesce(since, '-infinity'), coalesce(until, 'infinity'));
END;
COMMENT ON FUNCTION cepdb.events_between IS
    'The events from since to until, both inclusive and optional. Unlike the table, it has all those of packed watches.';

CREATE OR REPLACE FUNCTION cepdb.event(id bigint)
RETURNS TABLE (id bigint, occurred_at timestamptz, late boolean, backfilled boolean, type text, geom @postgis@.geometry,
               attrs jsonb, op text, dedup_key text)
LANGUAGE sql STABLE ROWS 1 SET jit = off BEGIN ATOMIC
    SELECT e.id, occurred_at, late, backfilled, type, geom, attrs, op, dedup_key FROM cepdb._events_by_id(ARRAY[$1]) e;
END;
COMMENT ON FUNCTION cepdb.event IS 'The event with an id, of a packed watch too. No row if there is none.';
