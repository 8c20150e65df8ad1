-- Creates or upgrades the schema cepdb, release {{release}}. It is one statement, so it happens whole or not at all.
DO $cepdb_install$
DECLARE
    revisions constant text[] := ARRAY[{{revisions}}];
    upgrades constant text[] := ARRAY[
{{upgrades}}
    ];
    definitions constant text[] := ARRAY[
{{definitions}}
    ];
    callers_path constant text := pg_catalog.current_setting('search_path');
    callers_role constant text := pg_catalog.current_setting('role');
    callers_timeout constant text := pg_catalog.current_setting('lock_timeout');
    installed record;
    applied integer := 0;
    schema_owner name;
    postgis text;
    watched regclass;
    part text;
BEGIN
    IF pg_catalog.getdatabaseencoding() = 'SQL_ASCII' THEN
        RAISE 'cepdb does not run in a SQL_ASCII database, which does not say what its bytes beyond ASCII mean'
            USING HINT = 'Use a database with another encoding, such as UTF8.';
    END IF;
    PERFORM pg_catalog.pg_advisory_xact_lock(426969392226);  -- "cepdb" in ASCII

    IF NOT EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'postgis') THEN
        BEGIN
            CREATE EXTENSION postgis;
        EXCEPTION WHEN OTHERS THEN
            RAISE 'cepdb needs PostGIS, which this database lacks and which could not be created: %', SQLERRM
                USING HINT = 'Install PostGIS on the server, and have a superuser run: CREATE EXTENSION postgis;';
        END;
    END IF;
    PERFORM pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true);
    SELECT extnamespace::regnamespace::text INTO postgis FROM pg_extension WHERE extname = 'postgis';

    SELECT pg_get_userbyid(c.relowner) INTO schema_owner
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'cepdb' AND c.relname = 'alembic_version';
    IF FOUND THEN
        IF {{as_extension}} AND NOT EXISTS (
            SELECT FROM pg_depend
            WHERE classid = 'pg_namespace'::regclass AND objid = 'cepdb'::regnamespace AND deptype = 'e'
        ) THEN
            RAISE 'cepdb is already installed here, and not as an extension';
        END IF;
        SELECT * INTO installed FROM cepdb._installed();
        applied := array_position(revisions, installed.revision);
        IF applied IS NULL OR regexp_match(installed.release, '(\d+)\.(\d+)\.(\d+)')::integer[]
                            > regexp_match('{{release}}', '(\d+)\.(\d+)\.(\d+)')::integer[] THEN
            RAISE 'the database''s cepdb schema (%, revision %) is newer than this package (%, revision %)',
                installed.release, installed.revision, '{{release}}', revisions[cardinality(revisions)]
                USING HINT = 'Upgrade the cepdb package.';
        END IF;
        IF (applied, installed.release, installed.digest) = (cardinality(revisions), '{{release}}', '{{digest}}') THEN
            PERFORM set_config('search_path', callers_path, true);
            RETURN;
        END IF;
        IF NOT {{as_extension}} AND EXISTS (SELECT FROM pg_extension WHERE extname = 'cepdb') THEN
            RAISE 'cepdb was installed here as an extension, and must be upgraded as one'
                USING HINT = 'Write its files with cepdb install --extension, then run: ALTER EXTENSION cepdb UPDATE;';
        END IF;
    ELSE
        IF {{as_extension}} OR NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'cepdb') THEN
            CREATE SCHEMA cepdb;
        END IF;
        CREATE TABLE cepdb.alembic_version (version_num varchar(32) PRIMARY KEY);
        COMMENT ON TABLE cepdb.alembic_version IS 'The revision of cepdb''s own tables.';
    END IF;

    -- Give way before a deadlock is detected, so that its victim is never a worker or a user's write.
    PERFORM set_config('lock_timeout', '300ms', true);
    FOR attempt IN 1..100 LOOP
        BEGIN
            IF schema_owner IS NOT NULL THEN
                -- A writer locks its table and then ours. In the other order, a busy one would never let us finish.
                FOR watched IN SELECT DISTINCT t.tgrelid FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
                               WHERE t.tgname ~ '^cepdb_watch_' AND t.tgparentid = 0 AND pg_has_role(c.relowner, 'USAGE')
                                 AND has_schema_privilege(c.relnamespace, 'USAGE')
                LOOP
                    EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', watched);
                END LOOP;
                -- New functions must run with the rights of the old ones, not those of a superuser who upgrades.
                PERFORM set_config('role', schema_owner, true);
            END IF;
            CREATE OR REPLACE FUNCTION cepdb._installed(OUT revision text, OUT release text, OUT digest text)
            LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
                SELECT version_num::text, '{{release}}', '{{digest}}' FROM cepdb.alembic_version
            $$;
            FOREACH part IN ARRAY upgrades[applied + 1:] || definitions LOOP
                EXECUTE replace(part, '@postgis@', postgis);
            END LOOP;
            DELETE FROM cepdb.alembic_version;
            INSERT INTO cepdb.alembic_version VALUES (revisions[cardinality(revisions)]);
            PERFORM set_config('role', callers_role, true);
            PERFORM cepdb._renew_watches();
            EXIT;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF attempt = 100 THEN
                RAISE 'cepdb was not upgraded, because other transactions kept using it'
                    USING HINT = 'End the long transactions in pg_stat_activity, or stop the workers, and try again.';
            END IF;
            PERFORM pg_sleep(0.3 * random());
        END;
    END LOOP;

    PERFORM set_config('lock_timeout', callers_timeout, true),
            set_config('search_path', callers_path, true);
END
$cepdb_install$;
