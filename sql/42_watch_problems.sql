-- Showing watches, and whatever keeps one from capturing every write.

CREATE OR REPLACE FUNCTION cepdb._is_stale(spec jsonb, source regclass) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT (source::text, cepdb._layout_digest(source)) <> (spec->>'name', (spec->>'digest')::bytea)
$$;

-- The watches whose role can neither store a row nor count it, as after REASSIGN OWNED or a restore without grants.
CREATE OR REPLACE VIEW cepdb._locked_out AS
SELECT DISTINCT watch, role FROM cepdb._watch_functions f
WHERE is_trigger AND NOT (
    has_schema_privilege(role, 'cepdb', 'USAGE') AND has_table_privilege(role, 'cepdb._captured'::regclass, 'INSERT')
    AND has_function_privilege(role, 'cepdb._capture_sql(jsonb, regclass, text, text)'::regprocedure, 'EXECUTE'));

-- What is wrong with a watch's triggers. Watching the table again mends each.
CREATE OR REPLACE FUNCTION cepdb._capture_faults(watch integer, spec jsonb, source regclass) RETURNS text[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH triggers AS MATERIALIZED (
        SELECT * FROM cepdb._watch_triggers t WHERE t.watch = $1
    ), heirs AS MATERIALIZED (
        SELECT heir FROM cepdb._heirs(source, spec) heir
    )
    SELECT array_agg(fault ORDER BY fault) FROM (
        SELECT 'it has the triggers of an earlier release' WHERE spec ? 'outdated'
        UNION SELECT cepdb._stamped_faults(watch, spec, source)
        UNION SELECT 'a row that changed was not in the lookup' FROM cepdb._early_forms
              WHERE spec ? 'lookup' AND subject = cepdb._purpose(spec)
        UNION SELECT 'its key column was dropped'
              WHERE spec ? 'lookup' AND NOT cepdb._fields(spec, source, 'r') ? (spec->'key_columns'->>0)
        UNION SELECT 'its corrections need the primary key that was dropped'
              WHERE spec ? 'corrections' AND NOT cepdb._has_immediate_key(source)
        UNION SELECT 'a trigger was dropped or renamed' FROM jsonb_array_elements_text(spec->'triggers') name
              WHERE name NOT IN (SELECT tgname FROM triggers WHERE target = source)
        UNION SELECT format('a trigger on %s is disabled', target) FROM triggers
              WHERE tgenabled = 'D' OR (tgenabled = 'R' AND tgname !~ '_replica$')
        UNION SELECT format('rows that are replicated to %s fire no trigger', target) FROM triggers
              WHERE tgenabled = 'O' AND tgname !~ '_statement$' AND target IN (SELECT srrelid FROM pg_subscription_rel)
        UNION SELECT format('it runs as %s, who has no access to cepdb', role) FROM cepdb._locked_out l WHERE l.watch = $1
        UNION SELECT format('it runs as %s, who no longer owns the table', role) FROM triggers
              WHERE role <> cepdb._owner(source)
        UNION SELECT format('%s inherits from the table, and has no trigger', min(heir::text)) FROM heirs
              WHERE heir NOT IN (SELECT target FROM triggers) HAVING count(*) > 0
        UNION SELECT format('%s is captured too, and should not be', target) FROM triggers
              WHERE tgparentid = 0 AND target <> source AND target NOT IN (TABLE heirs)
        UNION SELECT format('updates through %s, from which the table inherits, are missed', inhparent::regclass)
              FROM pg_inherits WHERE inhrelid = source AND pg_partition_root(source) IS NULL
                                 AND EXISTS (SELECT FROM triggers WHERE tgname ~ '_update_statement$')
        UNION SELECT format('the table was renamed, and the one now named %s is not watched', spec->>'name') FROM pg_class
              WHERE relname = (parse_ident(spec->>'name'))[2] AND oid::regclass::text = spec->>'name'
                AND relkind IN ('r', 'p') AND oid NOT IN (SELECT w.source FROM cepdb._watched w WHERE NOT w.is_dropped)
    ) faults (fault)
$$;

CREATE OR REPLACE VIEW cepdb.watches AS
SELECT w.source, CASE WHEN w.spec ? 'lookup' THEN 'lookup' WHEN s.type IS NULL THEN 'zones' ELSE 'events' END AS kind, s.*,
       cepdb._is_stale(w.spec, w.source) OR faults IS NOT NULL AS stale,
       nullif(array_to_string(faults || missed.error || ('several rows have the key ' || cepdb._repeated_key(w.spec->>'lookup')),
                              '; '), '') AS problem, missed.rows AS missed_rows,
       w.spec->>'radius_column' AS radius_column, w.spec->>'edges' AS edges, w.spec->>'lookup' AS lookup,
       w.spec ? 'packed' AS packed, CASE WHEN w.spec ? 'type' THEN coalesce(w.spec->>'corrections', 'none') END AS corrections,
       w.spec ? 'has_earlier_rows' AS awaits_backfill
FROM cepdb._watched w,
     jsonb_to_record(w.spec) s (
         type text, on_change text[], time_column text, geom_column text, lon_column text, lat_column text,
         type_column text, columns text[], condition text, name_column text, key_columns text[]),
     LATERAL (SELECT CASE WHEN w.is_dropped THEN '{the table was dropped and made again}'
                          ELSE cepdb._capture_faults(w.id, w.spec, w.source) END OFFSET 0) found (faults),
     LATERAL (SELECT coalesce(sum(n), 0)::bigint AS rows, 'writes were missed: ' || max(error) AS error
              FROM cepdb._bad_row_counts WHERE watch = w.id) missed
WHERE w.source IS NOT NULL;
COMMENT ON VIEW cepdb.watches IS
    'Watched tables. A stale one was changed since, and should be watched again. `problem` says why writes are missed.';
