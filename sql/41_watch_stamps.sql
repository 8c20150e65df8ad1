-- Noticing what was done to a watched table that fired no trigger.
--
-- An event trigger would be told, but only a superuser may make one. So a watch keeps `stamps`: which versions of the
-- catalog's rows described its table when it was last whole. They mean nothing in a restored database, where the
-- triggers have other oids, until housekeeping has taken them anew.

-- The generated functions of each watch, with the role that they run as.
CREATE OR REPLACE VIEW cepdb._watch_functions AS
SELECT split_part(proname, '_', 3)::integer AS watch, oid, proowner::regrole AS role,
       prorettype = 'trigger'::regtype AS is_trigger
FROM pg_catalog.pg_proc WHERE pronamespace = 'cepdb'::regnamespace AND proname ~ '^_watch_[0-9]+_';

CREATE OR REPLACE VIEW cepdb._watch_triggers AS
SELECT f.watch, f.role, t.oid, t.xmin::text AS version, tgrelid::regclass AS target, tgname, tgenabled, tgparentid
FROM pg_catalog.pg_trigger t JOIN cepdb._watch_functions f ON f.oid = tgfoid;

-- {triggers: {oid: version}, files: {table's oid: file}, columns: {number: [name, version]}, horizon: xid}
--
-- Only a partitioned table has a horizon. Every transaction before it had ended.
CREATE OR REPLACE FUNCTION cepdb._stamps(watch integer, source regclass) RETURNS jsonb
LANGUAGE sql STABLE AS $$
    SELECT jsonb_build_object(
        'triggers', (SELECT jsonb_object_agg(oid, version) FROM cepdb._watch_triggers t WHERE t.watch = $1 AND tgparentid = 0),
        'horizon', (SELECT pg_snapshot_xmin(pg_current_snapshot())::xid::text FROM pg_class WHERE oid = source AND relkind = 'p'),
        'files', (SELECT coalesce(jsonb_object_agg(oid, relfilenode), '{}') FROM pg_class
                  WHERE relkind <> 'p' AND oid IN (SELECT target FROM cepdb._watch_triggers t WHERE t.watch = $1)),
        'columns', (SELECT coalesce(jsonb_object_agg(attnum, ARRAY[attname::text, xmin::text]), '{}') FROM pg_attribute
                    WHERE attrelid = source AND attnum > 0 AND NOT attisdropped))
$$;

-- For each partition, the age of the oldest of its first rows. It runs as the table's owner.
CREATE OR REPLACE FUNCTION cepdb._row_ages(watch integer) RETURNS jsonb
LANGUAGE plpgsql STABLE SET row_security = off SET synchronize_seqscans = off SET lock_timeout = '50ms' AS $$
DECLARE
    part regclass;
    oldest integer;
    ages jsonb := '{}';
BEGIN
    FOR part IN SELECT DISTINCT t.tgrelid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid AND c.relkind = 'r'
                WHERE t.tgname ~ ('^cepdb_watch_' || watch || '_')
    LOOP
        BEGIN
            EXECUTE format('SELECT max(age(xmin)) FROM (SELECT xmin FROM ONLY %s LIMIT 1000) firsts', part) INTO oldest;
            ages := ages || jsonb_build_object(part::oid, oldest);
        EXCEPTION WHEN insufficient_privilege OR lock_not_available OR undefined_table THEN
            CONTINUE;
        END;
    END LOOP;
    RETURN ages;
END $$;

-- Whether a partition seems to have been truncated, which fires no trigger of its parent.
--
-- It then has a new file, as it has after VACUUM FULL, but only that leaves a row from before the horizon. If all have
-- new files, the parent may have been truncated. Its trigger would then have left no such row in cepdb's copy.
CREATE OR REPLACE FUNCTION cepdb._was_truncated(spec jsonb, earlier jsonb, today jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    horizon constant integer := age((earlier->>'horizon')::xid);
    renewed constant text[] := ARRAY(SELECT key FROM jsonb_each(earlier->'files') WHERE today->'files'->key <> value);
    errand constant text := format('cepdb._watch_%s_ages', (spec->'id')::integer);
    ages jsonb;
    emptied integer;
BEGIN
    IF renewed = '{}' THEN
        RETURN false;
    ELSIF horizon >= 0 AND has_function_privilege(to_regproc(errand), 'EXECUTE') THEN
        BEGIN
            EXECUTE format('SELECT %s()', errand) INTO ages;
        EXCEPTION WHEN insufficient_privilege THEN  -- That its role is locked out is a fault of its own.
            NULL;
        END;
    END IF;
    emptied := (SELECT count(*) FROM unnest(renewed) part WHERE ((ages->>part)::integer > horizon) IS NOT TRUE);
    IF EXISTS (SELECT FROM jsonb_each(earlier->'files') WHERE today->'files'->key = value) THEN
        RETURN emptied > 0;
    END IF;
    RETURN emptied = cardinality(renewed) AND ages ?& renewed AND earlier->'columns' = today->'columns' AND EXISTS (
        SELECT FROM cepdb._lookup_rows WHERE lookup = spec->>'lookup' AND created IS NOT NULL AND retired IS NULL AND age(xmin) > horizon
        UNION ALL SELECT FROM cepdb._zone_versions z WHERE z.watch = (spec->'id')::integer AND retired IS NULL AND age(xmin) > horizon);
END $$;

-- What has changed the rows of a lookup's or zones' table since its stamps were taken.
--
-- VACUUM FULL and TRUNCATE give a table a new file, and SET DEFAULT gives a column a new version. Only a change of the
-- column's values does both. Housekeeping renews the stamps, so that two harmless changes do not add up to that.
CREATE OR REPLACE FUNCTION cepdb._unseen_changes(spec jsonb, source regclass, earlier jsonb, today jsonb) RETURNS SETOF text
LANGUAGE sql STABLE AS $$
    WITH files AS (
        SELECT bool_or(today->'files'->key IS NULL) AS is_any_gone, bool_or(today->'files'->key <> value) AS is_any_new
        FROM jsonb_each(earlier->'files')
    ), columns AS (
        SELECT coalesce(new.value->>0, old.value->>0) AS name, old.value AS old, new.value AS new
        FROM jsonb_each(earlier->'columns') old FULL JOIN jsonb_each(today->'columns') new USING (key)
        WHERE old.value IS DISTINCT FROM new.value
    ), copied AS (
        SELECT * FROM columns WHERE NOT EXISTS (
            SELECT FROM cepdb._lookups l WHERE l.name = spec->>'lookup' AND NOT l.copied && ARRAY[lower(columns.name), lower(old->>0)])
    )
    SELECT 'a partition was detached or dropped' FROM files WHERE is_any_gone
    UNION SELECT 'a partition was truncated or rewritten' WHERE cepdb._was_truncated(spec, earlier, today)
    UNION SELECT format('the column "%s" was dropped', name) FROM copied
          WHERE new IS NULL AND NOT (spec ? 'lookup' AND spec->'key_columns' ? name)
    UNION SELECT format('another column is now named "%s"', name) FROM copied
          WHERE old->>0 <> name AND lower(name) IN (SELECT unnest(l.copied) FROM cepdb._lookups l WHERE l.name = spec->>'lookup')
    UNION SELECT format('the column "%s" was given values by ALTER TABLE', name) FROM copied, files
          WHERE new IS NOT NULL AND (is_any_new OR old IS NULL AND EXISTS (
              SELECT FROM pg_attribute WHERE attname = name AND (atthasmissing OR attgenerated <> '')
                                         AND attrelid IN (SELECT jsonb_object_keys(today->'files')::oid)))
$$;

-- A partition that brought rows when it was attached, after the watch was made. It runs as the table's owner.
--
-- Its first row shows that, by being older than its trigger. A row in a table that was made in the same transaction as
-- its trigger can be older only by an earlier command of that transaction.
CREATE OR REPLACE FUNCTION cepdb._loaded_partition(watch integer) RETURNS regclass
LANGUAGE plpgsql STABLE SET row_security = off SET synchronize_seqscans = off SET lock_timeout = '50ms' AS $$
DECLARE
    later record;
    is_loaded boolean;
BEGIN
    FOR later IN
        SELECT DISTINCT ON (t.tgrelid) t.tgrelid::regclass AS part, t.xmin, t.cmin, made.xmin = t.xmin AS is_new
        FROM pg_trigger root JOIN pg_trigger t ON (t.tgfoid, t.tgname) = (root.tgfoid, root.tgname) AND t.tgparentid <> 0
        JOIN pg_class c ON c.oid = t.tgrelid AND c.relkind = 'r'
        JOIN pg_attribute made ON made.attrelid = c.oid AND made.attname = 'ctid'  -- No ALTER TABLE touches this row.
        WHERE root.tgrelid = cepdb._table_of(watch) AND root.tgname ~ ('^cepdb_watch_' || watch || '_') AND t.xmin <> root.xmin
    LOOP
        BEGIN
            EXECUTE format('SELECT CASE WHEN xmin = $1 THEN cmin::text::bigint < $2::text::bigint '
                           'ELSE NOT $3 AND age(xmin) > age($1) END FROM ONLY %s LIMIT 1', later.part)
            INTO is_loaded USING later.xmin, later.cmin, later.is_new;
        EXCEPTION WHEN insufficient_privilege THEN
            is_loaded := NOT later.is_new AND pg_relation_size(later.part) > 0;
        WHEN lock_not_available OR undefined_table THEN
            CONTINUE;
        END;
        IF is_loaded THEN
            RETURN later.part;
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- The faults of a watch that only its stamps, or its partitions, show.
CREATE OR REPLACE FUNCTION cepdb._stamped_faults(watch integer, spec jsonb, source regclass) RETURNS SETOF text
LANGUAGE plpgsql STABLE ROWS 1 SET jit = off AS $$
DECLARE
    earlier constant jsonb := (SELECT stamps FROM cepdb._watches WHERE id = watch);
    today constant jsonb := cepdb._stamps(watch, source);
    loaded regclass;
BEGIN
    -- ENABLE TRIGGER also takes away ALWAYS and REPLICA, which shows on a partition and outlasts a restore.
    RETURN QUERY
    SELECT DISTINCT format('a trigger on %s was disabled and enabled again', t.target)
    FROM cepdb._watch_triggers t LEFT JOIN pg_trigger parent ON parent.oid = t.tgparentid
    WHERE t.watch = $1 AND t.tgenabled <> 'D' AND (
        earlier->'triggers'->>t.oid::text <> t.version
        OR t.tgenabled = 'O' AND (parent.tgenabled = 'A' OR t.tgname ~ '_(attached|replica)$'));
    IF NOT spec ? 'type' AND EXISTS (SELECT FROM cepdb._watch_triggers t WHERE t.watch = $1 AND earlier->'triggers' ? t.oid::text) THEN
        RETURN QUERY SELECT cepdb._unseen_changes(spec, source, earlier, today);
    END IF;
    IF has_function_privilege(to_regproc(format('cepdb._watch_%s_loaded', watch)), 'EXECUTE') THEN
        BEGIN
            EXECUTE format('SELECT cepdb._watch_%s_loaded()', watch) INTO loaded;
        EXCEPTION WHEN insufficient_privilege THEN  -- That its role is locked out is a fault of its own.
            RETURN;
        END;
        RETURN QUERY SELECT format('%s was attached with rows in it', loaded) WHERE loaded IS NOT NULL;
    END IF;
END $$;

-- Takes new stamps for the watches that have no fault. One statement sees the catalog of one moment.
CREATE OR REPLACE FUNCTION cepdb._renew_stamps() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    WITH changed AS MATERIALIZED (
        SELECT w.id, w.spec, source, today FROM cepdb._watches w, cepdb._table_of(w.id) source, cepdb._stamps(w.id, source) today
        WHERE source IS NOT NULL AND CASE WHEN w.spec ? 'type' THEN today->'triggers' IS DISTINCT FROM w.stamps->'triggers'
                                          ELSE today IS DISTINCT FROM w.stamps END
        FOR UPDATE OF w SKIP LOCKED)
    UPDATE cepdb._watches w SET stamps = today FROM changed
    WHERE w.id = changed.id AND NOT EXISTS (SELECT FROM cepdb._stamped_faults(changed.id, changed.spec, source));
END $$;
