-- Keeping a write through a user's security_barrier view to that view's rows.
--
-- PostgreSQL drops the WHERE of such a view when it passes an UPDATE or a DELETE on to a view with an INSTEAD OF trigger,
-- as composite_events is. One tenant would then acknowledge, and be returned, every tenant's matches. Declaring
-- composite_events a barrier too would cure that, but no query could then read it in the order of an index.
--
-- So each row must be one that the writer can see in a view that the statement may have gone through. This runs as the
-- writer, who may have no access to the schema cepdb, and so it names nothing in it.
CREATE OR REPLACE FUNCTION cepdb._keep_to_view() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    needs_no_view constant boolean := CASE TG_OP WHEN 'UPDATE' THEN has_any_column_privilege(TG_RELID, TG_OP)
                                                 ELSE has_table_privilege(TG_RELID, TG_OP) END;
    targets constant text[] := ARRAY(
        SELECT lower(btrim(target[1], '"')) FROM regexp_matches(
            left(current_query(), 2000),  -- This runs for each row, and a list of ids can be very long.
            '\m(?:update|delete\s+from|merge\s+into)\s+(?:only\s+)?(?:[^\s.]+\.)?("[^"]+"|[^\s;]+)', 'gi') target);
    views regclass[];
    view regclass;
    is_shown boolean;
BEGIN
    IF needs_no_view AND TG_TABLE_NAME = ANY (targets) THEN
        RETURN coalesce(NEW, OLD);
    END IF;
    -- The views that the writer may write to, or only those of them that the statement names. One whose owner may not
    -- change every match does not count, since a tenant could make it show any id.
    WITH RECURSIVE above (oid, has_barrier) AS (
        SELECT TG_RELID, false
        UNION
        SELECT c.oid, has_barrier OR EXISTS (SELECT FROM pg_options_to_table(c.reloptions)
                                             WHERE option_name = 'security_barrier' AND option_value::boolean)
        FROM above JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, above.oid, 'pg_rewrite'::regclass)
        JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class AND c.oid <> above.oid AND c.relkind = 'v'
    ), writable AS (
        SELECT oid, has_barrier, lower(relname) = ANY (targets) AS is_named FROM above JOIN pg_class USING (oid)
        WHERE oid <> TG_RELID AND has_any_column_privilege(relowner, TG_RELID, 'UPDATE')
          AND CASE TG_OP WHEN 'UPDATE' THEN has_any_column_privilege(oid, TG_OP) ELSE has_table_privilege(oid, TG_OP) END)
    SELECT array_agg(oid::regclass) INTO views FROM writable
    WHERE is_named OR NOT (needs_no_view OR EXISTS (SELECT FROM writable WHERE is_named AND has_barrier))
    HAVING bool_or(has_barrier);

    FOREACH view IN ARRAY coalesce(views, '{}') LOOP
        IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = view AND attname = 'id') THEN
            RAISE feature_not_supported USING MESSAGE = format('%s needs the column id for matches to be changed through it', view);
        END IF;
        EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE id = $1)', view) INTO is_shown USING OLD.id;
        EXIT WHEN is_shown;
    END LOOP;
    RETURN CASE WHEN is_shown IS NOT FALSE THEN coalesce(NEW, OLD) END;
END $$;

-- Triggers fire in order of name, and `edit` does not if this one returns NULL.
CREATE OR REPLACE TRIGGER confine INSTEAD OF UPDATE OR DELETE ON cepdb.composite_events
FOR EACH ROW EXECUTE FUNCTION cepdb._keep_to_view();

-- Refuses a statement whose own expressions could show another tenant's values.
--
-- _keep_to_view comes too late for those: they have met every row by then, and `WHERE secret::int = 0` puts a value in
-- its error. So a writer who may use a barrier view, and may not read every match, is held to statements that compute
-- nothing from a row: constants in SET, and in WHERE only tests of id and of whether the match is acknowledged.
CREATE OR REPLACE FUNCTION cepdb._refuse_prying() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off AS $$
DECLARE
    name constant text := '(?:\w+|"[^"]+")';
    -- With a backslash, where a string ends would depend on the writer's settings.
    value constant text := '(?:now\(\)|current_timestamp|null|\$?\d+|''(?:[^''\\]|'''')*'')(?:::\w+(?: with time zone)?(?:\[\])?)?';
    setting constant text := format('%s\s*=\s*%s', name, value);
    test constant text := format('(?:%1$s\.)*(?:"?id"?\s*(?:=\s*%2$s|(?:=\s*any|in)\s*\(\s*%2$s(?:\s*,\s*%2$s)*\s*\))'
                                 '|"?acknowledged_at"?\s+is\s+(?:not\s+)?null)', name, value);
    harmless constant text := format(
        '^\s*(?:update|delete\s+from)\s+(?:%1$s\.)?%1$s(?:\s+set\s+%2$s(?:\s*,\s*%2$s)*)?'
        '(?:\s+where\s+\(?%3$s(?:\s+and\s+%3$s)*\)?)?(?:\s+returning\s[^;]+)?[\s;]*$', name, setting, test);
    target text;
    exposed regclass;
    callers text;
BEGIN
    IF has_table_privilege(TG_RELID, 'SELECT') THEN
        RETURN NULL;
    END IF;
    WITH RECURSIVE above (oid, has_barrier) AS (
        SELECT TG_RELID, false
        UNION
        SELECT c.oid, has_barrier OR EXISTS (SELECT FROM pg_options_to_table(c.reloptions)
                                             WHERE option_name = 'security_barrier' AND option_value::boolean)
        FROM above JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, above.oid, 'pg_rewrite'::regclass)
        JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class AND c.oid <> above.oid AND c.relkind = 'v')
    SELECT oid INTO exposed FROM above JOIN pg_class USING (oid)
    WHERE has_barrier AND has_any_column_privilege(relowner, TG_RELID, 'UPDATE')
      AND CASE TG_OP WHEN 'UPDATE' THEN has_any_column_privilege(oid, TG_OP) ELSE has_table_privilege(oid, TG_OP) END;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;

    -- Inside a function, current_query() is not this statement. A writer's own view or rule could hide any expression.
    GET DIAGNOSTICS callers = PG_CONTEXT;
    target := btrim(substring(current_query() FROM format('(?i)^\s*(?:update|delete\s+from)\s+(?:%1$s\.)?(%1$s)', name)), '"');
    IF callers ~ '\n' OR current_query() !~* harmless OR (
        SELECT bool_and(has_any_column_privilege(relowner, TG_RELID, 'UPDATE')) FROM pg_class
        WHERE lower(relname) = lower(target) AND NOT pg_is_other_temp_schema(relnamespace)) IS NOT TRUE
    THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('this statement could show matches that %s hides', exposed),
              HINT = 'Send it on its own, with only constants in SET and only id in WHERE. Or grant the write on a plain '
                     'view of only id and acknowledged_at, in place of this one.';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER screen BEFORE UPDATE OR DELETE ON cepdb.composite_events
FOR EACH STATEMENT EXECUTE FUNCTION cepdb._refuse_prying();
