-- Changes that reach a lookup or zones out of order.
--
-- A table's own AFTER trigger may update the row that was just written. That update is captured first, and applying
-- the two as they come would leave the row as it was first written:
--
--     written:   INSERT (1, NULL)    UPDATE (1, NULL) to (1, 30)
--     captured:  UPDATE (1, NULL) to (1, 30)    INSERT (1, NULL)
--
-- So a change that a trigger made, and whose old form is not the stored one, notes that form as early. When the write
-- that made the form is captured, the two cancel out.

CREATE OR REPLACE FUNCTION cepdb._note_early_form(subject text, form text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cepdb._early_forms VALUES (subject, sha256(convert_to(form, getdatabaseencoding())), pg_trigger_depth());
    PERFORM set_config('cepdb.has_early_forms', 'on', true);
END $$;

CREATE OR REPLACE FUNCTION cepdb._has_early_forms() RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('cepdb.has_early_forms', true) IS NOT DISTINCT FROM 'on';

-- Whether a row has already been changed from this form. It says so once for each time that the form was noted.
CREATE OR REPLACE FUNCTION cepdb._was_overtaken(subject text, form text) RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    DELETE FROM cepdb._early_forms WHERE ctid = (
        SELECT e.ctid FROM cepdb._early_forms e
        WHERE e.subject = _was_overtaken.subject AND e.digest = sha256(convert_to(form, getdatabaseencoding()))
          AND e.xact = pg_current_xact_id() AND e.depth > pg_trigger_depth() LIMIT 1);
    RETURN FOUND;
END $$;
