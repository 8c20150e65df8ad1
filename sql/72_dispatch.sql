-- Making calls. The worker's dispatcher and the user's own programs take and finish them by the same two functions.

-- The order of one episode's calls. What is taken back goes first, and backwards: undoing an end raises an alarm again,
-- which undoing its start must then clear.
CREATE OR REPLACE FUNCTION cepdb._turn(phase text, retracts bigint) RETURNS integer
LANGUAGE sql IMMUTABLE
RETURN CASE phase WHEN 'start' THEN 1 ELSE 2 END * CASE WHEN retracts IS NULL THEN 1 ELSE -1 END;

-- When a call is first due.
CREATE OR REPLACE FUNCTION cepdb._first_due(call cepdb._calls) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN call.created_at + coalesce((SELECT CASE call.reminder WHEN 0 THEN delay ELSE repeat END FROM cepdb._actions
                                   WHERE canonical_name = call.canonical_name), '0');

-- Whether the end of its episode drops a call: a reminder or an escalation of a start. One that is neither repeated nor
-- delayed is the alarm itself, and is made however short the episode was.
CREATE OR REPLACE FUNCTION cepdb._lapses_with_episode(call cepdb._calls) RETURNS boolean
LANGUAGE sql STABLE
RETURN call.phase IS NOT DISTINCT FROM 'start' AND call.retracts IS NULL AND EXISTS (
    SELECT FROM cepdb._actions
    WHERE canonical_name = call.canonical_name AND unless_acknowledged AND (call.reminder > 0 OR delay > '0'));

-- Whether a call that looks pending is being made. A sql call shows that only by its lock. A dispatcher that merely
-- finds that it must wait locks it too, but not for long.
CREATE OR REPLACE FUNCTION cepdb._is_being_made(call_id bigint) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '200ms' AS $$
BEGIN
    PERFORM FROM cepdb._calls WHERE id = call_id AND status <> 'running' FOR SHARE;
    RETURN NOT FOUND;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN true;
END $$;

-- Until when a call must wait for those of its episode's other reports, or NULL if it need not.
CREATE OR REPLACE FUNCTION cepdb._waits_until(call cepdb._calls) RETURNS timestamptz
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    RETURN (
        SELECT max(CASE status WHEN 'pending' THEN due_at ELSE clock_timestamp() END) FROM cepdb._calls c
        WHERE episode = call.episode AND composite_id <> call.composite_id AND status IN ('pending', 'running')
          AND CASE WHEN status = 'running' THEN true
                   WHEN (cepdb._turn(phase, retracts), id) < (cepdb._turn(call.phase, call.retracts), call.id)
                        AND NOT cepdb._lapses_with_episode(c) THEN true
                   -- It may have begun before this one was there, or was retried.
                   WHEN id < call.id OR call.attempts > 0 THEN cepdb._is_being_made(c.id) END);
END $$;

-- Makes the calls due that have waited for one which is over. Those that stay locked look again by themselves, and
-- waiting longer for them could end in a deadlock.
CREATE OR REPLACE FUNCTION cepdb._end_waits(call cepdb._calls) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET lock_timeout = '200ms' AS $$
BEGIN
    UPDATE cepdb._calls c
    SET due_at = least(due_at, cepdb._first_due(c))
    WHERE episode = call.episode AND composite_id <> call.composite_id AND status = 'pending' AND failures = 0
      AND (cepdb._turn(phase, retracts), id) > (cepdb._turn(call.phase, call.retracts), call.id);
    IF FOUND THEN
        PERFORM cepdb._wake_dispatchers();
    END IF;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    RETURN;
END $$;

-- Whether a running version's last transition reports the ends of episodes. Escapes are taken out of its spec, since one
-- that the database's encoding lacks would fail the parser.
CREATE OR REPLACE FUNCTION cepdb._reports_ends(version_id integer) RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT EXISTS (SELECT FROM cepdb._running r JOIN cepdb._transitions t ON t.id = r.nodes[cardinality(r.nodes)]
                   WHERE r.id = $1 AND regexp_replace(t.spec::text, '\\.', '', 'g')::jsonb -> 'phases' ? 'end')
$$;

