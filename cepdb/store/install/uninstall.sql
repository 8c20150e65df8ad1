-- Removes the schema cepdb, with all its data, and the triggers on watched tables.
DO $cepdb_uninstall$
DECLARE
    callers_timeout constant text := pg_catalog.current_setting('lock_timeout');
    home oid;
    dependents text;
BEGIN
    PERFORM pg_catalog.pg_advisory_xact_lock(426969392226);  -- "cepdb" in ASCII
    SELECT oid INTO home FROM pg_catalog.pg_namespace WHERE nspname = 'cepdb';
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = home AND relname = 'alembic_version') THEN
        RETURN;
    END IF;

    -- The triggers need CASCADE, which would also take a user's views, columns and foreign keys without asking.
    WITH RECURSIVE ours (classid, objid) AS (
        SELECT 'pg_catalog.pg_namespace'::regclass::oid, home
        UNION
        SELECT d.classid, d.objid
        FROM ours JOIN pg_catalog.pg_depend d ON (d.refclassid, d.refobjid) = (ours.classid, ours.objid)
        WHERE d.refclassid = 'pg_catalog.pg_namespace'::regclass OR d.deptype <> 'n'
    )
    SELECT string_agg(DISTINCT regexp_replace(pg_describe_object(d.classid, d.objid, d.objsubid),
                                              '^rule _RETURN on ', ''), ', ')
    INTO dependents
    FROM ours JOIN pg_catalog.pg_depend d ON (d.refclassid, d.refobjid) = (ours.classid, ours.objid)
    WHERE (d.classid, d.objid) NOT IN (SELECT classid, objid FROM ours)
      AND NOT (d.classid = 'pg_catalog.pg_trigger'::regclass AND d.refclassid = 'pg_catalog.pg_proc'::regclass);
    IF dependents IS NOT NULL THEN
        RAISE 'cepdb was not removed, because other objects depend on it: %', dependents
            USING HINT = 'Drop or change them first.';
    END IF;

    -- Dropping a trigger waits for its table's readers, and every later statement would queue behind that.
    PERFORM pg_catalog.set_config('lock_timeout', '200ms', true);
    FOR attempt IN 1..40 LOOP
        BEGIN
            IF EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'cepdb') THEN
                DROP EXTENSION cepdb CASCADE;
            ELSE
                DROP SCHEMA cepdb CASCADE;
            END IF;
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF attempt = 40 THEN
                RAISE 'cepdb was not removed, because other transactions kept using it or its watched tables'
                    USING HINT = 'End the long transactions in pg_stat_activity, stop the workers, and try again.';
            END IF;
            PERFORM pg_catalog.pg_sleep(0.3 + 0.5 * pg_catalog.random());
        END;
    END LOOP;
    PERFORM pg_catalog.set_config('lock_timeout', callers_timeout, true);
END
$cepdb_uninstall$;
