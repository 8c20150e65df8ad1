-- Keeping a write through a user's security_barrier view to that view's rows.
--
-- PostgreSQL drops the WHERE of such a view when it passes an UPDATE or a DELETE on to a view with an INSTEAD OF trigger,
-- as composite_events is. One tenant would then acknowledge, and be returned, every tenant's matches. Declaring
-- composite_events a barrier too would cure that, but no query could then read it in the order of an index, or by an
-- index on attrs or geom.
--
-- These functions run as the writer, who may have no access to the schema cepdb, and so they name nothing in it.

-- Lets a row through only if every barrier view on the statement's route shows it.
--
-- The route is read from the locks, since PostgreSQL holds RowExclusiveLock on each view that it writes through. A
-- statement's text would not do: a function, a rule or EXECUTE hides it. Locks last for the transaction, so the route
-- may have more views than this statement's, but never fewer.
--
-- It fires once before the statement too. It then refuses a route that it cannot guard, and leaves in
-- cepdb.barrier_view the name of the guarding view, or '' if there is no barrier. That spares most rows the reading of
-- pg_locks. But a statement can change a setting, so this one never lets a row through that the writer could not change.
CREATE OR REPLACE FUNCTION cepdb._keep_to_view() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    showing constant text := 'SELECT EXISTS (SELECT FROM %s WHERE id = $1)';
    locked oid[];
    route regclass[];
    strays text;
    views regclass[];
    view regclass;
    is_shown boolean;
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        view := nullif(current_setting('cepdb.barrier_view', true), '');
        IF view IS NOT NULL THEN
            EXECUTE format(showing, view) INTO is_shown USING OLD.id;
            IF NOT is_shown THEN
                RETURN NULL;
            END IF;
        ELSIF (CASE TG_OP WHEN 'UPDATE' THEN has_any_column_privilege(TG_RELID, TG_OP) ELSE has_table_privilege(TG_RELID, TG_OP) END) THEN
            RETURN coalesce(NEW, OLD);
        END IF;
    END IF;

    locked := ARRAY(SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock');
    WITH RECURSIVE above (oid, path, has_barrier) AS (
        SELECT TG_RELID, ARRAY[TG_RELID], false
        UNION
        SELECT c.oid, path || c.oid, has_barrier OR EXISTS (
            SELECT FROM pg_options_to_table(c.reloptions) WHERE option_name = 'security_barrier' AND option_value::boolean)
        FROM above JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid) = ('pg_class'::regclass, above.oid, 'pg_rewrite'::regclass)
        JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class c ON c.oid = r.ev_class AND c.relkind = 'v'
        WHERE c.oid = ANY (locked) AND c.oid <> ALL (path)
    ), longest AS (
        SELECT path FROM above WHERE has_barrier ORDER BY cardinality(path) DESC LIMIT 1)
    SELECT longest.path, string_agg(oid::regclass::text, ', ') FILTER (WHERE oid <> ALL (longest.path)),
           array_agg(oid ORDER BY cardinality(above.path)) FILTER (WHERE has_barrier AND CASE TG_OP
               WHEN 'UPDATE' THEN has_any_column_privilege(oid, TG_OP) ELSE has_table_privilege(oid, TG_OP) END)
    INTO route, strays, views FROM longest, above GROUP BY longest.path;

    -- Only a view whose owner may change every match guards them, since a tenant could make its own show any id.
    view := (SELECT each FROM unnest(views) each
             WHERE has_any_column_privilege((SELECT relowner FROM pg_class WHERE oid = each), TG_RELID, 'UPDATE') LIMIT 1);
    IF strays IS NOT NULL THEN
        RAISE feature_not_supported
        USING MESSAGE = format('one transaction cannot change matches through both %s and %s', route[cardinality(route)], strays),
              HINT = 'Commit between the two.';
    ELSIF route IS NOT NULL AND view IS NULL THEN
        RAISE insufficient_privilege
        USING MESSAGE = format('matches cannot be changed through %s, whose owner may not change them all', route[cardinality(route)]),
              HINT = 'Give the view to cepdb''s owner, or to a role with the level admin.';
    END IF;
    PERFORM set_config('cepdb.barrier_view', coalesce(view::text, ''), true);

    FOREACH view IN ARRAY coalesce(views, '{}') LOOP
        IF TG_LEVEL = 'ROW' THEN
            EXECUTE format(showing, view) INTO is_shown USING OLD.id;
            IF NOT is_shown THEN
                RETURN NULL;
            END IF;
        -- A column that is worked out, such as an attribute under that name, is not updatable.
        ELSIF NOT EXISTS (SELECT FROM pg_attribute
                          WHERE attrelid = view AND attname = 'id' AND pg_column_is_updatable(view, attnum, true)) THEN
            RAISE feature_not_supported
            USING MESSAGE = format('%s needs the match''s own id as its column id, for matches to be changed through it', view);
        END IF;
    END LOOP;
    RETURN coalesce(NEW, OLD);
END $$;

-- Triggers fire in order of name: `route` before `screen`, and `confine` before `edit`, which a NULL keeps from firing.
CREATE OR REPLACE TRIGGER route BEFORE UPDATE OR DELETE ON cepdb.composite_events
FOR EACH STATEMENT EXECUTE FUNCTION cepdb._keep_to_view();
CREATE OR REPLACE TRIGGER confine INSTEAD OF UPDATE OR DELETE ON cepdb.composite_events
FOR EACH ROW EXECUTE FUNCTION cepdb._keep_to_view();

-- Refuses a statement whose own expressions could show another tenant's values.
--
-- _keep_to_view comes too late for those: they have met every row by then, and `WHERE secret::int = 0` puts a value in
-- its error. Nothing but its text shows a trigger a statement's expressions. So a writer who goes through a barrier
-- view, and may not read every match, is held to a list of forms that compute nothing from a row: constants in SET, and
-- in WHERE only tests of id and of whether the match is acknowledged. A text that is not understood is refused.
CREATE OR REPLACE FUNCTION cepdb._refuse_prying() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on SET jit = off AS $$
DECLARE
    exposed constant text := current_setting('cepdb.barrier_view');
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
    callers text;
BEGIN
    IF exposed = '' OR has_table_privilege(TG_RELID, 'SELECT') THEN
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