-- Whether a call's match no longer needs anyone: it is acknowledged or deleted, or is the start of an episode that has
-- ended. Where no end may be reported only the marking can tell, and it is NULL until that has been saved.
CREATE OR REPLACE FUNCTION cepdb._is_attended_to(call cepdb._calls) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    match cepdb._matches;
BEGIN
    SELECT * INTO match FROM cepdb._matches WHERE id = call.composite_id;
    IF NOT FOUND OR match.deleted OR match.acknowledged_at IS NOT NULL THEN
        RETURN true;
    ELSIF NOT cepdb._lapses_with_episode(call) THEN
        RETURN false;
    ELSIF EXISTS (SELECT FROM cepdb._matches WHERE episode = match.episode AND phase = 'end') THEN
        RETURN true;
    ELSIF cepdb._reports_ends(match.version_id) THEN
        RETURN false;
    END IF;
    UPDATE cepdb._calls SET awaits_batch = coalesce(awaits_batch, (SELECT n FROM cepdb._sequencer)) WHERE id = call.id
    RETURNING awaits_batch INTO call.awaits_batch;
    IF EXISTS (SELECT FROM cepdb._shards WHERE saved_batch < call.awaits_batch OR pending IS NOT NULL) THEN
        RETURN NULL;
    END IF;
    RETURN NOT EXISTS (SELECT FROM cepdb._marking WHERE strpos(episodes, coalesce(match.found_as, match.episode)) > 0);
END $$;

-- Marks calls as running, oldest first: those due by `due_by`, and those whose lease has ended. Returns them.
CREATE OR REPLACE FUNCTION cepdb._take_calls(key text, most integer, lease interval, due_by timestamptz)
RETURNS SETOF cepdb._calls
LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    taken_at constant timestamptz := clock_timestamp();
    action constant cepdb._actions := (SELECT a FROM cepdb._actions a WHERE canonical_name = key);
    call cepdb._calls;
    original cepdb._calls;
    is_void boolean;
    turn_at timestamptz;
BEGIN
    WHILE most > 0 LOOP
        SELECT * INTO call FROM cepdb._calls
        WHERE canonical_name = key AND due_at <= taken_at AND (status = 'running' OR due_at <= due_by)
        ORDER BY due_at, id LIMIT 1 FOR UPDATE SKIP LOCKED;
        EXIT WHEN NOT FOUND;

        IF call.retracts IS NULL THEN
            is_void := EXISTS (SELECT FROM cepdb._retractions WHERE id = call.composite_id)
                    OR EXISTS (SELECT FROM cepdb._held_changes WHERE id = call.composite_id AND revision IS NULL)
                    OR call.reminder > 0 AND action.repeat IS NULL;
            IF NOT is_void AND action.unless_acknowledged THEN
                is_void := cepdb._is_attended_to(call);
                IF is_void IS NULL AND taken_at < cepdb._first_due(call) + '30 s' THEN
                    UPDATE cepdb._calls SET status = 'pending', due_at = taken_at + '500 ms' WHERE id = call.id;
                    CONTINUE;
                END IF;
                is_void := is_void IS TRUE;  -- A call too many is better than one lost.
            END IF;
        ELSE
            SELECT * INTO original FROM cepdb._calls WHERE id = call.retracts;
            IF original.status IN ('pending', 'running') THEN  -- Taking back must not overtake what it takes back.
                UPDATE cepdb._calls SET status = 'pending', due_at = taken_at + '1 s' WHERE id = call.id;
                CONTINUE;
            END IF;
            is_void := original.id IS NOT NULL AND NOT cepdb._may_have_arrived(original);
        END IF;

        IF call.episode IS NOT NULL AND NOT is_void THEN
            turn_at := cepdb._waits_until(call);
            IF turn_at IS NOT NULL THEN  -- _end_waits ends the wait sooner.
                UPDATE cepdb._calls
                SET status = 'pending', due_at = least(greatest(turn_at, taken_at + '1 s'), taken_at + '1 min')
                WHERE id = call.id;
                CONTINUE;
            END IF;
            -- A start that was moved by a late event, or is retried by hand, must not raise what its end has cleared.
            is_void := call.phase = 'start' AND call.retracts IS NULL AND EXISTS (
                SELECT FROM cepdb._calls c JOIN cepdb._matches m ON m.id = c.composite_id
                WHERE c.episode = call.episode AND c.phase = 'end' AND c.status = 'done');
        END IF;

        IF is_void THEN
            UPDATE cepdb._calls SET status = 'cancelled', due_at = NULL, finished_at = taken_at WHERE id = call.id;
        ELSE
            UPDATE cepdb._calls SET status = 'running', due_at = taken_at + lease, attempts = attempts + 1
            WHERE id = call.id RETURNING * INTO call;
            RETURN NEXT call;
            most := most - 1;
        END IF;
    END LOOP;
