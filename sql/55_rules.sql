-- Defining, pausing and dropping rules. A worker compiles them.

-- As in Python, a sharp s is SS. Not every encoding has one.
DO $$
DECLARE
    sharp_s text := '';
BEGIN
    BEGIN
        sharp_s := convert_from(decode('c39f', 'hex'), 'UTF8');
    EXCEPTION WHEN untranslatable_character THEN
        NULL;
    END;
    EXECUTE format('CREATE OR REPLACE FUNCTION cepdb._canonical(name text) RETURNS text LANGUAGE sql IMMUTABLE '
                   'RETURN translate(upper(replace(name, %L, ''SS'')), ''_ '', ''--'')', sharp_s);
END $$;

-- Takes the lock that orders changes to rules, and returns the rule's newest version unless it was dropped.
CREATE OR REPLACE FUNCTION cepdb._lock_rule(name text, required boolean) RETURNS cepdb._rule_versions
LANGUAGE plpgsql AS $$
DECLARE
    newest cepdb._rule_versions;
BEGIN
    PERFORM pg_advisory_xact_lock(1667592292, -1);
    SELECT * INTO newest FROM cepdb._rule_versions v
    WHERE v.canonical_name = cepdb._canonical(_lock_rule.name) AND v.dropped IS NULL ORDER BY v.version DESC LIMIT 1;
    IF required AND NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no rule named "%s"', name),
            HINT = 'The view cepdb.rules lists them.';
    END IF;
    RETURN newest;
END $$;

