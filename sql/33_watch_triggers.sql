-- Putting triggers on a user's table, and taking them off.
--
-- Reading a row runs code that the table's owner controls: the condition, casts, the functions that they call. So the
-- generated functions belong to that role and run as it, never as cepdb's owner or as the writer. The functions here
-- run as their caller, who must own the table, unless they say otherwise.

-- A table has at most one watch for each event type, one for each lookup, and one for zones.
CREATE OR REPLACE FUNCTION cepdb._purpose(spec jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN coalesce('type ' || (spec->>'type'), 'lookup ' || (spec->>'lookup'), 'zones');

-- A watch's table. One that has lost all its triggers still knows it. If it was dropped, `source` is the table that has
-- been made in its place, or NULL. In a view, these subqueries would look so costly that each query of it was compiled.
CREATE OR REPLACE FUNCTION cepdb._find_table(watch integer, spec jsonb, OUT source regclass, OUT is_dropped boolean)
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name constant text[] := parse_ident(spec->>'name');
    purpose constant text := cepdb._purpose(spec);
BEGIN
    source := coalesce(cepdb._table_of(watch), (SELECT oid FROM pg_class WHERE oid = (spec->>'oid')::oid AND relname = name[2]));
    is_dropped := source IS NULL;
    IF is_dropped THEN
        SELECT c.oid INTO source FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE nspname = name[1] AND relname = name[2] AND relkind IN ('r', 'p')
          AND NOT EXISTS (SELECT FROM cepdb._watches w WHERE cepdb._purpose(w.spec) = purpose AND cepdb._table_of(w.id) = c.oid);
    END IF;
END $$;

CREATE OR REPLACE VIEW cepdb._watched AS
SELECT w.id, w.spec, t.source, t.is_dropped FROM cepdb._watches w, cepdb._find_table(w.id, w.spec) t;

-- The ids of a table's watches: those of one purpose, or with NULL all that make events.
CREATE OR REPLACE FUNCTION cepdb._watches_on(source regclass, purpose text) RETURNS integer[]
LANGUAGE sql STABLE AS $$
    SELECT ARRAY(SELECT id FROM cepdb._watched w WHERE w.source = $1 AND coalesce(cepdb._purpose(w.spec) = purpose, w.spec ? 'type'))
$$;

-- The tables whose rows a watch covers because they inherit from its own, other than partitions. One with a watch of
-- the same purpose is left to that.
CREATE OR REPLACE FUNCTION cepdb._heirs(source regclass, spec jsonb) RETURNS SETOF regclass
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE line (member) AS (
        SELECT source::oid
        UNION
        SELECT oid FROM line JOIN pg_inherits ON inhparent = member JOIN pg_class ON oid = inhrelid AND NOT relispartition
        WHERE oid NOT IN (SELECT w.source FROM cepdb._watched w
                          WHERE NOT w.is_dropped AND cepdb._purpose(w.spec) = cepdb._purpose(_heirs.spec)))
    SELECT member::regclass FROM line WHERE member <> source
$$;

-- Refuses what the caller cannot watch. Then waits for writers, so that every row is either seen or captured.
-- Dropping the triggers of the `replaced` watches must wait for readers too. All those locks are taken at once, since
-- holding one while waiting for another would freeze the table.
CREATE OR REPLACE FUNCTION cepdb._claim_table(source regclass, replaced integer[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    relation pg_class;
BEGIN
    SELECT * INTO relation FROM pg_class WHERE oid = source;
    IF NOT FOUND OR relation.relkind NOT IN ('r', 'p') OR relation.relpersistence = 't' THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a permanent table', coalesce(source::text, 'NULL'));
    ELSIF relation.relnamespace = 'cepdb'::regnamespace THEN
        RAISE wrong_object_type USING MESSAGE = 'cepdb''s own tables cannot be watched';
    ELSIF NOT pg_has_role(relation.relowner, 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('only the owner of %s may watch or unwatch it', source);
    END IF;
    PERFORM cepdb._lock_grants();
    PERFORM cepdb._lock_gently(ARRAY[source], ARRAY(
        SELECT target FROM cepdb._watch_triggers
        WHERE watch = ANY (replaced) AND tgparentid = 0 AND pg_has_role(cepdb._owner(target), 'USAGE')
        UNION SELECT source WHERE cepdb._hides_rows(source)));
END $$;

-- The column meant by `given`: the one of exactly that name, else the only one that differs in case.
CREATE OR REPLACE FUNCTION cepdb._column(source regclass, given text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    names constant text[] := ARRAY(SELECT c->>'name' FROM jsonb_array_elements(cepdb._layout(source)) c);
    alike constant text[] := ARRAY(SELECT name FROM unnest(names) name WHERE lower(name) = lower(given));
BEGIN
    IF given = ANY (names) THEN
        RETURN given;
    ELSIF cardinality(alike) = 1 THEN
        RETURN alike[1];
    END IF;
    RAISE undefined_column USING MESSAGE = format('%s has no column "%s"', source, given),
        HINT = format('Its columns are %s.', array_to_string(names, ', '));
END $$;

-- The same, for a column that must hold `meaning`: its type is text or matches `types`.
CREATE OR REPLACE FUNCTION cepdb._column(source regclass, given text, meaning text, types text) RETURNS text
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    name constant text := cepdb._column(source, given);
    type constant text := cepdb._fields('{}', source, 'r')->name->>'type';
BEGIN
    IF type !~ types AND type !~ '^(text|character|character varying)$' THEN
        RAISE datatype_mismatch USING MESSAGE = format('column "%s" of %s is %s, not %s', name, source, type, meaning);
    END IF;
    RETURN name;
END $$;

-- The columns meant by a JSON list of names.
CREATE OR REPLACE FUNCTION cepdb._columns(source regclass, given jsonb) RETURNS text[]
LANGUAGE sql STABLE STRICT AS $$
    SELECT ARRAY(SELECT cepdb._column(source, coalesce(name, '')) FROM jsonb_array_elements_text(given) name)
$$;

CREATE OR REPLACE FUNCTION cepdb._number_types() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN '^(smallint|integer|bigint|numeric|real|double precision)$';

-- The given geometry column, else the table's only one, else NULL.
CREATE OR REPLACE FUNCTION cepdb._geometry_column(source regclass, given text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spatial constant text[] := ARRAY(
        SELECT c->>'name' FROM jsonb_array_elements(cepdb._layout(source)) c WHERE cepdb._is_spatial(c->>'type'));
BEGIN
    IF given IS NULL AND cardinality(spatial) > 1 THEN
        RAISE ambiguous_column
            USING MESSAGE = format('%s has several geometry columns: %s', source, array_to_string(spatial, ', ')),
                  HINT = 'Name one in geom_column.';
    END IF;
    RETURN cepdb._column(source, coalesce(given, spatial[1]), 'a geometry', '\.(geometry|geography)$');
END $$;

CREATE OR REPLACE FUNCTION cepdb._primary_key(source regclass) RETURNS text[]
LANGUAGE sql STABLE AS $$
    SELECT array_agg(a.attname::text ORDER BY array_position(c.conkey, a.attnum))
    FROM pg_constraint c JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = ANY (c.conkey)
    WHERE c.conrelid = source AND c.contype = 'p'
$$;

-- Under a deferrable key two rows may have the same for a while, and their changes could not be told apart.
CREATE OR REPLACE FUNCTION cepdb._has_immediate_key(source regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_catalog.pg_constraint WHERE conrelid = source AND contype = 'p' AND NOT condeferrable);

-- Lets a role create objects in the schema, or stops it. No other transaction ever sees the right.
CREATE OR REPLACE FUNCTION cepdb._lend_schema(borrower regrole, lend boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF borrower::oid <> (SELECT nspowner FROM pg_namespace WHERE nspname = 'cepdb') THEN
        EXECUTE format(CASE WHEN lend THEN 'GRANT CREATE ON SCHEMA cepdb TO %s'
                            ELSE 'REVOKE CREATE ON SCHEMA cepdb FROM %s' END, borrower);
    END IF;
END $$;

-- Creates a function that runs as the table's owner. Its time zone and its digits are not the writer's.
CREATE OR REPLACE FUNCTION cepdb._create_as_owner(source regclass, spec jsonb, signature text, result text, body text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    roles constant regrole[] := ARRAY[quote_ident(current_user)::regrole, cepdb._owner(source)];
BEGIN
    PERFORM cepdb._lend_schema(role, true) FROM unnest(roles) role;
    EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS %s LANGUAGE plpgsql SECURITY DEFINER '
                   'SET search_path = pg_catalog, pg_temp SET TimeZone = %L '
                   'SET extra_float_digits = 1 SET jit = off AS %L',
                   signature, result, spec->>'timezone', body);
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', signature);
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', signature, cepdb._owner(source));
    PERFORM cepdb._lend_schema(role, false) FROM unnest(roles) role;
END $$;

-- Creates cepdb._watch_N_NAME(), by which cepdb's owner has the table's owner make one call, and no other.
CREATE OR REPLACE FUNCTION cepdb._create_errand(source regclass, spec jsonb, name text, result text, call text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    signature constant text := format('cepdb._watch_%s_%s()', spec->'id', name);
BEGIN
    PERFORM cepdb._create_as_owner(source, spec, signature, result, format('BEGIN RETURN %s; END', call));
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', signature, cepdb._owner('cepdb._watches'));
END $$;

-- Drops a watch's functions, and with them its triggers. The schema's owner may, whoever owns them.
CREATE OR REPLACE FUNCTION cepdb._drop_triggers(watch integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    generated regprocedure;
BEGIN
    FOR generated IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'cepdb'::regnamespace AND proname ~ ('^_watch_' || watch || '_')
    LOOP
        EXECUTE format('DROP FUNCTION %s CASCADE', generated);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION cepdb._forget_misses(watch integer) RETURNS void
LANGUAGE sql AS $$
    UPDATE cepdb._bad_row_counts SET watch = NULL, error = NULL WHERE watch = $1
$$;

CREATE OR REPLACE FUNCTION cepdb._remove_watch(watch integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lookup text;
BEGIN
    PERFORM cepdb._drop_triggers(watch), cepdb._put_zones(watch, '{}', true);
    DELETE FROM cepdb._watches WHERE id = watch RETURNING spec->>'lookup' INTO lookup;
    DELETE FROM cepdb._lookups WHERE name = lookup;
    PERFORM cepdb._empty_lookup(lookup) WHERE lookup IS NOT NULL;
    PERFORM cepdb._forget_misses(watch);
    PERFORM cepdb._grant_capture();
END $$;

-- Ends the watches whose tables are gone. Each is remembered for a month, so that a table which is made in its place is
-- noticed. A lookup keeps its rows until it is unwatched.
CREATE OR REPLACE FUNCTION cepdb._end_orphaned_watches() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    watch record;
BEGIN
    FOR watch IN SELECT id, spec FROM cepdb._watched WHERE source IS NULL LOOP
        IF NOT watch.spec ? 'ended' THEN
            PERFORM cepdb._drop_triggers(watch.id), cepdb._put_zones(watch.id, '{}', true);
            UPDATE cepdb._watches SET spec = spec || jsonb_build_object('ended', now()) WHERE id = watch.id;
        ELSIF NOT watch.spec ? 'lookup' AND (watch.spec->>'ended')::timestamptz < now() - interval '1 month' THEN
            PERFORM cepdb._remove_watch(watch.id);
        END IF;
    END LOOP;
END $$;

-- Stores a watch, in place of the table's one of the same purpose if there is one, and returns its whole spec.
CREATE OR REPLACE FUNCTION cepdb._store_watch(source regclass, spec jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    earlier record;
    unusable text;
BEGIN
    SELECT string_agg(needed::text, ' and ') INTO unusable
    FROM (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = source
          UNION SELECT cepdb._postgis()::regnamespace WHERE coalesce(spec->>'geom_column', spec->>'lon_column') <> ''
              OR spec ? 'lookup' AND EXISTS (SELECT FROM jsonb_array_elements(cepdb._layout(source)) c
                                             WHERE cepdb._is_spatial(c->>'type'))
    ) schemas (needed)
    WHERE NOT has_schema_privilege(cepdb._owner(source), needed, 'USAGE');
    IF unusable IS NOT NULL THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('%s, who owns %s, needs USAGE on schema %s', cepdb._owner(source), source, unusable);
    END IF;

    PERFORM cepdb._end_orphaned_watches();
    SELECT w.id, w.spec, w.is_dropped INTO earlier FROM cepdb._watched w
    WHERE w.source = source AND cepdb._purpose(w.spec) = cepdb._purpose(spec);
    spec := jsonb_strip_nulls(spec || jsonb_build_object(
        'id', coalesce(earlier.id, nextval('cepdb._watch_ids')),
        'seed', coalesce(earlier.spec->'seed', to_jsonb(hashtext(concat(source::oid, ' ', spec->>'type')))),
        'oid', source::oid, 'layout', cepdb._layout(source), 'digest', cepdb._layout_digest(source)::text,
        'has_earlier_rows', CASE WHEN NOT earlier.is_dropped THEN earlier.spec->'has_earlier_rows' WHEN EXISTS (
            SELECT FROM (SELECT source UNION SELECT relid FROM pg_partition_tree(source) UNION SELECT cepdb._heirs(source, spec)) t (member)
            WHERE spec ? 'type' AND pg_relation_size(member) > 0) THEN 'true' END,
        'name', source::text, 'timezone', cepdb._setting('timezone')));
    INSERT INTO cepdb._watches VALUES ((spec->>'id')::integer, spec)
    ON CONFLICT ON CONSTRAINT _watches_pkey DO UPDATE SET spec = excluded.spec;
    RETURN spec;
END $$;

-- Whether every write to a table names that table, so that a statement trigger sees it.
CREATE OR REPLACE FUNCTION cepdb._stands_alone(source regclass) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_partition_root(source) IS NOT NULL OR EXISTS (SELECT FROM pg_inherits WHERE source IN (inhrelid, inhparent)) THEN
        RETURN false;
    ELSIF to_regclass('timescaledb_information.hypertables') IS NOT NULL THEN  -- One with no rows has no chunks yet.
        RETURN NOT EXISTS (SELECT FROM timescaledb_information.hypertables
                           WHERE format('%I.%I', hypertable_schema, hypertable_name) = source::text);
    END IF;
    RETURN true;
END $$;

-- `definition` follows the table's name in CREATE TRIGGER, and `fires` is a word of ALTER TABLE ENABLE.
CREATE OR REPLACE FUNCTION cepdb._create_trigger(target regclass, name text, op text, definition text, fires text)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s %s', name, op, target, definition);
    BEGIN
        EXECUTE format('ALTER TABLE %s ENABLE %s TRIGGER %I', target, fires, name);
    EXCEPTION WHEN feature_not_supported THEN  -- TimescaleDB. Only replicated rows are then missed, which `watches` shows.
        NULL;
    END;
END $$;

CREATE OR REPLACE FUNCTION cepdb._create_triggers_for(source regclass, spec jsonb, op text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    name constant text := format('_watch_%s_%s', spec->'id', op);
    level constant text := CASE op WHEN 'truncate' THEN 'STATEMENT' ELSE 'ROW' END;
    each constant text := format('FOR EACH %s %%s EXECUTE FUNCTION cepdb.%s(%%s)', level, name);
    is_partition constant text := format('pg_partition_root(%L) IS NOT NULL', source);
    -- Triggers fire in order of name. A correction must be queued before those that the table's own triggers go on to make.
    trigger_name constant text := CASE WHEN spec ? 'correcting' THEN '!cepdb' ELSE 'cepdb' END || name;
BEGIN
    PERFORM cepdb._create_as_owner(source, spec, format('cepdb.%s()', name), 'trigger',
                                   cepdb._trigger_body(spec, source, op, level));
    -- A statement trigger is far faster. But it would report an update after those that the table's own triggers make.
    IF cepdb._stands_alone(source) AND (op = 'insert' OR op = 'update' AND spec ? 'type' AND NOT spec ? 'correcting' AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = source AND NOT tgisinternal AND tgname !~ '^!?cepdb_watch_'
                                 AND tgtype & 18 = 16))  -- AFTER UPDATE
    THEN
        PERFORM cepdb._create_as_owner(source, spec, format('cepdb.%s_statement()', name), 'trigger',
                                       cepdb._trigger_body(spec, source, op, 'STATEMENT'));
        PERFORM cepdb._create_trigger(source, format('cepdb%s_statement', name), op, format(
            'REFERENCING NEW TABLE AS new_rows %s FOR EACH STATEMENT EXECUTE FUNCTION cepdb.%s_statement()',
            CASE op WHEN 'update' THEN 'OLD TABLE AS old_rows' END, name), '');
        -- The rows that it cannot see. The first WHEN holds even after ENABLE TRIGGER ALL, which would capture twice.
        PERFORM cepdb._create_trigger(source, format('cepdb%s_replica', name), op, format(each, format(
            'WHEN (current_setting(''session_replication_role'') = ''replica'' AND NOT %s)', is_partition), ''), 'REPLICA');
        PERFORM cepdb._create_trigger(source, format('cepdb%s_attached', name), op,
                                      format(each, format('WHEN (%s)', is_partition), ''), 'ALWAYS');
    ELSE
        PERFORM cepdb._create_trigger(source, trigger_name, op, format(each, '', ''), 'ALWAYS');
        -- TimescaleDB gives its chunks the trigger itself.
        PERFORM cepdb._create_trigger(heir, trigger_name, op, format(each, '', 'inherited'), 'ALWAYS')
        FROM cepdb._heirs(source, spec) heir
        WHERE level = 'ROW' AND pg_has_role(cepdb._owner(heir), 'USAGE')
          AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = heir AND tgname = trigger_name);
    END IF;
END $$;

-- Whether an index keeps two transactions from writing rows with the same values in some columns.
CREATE OR REPLACE FUNCTION cepdb._is_unique(source regclass, names jsonb) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT (pg_partition_root(source) IS NOT NULL OR cepdb._stands_alone(source)) AND EXISTS (
        SELECT FROM pg_index WHERE indrelid = source AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
           AND indkey::smallint[] <@ ARRAY(SELECT attnum FROM pg_attribute WHERE attrelid = source AND names ? attname))
$$;

-- Gives the table's owner a way to change this watch's zones, lookup or events, and no other's. A row's change is made
-- inside a block only if it could conflict with another transaction's, since each block uses up a subtransaction id.
CREATE OR REPLACE FUNCTION cepdb._create_door(source regclass, spec jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_lookup constant boolean := spec ? 'lookup';
    subject constant text := CASE WHEN is_lookup THEN 'lookup_rows' ELSE 'zones' END;
    arguments constant text := CASE WHEN is_lookup THEN format('%L, %L, $1, $2', spec->>'lookup', spec->'key_columns'->>0)
                                    ELSE format('%L, $1, $2', spec->>'id') END;
    door constant text := format('cepdb._watch_%s_put', (spec->'id')::integer);
    signature text := CASE WHEN is_lookup THEN '(text, cepdb._lookup_row[])' ELSE '(cepdb._zone_change[], boolean)' END || ' RETURNS void';
    body text := format($body$
BEGIN%5$s
    IF cepdb._claim_%1$s(%2$s, %3$L) THEN
        PERFORM cepdb._put_%1$s(%2$s);
        RETURN;
    END IF;
    BEGIN
        PERFORM cepdb._put_%1$s(%2$s);
    EXCEPTION WHEN OTHERS THEN
        PERFORM cepdb._count_bad_rows(1, %4$L, SQLERRM);
    END;
END$body$, subject, arguments, cepdb._is_unique(source, spec->'key_columns'), spec->>'id', CASE WHEN is_lookup THEN format($body$
    SELECT * INTO $1, $2 FROM cepdb._copied_change($1, $2, cepdb._watch_%s_columns());
    IF $1 IS NULL THEN RETURN; END IF;$body$, (spec->'id')::integer) END);
BEGIN
    IF spec ? 'type' THEN
        signature := '(cepdb._captured) RETURNS boolean';
        body := format('BEGIN RETURN cepdb._queue_row_change($1, %L); END', spec - 'layout');
    END IF;
    EXECUTE format($sql$
        CREATE FUNCTION %1$s%3$s LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %4$L;
        REVOKE ALL ON FUNCTION %1$s FROM PUBLIC;
        GRANT EXECUTE ON FUNCTION %1$s TO %2$s
    $sql$, door, cepdb._owner(source), signature, body);
END $$;

-- Replaces a watch's triggers, and notes their names and its stamps, so that a change to them is noticed.
CREATE OR REPLACE FUNCTION cepdb._create_triggers(source regclass, spec jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    watch constant integer := spec->'id';
BEGIN
    PERFORM cepdb._drop_triggers(watch);
    PERFORM cepdb._create_door(source, spec) WHERE NOT spec ? 'type' OR spec ? 'corrections';
    IF spec ? 'lookup' THEN
        PERFORM cepdb._choose_columns(spec);
        PERFORM cepdb._create_errand(source, spec, name, 'bigint', format('cepdb._fill_lookup(%L, %L)', spec, op))
        FROM (VALUES ('fill', 'insert'), ('widen', 'widen')) errands (name, op);
    END IF;
    PERFORM cepdb._create_errand(source, spec, 'loaded', 'regclass STABLE', format('cepdb._loaded_partition(%s)', watch))
    FROM pg_class WHERE oid = source AND relkind = 'p';
    PERFORM cepdb._create_errand(source, spec, 'ages', 'jsonb STABLE', format('cepdb._row_ages(%s)', watch))
    FROM pg_class WHERE oid = source AND relkind = 'p' AND NOT spec ? 'type';
    PERFORM cepdb._create_triggers_for(source, spec, op)
    FROM jsonb_array_elements_text(coalesce(spec->'on_change', '["insert", "update", "delete", "truncate"]')) op;
    PERFORM cepdb._create_triggers_for(source, spec || '{"correcting": true}', op)
    FROM unnest('{update,delete}'::text[]) op WHERE spec ? 'corrections';
    UPDATE cepdb._watches SET spec = _create_triggers.spec || jsonb_build_object('triggers', ARRAY(
        SELECT tgname FROM pg_trigger WHERE tgrelid = source AND tgname ~ ('^!?cepdb_watch_' || watch || '_') ORDER BY 1)),
        stamps = cepdb._stamps(watch, source)
    WHERE id = watch;
    PERFORM cepdb._grant_capture();
    PERFORM cepdb._forget_misses(watch) WHERE NOT spec ? 'triggers';  -- An upgrade brings no missed row back.
END $$;

-- Creates cepdb._watch_rows(), which gives the result of a query over the whole table, run as the table's owner.
-- The caller drops it after use. It is STABLE so that it shares the snapshot of the statement that calls it.
CREATE OR REPLACE FUNCTION cepdb._create_reader(source regclass, spec jsonb, row_type text, query text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cepdb._create_as_owner(source, spec, 'cepdb._watch_rows()',
                                   format('SETOF %s STABLE SET row_security = off', row_type),
                                   format('BEGIN RETURN QUERY EXECUTE %L; END', query));
END $$;

-- The rows that a watch covers, each read from r by `list`: its table's, those of partitions, and those of its heirs.
CREATE OR REPLACE FUNCTION cepdb._covered_rows(source regclass, spec jsonb, list text) RETURNS text
LANGUAGE sql STABLE
RETURN format('(SELECT %s FROM %s r%s)', list, source, CASE WHEN pg_partition_root(source) IS NULL THEN format(
    ' WHERE r.tableoid = ANY (%L)', source::oid || ARRAY(SELECT cepdb._heirs(source, spec)::oid)) END);
