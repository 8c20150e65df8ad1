-- Who may do what. This file runs last, so that it covers every object, those of a new release too.
-- A name that starts with _ is private. Functions named _watch_N_* are generated, and get their rights when they are.

-- Two transactions that grant on one object would fail each other. The installer takes the same lock.
CREATE OR REPLACE FUNCTION cepdb._lock_grants() RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(426969392226);

-- What each level may do. `capture` is what the triggers of a watch need, and goes to the watched table's owner.
CREATE OR REPLACE VIEW cepdb._privileges (level, privilege, object) AS
WITH relations AS (
    SELECT oid, relname, relkind, format('%s cepdb.%I', CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, relname)
    FROM pg_catalog.pg_class WHERE relnamespace = 'cepdb'::regnamespace AND relkind IN ('r', 'p', 'v', 'S')
), routines AS (
    SELECT oid, proname, provolatile, format('ROUTINE %s', oid::regprocedure)
    FROM pg_catalog.pg_proc WHERE pronamespace = 'cepdb'::regnamespace AND proname !~ '^_watch_(\d|rows$)'
), in_public_views AS (  -- A view reads tables with its owner's rights, but calls functions with the reader's.
    WITH RECURSIVE used (classid, objid) AS (
        SELECT 'pg_catalog.pg_class'::regclass::oid, oid FROM relations WHERE relname !~ '^_'
        UNION
        SELECT d.refclassid, d.refobjid
        FROM used
        JOIN pg_catalog.pg_rewrite r ON used.classid = 'pg_catalog.pg_class'::regclass AND r.ev_class = used.objid
        JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.objid = r.oid
    )
    SELECT objid FROM used WHERE classid = 'pg_catalog.pg_proc'::regclass
)
SELECT level, 'USAGE', 'SCHEMA cepdb' FROM unnest('{read,emit,admin,capture}'::text[]) level
-- Anyone may read through a view that the owner has made of the results. These functions only convert their arguments.
UNION ALL SELECT 'public', 'EXECUTE', format FROM routines
    WHERE proname IN ('_as_type', '_from_micros', '_srid', '_to_micros', '_unpack_geom', '_zones_of')
UNION ALL SELECT 'admin', 'ALL', format FROM relations
UNION ALL SELECT 'admin', 'EXECUTE', format FROM routines
UNION ALL SELECT 'read', 'SELECT', format FROM relations WHERE relname !~ '^_' AND relkind <> 'S'
UNION ALL SELECT 'read', 'EXECUTE', format FROM routines
    WHERE (proname !~ '^_' AND provolatile <> 'v') OR proname IN ('wait', '_installed') OR oid IN (TABLE in_public_views)
-- What events_between() is made of. It runs as its caller, since the planner cannot look into any other function.
UNION ALL SELECT 'read', 'SELECT', format FROM relations WHERE relname IN ('_blocks', '_lone_events', '_id_bounds')
UNION ALL SELECT 'read', 'EXECUTE', format FROM routines WHERE proname IN (
    '_block_events', '_block_span', '_blocks_with', '_events_between', '_events_by_id', '_events_in', '_id_set',
    '_newest_from', '_row_events', '_spelled_time', '_srid', '_time_key')
UNION ALL SELECT 'emit', 'INSERT (type, occurred_at, geom, attrs, dedup_key)', 'TABLE cepdb.events'
UNION ALL SELECT 'emit', 'EXECUTE', format FROM routines WHERE proname IN ('emit', 'wait', '_installed')
UNION ALL SELECT 'capture', 'INSERT', format FROM relations WHERE relname IN ('_captured', '_captured_alone')
UNION ALL SELECT 'capture', 'USAGE', 'SEQUENCE cepdb.events_id_seq'
UNION ALL SELECT 'capture', 'EXECUTE', format FROM routines WHERE proname IN (
    '_altered_sql', '_as_meant', '_attributes_sql', '_capture_sql', '_careful_events_sql', '_changed_rows_sql',
    '_condition_sql', '_coordinate_sql', '_count_bad_rows', '_counted_time', '_date', '_event_sql', '_events_sql',
    '_fields', '_geometry_sql', '_instant', '_is_spatial', '_json_sql', '_key_sql', '_layout', '_layout_digest',
    '_leading_date', '_owner', '_postgis', '_spec_for_owner', '_srid', '_store', '_stored_geometry', '_table_of',
    '_text_sql', '_time_sql', '_to_coordinate', '_to_geometry', '_to_json', '_to_time', '_try_row', '_unchanged',
    '_unhindered', '_events_are_filtered', '_zones_sql', '_lookup_capture_sql', '_lookup_filling_sql', '_lookup_row_sql',
    '_lookup_shape', '_is_copying', '_note_bad_row', '_noted_bad_rows', '_todays_expression', '_altered_storing_sql',
    '_attributes', '_bytes_at_most', '_packing_sql', '_piece', '_size_sql', '_store_block', '_store_of', '_store_packed',
    '_storing_sql', '_time_key', '_weight', '_is_plain', '_is_storable_time', '_is_utf8', '_legible', '_notifies', '_soon',
    '_wake', '_awoken', '_row_change_sql', '_zone_form_sql', '_fill_lookup', '_covered_rows', '_heirs', '_lock_gently', '_hides_rows',
    '_lift_row_security', '_force_row_security', '_loaded_partition', '_row_ages');

