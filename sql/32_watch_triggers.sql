-- Putting triggers on a user's table, and taking them off.
--
-- Reading a row runs code that the table's owner controls: the condition, casts, the functions that they call. So the
-- generated functions belong to that role and run as it, never as cepdb's owner or as the writer. The functions here
-- run as their caller, who must own the table, unless they say otherwise.

-- Each watch with its table. The triggers say which that is, since they follow it through a rename or a restore.
CREATE OR REPLACE VIEW cepdb._watched AS
SELECT w.id, w.spec, (
    SELECT t.tgrelid::regclass
    FROM pg_catalog.pg_trigger t JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
    WHERE t.tgparentid = 0 AND p.pronamespace = 'cepdb'::regnamespace AND p.proname ~ ('^_watch_' || w.id || '_')
    ORDER BY t.oid LIMIT 1
) AS source
FROM cepdb._watches w;

CREATE OR REPLACE FUNCTION cepdb._owner(source regclass) RETURNS regrole
LANGUAGE sql STABLE
RETURN (SELECT relowner::regrole FROM pg_catalog.pg_class WHERE oid = source);

-- Refuses what the caller cannot watch. Then waits for writers, so that every row is either seen or captured.
CREATE OR REPLACE FUNCTION cepdb._claim_table(source regclass) RETURNS void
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
    EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', source);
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

-- Lets a role create objects in the schema, or stops it. No other transaction ever sees the right.
CREATE OR REPLACE FUNCTION cepdb._lend_schema(borrower regrole, lend boolean) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF borrower::oid <> (SELECT nspowner FROM pg_namespace WHERE nspname = 'cepdb') THEN
        EXECUTE format(CASE WHEN lend THEN 'GRANT CREATE ON SCHEMA cepdb TO %s'
                            ELSE 'REVOKE CREATE ON SCHEMA cepdb FROM %s' END, borrower);
    END IF;
END $$;

-- Creates a function that runs as the table's owner. Times without a zone are read in the watch's, not the writer's.
CREATE OR REPLACE FUNCTION cepdb._create_as_owner(source regclass, spec jsonb, signature text, result text, body text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    roles constant regrole[] := ARRAY[quote_ident(current_user)::regrole, cepdb._owner(source)];
BEGIN
    PERFORM cepdb._lend_schema(role, true) FROM unnest(roles) role;
    EXECUTE format('CREATE OR REPLACE FUNCTION %s RETURNS %s LANGUAGE plpgsql SECURITY DEFINER '
                   'SET search_path = pg_catalog, pg_temp SET TimeZone = %L SET jit = off AS %L',
                   signature, result, spec->>'timezone', body);
    EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', signature);
    EXECUTE format('ALTER FUNCTION %s OWNER TO %s', signature, cepdb._owner(source));
    PERFORM cepdb._lend_schema(role, false) FROM unnest(roles) role;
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

CREATE OR REPLACE FUNCTION cepdb._remove_watch(watch integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cepdb._drop_triggers(watch), cepdb._put_zones(watch, '{}', true);
    DELETE FROM cepdb._watches WHERE id = watch;
    PERFORM cepdb._grant_capture();
END $$;

-- Stores a watch, in place of the table's one of the same type if there is one, and returns its whole spec.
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
    ) schemas (needed)
    WHERE NOT has_schema_privilege(cepdb._owner(source), needed, 'USAGE');
    IF unusable IS NOT NULL THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('%s, who owns %s, needs USAGE on schema %s', cepdb._owner(source), source, unusable);
    END IF;

    PERFORM cepdb._remove_watch(w.id) FROM cepdb._watched w WHERE w.source IS NULL;  -- their tables were dropped
    SELECT w.id, w.spec INTO earlier FROM cepdb._watched w
    WHERE w.source = source AND w.spec->>'type' IS NOT DISTINCT FROM spec->>'type';
    spec := jsonb_strip_nulls(spec || jsonb_build_object(
        'id', coalesce(earlier.id, nextval('cepdb._watch_ids')),
        'seed', coalesce(earlier.spec->'seed', to_jsonb(hashtext(concat(source::oid, ' ', spec->>'type')))),
        'oid', source::oid, 'layout', cepdb._layout(source), 'digest', cepdb._layout_digest(source)::text,
        'name', source::text, 'timezone', cepdb._setting('timezone')));
    INSERT INTO cepdb._watches VALUES ((spec->>'id')::integer, spec)
    ON CONFLICT ON CONSTRAINT _watches_pkey DO UPDATE SET spec = excluded.spec;
    PERFORM cepdb._drop_triggers(earlier.id) WHERE earlier.id IS NOT NULL;
    RETURN spec;
END $$;

CREATE OR REPLACE FUNCTION cepdb._create_trigger(source regclass, spec jsonb, op text, level text, fires text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name constant text := format('_watch_%s_%s', spec->'id', CASE fires WHEN 'REPLICA' THEN 'replica' ELSE op END);
BEGIN
    PERFORM cepdb._create_as_owner(source, spec, format('cepdb.%s()', name), 'trigger',
                                   cepdb._trigger_body(spec, source, op, level));
    -- The WHEN holds even after ENABLE TRIGGER ALL, which would otherwise capture each row twice.
    EXECUTE format('CREATE TRIGGER cepdb%1$s AFTER %2$s ON %3$s %4$s FOR EACH %5$s %6$s EXECUTE FUNCTION cepdb.%1$s()',
        name, op, source, CASE WHEN (op, level) = ('insert', 'STATEMENT') THEN 'REFERENCING NEW TABLE AS new_rows' END,
        level, CASE fires WHEN 'REPLICA' THEN 'WHEN (current_setting(''session_replication_role'') = ''replica'')' END);
    EXECUTE format('ALTER TABLE %s ENABLE %s TRIGGER cepdb%s', source, fires, name);
END $$;

CREATE OR REPLACE FUNCTION cepdb._create_triggers(source regclass, spec jsonb, ops text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    op text;
BEGIN
    FOREACH op IN ARRAY ops LOOP
        -- A statement trigger is far faster, but misses rows that reach a partition another way, and replicated ones.
        IF op = 'insert' AND pg_partition_root(source) IS NULL THEN
            PERFORM cepdb._create_trigger(source, spec, op, 'STATEMENT', '');
            PERFORM cepdb._create_trigger(source, spec, op, 'ROW', 'REPLICA');
        ELSE
            PERFORM cepdb._create_trigger(source, spec, op, CASE op WHEN 'truncate' THEN 'STATEMENT' ELSE 'ROW' END,
                                          'ALWAYS');
        END IF;
    END LOOP;
    PERFORM cepdb._grant_capture();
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

-- The rows that the triggers cover: those of partitions, but not those of tables that inherit.
CREATE OR REPLACE FUNCTION cepdb._own_rows(source regclass) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN pg_partition_root(source) IS NULL THEN 'ONLY ' ELSE '' END || source::text;
