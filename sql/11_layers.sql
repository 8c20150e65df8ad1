-- GIS tools read a column's SRID from its declared type, and the setting `space` decides ours. So a view that declares
-- one is written as _untyped_NAME, and _publish() makes the public NAME from it.

-- What the view has besides its query, as the statements that give it to a new one.
CREATE OR REPLACE FUNCTION cepdb._fittings(view regclass) RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(
        SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, columns, view,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
        FROM (SELECT relacl, '' FROM pg_class WHERE oid = view
              UNION ALL SELECT attacl, format('(%I)', attname) FROM pg_attribute WHERE attrelid = view) held (acl, columns),
             aclexplode(acl)
        UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = view
        UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = view AND rulename <> '_RETURN'
        UNION ALL SELECT format('COMMENT ON COLUMN %s.%I IS %L', view, attname, col_description(view, attnum))
        FROM pg_attribute WHERE attrelid = view AND col_description(view, attnum) IS NOT NULL
        UNION ALL SELECT format('COMMENT ON VIEW %s IS %L', view, obj_description(view, 'pg_class')))
$$;

CREATE OR REPLACE FUNCTION cepdb._is_in_extension(view regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = view AND deptype = 'e');

-- A column's type changes only with a new view. One that a user's object depends on therefore keeps the type it has.
CREATE OR REPLACE FUNCTION cepdb._publish(name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    view constant text := format('cepdb.%I', name);
    untyped constant regclass := format('cepdb.%I', '_untyped_' || name);
    srid integer := (SELECT @postgis@.postgis_typmod_srid(atttypmod) FROM pg_attribute
                     WHERE attrelid = to_regclass(view) AND attname = 'geom');
    fittings text[] := '{}';
    statement text;
BEGIN
    BEGIN
        IF srid <> cepdb._srid() THEN
            fittings := cepdb._fittings(view);
            IF cepdb._is_in_extension(view) THEN
                EXECUTE format('ALTER EXTENSION cepdb DROP VIEW %s', view);
            END IF;
            EXECUTE format('DROP VIEW %s', view);
        END IF;
        srid := cepdb._srid();
    EXCEPTION WHEN dependent_objects_still_exist THEN
        fittings := '{}';
    END;

    EXECUTE format('CREATE OR REPLACE VIEW %s AS SELECT %s FROM %s', view, (
        SELECT string_agg(CASE WHEN attname <> 'geom' OR srid = 0 THEN quote_ident(attname)
                               ELSE format('geom::%s(Geometry, %s)', atttypid::regtype, srid) END, ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = untyped AND attnum > 0), untyped);
    IF srid NOT IN (0, cepdb._srid()) THEN  -- The cast would pass metres off as degrees. Only a rule can drop it.
        EXECUTE format('CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO %s DO INSTEAD TABLE %s', view, untyped);
    END IF;
    IF cepdb._is_in_extension(untyped) AND NOT cepdb._is_in_extension(view) THEN
        EXECUTE format('ALTER EXTENSION cepdb ADD VIEW %s', view);
    END IF;
    FOREACH statement IN ARRAY fittings LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- With an SRID in its type, the table would refuse a geometry before its trigger could transform it. PostGIS also
-- takes the SRID from the text of a constraint, and this one is never worked out. Each statement still has to read it,
-- unless it is NOT ENFORCED, as it may be from PostgreSQL 18 on. PostGIS reads the number up to the next " = ", so one
-- must then stand before those words.
CREATE OR REPLACE FUNCTION cepdb._declare_srid_of_events() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    may_skip constant boolean := current_setting('server_version_num')::integer >= 180000;
    is_skipped constant boolean := (SELECT pg_get_constraintdef(oid) LIKE '%NOT ENFORCED' FROM pg_constraint
                                    WHERE conrelid = 'cepdb.events'::regclass AND conname = 'declares_srid');
BEGIN
    IF is_skipped IS NOT NULL AND (cepdb._srid() = 0 OR is_skipped <> may_skip) THEN
        ALTER TABLE cepdb.events DROP CONSTRAINT declares_srid;
    END IF;
    IF cepdb._srid() <> 0 AND is_skipped IS DISTINCT FROM may_skip THEN
        EXECUTE $add$ALTER TABLE cepdb.events ADD CONSTRAINT declares_srid CHECK (true OR (@postgis@.ST_SRID(geom) = 4326)$add$
            || CASE WHEN may_skip THEN ' = true) NOT ENFORCED' ELSE ')' END;
    END IF;
END $$;
SELECT cepdb._declare_srid_of_events();

-- A trigger, and not a part of configure(), so that restoring an extension's data has the same effects.
CREATE OR REPLACE FUNCTION cepdb._setting_changed() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM cepdb._compile_setting(coalesce(NEW.name, OLD.name));
    IF coalesce(NEW.name, OLD.name) = 'space' THEN
        PERFORM cepdb._declare_srid_of_events();
        PERFORM cepdb._publish(public.relname)
        FROM pg_class untyped JOIN pg_class public USING (relnamespace)
        JOIN pg_attribute ON attrelid = public.oid AND attname = 'geom'
        WHERE relnamespace = 'cepdb'::regnamespace AND untyped.relname = '_untyped_' || public.relname
          AND @postgis@.postgis_typmod_srid(atttypmod) <> cepdb._srid();
    END IF;
    RETURN NULL;
END $$;
CREATE OR REPLACE TRIGGER setting_changed AFTER INSERT OR UPDATE OR DELETE ON cepdb._settings
FOR EACH ROW EXECUTE FUNCTION cepdb._setting_changed();
ALTER TABLE cepdb._settings ENABLE ALWAYS TRIGGER setting_changed;