CREATE OR REPLACE FUNCTION cepdb.define_rule(name text, cdl text, since timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    newest constant cepdb._rule_versions := cepdb._lock_rule(name, required => false);
    longest constant integer := cepdb._setting('max_rule_length');
    subject constant text := CASE WHEN newest.id IS NULL THEN 'rule' ELSE 'retirement' END;
BEGIN
    IF coalesce(btrim(name), '') = '' OR length(name) > 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a rule needs a name of 1 to 200 characters';
    ELSIF cdl IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('the text of rule "%s" is NULL', name);
    ELSIF length(cdl) > longest THEN
        RAISE program_limit_exceeded
            USING MESSAGE = format('rule "%s" has %s characters, over the limit of %s', name, length(cdl), longest),
                  HINT = 'The limit is the setting max_rule_length.';
    ELSIF NOT cepdb._is_storable_time(since) AND since <> '-infinity' THEN
        RAISE invalid_parameter_value USING MESSAGE = format('since must be in the years 1 to 9999, not %s', since);
    END IF;

    IF newest.source = cdl AND newest.status = 'failed' THEN
        -- It may have failed for a cycle that is gone.
        UPDATE cepdb._rule_versions SET status = 'pending', error = NULL, defined = cepdb._mark(subject) WHERE id = newest.id;
    ELSIF newest.source IS DISTINCT FROM cdl OR newest.status = 'stopped' THEN
        INSERT INTO cepdb._rule_versions (name, canonical_name, version, source, since, timezone, defined, lookup_columns)
        SELECT define_rule.name, cepdb._canonical(define_rule.name), coalesce(max(v.version), 0) + 1, cdl,
               CASE WHEN define_rule.since IS NOT NULL THEN greatest(define_rule.since, '0001-01-01 00:00Z') END,
               cepdb._setting('timezone'), cepdb._mark(subject), cepdb._lookup_reads(cdl)
        FROM cepdb._rule_versions v WHERE v.canonical_name = cepdb._canonical(define_rule.name);
    END IF;
    PERFORM cepdb._follow_rules();
END $$;
COMMENT ON FUNCTION cepdb.define_rule IS
    'Creates a rule or its next version, for the events stored after it and, with since, those stored from that time.';

CREATE OR REPLACE FUNCTION cepdb.recompute(rule text, since timestamptz DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    newest constant cepdb._rule_versions := cepdb._lock_rule(rule, required => true);
BEGIN
    IF since <> '-infinity' AND NOT cepdb._is_storable_time(since) THEN
        RAISE invalid_parameter_value USING MESSAGE = format('since must be a time in the years 1 to 9999, not %L', since);
    ELSIF newest.status = 'failed' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('rule "%s" has failed, so it has no text to run', rule),
            HINT = 'Define it again first.';
    END IF;
    -- What was decided before the history that retention has left cannot be worked out again.
    INSERT INTO cepdb._rule_versions (
        name, canonical_name, version, source, since, timezone, defined, recomputes, lookup_columns, attributes)
    VALUES (newest.name, newest.canonical_name, newest.version + 1, newest.source,
            greatest(recompute.since, '0001-01-01 00:00Z', (SELECT pruned_until + interval '1 us' FROM cepdb._sequencer)),
            newest.timezone, cepdb._mark('retirement'), true, newest.lookup_columns, newest.attributes);
END $$;
COMMENT ON FUNCTION cepdb.recompute IS
    'Makes a rule''s results from a time on what its present text finds with today''s zones and lookups.';

-- Whether a rule that is not compiled yet seems to use a type: the name stands where an operand of its pattern can.
CREATE OR REPLACE FUNCTION cepdb._seems_to_use(source text, canonical_name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(regexp_replace(source, '--[^\n]*', '', 'g'), '\s(WHERE|PER|RETURN|TODO)\s.*', '', 'i')
    ~* ('(\mEVENT\s|[(,!&|=\uFF08\uFF0C])\s*[''"\u2018-\u201D]?'
        || replace(regexp_replace(canonical_name, '([^\w-])', '\\\1', 'g'), '-', '[-_ ]') || '(?![\w.-]|\s*\()');

CREATE OR REPLACE FUNCTION cepdb.drop_rule(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dropping constant text := (cepdb._lock_rule(name, required => true)).canonical_name;
    users text;
    mark bigint;
BEGIN
    SELECT string_agg(format('"%s"', v.name), ', ' ORDER BY v.name) INTO users
    FROM (SELECT DISTINCT ON (canonical_name) * FROM cepdb._rule_versions
          WHERE dropped IS NULL AND status <> 'failed' ORDER BY canonical_name, version DESC) v
    WHERE v.canonical_name <> dropping
      AND CASE v.status WHEN 'pending' THEN cepdb._seems_to_use(v.source, dropping)
                        ELSE dropping IN (SELECT cepdb._canonical(unnest(v.types))) END;
    IF users IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING MESSAGE = format('rule "%s" is used by %s', name, users),
            HINT = 'Drop or change those rules first.';
    END IF;
    mark := cepdb._mark('retirement');
    UPDATE cepdb._rule_versions SET dropped = mark WHERE canonical_name = dropping AND dropped IS NULL;
    UPDATE cepdb._pauses SET resumed = mark WHERE canonical_name = dropping AND resumed IS NULL;
    PERFORM cepdb._follow_rules();
END $$;
COMMENT ON FUNCTION cepdb.drop_rule IS 'Ends a rule. Its composite events stay. A rule that others use cannot be dropped.';

CREATE OR REPLACE FUNCTION cepdb.pause_rule(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pausing constant text := (cepdb._lock_rule(name, required => true)).canonical_name;
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._pauses WHERE canonical_name = pausing AND resumed IS NULL) THEN
        INSERT INTO cepdb._pauses (canonical_name, paused) VALUES (pausing, cepdb._mark('rule'));
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.pause_rule IS 'Skips what a rule decides from now on. It keeps its half matches.';

CREATE OR REPLACE FUNCTION cepdb.resume_rule(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    resuming constant text := (cepdb._lock_rule(name, required => true)).canonical_name;
BEGIN
    UPDATE cepdb._pauses SET resumed = cepdb._mark('rule') WHERE canonical_name = resuming AND resumed IS NULL;
    PERFORM cepdb._retry(ARRAY(
        SELECT id FROM cepdb._aside WHERE kind = 'rule' AND is_current AND cepdb._canonical(rule) = resuming));
END $$;
COMMENT ON FUNCTION cepdb.resume_rule IS 'Ends a pause, and has a rule that was stopped catch up.';

-- Says how a version that has just been compiled takes over from the one before it.
CREATE OR REPLACE FUNCTION cepdb._place_takeover(version_id integer) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    new constant cepdb._rule_versions := (SELECT v FROM cepdb._rule_versions v WHERE id = version_id);
    earlier constant cepdb._rule_versions[] := ARRAY(
        SELECT v FROM cepdb._rule_versions v
        WHERE (canonical_name, dropped) IS NOT DISTINCT FROM (new.canonical_name, new.dropped)
          AND version < new.version AND status IN ('active', 'stopped') ORDER BY version DESC);
    latest timestamptz;
BEGIN
    IF cardinality(earlier) = 0 THEN
        RETURN;
    END IF;
    UPDATE cepdb._rule_versions SET is_same = true
    WHERE id = new.id AND since IS NULL AND (earlier[1]).status = 'active' AND nodes = (earlier[1]).nodes;
    IF new.recomputes THEN  -- They stop running at once, and a replay will need their present state.
        PERFORM cepdb._keep_as_snapshots(id) FROM unnest(earlier);
    END IF;
    -- Under the live clock, a feed of old events would stay with the old version for ever. If no event has yet reached
    -- the time of the first version, the new one takes over at the latest event.
    IF cepdb._setting('clock') = 'live' THEN
        SELECT greatest((SELECT pruned_until FROM cepdb._sequencer), (SELECT max(last_at) FROM cepdb._inbox WHERE ids[1] <= m.event_id),
                        (SELECT max(last_at) FROM cepdb._batches WHERE lower(ids) <= m.event_id))
        INTO latest FROM cepdb._marks m WHERE id = new.defined;
        UPDATE cepdb._marks SET clock = latest
        WHERE id = new.defined
          AND (latest > (SELECT clock FROM cepdb._marks WHERE id = (earlier[cardinality(earlier)]).defined)) IS NOT TRUE;
    END IF;
END $$;

-- For each name, the version that reports from now on.
CREATE OR REPLACE VIEW cepdb._running AS
SELECT * FROM (
    SELECT DISTINCT ON (canonical_name) id, name, status, nodes FROM cepdb._rule_versions
    WHERE dropped IS NULL AND status IN ('active', 'stopped') ORDER BY canonical_name, version DESC
) newest WHERE status = 'active';

CREATE OR REPLACE VIEW cepdb.rule_versions AS
SELECT v.name, v.version, v.source,
       CASE WHEN v.status IN ('failed', 'stopped') AND v.error IS NOT NULL THEN 'failed'
            WHEN v.dropped IS NOT NULL THEN 'dropped'
            WHEN v.status = 'pending' THEN 'pending'
            WHEN EXISTS (SELECT FROM cepdb._rule_versions later WHERE later.canonical_name = v.canonical_name
                         AND later.version > v.version AND later.status IN ('active', 'stopped')) THEN 'replaced'
            WHEN EXISTS (SELECT FROM cepdb._pauses p WHERE p.canonical_name = v.canonical_name AND p.resumed IS NULL)
                THEN 'paused'
            ELSE 'active' END AS status,
       v.error, v.warnings, v.since, v.timezone, v.defined_at
FROM cepdb._rule_versions v;
COMMENT ON VIEW cepdb.rule_versions IS 'Every version of every rule, dropped ones too.';

CREATE OR REPLACE VIEW cepdb.rules AS
SELECT shown.*
FROM (SELECT DISTINCT ON (canonical_name) name, version FROM cepdb._rule_versions WHERE dropped IS NULL
      ORDER BY canonical_name, version DESC) newest
JOIN cepdb.rule_versions shown USING (name, version);
COMMENT ON VIEW cepdb.rules IS 'The newest version of each rule: pending, active, paused or failed.';
