-- Defining actions.

-- Dispatchers also poll, so this may stay silent where a NOTIFY would keep a transaction from being prepared.
CREATE OR REPLACE FUNCTION cepdb._wake_dispatchers() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF pg_catalog.current_setting('max_prepared_transactions') = '0' THEN
        NOTIFY cepdb_calls;
    END IF;
END $$;

CREATE OR REPLACE VIEW cepdb.actions AS
SELECT name, kind, target,
       options || coalesce((SELECT jsonb_build_object('headers', jsonb_object_agg(header, '(hidden)'::text))
                            FROM jsonb_object_keys(nullif(options -> 'headers', 'null')) header HAVING count(*) > 0), '{}')
           AS options
FROM cepdb._actions;
COMMENT ON VIEW cepdb.actions IS 'The defined actions, as they were given to define_action(), less the values of headers.';

CREATE OR REPLACE FUNCTION cepdb._count_option(options jsonb, name text, lowest integer, highest integer)
RETURNS integer LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    given constant text := options ->> name;
BEGIN
    IF (CASE WHEN given ~ '^[0-9]{1,9}$' THEN given::integer NOT BETWEEN lowest AND highest
             ELSE given IS NOT NULL END) THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('%s must be a whole number from %s to %s, not %L', name, lowest, highest, given);
    END IF;
    RETURN given::integer;
END $$;

CREATE OR REPLACE FUNCTION cepdb._duration_option(options jsonb, name text) RETURNS interval
LANGUAGE plpgsql STABLE AS $$
DECLARE
    given constant text := options ->> name;
    duration constant interval := cepdb._duration_setting(btrim(given));
BEGIN
    IF given IS NOT NULL AND (duration IS NULL OR jsonb_typeof(options -> name) NOT IN ('number', 'string')) THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('%s must be seconds or a duration such as "2 min", not %L', name, given);
    END IF;
    RETURN duration;
END $$;

-- Messages never repeat a header's value, or a name that may have its value in it.
CREATE OR REPLACE FUNCTION cepdb._check_headers(headers jsonb) RETURNS void
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    header record;
BEGIN
    IF jsonb_typeof(headers) <> 'object' OR octet_length(headers::text) > 8000 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'headers must be a JSON object of at most 8000 bytes';
    END IF;
    FOR header IN SELECT key AS name, jsonb_typeof(value) AS type, value #>> '{}' AS value FROM jsonb_each(headers) LOOP
        IF header.name !~ '^[-A-Za-z0-9_.]+$' THEN
            RAISE invalid_parameter_value USING MESSAGE = 'a header''s name may have only letters, digits, -, _ and .';
        ELSIF header.name ~* '^(webhook-(id|timestamp|signature)|host|content-length|transfer-encoding|connection)$' THEN
            RAISE invalid_parameter_value USING MESSAGE = format('the header %s is set by cepdb', header.name);
        ELSIF header.type <> 'string' OR header.value !~ '^[ -~]*$' THEN
            RAISE invalid_parameter_value
                USING MESSAGE = format('the header %s must be one line of ASCII text', header.name);
        ELSIF header.value ~ '[$][{](?!CEPDB_SECRET_[A-Za-z0-9_]+[}])' THEN
            RAISE invalid_parameter_value
                USING MESSAGE = format('the header %s may name only variables that start with CEPDB_SECRET_', header.name);
        END IF;
    END LOOP;
END $$;