-- A grant may let a watch in again, which must not hide that it missed rows.
CREATE OR REPLACE FUNCTION cepdb._note_lockouts() RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cepdb._bad_row_counts SELECT 0, watch, format('%s had no access to cepdb', role) FROM cepdb._locked_out
$$;

-- Gives a level's rights to a role, or to PUBLIC if it is NULL.
CREATE OR REPLACE FUNCTION cepdb._grant(grantee text, level text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT format('GRANT %s ON %s TO %s', p.privilege, p.object, coalesce(quote_ident(grantee), 'PUBLIC'))
                     FROM cepdb._privileges p WHERE p.level = _grant.level
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Takes every right from a role, or from PUBLIC if it is NULL. The schema's owner keeps its own.
CREATE OR REPLACE FUNCTION cepdb._revoke(grantee text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    object text;
BEGIN
    IF grantee IN (current_user, (SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'cepdb')) THEN
        RETURN;
    END IF;
    FOR object IN SELECT p.object FROM cepdb._privileges p WHERE p.level = 'admin' LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', object, coalesce(quote_ident(grantee), 'PUBLIC'));
    END LOOP;
END $$;

-- The levels that roles should have. A role that was dropped lost its USAGE, so a new one of its name gets nothing.
CREATE OR REPLACE VIEW cepdb._levels (role, level) AS
SELECT g.role, g.level FROM cepdb._grants g
WHERE g.role IN (SELECT pg_get_userbyid(acl.grantee) FROM pg_catalog.pg_namespace, aclexplode(nspacl) acl
                 WHERE nspname = 'cepdb')
UNION
SELECT pg_get_userbyid(role), 'capture' FROM cepdb._watch_functions;

-- Gives `capture` to the owners of watched tables, and takes it from those who no longer are.
CREATE OR REPLACE FUNCTION cepdb._grant_capture() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    former text;
BEGIN
    PERFORM cepdb._note_lockouts();
    FOR former IN
        SELECT pg_get_userbyid(acl.grantee) FROM pg_class, aclexplode(relacl) acl
        WHERE oid = 'cepdb._captured'::regclass AND acl.privilege_type = 'INSERT' AND acl.grantee NOT IN (0, relowner)
          AND NOT has_table_privilege(acl.grantee, oid, 'DELETE')  -- an admin has it anyway
        EXCEPT SELECT role FROM cepdb._levels WHERE level = 'capture'
    LOOP
        PERFORM cepdb._reset_access(former);
    END LOOP;
    PERFORM cepdb._grant(role, level) FROM cepdb._levels WHERE level = 'capture' AND role <> current_user;
END $$;

-- Leaves a role with exactly the rights of its levels.
CREATE OR REPLACE FUNCTION cepdb._reset_access(grantee text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    levels constant text[] := ARRAY(SELECT level FROM cepdb._levels WHERE role = grantee);
BEGIN
    PERFORM cepdb._revoke(grantee);
    PERFORM cepdb._grant(grantee, level) FROM unnest(levels) level;
END $$;

CREATE OR REPLACE FUNCTION cepdb._check_access(role text, level text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = role) THEN
        RAISE undefined_object USING MESSAGE = format('there is no role named "%s"', role);
    ELSIF level IS NULL OR level NOT IN ('read', 'emit', 'admin') THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the level must be read, emit or admin, not %L', level);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb.grant_access(role text, level text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._check_access(role, level), cepdb._lock_grants(), cepdb._note_lockouts();
    DELETE FROM cepdb._grants g WHERE (g.role, g.level) NOT IN (TABLE cepdb._levels);
    INSERT INTO cepdb._grants VALUES (role, level) ON CONFLICT DO NOTHING;
    PERFORM cepdb._grant(role, level);
END $$;
COMMENT ON FUNCTION cepdb.grant_access IS
    'Adds a level to a role: read (see everything), emit (store events) or admin (do everything, as cepdb''s owner).';

CREATE OR REPLACE FUNCTION cepdb.revoke_access(role text, level text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._check_access(role, coalesce(level, 'admin')), cepdb._lock_grants(), cepdb._note_lockouts();
    DELETE FROM cepdb._grants g WHERE g.role = revoke_access.role AND g.level = coalesce(revoke_access.level, g.level);
    PERFORM cepdb._reset_access(role);
END $$;
COMMENT ON FUNCTION cepdb.revoke_access IS 'Takes one level from a role, or all of them.';

COMMENT ON SCHEMA cepdb IS 'Composite event detection. Names that start with _ are private.';

DO $$
BEGIN
    PERFORM cepdb._revoke(NULL);
    PERFORM cepdb._grant(NULL, 'public');
    PERFORM cepdb._note_lockouts();
    PERFORM cepdb._grant(role, level) FROM cepdb._levels WHERE role <> current_user;
END $$;
