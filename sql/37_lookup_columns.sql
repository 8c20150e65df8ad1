-- Copying only those columns of a lookup that rules read.
--
-- A rule's first event may be stored before any worker has compiled it, and must meet the row of that moment. So
-- define_rule finds the columns in the rule's text itself, and has the table read again if one of them is new.
--
-- The table's writers must wait for that. Until define_rule's transaction commits, their triggers store no new column,
-- so the rule would meet their rows without it. Copying first and locking only to catch up does not help: the copy
-- holds the stored rows that their triggers retire, so they would wait all the same, and then deadlock with the lock.

-- The columns that a rule's text reads, in lower case: {"vehicles": ["max_kmh"]} for LOOKUP('vehicles', p.id).Max_Kmh.
-- It cuts the text as cepdb/cdl/scanner.py does. The worker warns of a column that it has overlooked.
CREATE OR REPLACE FUNCTION cepdb._lookup_reads(source text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET standard_conforming_strings = on AS $$
DECLARE
    quoted constant text := '''(?:[^'']|'''')*''|"(?:[^"]|"")*"'
        '|[\u2018-\u201A][^\u2018\u2019]*[\u2018\u2019]|[\u201C-\u201E][^\u201C\u201D]*[\u201C\u201D]';
    word constant text := '[^\s!-/:-@[-^`{-~\u00A0\u00AC\u2000-\u200B\u2018-\u202F\u2227\u2228\u2260-\u2265\u3000\uFEFF\uFF08-\uFF0C]+';
    token text;
    spelled text;
    before text;
    brackets text[] := '{}';  -- For each open one, the lookup that it names, '' until it does, or NULL if it is no LOOKUP's.
    lookup text;              -- That of the bracket which has just closed.
    reads jsonb := '{}';
BEGIN
    IF source !~* 'lookup' THEN
        RETURN reads;
    END IF;
    FOR token IN SELECT piece[1] FROM regexp_matches(source, concat_ws('|', '--[^\r\n]*', quoted, word, '[!-~\uFF08\uFF09]'), 'g') piece
                 WHERE piece[1] !~ '^--'
    LOOP
        spelled := CASE WHEN token ~ '^[''"].' THEN replace(left(substr(token, 2), -1), repeat(left(token, 1), 2), left(token, 1))
                        WHEN token ~ '^[\u2018-\u201E].' THEN left(substr(token, 2), -1) END;
        IF lookup IS NOT NULL AND before = '.' THEN
            reads := reads || jsonb_build_object(lookup, coalesce(reads->lookup, '[]') || to_jsonb(lower(coalesce(spelled, token))));
        END IF;
        lookup := CASE WHEN token = '.' THEN lookup END;
        IF token ~ '^[(\uFF08]$' THEN
            brackets := CASE WHEN before ~* '(^|-)lookup$' THEN '' END || brackets;
        ELSIF token ~ '^[)\uFF09]$' THEN
            lookup := brackets[1];
            brackets := brackets[2:];
        ELSIF spelled IS NOT NULL AND array_position(brackets, '') IS NOT NULL THEN
            brackets[array_position(brackets, '')] := spelled;
        END IF;
        before := token;
    END LOOP;
    RETURN reads;
END $$;
UPDATE cepdb._rule_versions SET lookup_columns = cepdb._lookup_reads(source) WHERE lookup_columns IS NULL;

-- A replaced version still reads its columns, for late events. A dropped one does until the worker has caught up.
CREATE OR REPLACE VIEW cepdb._read_columns AS
SELECT v.id AS version_id, read.lookup, each.name, v.dropped IS NULL AND v.status <> 'failed' AS is_needed,
       v.dropped IS NULL AND v.status <> 'failed' AND NOT EXISTS (
           SELECT FROM cepdb._rule_versions later
           WHERE later.canonical_name = v.canonical_name AND later.version > v.version AND later.status = 'active') AS is_current
FROM cepdb._rule_versions v, jsonb_each(v.lookup_columns) read (lookup, names), jsonb_array_elements_text(read.names) each (name);

-- The columns that a lookup should store: its key, and those that it was given or else those that rules read.
CREATE OR REPLACE FUNCTION cepdb._wanted_columns(spec jsonb) RETURNS text[]
LANGUAGE sql STABLE SET jit = off AS $$
    SELECT ARRAY(SELECT lower(name) FROM jsonb_array_elements_text((spec->'key_columns') || coalesce(spec->'columns', '[]')) name
                 UNION SELECT name FROM cepdb._read_columns WHERE lookup = spec->>'lookup' AND is_needed AND NOT spec ? 'columns'
                 ORDER BY 1)
$$;

CREATE OR REPLACE FUNCTION cepdb._other_columns(columns jsonb, kept text[]) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT name FROM jsonb_object_keys(columns) name WHERE lower(name) <> ALL (kept))
$$;