END $$;

-- Follows a call that has ended with its next reminder, if its action repeats. One that was retried by hand has that
-- already. A TODO may call an action twice, and a revision may have changed a reminder's arguments.
CREATE OR REPLACE FUNCTION cepdb._add_reminder(call cepdb._calls, ended_at timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO cepdb._calls (composite_id, action, canonical_name, arguments, created_at, due_at, phase, episode, reminder)
    SELECT call.composite_id, call.action, canonical_name, call.arguments, ended_at, ended_at + repeat, call.phase,
           call.episode, call.reminder + 1
    FROM cepdb._actions WHERE canonical_name = call.canonical_name AND repeat IS NOT NULL AND (
        SELECT count(*) FILTER (WHERE reminder = call.reminder + 1) < count(*) FILTER (WHERE reminder = call.reminder)
               AND NOT bool_or(reminder > call.reminder AND arguments = call.arguments)
        FROM cepdb._calls WHERE composite_id = call.composite_id AND canonical_name = call.canonical_name AND retracts IS NULL);
END $$;

-- Ends an attempt. A failure counts only if no later attempt has begun; a success always does.
-- With `hold`, the receiver asked for no calls for so many seconds: with infinity, for none ever again.
CREATE OR REPLACE FUNCTION cepdb._finish_call(call_id bigint, attempt integer, error text, hold float8 DEFAULT NULL)
RETURNS boolean
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    ended_at constant timestamptz := clock_timestamp();
    held constant timestamptz := CASE WHEN hold = 'Infinity' THEN 'infinity'
                                      ELSE ended_at + make_interval(secs => hold) END;
    call cepdb._calls;
    outcome text;
BEGIN
    SELECT * INTO call FROM cepdb._calls WHERE id = call_id FOR UPDATE;
    IF NOT FOUND OR call.due_at IS NULL OR (error IS NOT NULL AND call.attempts > attempt) THEN
        RETURN false;
    END IF;
    outcome := CASE
        WHEN error IS NULL THEN 'done'
        WHEN call.retracts IS NULL AND EXISTS (SELECT FROM cepdb._retractions WHERE id = call.composite_id)
            THEN 'cancelled'
        WHEN held = 'infinity' THEN 'failed'
        WHEN call.failures < coalesce((SELECT retries FROM cepdb._actions WHERE canonical_name = call.canonical_name), 10)
            THEN 'pending'
        ELSE 'failed' END;
    UPDATE cepdb._calls
    SET status = outcome, attempts = greatest(attempts, attempt), failures = failures + (error IS NOT NULL)::integer,
        last_error = coalesce(left(error, 2000), last_error),
        -- The jitter spreads out calls that failed together.
        due_at = CASE outcome WHEN 'pending' THEN greatest(
            held, ended_at + make_interval(secs => least(2 ^ least(failures, 12), 3600) * (1 + random() / 5))) END,
        finished_at = CASE WHEN outcome <> 'pending' THEN ended_at END
    WHERE id = call_id;
    IF outcome IN ('done', 'failed') AND call.retracts IS NULL THEN
        PERFORM cepdb._add_reminder(call, ended_at);
    END IF;
    IF call.episode IS NOT NULL AND outcome <> 'pending' THEN
        PERFORM cepdb._end_waits(call);
    END IF;
    IF held IS NOT NULL THEN  -- A locked action is being defined anew, which ends a hold anyway.
        UPDATE cepdb._actions SET held_until = greatest(held_until, held) WHERE canonical_name = (
            SELECT canonical_name FROM cepdb._actions WHERE canonical_name = call.canonical_name FOR UPDATE SKIP LOCKED);
    END IF;
    RETURN true;
END $$;

-- A call's JSON within the 8,000 bytes of a NOTIFY. Its largest parts become null until it fits.
CREATE OR REPLACE FUNCTION cepdb._notify_payload(call jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    part text;
BEGIN
    IF octet_length(call::text) >= 8000 THEN
        FOR part IN SELECT key FROM jsonb_each(call) ORDER BY octet_length(value::text) DESC LOOP
            call := call || jsonb_build_object(part, NULL, 'truncated', true);
            EXIT WHEN octet_length(call::text) < 8000;
        END LOOP;
    END IF;
    RETURN call::text;
END $$;

-- Makes a sql or notify call that this transaction has taken. It is done if and only if its effect is committed.
CREATE OR REPLACE FUNCTION cepdb._make_local_call(call_id bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    call constant jsonb := cepdb._call_json(call_id);
    action cepdb._actions;
    statement text;
BEGIN
    SELECT * INTO action FROM cepdb._actions WHERE canonical_name = cepdb._canonical(call ->> 'action');
    PERFORM cepdb._finish_call(call_id, 0, NULL);
    IF action.kind = 'notify' THEN
        PERFORM pg_notify(action.target, cepdb._notify_payload(call));
    ELSIF action.kind = 'sql' THEN
        statement := format('SELECT %s($1)', (
            SELECT format('%s.%I', pronamespace::regnamespace, proname) FROM pg_proc
            WHERE oid = action.routine::regprocedure));
        -- From here on names mean what they meant to the action's author, so nothing else may follow.
        PERFORM set_config('search_path', coalesce(action.search_path, ''), true);
        EXECUTE statement USING call;
    ELSE
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the action was changed while it was being called';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb.claim_calls(action text, n integer DEFAULT 1, lease interval DEFAULT '1 min')
RETURNS SETOF cepdb.action_calls
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key constant text := cepdb._canonical(btrim(action));
    taken bigint[];
BEGIN
    IF key IS NULL OR (n >= 0 AND lease > '0') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'claim_calls needs an action, n of 0 or more, and a lease above 0';
    ELSIF EXISTS (SELECT FROM cepdb._actions WHERE canonical_name = key) THEN
        RAISE object_not_in_prerequisite_state
            USING MESSAGE = format('the action "%s" is defined, so the worker makes its calls', action),
                  HINT = 'Remove the definition with drop_action to make them yourself.';
    END IF;
    taken := ARRAY(SELECT id FROM cepdb._take_calls(key, n, lease, 'infinity'));
    RETURN QUERY SELECT * FROM cepdb.action_calls c WHERE c.id = ANY (taken) ORDER BY c.id;
END $$;
COMMENT ON FUNCTION cepdb.claim_calls IS
    'Takes up to n calls to an action that has no definition. Unless finished within the lease, they are offered again.';

CREATE OR REPLACE FUNCTION cepdb._lock_call(call_id bigint) RETURNS cepdb._calls
LANGUAGE plpgsql AS $$
DECLARE
    call cepdb._calls;
BEGIN
    SELECT * INTO call FROM cepdb._calls WHERE id = call_id FOR UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING MESSAGE = format('there is no call with the id %s', coalesce(call_id::text, 'NULL'));
    END IF;
    RETURN call;
END $$;

CREATE OR REPLACE FUNCTION cepdb.finish_call(id bigint, error text DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    call constant cepdb._calls := cepdb._lock_call(id);
BEGIN
    IF call.attempts = 0 THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('call %s has not been claimed', id),
            HINT = 'Take it with claim_calls first.';
    END IF;
    RETURN CASE WHEN error IS NULL OR call.status = 'running' THEN cepdb._finish_call(id, call.attempts, error)
                ELSE false END;
END $$;
COMMENT ON FUNCTION cepdb.finish_call IS
    'Ends a claimed call: done, or with an error to be retried later. Returns false if it had already ended.';

CREATE OR REPLACE FUNCTION cepdb.retry_call(id bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    call constant cepdb._calls := cepdb._lock_call(id);
BEGIN
    IF call.status NOT IN ('failed', 'pending') THEN
        RAISE object_not_in_prerequisite_state
            USING MESSAGE = format('call %s is %s: only a failed or pending call can be retried', id, call.status);
    ELSIF cepdb._call_json(id) IS NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('retention has removed the match of call %s', id);
    END IF;
    UPDATE cepdb._calls c SET status = 'pending', due_at = clock_timestamp(), finished_at = NULL, failures = 0
    WHERE c.id = call.id;
    UPDATE cepdb._actions SET held_until = NULL WHERE canonical_name = call.canonical_name AND held_until IS NOT NULL;
    PERFORM cepdb._wake_dispatchers();
END $$;
COMMENT ON FUNCTION cepdb.retry_call IS 'Makes a failed or pending call due now, with all its retries again.';
