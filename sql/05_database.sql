-- Fitting into the user's database, whatever its encoding and publications.

-- A publication FOR ALL TABLES takes in ours, and then refuses updates and deletes where it cannot name the row.
DO $$
DECLARE
    keyless regclass;
BEGIN
    FOR keyless IN SELECT oid FROM pg_class c
                   WHERE relnamespace = 'cepdb'::regnamespace AND relkind = 'r' AND relreplident = 'd'
                     AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', keyless);
    END LOOP;
END $$;

-- IMMUTABLE, so that the planner folds away what only other encodings need.
CREATE OR REPLACE FUNCTION cepdb._is_utf8() RETURNS boolean
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN pg_catalog.getdatabaseencoding() = 'UTF8';
END $$;

-- The text as the worker can read it. Some encodings store bytes that are no character, such as 0x81 in WIN1252,
-- and refuse to send them as UTF-8. Each becomes a question mark.
CREATE OR REPLACE FUNCTION cepdb._legible(value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN convert_from(convert_to(value, 'UTF8'), 'UTF8');
EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
    RETURN CASE WHEN length(value) = 1 THEN '?'
                ELSE cepdb._legible(left(value, length(value) / 2))
                  || cepdb._legible(substr(value, length(value) / 2 + 1)) END;
END $$;

-- A definition that the worker could not read is refused, with PostgreSQL's message about the byte.
CREATE OR REPLACE FUNCTION cepdb._require_legible() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_catalog.convert_to(NEW::text, 'UTF8');
    RETURN NEW;
END $$;

DO $$
DECLARE
    definitions text;
BEGIN
    FOREACH definitions IN ARRAY '{_rule_versions,_zone_versions,_actions}'::text[] LOOP
        EXECUTE format('CREATE OR REPLACE TRIGGER require_legible BEFORE INSERT ON cepdb.%I FOR EACH ROW '
                       'WHEN (getdatabaseencoding() <> ''UTF8'') EXECUTE FUNCTION cepdb._require_legible()', definitions);
    END LOOP;
END $$;
