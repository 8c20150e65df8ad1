-- From the updates and deletes of a watched table to corrections of its events.
--
-- An index on the events' row keys would slow every insert. A row's old time nearly always says which batch has its
-- event. Only where it does not is the index _row_keys built, a part at a time.

-- Queues a change, for a watch's door. `change` is the row's event as it now is, but that its time is NULL if that is
-- as it was, and that its op says what the row was: see _row_change_sql.
--
-- A row that comes into the watch's condition is stored as if it had been deleted and inserted again. So it takes the
-- place of an event that it has after all, from before the condition was changed.
CREATE OR REPLACE FUNCTION cepdb._queue_row_change(change cepdb._captured, spec jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    was constant jsonb := change.op;
    had_event constant boolean := was -> 'had_event';
    has_event constant boolean := was -> 'has_event';
    old_at constant timestamptz := CASE WHEN was ->> 'at' ~ '^\d{4}-.*\d$' THEN was ->> 'at' END;
    horizon timestamptz := '-infinity';
    mended record;
BEGIN
    IF spec ->> 'corrections' <> 'all' THEN
        horizon := cepdb._clock_of_transaction() - (spec ->> 'corrections')::interval;
    END IF;
    change.op := 'insert';
    IF had_event AND has_event AND NOT cepdb._is_plain(change.type, coalesce(change.occurred_at, now()), change.geom, change.attrs) THEN
        mended := cepdb._mend((change.type, now(), change.geom, change.attrs, change.op, change.row_key),
                              cepdb._setting('max_event_bytes')::bigint);
        PERFORM cepdb._count_bad_rows((mended.is_bad OR cepdb._is_storable_time(change.occurred_at) IS FALSE)::integer);
        change := ((mended.event).type, CASE WHEN cepdb._is_storable_time(change.occurred_at) THEN change.occurred_at END,
                   (mended.event).geom, (mended.event).attrs, change.op, change.row_key);
    ELSIF current_setting('cepdb.bad_rows', true) <> '' THEN  -- See _note_bad_row.
        PERFORM cepdb._count_bad_rows(0);
    END IF;

    INSERT INTO cepdb._edits (after_id, old_key, old_at, had_event, is_nested, keeps_time, horizon, is_withdrawal,
                              type, occurred_at, geom, attrs, row_key)
    SELECT cepdb._last_event_id(), hashtextextended(was ->> 'key', (spec -> 'seed')::bigint), old_at, had_event,
           pg_trigger_depth() > 1, NOT spec ? 'time_column', horizon, NOT (had_event AND has_event), new.*
    FROM (SELECT) one LEFT JOIN (
        SELECT change.type, change.occurred_at, coalesce(change.geom, 'POINT EMPTY'), change.attrs, change.row_key) new
        ON had_event AND has_event;
    IF has_event AND NOT had_event AND (greatest(old_at, change.occurred_at) < horizon) IS NOT TRUE THEN
        change.occurred_at := CASE WHEN spec ? 'time_column' THEN coalesce(change.occurred_at, old_at) ELSE clock_timestamp() END;
        RETURN CASE WHEN spec ? 'packed' THEN cepdb._store_packed(change) ELSE cepdb._store(change) END;
    ELSIF cepdb._notifies() THEN
        PERFORM cepdb._wake();
    END IF;
    RETURN true;
END $$;

-- The clock when the transaction first asked. Working it out for each row of a purge would take longer than the purge.
CREATE OR REPLACE FUNCTION cepdb._clock_of_transaction() RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT coalesce(nullif(current_setting('cepdb.clock', true), ''), set_config('cepdb.clock', to_jsonb(coalesce(
        CASE cepdb._setting('clock') WHEN 'live' THEN clock_timestamp() ELSE cepdb._coming_clock() END,
        '-infinity')) #>> '{}', true))::timestamptz
$$;

-- Adds some more batches to _row_keys.
CREATE OR REPLACE FUNCTION cepdb._index_row_keys() RETURNS void
LANGUAGE sql SET enable_nestloop = on AS $$
    WITH next AS MATERIALIZED (
        SELECT max(n) AS last, range_agg(ids) AS ids FROM (
            SELECT n, ids, sum(size) OVER (ORDER BY n) - size AS before FROM cepdb._batches
            WHERE n > (SELECT keyed_until FROM cepdb._sequencer)) counted
        WHERE before < 100000
    ), indexed AS (
        INSERT INTO cepdb._row_keys SELECT row_key, id FROM next, cepdb._events_in(ids, are_batched => true)
        WHERE op = 'insert' AND row_key IS NOT NULL ORDER BY 1 ON CONFLICT DO NOTHING)
    UPDATE cepdb._sequencer SET keyed_until = last FROM next WHERE last IS NOT NULL
$$;

-- The events among some that are of the rows of some edits. `places` puts each among the edits, as their after_id does.
-- A backfill may have read its row before any of them.
CREATE OR REPLACE FUNCTION cepdb._rows_among(
    among int8multirange, edits cepdb._edits[], OUT ids bigint[], OUT keys bigint[], OUT places bigint[]
) LANGUAGE plpgsql STABLE SET enable_nestloop = on AS $$
BEGIN
    SELECT array_agg(id), array_agg(row_key), array_agg(CASE WHEN backfilled THEN 0 ELSE id END) INTO ids, keys, places
    FROM cepdb._events_in(among)
    WHERE op = 'insert' AND (row_key IN (SELECT old_key FROM unnest(edits))) IS TRUE;
END $$;

-- The events that the rows of some edits have. With each that is still in the inbox goes the transaction that stored it.
CREATE OR REPLACE FUNCTION cepdb._events_of_rows(edits cepdb._edits[])
RETURNS TABLE (id bigint, row_key bigint, place bigint, xact xid8) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    times constant tstzmultirange := (
        SELECT range_agg(tstzrange(old_at, old_at, '[]')) FROM unnest(edits) WHERE old_at IS NOT NULL);
    near int8multirange;
    known record;
    lost cepdb._edits[];
BEGIN
    SELECT coalesce(range_agg(ids), '{}') INTO near FROM (
        SELECT ids FROM cepdb._runs_of_ids WHERE last_at >= lower(times) AND tstzrange(first_at, last_at, '[]') && times
        UNION ALL SELECT ids FROM cepdb._runs_of_ids WHERE xact IS NOT NULL AND xact IN (SELECT xact FROM unnest(edits))) runs;
    known := cepdb._rows_among(near, edits);
    lost := ARRAY(
        SELECT edit FROM unnest(edits) edit
        WHERE had_event AND (old_at <= (SELECT pruned_until FROM cepdb._sequencer)) IS NOT TRUE
          AND NOT EXISTS (SELECT FROM unnest(known.keys, known.places) e (key, place) WHERE key = old_key AND (place <= after_id OR is_nested)));
    lost := ARRAY(SELECT edit FROM unnest(lost) edit WHERE NOT EXISTS (
        SELECT FROM unnest(edits) earlier WHERE earlier.row_key = edit.old_key AND earlier.n < edit.n));
    IF lost <> '{}' THEN
        PERFORM cepdb._index_row_keys();
        known := cepdb._rows_among(near + cepdb._id_set(ARRAY(
            SELECT event_id FROM cepdb._row_keys WHERE row_key = ANY (ARRAY(SELECT old_key FROM unnest(lost))))) + (
            SELECT coalesce(range_agg(ids), '{}') FROM cepdb._runs_of_ids
            WHERE (n <= (SELECT keyed_until FROM cepdb._sequencer)) IS NOT TRUE), edits);
    END IF;
    RETURN QUERY
    SELECT id, key, place, xact FROM unnest(known.ids, known.keys, known.places) e (id, key, place) LEFT JOIN (
        SELECT unnest(ids), xact FROM cepdb._inbox WHERE xact IN (SELECT xact FROM unnest(edits))) queued (id, xact) USING (id);
END $$;

-- The steps by which some edits come to their events, in order. Each is an edit or else an event, and its `target`.
--
-- A row's edits, and the events that it was inserted as, are steps that pass an event on from one to the next:
--
--   key 1   event 5 -> update -> update -+
--   key 2                                +-> delete -> event 9, of the same transaction
--
-- Here event 5 becomes what event 9 is, and event 9 is removed. Nobody has read it, since _add_batches leaves the
-- events of a transaction in the inbox while that has edits.
CREATE OR REPLACE FUNCTION cepdb._steps_of(
    edits cepdb._edits[], OUT numbers bigint[], OUT events bigint[], OUT targets bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    of_rows constant cepdb._edits[] := ARRAY(SELECT e FROM unnest(edits) e WHERE event_id IS NULL);
    before integer[];
BEGIN
    WITH steps AS MATERIALIZED (
        SELECT row_number() OVER (ORDER BY after_id, n NULLS FIRST) AS step, * FROM (
            SELECT after_id, n, event_id, NULL::bigint AS event, old_key, coalesce(row_key, old_key) AS new_key, xact,
                   is_withdrawal, is_nested
            FROM unnest(edits)
            UNION ALL SELECT place, NULL, id, id, row_key, row_key, xact, false, false FROM cepdb._events_of_rows(of_rows)
                      WHERE of_rows <> '{}') every
    ), linked AS (
        SELECT step, n, event, takes,
               CASE WHEN lag(gives) OVER of_key AND CASE WHEN event IS NULL THEN NOT lag(is_withdrawal) OVER of_key
                                                         ELSE lag(is_withdrawal) OVER of_key AND lag(xact) OVER of_key = xact END
                         AND key IS NOT NULL
                    THEN lag(step) OVER of_key END AS previous,
               target
        FROM (SELECT step, n, event, xact, is_withdrawal, old_key AS key, true AS takes, old_key = new_key AS gives,
                     coalesce(event_id, CASE WHEN is_nested THEN (SELECT min(id) FROM unnest(ids) id WHERE id > after_id) END) AS target
              FROM steps LEFT JOIN (
                  SELECT old_key, xact, array_agg(event) AS ids FROM steps WHERE event IS NOT NULL AND xact IS NOT NULL GROUP BY 1, 2
              ) of_transaction USING (old_key, xact)
              UNION ALL SELECT step, n, event, xact, is_withdrawal, new_key, false, true, NULL FROM steps WHERE new_key <> old_key) ends
        WINDOW of_key AS (PARTITION BY key ORDER BY step))
    SELECT array_agg(n), array_agg(event), array_agg(previous), array_agg(target)
    INTO numbers, events, before, targets FROM (SELECT * FROM linked WHERE takes ORDER BY step) in_order;
    FOR step IN 1..coalesce(cardinality(targets), 0) LOOP
        targets[step] := coalesce(targets[before[step]], targets[step]);
    END LOOP;
END $$;

-- The events that some edits change, each as the last of its steps leaves it. One that is withdrawn has no type, and if its
-- row is gone, no row key.
CREATE OR REPLACE FUNCTION cepdb._edited_events(edits cepdb._edits[]) RETURNS cepdb._event[]
LANGUAGE plpgsql AS $$
DECLARE
    pruned_until constant timestamptz := (SELECT s.pruned_until FROM cepdb._sequencer s);
    numbers bigint[];
    events bigint[];
    targets bigint[];
    again int8multirange;
    edited cepdb._event[];
BEGIN
    -- Most of a purge ends here, with no search for its events.
    edits := ARRAY(SELECT e FROM unnest(edits) e
                   WHERE (old_at < horizon AND coalesce(occurred_at, old_at) < horizon AND coalesce(row_key, old_key) = old_key) IS NOT TRUE
                      OR xact IN (SELECT xact FROM cepdb._inbox));
    SELECT * INTO numbers, events, targets FROM cepdb._steps_of(edits);
    PERFORM cepdb._count_unmade(count(*) FILTER (WHERE old_at <= pruned_until), count(*) FILTER (WHERE (old_at <= pruned_until) IS NOT TRUE))
    FROM unnest(numbers, targets) step (n, target) JOIN unnest(edits) USING (n) WHERE target IS NULL AND had_event;
    again := cepdb._id_set(ARRAY(SELECT event FROM unnest(events, targets) step (event, target) WHERE event <> target));
    WITH parts AS (
        SELECT target, step, event_id IS NOT NULL AS is_named, true AS is_edit, keeps_time, horizon, is_withdrawal, type,
               occurred_at, geom, attrs, row_key
        FROM unnest(numbers, targets) WITH ORDINALITY steps (n, target, step) JOIN unnest(edits) USING (n)
        UNION ALL
        SELECT target, step, false, false, false, NULL, false, type, occurred_at, coalesce(geom, 'POINT EMPTY'), attrs, row_key
        FROM unnest(events, targets) WITH ORDINALITY steps (id, target, step) JOIN cepdb._stored_events(again) USING (id)
    ), last AS MATERIALIZED (
        SELECT target AS id, min(horizon) AS horizon, max(occurred_at) AS latest,
               bool_or(is_withdrawal AND is_named) OR (array_agg(is_withdrawal))[1] AS is_withdrawn,
               (array_agg(is_withdrawal) FILTER (WHERE NOT is_named))[1] AS has_lost_row,
               (array_agg(type) FILTER (WHERE type IS NOT NULL))[1] AS type,
               (array_agg(occurred_at) FILTER (WHERE occurred_at IS NOT NULL AND (is_edit OR NOT is_untimed)))[1] AS occurred_at,
               (array_agg(geom) FILTER (WHERE geom IS NOT NULL))[1] AS geom,
               (array_agg(attrs) FILTER (WHERE attrs IS NOT NULL))[1] AS attrs,
               (array_agg(row_key) FILTER (WHERE row_key IS NOT NULL))[1] AS row_key
        FROM (SELECT *, bool_or(keeps_time) OVER (PARTITION BY target) AS is_untimed FROM parts ORDER BY target, step DESC) newest_first
        GROUP BY target)
    SELECT array_agg((l.id, coalesce(due.occurred_at, e.occurred_at), late, backfilled,
                      CASE WHEN due.is_withdrawn IS NOT TRUE THEN coalesce(due.type, e.type) END,
                      CASE WHEN due.geom IS NULL THEN e.geom WHEN NOT @postgis@.ST_IsEmpty(due.geom) THEN due.geom END,
                      coalesce(due.attrs, e.attrs), op, dedup_key,
                      CASE WHEN due.has_lost_row IS NOT TRUE THEN coalesce(l.row_key, e.row_key) END, NULL, NULL)::cepdb._event)
    INTO edited FROM last l JOIN cepdb._stored_events(cepdb._id_set(ARRAY(SELECT id FROM last ORDER BY 1))) e USING (id)
    LEFT JOIN last due ON due.id = l.id AND greatest(e.occurred_at, l.latest) >= l.horizon
    WHERE due.id IS NOT NULL OR l.row_key <> e.row_key;  -- Beyond the horizon, an event only follows its row's key.
    IF again <> '{}' THEN
        PERFORM cepdb._remove_events(again);
        PERFORM cepdb._unqueue(again);
    END IF;
    RETURN coalesce(edited, '{}');
END $$;