-- Messages never repeat secret_env, which might by mistake be the secret itself.
CREATE OR REPLACE FUNCTION cepdb._check_options(kind text, options jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    known constant text[] := '{retries,timeout,delay,max_age,on_retract,unless_acknowledged,repeat}'::text[]
        || CASE kind WHEN 'webhook' THEN '{concurrency,secret_env,headers}' WHEN 'python' THEN '{concurrency}'
                     WHEN 'apprise' THEN '{concurrency}'::text[] END;
    stranger text;
BEGIN
    IF jsonb_typeof(options) <> 'object' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('options must be a JSON object, not a JSON %s', jsonb_typeof(options));
    END IF;
    SELECT key INTO stranger FROM jsonb_object_keys(options) key WHERE key <> ALL (known);
    IF FOUND THEN
        RAISE invalid_parameter_value USING MESSAGE = format('a %s action has no option named %L', kind, stranger),
            HINT = format('Its options are %s.', array_to_string(known, ', '));
    ELSIF options ->> 'secret_env' !~ '^CEPDB_SECRET_[A-Za-z0-9_]+$' THEN
        RAISE invalid_parameter_value
            USING MESSAGE = 'secret_env must be the name of a variable of the worker''s that starts with CEPDB_SECRET_';
    ELSIF cepdb._duration_option(options, 'timeout') NOT BETWEEN '1 ms' AND '1 day' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'timeout must be from 1 ms to 1 day';
    ELSIF jsonb_typeof(options -> 'on_retract') NOT IN ('string', 'null')
          OR length(btrim(options ->> 'on_retract')) NOT BETWEEN 1 AND 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'on_retract must be the name of an action';
    ELSIF jsonb_typeof(options -> 'unless_acknowledged') NOT IN ('boolean', 'null') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'unless_acknowledged must be true or false';
    ELSIF cepdb._duration_option(options, 'repeat') < '100 ms' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'repeat must be at least 100 ms';
    ELSIF options ->> 'repeat' IS NOT NULL AND options -> 'unless_acknowledged' IS DISTINCT FROM 'true' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'repeat needs the option unless_acknowledged, or nothing would end it';
    END IF;
    PERFORM cepdb._check_headers(nullif(options -> 'headers', 'null'));
END $$;

-- The function that a target names under the caller's search_path. Only its name from the catalog is ever run.
CREATE OR REPLACE FUNCTION cepdb._action_routine(target text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[];
    routine text;
BEGIN
    BEGIN
        parts := parse_ident(regexp_replace(target, '\(\s*jsonb\s*\)\s*$', '', 'i'));
    EXCEPTION WHEN invalid_parameter_value THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('the target of a sql action must be the name of a function, not %L', target);
    END;
    SELECT format('%I.%I(pg_catalog.jsonb)', n.nspname, p.proname) INTO routine
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = p.pronamespace
    WHERE p.prokind = 'f' AND n.nspname !~ '^pg_temp_' AND p.oid = to_regprocedure(
        (SELECT string_agg(quote_ident(part), '.') FROM unnest(parts) part) || '(pg_catalog.jsonb)');
    IF NOT FOUND THEN
        RAISE undefined_function USING MESSAGE = format('there is no function %s that takes one jsonb', target),
            HINT = 'Create the function first. It cannot be a procedure, or temporary.';
    END IF;
    RETURN routine;
END $$;

CREATE OR REPLACE FUNCTION cepdb._check_target(kind text, target text) RETURNS void
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    url constant text[] := regexp_match(
        target, '^https?://(\[[0-9a-f:.]+\]|[^][/?#@:\\%[:space:]]+)(?::([0-9]{1,5}))?([/?#][^[:space:]]*)?$', 'i');
BEGIN
    IF kind IS NULL OR kind NOT IN ('sql', 'notify', 'webhook', 'python', 'apprise') THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('an action''s kind must be sql, notify, webhook, python or apprise, not %L', kind);
    ELSIF coalesce(btrim(target), '') = '' OR length(target) > 8000 OR target ~ '[[:cntrl:]]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'an action needs a target: one line of at most 8000 characters';
    ELSIF kind = 'apprise' AND target !~ '^CEPDB_SECRET_[A-Za-z0-9_]+$' THEN  -- The message must not repeat an address.
        RAISE invalid_parameter_value
            USING MESSAGE = 'the target of an apprise action must be the name of a variable of the worker''s that starts with CEPDB_SECRET_',
                  HINT = 'An address holds a secret, and those are not stored in the database.';
    ELSIF kind = 'notify' AND octet_length(target) > 63 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a channel''s name may have at most 63 bytes';
    ELSIF kind = 'webhook' AND target ~ '^[^/]*//[^/?#]*@' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a webhook''s URL cannot hold a user or a password',
            HINT = 'Secrets are not stored in the database. Sign the calls with the option secret_env.';
    ELSIF kind = 'webhook' AND (url IS NULL OR url[2]::integer NOT BETWEEN 1 AND 65535) THEN
        RAISE invalid_parameter_value
            USING MESSAGE = format('the target of a webhook must be an http or https URL, not %L', target);
    END IF;
END $$;

-- Runs as the caller, because the caller's search_path says which function a sql action means.
CREATE OR REPLACE FUNCTION cepdb.define_action(name text, kind text, target text, options jsonb DEFAULT '{}')
RETURNS void LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
    name := btrim(name);
    kind := lower(btrim(kind));
    options := coalesce(options, '{}');
    IF coalesce(length(name), 0) NOT BETWEEN 1 AND 200 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'an action needs a name of at most 200 characters';
    END IF;
    PERFORM cepdb._check_target(kind, target);
    PERFORM cepdb._check_options(kind, options);

    INSERT INTO cepdb._actions VALUES (
        cepdb._canonical(name), name, kind, target, options,
        cepdb._count_option(options, 'retries', 0, 1000000),
        coalesce(cepdb._duration_option(options, 'timeout'), '30 s'),
        coalesce(cepdb._count_option(options, 'concurrency', 1, 64), CASE kind WHEN 'webhook' THEN 4 ELSE 1 END),
        coalesce(cepdb._duration_option(options, 'delay'), '0'),
        cepdb._duration_option(options, 'max_age'),
        options ->> 'secret_env',
        btrim(options ->> 'on_retract'),
        CASE kind WHEN 'sql' THEN cepdb._action_routine(target) END,
        (SELECT string_agg(quote_ident(s), ', ') FROM unnest(current_schemas(false)) s
         WHERE kind = 'sql' AND s !~ '^pg_temp_'),
        NULL, options -> 'unless_acknowledged' IS NOT DISTINCT FROM 'true', cepdb._duration_option(options, 'repeat'))
    ON CONFLICT ON CONSTRAINT _actions_pkey DO UPDATE
    SET name = excluded.name, kind = excluded.kind, target = excluded.target, options = excluded.options,
        retries = excluded.retries, timeout = excluded.timeout, concurrency = excluded.concurrency,
        delay = excluded.delay, max_age = excluded.max_age, secret_env = excluded.secret_env,
        on_retract = excluded.on_retract, routine = excluded.routine, search_path = excluded.search_path,
        held_until = NULL, unless_acknowledged = excluded.unless_acknowledged, repeat = excluded.repeat;
    PERFORM cepdb._wake_dispatchers();
END $$;
COMMENT ON FUNCTION cepdb.define_action IS
    'Creates or replaces what a TODO calls: sql (a function), notify (a channel), webhook (a URL), python (a handler) '
    'or apprise (the variable that holds an address for mail, chat or SMS).';

CREATE OR REPLACE FUNCTION cepdb.drop_action(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM cepdb._actions WHERE canonical_name = cepdb._canonical(btrim(drop_action.name));
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no action named "%s"', name);
    END IF;
END $$;
COMMENT ON FUNCTION cepdb.drop_action IS 'Removes a definition. Its calls then wait, for claim_calls() or a new one.';
