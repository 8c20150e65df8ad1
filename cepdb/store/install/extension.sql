
-- pg_dump leaves out an extension's data unless it is told otherwise.
DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT oid FROM pg_catalog.pg_class
                    WHERE relnamespace = 'cepdb'::regnamespace AND relkind IN ('r', 'S') AND relname <> 'alembic_version'
    LOOP
        PERFORM pg_catalog.pg_extension_config_dump(relation, '');
    END LOOP;
END $$;

-- The functions of renewed watches belong with the user's triggers, which a dump keeps, and not to the extension.
DO $$
DECLARE
    generated regprocedure;
BEGIN
    FOR generated IN SELECT f.oid FROM cepdb._watch_functions f JOIN pg_catalog.pg_depend d ON d.objid = f.oid
                     WHERE d.classid = 'pg_catalog.pg_proc'::regclass AND d.deptype = 'e'
    LOOP
        EXECUTE pg_catalog.format('ALTER EXTENSION cepdb DROP FUNCTION %s', generated);
    END LOOP;
END $$;

-- A restore creates an extension's triggers before it loads the data, so every event would be queued again. These two
-- settings mark the session of a restore. A watch and emit() set a search_path of their own, and are still queued.
CREATE OR REPLACE TRIGGER queue_events AFTER INSERT ON cepdb.events REFERENCING NEW TABLE AS stored FOR EACH STATEMENT
WHEN (pg_catalog.current_setting('search_path') <> '' OR pg_catalog.current_setting('check_function_bodies') = 'on')
EXECUTE FUNCTION cepdb._queue_events();
ALTER TABLE cepdb.events ENABLE ALWAYS TRIGGER queue_events;
