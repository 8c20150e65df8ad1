-- Storing the rows that a table had before it was watched.

CREATE OR REPLACE FUNCTION cepdb._content_hash(attrs jsonb, geom @postgis@.geometry) RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN jsonb_hash_extended(attrs, 0) # coalesce(@postgis@.geometry_hash(geom), 0);

-- Stores those of a query's events that are not stored yet.
--
-- Each event from a watch has a row_key, which names one row or, without a primary key, the rows of one time. A key
-- with fewer events than rows lacks the difference, and those rows go first whose content matches no event.
-- An event that a call has withdrawn still counts, so that it does not come back.
-- One statement reads rows and events, so a concurrent write is seen in both or in neither.
CREATE OR REPLACE FUNCTION cepdb._store_missing_rows(source regclass, spec jsonb, query text, bounds text) RETURNS void
LANGUAGE plpgsql SET enable_nestloop = off SET jit = off AS $$
BEGIN
    PERFORM cepdb._create_reader(source, spec, 'cepdb._captured',
                                 format('SELECT * FROM (%s) event (type, at) WHERE true%s', query, bounds));
    EXECUTE format($sql$
        WITH candidate AS MATERIALIZED (
            SELECT r.*, cepdb._content_hash(attrs, geom) AS content FROM cepdb._watch_rows() WITH ORDINALITY r
        ), stored AS MATERIALIZED (
            SELECT row_key, cepdb._content_hash(attrs, geom) AS content, count(*) AS copies
            FROM (SELECT row_key, attrs, geom FROM cepdb._events_between() UNION ALL SELECT row_key, attrs, geom FROM cepdb._corrected) e
            WHERE row_key IN (SELECT row_key FROM candidate UNION SELECT old_key FROM cepdb._edits) GROUP BY 1, 2
        ), compared AS (
            SELECT c.*, row_number() OVER (PARTITION BY row_key, content ORDER BY ordinality DESC)
                        <= coalesce(stored.copies, 0) AS matched
            FROM candidate c LEFT JOIN stored USING (row_key, content)
        ), ranked AS (
            SELECT c.*, row_number() OVER (PARTITION BY row_key ORDER BY matched DESC, ordinality DESC) AS rank
            FROM compared c
        ), missing AS (
            SELECT type, occurred_at, geom, attrs, op, row_key, ordinality
            FROM ranked LEFT JOIN (SELECT row_key, sum(copies) AS events FROM stored GROUP BY 1) known USING (row_key)
            WHERE rank > coalesce(known.events, 0)  -- A row whose key has just been corrected has its event under the old one.
              AND row_key NOT IN (SELECT row_key FROM cepdb._edits WHERE row_key <> old_key AND old_key IN (SELECT row_key FROM stored))
        ) %s
    $sql$, CASE WHEN spec ? 'packed' THEN $sql$
        SELECT cepdb._store_events(array_agg(event ORDER BY weight), true) FROM (
            SELECT (type, occurred_at, geom, attrs, op, row_key)::cepdb._captured AS event,
                   sum(cepdb._weight_of(type, geom, attrs)) OVER (ORDER BY occurred_at, ordinality) AS weight
            FROM missing) weighed
        GROUP BY cepdb._piece(weight) ORDER BY cepdb._piece(weight)
    $sql$ ELSE $sql$
        INSERT INTO cepdb.events (type, occurred_at, geom, attrs, op, row_key, backfilled)
        SELECT type, occurred_at, geom, attrs, op, row_key, true FROM missing ORDER BY occurred_at, ordinality
    $sql$ END);
    DROP FUNCTION cepdb._watch_rows;
END $$;

-- It never commits, so it is all or nothing, and works inside a migration's transaction.
CREATE OR REPLACE PROCEDURE cepdb.backfill(source regclass, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bounds constant text := concat(' AND at >= ' || quote_literal(to_jsonb(since) #>> '{}'),
                                   ' AND at <= ' || quote_literal(to_jsonb(until) #>> '{}'));
    watch record;
    was_forced boolean;
BEGIN
    IF NOT pg_has_role(cepdb._owner(source), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('only the owner of %s may backfill it', source);
    END IF;
    PERFORM cepdb._lock_grants();
    was_forced := cepdb._lift_row_security(source);
    FOR watch IN SELECT * FROM cepdb._watched w
                 WHERE w.source = backfill.source AND NOT w.is_dropped AND w.spec ? 'type' ORDER BY w.id
    LOOP
        IF bounds <> '' AND NOT watch.spec ? 'time_column' THEN
            RAISE invalid_parameter_value
                USING MESSAGE = format('since and until need a time_column, and the watch on %s has none', source);
        END IF;
        -- Fails under a snapshot older than another backfill, whose events it would repeat.
        UPDATE cepdb._watches SET spec = spec - 'has_earlier_rows' WHERE id = watch.id;
        PERFORM cepdb._note_old_snapshot(watch.id) WHERE current_setting('cepdb.made_watch_' || watch.id, true) = 'on';
        -- A correction of a row that is being read must wait until the row has its event. See _apply_edits.
        PERFORM pg_advisory_xact_lock(1667592292, -35) WHERE watch.spec ? 'corrections';
        BEGIN
            PERFORM cepdb._store_missing_rows(source, watch.spec, cepdb._events_sql(
                watch.spec, source, 'insert', cepdb._covered_rows(source, watch.spec, '*') || ' r'), bounds);
        EXCEPTION WHEN transaction_rollback THEN
            RAISE;
        WHEN OTHERS OR assert_failure THEN  -- Some row cannot be read.
            PERFORM cepdb._store_missing_rows(source, watch.spec, cepdb._careful_events_sql(
                watch.spec, source, 'insert',
                cepdb._covered_rows(source, watch.spec, format('concat(r.*)::%s AS whole', source)) || ' r'), bounds);
        END;
    END LOOP;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('%s is not watched', source), HINT = 'Call cepdb.watch first.';
    END IF;
    PERFORM cepdb._force_row_security(source) WHERE was_forced;
END $$;
COMMENT ON PROCEDURE cepdb.backfill IS
    'Stores the rows of a watched table that have no event yet, from since to until. Their matches call no actions.';