-- Makes a lookup's triggers store the wanted columns from now on, and erases those that no rule has ever read.
-- They are a constant function, since a table would show a REPEATABLE READ writer the columns of its snapshot.
CREATE OR REPLACE FUNCTION cepdb._choose_columns(spec jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    wanted constant text[] := cepdb._wanted_columns(spec);
    ever constant text[] := wanted || ARRAY(SELECT DISTINCT name FROM cepdb._read_columns WHERE lookup = spec->>'lookup');
    may_have_others constant boolean := (SELECT copied <@ wanted FROM cepdb._lookups WHERE name = spec->>'lookup') IS NOT TRUE;
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION %1$s RETURNS text[] LANGUAGE sql STABLE RETURN %2$L::text[]; '
                   'REVOKE ALL ON FUNCTION %1$s FROM PUBLIC', format('cepdb._watch_%s_columns()', (spec->'id')::integer), wanted);
    INSERT INTO cepdb._lookups VALUES (spec->>'lookup', spec->'key_columns'->>0, '{}', wanted)
    ON CONFLICT ON CONSTRAINT _lookups_pkey DO UPDATE SET key_column = excluded.key_column, copied = wanted;
    IF may_have_others THEN  -- A spare has no past, and is known by all of its columns.
        UPDATE cepdb._lookup_rows r SET attrs = attrs - others, shapes = shapes - others
        FROM (SELECT id, cepdb._other_columns(attrs || shapes, CASE WHEN created IS NULL THEN wanted ELSE ever END) AS others
              FROM cepdb._lookup_rows WHERE lookup = spec->>'lookup' OFFSET 0) stored
        WHERE r.id = stored.id AND others <> '{}';
    END IF;
END $$;

-- A write to a lookup's table, with only the copied columns and the rows that meet the condition. `op` becomes NULL if
-- nothing is left of it.
CREATE OR REPLACE FUNCTION cepdb._copied_change(INOUT op text, INOUT given cepdb._lookup_row[], copied text[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    others constant text[] := (
        SELECT cepdb._other_columns(attrs || shapes, copied) FROM unnest(given) WHERE attrs IS NOT NULL LIMIT 1);
BEGIN
    IF op = 'update' THEN
        op := CASE WHEN (given[1]).attrs IS NULL THEN 'insert' WHEN (given[2]).attrs IS NULL THEN 'delete' ELSE op END;
    END IF;
    given := ARRAY(SELECT ROW(key, attrs - others, shapes - others)::cepdb._lookup_row FROM unnest(given) WHERE attrs IS NOT NULL);
    IF (op <> 'truncate' AND given = '{}') OR (op = 'update' AND given[1] = given[2]) THEN
        op := NULL;
    END IF;
END $$;

-- Has the table's owner read all its rows again, by the errand `fill` or `widen`. A rule may also meet a key's former
-- rows, in a half match that it inherits or in a repair. Those get today's values for the columns that they lack.
CREATE OR REPLACE FUNCTION cepdb._refill_lookup(watch integer, name text, errand text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_nestloop = off SET jit = off AS $$
BEGIN
    EXECUTE format('SELECT cepdb.%I()', format('_watch_%s_%s', watch, errand));
    UPDATE cepdb._lookup_rows former SET attrs = today.attrs || former.attrs, shapes = today.shapes || former.shapes
    FROM cepdb._lookup_rows today
    WHERE former.lookup = name AND former.retired IS NOT NULL
      AND today.lookup = name AND today.key = former.key AND today.created IS NOT NULL AND today.retired IS NULL
      AND (today.attrs || former.attrs, today.shapes || former.shapes) <> (former.attrs, former.shapes);
    UPDATE cepdb._watches SET stamps = stamps || (cepdb._stamps(watch, cepdb._table_of(watch)) - 'triggers') WHERE id = watch;
    PERFORM cepdb._note_old_snapshot(watch);
END $$;

-- Brings every lookup's columns into line with the rules. The caller has the lock on rules.
--
-- Adding columns to the stored rows is far cheaper than storing new versions of them, but no worker hears of it. So that
-- is only for columns that no earlier version has read, and for a lookup that is known to equal its table.
CREATE OR REPLACE FUNCTION cepdb._follow_rules() RETURNS void
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    watch record;
    may_widen boolean;
BEGIN
    IF current_setting('cepdb.dry_run', true) = 'on' THEN
        RETURN;
    END IF;
    FOR watch IN SELECT w.id, w.spec, l.name, l.copied, wanted
                 FROM cepdb._watches w JOIN cepdb._lookups l ON l.name = w.spec->>'lookup', cepdb._wanted_columns(w.spec) wanted
                 WHERE wanted <> l.copied AND cepdb._table_of(w.id) IS NOT NULL ORDER BY w.id
    LOOP
        BEGIN
            may_widen := EXISTS (SELECT FROM cepdb.watches WHERE lookup = watch.name AND problem IS NULL) AND NOT EXISTS (
                SELECT FROM cepdb._read_columns
                WHERE lookup = watch.name AND name = ANY (watch.wanted) AND name <> ALL (watch.copied)
                  AND version_id < (SELECT max(id) FROM cepdb._rule_versions));
            PERFORM cepdb._choose_columns(watch.spec);
            PERFORM cepdb._refill_lookup(watch.id, watch.name, CASE WHEN may_widen THEN 'widen' ELSE 'fill' END)
            WHERE NOT watch.wanted <@ watch.copied;
        EXCEPTION WHEN lock_not_available OR transaction_rollback THEN
            RAISE;
        WHEN OTHERS THEN
            PERFORM cepdb._note_miss(watch.id, format('a rule reads new columns, which could not be copied: %s',
                                                      regexp_replace(SQLERRM, ': ".*', '')));
        END;
    END LOOP;
END $$;
