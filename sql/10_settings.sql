-- Settings and limits. Only those that were changed are stored.

CREATE OR REPLACE VIEW cepdb.settings AS
SELECT name, coalesce(changed.value, known.default_value) AS value, known.default_value, known.description
FROM (VALUES
    ('lateness', '1 s', 'How long an event waits for earlier ones, under the live clock.'),
    ('clock', 'live', 'live: time passes. events: only events and advance() move the clock.'),
    ('future_limit', '1 day', 'Under the events clock, an event dated further in the future than this waits.'),
    ('wakeup', 'notify', 'notify: writers wake the worker. poll: they do not, and commit faster.'),
    ('timezone', 'UTC', 'The time zone of the clocks in rules defined from now on.'),
    ('space', 'wgs84', 'wgs84: longitude and latitude. plane: metres, and nothing is transformed.'),
    ('retention', 'all', 'How long rows are kept after they were stored, or all.'),
    ('ack_type', 'none', 'The type of the event that acknowledging a match stores, or none.'),
    ('max_event_bytes', '16777216', 'The size of an event''s type, attributes and geometry together.'),
    ('max_zone_vertices', '2000000', 'The vertices of one zone.'),
    ('max_rule_length', '100000', 'The characters in one rule.'),
    ('max_rule_steps', '3000000', 'The combinations of events that one rule may try, over its recent events.'),
    ('max_rule_tokens', '5000000', 'The tokens that one rule may hold.'),
    ('max_rule_matches', '100000', 'The matches of one rule at one event or deadline.')
) known (name, default_value, description)
LEFT JOIN cepdb._settings changed USING (name);
COMMENT ON VIEW cepdb.settings IS 'Every setting and limit, with its value and default. Change one with configure().';

CREATE OR REPLACE FUNCTION cepdb._setting(name text) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT s.value FROM cepdb.settings s WHERE s.name = _setting.name);
END $$;

-- A duration of zero or more, spelt so that ::interval reads it alike under every IntervalStyle. Else NULL.
CREATE OR REPLACE FUNCTION cepdb._duration_setting(value text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF value ~ '^[0-9]*\.?[0-9]+$' THEN
        value := value || ' s';
    END IF;
    RETURN CASE WHEN value !~ '-' AND value::interval BETWEEN '0' AND '1000 years' THEN value END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION cepdb.configure(name text, value text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setting constant text := lower(btrim(name));
    word constant text := lower(btrim(value));
    lowest constant integer := CASE setting WHEN 'max_event_bytes' THEN 1024 ELSE 1 END;
    accepted text;
    expected text;
BEGIN
    CASE
    WHEN cepdb._setting(setting) IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('there is no setting named %L', name),
            HINT = (SELECT format('The settings are %s.', string_agg(s.name, ', ' ORDER BY s.name))
                    FROM cepdb.settings s);
    WHEN setting IN ('lateness', 'future_limit') THEN
        accepted := cepdb._duration_setting(btrim(value));
        expected := 'a duration of 0 or more, such as 500 ms or 2 s';
    WHEN setting = 'retention' THEN
        accepted := CASE WHEN word = 'all' THEN word ELSE cepdb._duration_setting(btrim(value)) END;
        expected := 'all, or a duration such as 30 days';
    WHEN setting = 'ack_type' THEN
        accepted := CASE WHEN word = 'none' THEN word WHEN length(word) BETWEEN 1 AND 200 THEN btrim(value) END;
        expected := 'none, or an event type of at most 200 characters';
    WHEN setting = 'timezone' THEN
        SELECT z.name INTO accepted FROM pg_timezone_names z
        WHERE lower(z.name) = word AND z.name !~ '^(posix|right/|localtime|Factory)';
        expected := 'an IANA name, such as Europe/Paris or UTC';
    WHEN setting IN ('clock', 'wakeup', 'space') THEN
        expected := CASE setting WHEN 'clock' THEN 'live or events' WHEN 'wakeup' THEN 'notify or poll'
                                 ELSE 'wgs84 or plane' END;
        accepted := CASE WHEN word = ANY (string_to_array(expected, ' or ')) THEN word END;
    ELSE
        IF word ~ '^[0-9]{1,10}$' THEN
            accepted := CASE WHEN word::bigint BETWEEN lowest AND 1000000000 THEN word::bigint END;
        END IF;
        expected := format('a whole number from %s to 1000000000', lowest);
    END CASE;
    IF accepted IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('%s must be %s, not %L', setting, expected, value);
    END IF;

    IF setting = 'space' AND accepted <> cepdb._setting('space') THEN
        -- This waits for a first event that is being stored.
        LOCK cepdb.events, cepdb._blocks, cepdb._inbox, cepdb._zone_versions IN SHARE MODE;
        IF (SELECT highest FROM cepdb._id_bounds) IS NOT NULL OR EXISTS (SELECT FROM cepdb._zone_versions) THEN
            RAISE object_not_in_prerequisite_state
                USING MESSAGE = 'space can be changed only before the first event or zone is stored';
        END IF;
    END IF;

    INSERT INTO cepdb._settings VALUES (setting, accepted)
    ON CONFLICT ON CONSTRAINT _settings_pkey DO UPDATE SET value = excluded.value;
    IF setting IN ('space', 'max_rule_steps', 'max_rule_tokens', 'max_rule_matches') THEN
        PERFORM cepdb._mark('rule');  -- The worker reads these when it loads the net.
    ELSIF setting IN ('clock', 'future_limit') THEN  -- The sequencer judges the events that wait anew.
        WITH taken AS (DELETE FROM cepdb._waiting WHERE NOT rewound RETURNING first_at, last_at, ids)
        INSERT INTO cepdb._inbox TABLE taken;
    END IF;
    PERFORM cepdb._wake();
END $$;
COMMENT ON FUNCTION cepdb.configure IS 'Changes a setting or a limit. The view cepdb.settings lists them.';

-- Every write needs `space` and `wakeup`, and looking them up would add a fifth to its cost. So each is also a
-- constant function, which the planner folds away: _srid(), the SRID of stored geometry, and _notifies().
CREATE OR REPLACE FUNCTION cepdb._compile_setting(name text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF name = 'space' THEN
        EXECUTE format('CREATE OR REPLACE FUNCTION cepdb._srid() RETURNS integer LANGUAGE sql STABLE RETURN %s',
                       CASE cepdb._setting(name) WHEN 'plane' THEN 0 ELSE 4326 END);
    ELSIF name = 'wakeup' THEN
        EXECUTE format('CREATE OR REPLACE FUNCTION cepdb._notifies() RETURNS boolean LANGUAGE sql STABLE RETURN %s',
                       (cepdb._setting(name) = 'notify')::text);
    END IF;
END $$;
SELECT cepdb._compile_setting('space'), cepdb._compile_setting('wakeup');

-- A transaction that has notified cannot be prepared, and nothing tells us whether this one will be.
CREATE OR REPLACE FUNCTION cepdb._wake() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF cepdb._notifies() AND pg_catalog.current_setting('max_prepared_transactions') = '0' THEN
        NOTIFY cepdb_wakeup;
    END IF;
END $$;

-- The same as a condition that always holds, so that a write needs no statement for it. Under `poll` it is folded away.
CREATE OR REPLACE FUNCTION cepdb._awoken() RETURNS boolean
LANGUAGE sql VOLATILE
RETURN CASE WHEN cepdb._notifies() THEN cepdb._wake() IS NOT NULL ELSE true END;
