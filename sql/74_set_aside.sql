-- What a worker could not get past: an event, a match or a rule. cepdb/worker/triage.py decides which.

-- A rule that has been changed or dropped since has nothing left to catch up with.
CREATE OR REPLACE VIEW cepdb._aside AS
SELECT a.*, v.name AS rule, v.dropped IS NULL AND NOT EXISTS (
           SELECT FROM cepdb._rule_versions later WHERE later.canonical_name = v.canonical_name
           AND later.version > v.version AND later.status IN ('active', 'stopped')) AS is_current
FROM cepdb._set_aside a LEFT JOIN cepdb._rule_versions v ON v.id = a.version_id;

CREATE OR REPLACE VIEW cepdb.set_aside AS
SELECT id, kind, rule, event_ids, subject, error, set_aside_at FROM cepdb._aside
WHERE error IS NOT NULL AND retried IS NULL AND (kind <> 'rule' OR is_current);
COMMENT ON VIEW cepdb.set_aside IS 'The events, matches and rules that detection went on without, each with its error.';

-- Copies what the marking has of one version, or of all, and no snapshot has yet. Returns when that began to change.
CREATE OR REPLACE FUNCTION cepdb._keep_as_snapshots(version_id integer) RETURNS timestamptz
LANGUAGE sql AS $$
    WITH kept AS (
        INSERT INTO cepdb._snapshots
        SELECT started, ended, draws_from, CASE WHEN version_id IS NULL THEN versions ELSE ARRAY[version_id::bigint] END,
               key, event_ids, zone_versions, zone_ids, tokens, state
        FROM cepdb._marking WHERE started <= ended AND (version_id = ANY (versions)) IS NOT FALSE
        RETURNING started)
    SELECT cepdb._from_micros(min(started)) FROM kept HAVING count(*) > 0
$$;

-- `missed_from` is for a version that has yet to catch up with the past.
CREATE OR REPLACE FUNCTION cepdb._stop_rule(version_id integer, reason text, missed_from timestamptz) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    done constant bigint := (SELECT min(least(repaired_batch, saved_batch)) FROM cepdb._shards);
BEGIN
    UPDATE cepdb._rule_versions SET status = 'stopped', error = reason, stopped = cepdb._mark('rule')
    WHERE id = version_id AND status = 'active';
    IF FOUND THEN
        missed_from := least(missed_from, cepdb._keep_as_snapshots(version_id));
        INSERT INTO cepdb._set_aside (kind, version_id, at, batch, error, retried)
        SELECT 'rule', version_id, least(missed_from, coalesce(max(clock), '0001-01-01 00:00Z')), done + 1, reason,
               -- With no reason it was paused, and it may have been resumed since the worker looked.
               CASE WHEN reason IS NULL AND version_id NOT IN (TABLE cepdb._unwanted) THEN cepdb._mark('rule') END
        FROM cepdb._batches WHERE n <= done;
    ELSIF reason IS NOT NULL THEN  -- It failed in the transaction that was to start it, or to start it again.
        UPDATE cepdb._rule_versions SET status = 'failed', error = reason WHERE id = $1 AND status = 'pending';
        UPDATE cepdb._set_aside a SET retried = NULL, error = reason
        WHERE a.version_id = $1 AND kind = 'rule' AND retried IS NOT NULL;
    END IF;
END $$;

-- Takes an event out of the log, so that neither detection, nor a replay, nor retention meets it.
CREATE OR REPLACE FUNCTION cepdb._set_event_aside(event bigint, version_id integer, error text) RETURNS void
LANGUAGE sql AS $$
    WITH taken AS (
        UPDATE cepdb._batches SET ids = ids - int8multirange(int8range(event, event + 1)), size = size - 1
        WHERE ids @> event RETURNING n, first_at)
    INSERT INTO cepdb._set_aside (kind, version_id, event_ids, at, batch, error)
    SELECT 'event', version_id, ARRAY[event], first_at, n, error FROM taken;
    UPDATE cepdb._set_aside SET retried = NULL, error = $3 WHERE kind = 'event' AND event_ids[1] = event;
$$;

CREATE OR REPLACE FUNCTION cepdb._retry(ids bigint[]) RETURNS bigint
LANGUAGE sql AS $$
    UPDATE cepdb._set_aside SET retried = (SELECT cepdb._mark('rule')) WHERE id = ANY (ids) AND retried IS NULL;
    SELECT cardinality(ids)::bigint;
$$;

CREATE OR REPLACE FUNCTION cepdb._require_set_aside(id bigint) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF id NOT IN (SELECT a.id FROM cepdb.set_aside a) AND id IS NOT NULL THEN
        RAISE undefined_object USING MESSAGE = format('nothing with the id %s is set aside', id),
            HINT = 'The view cepdb.set_aside lists what is.';
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb.retry_set_aside(id bigint DEFAULT NULL) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted constant bigint[] := ARRAY(
        SELECT a.id FROM cepdb._aside a
        WHERE a.id = coalesce($1, a.id) AND error IS NOT NULL AND retried IS NULL AND (kind = 'event' OR is_current));
BEGIN
    PERFORM cepdb._require_set_aside(id);
    IF id IS NOT NULL AND wanted = '{}' THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = 'the rule of this match has been changed or dropped since',
            HINT = 'Define it with since to find the match again, and call discard_set_aside.';
    END IF;
    RETURN cepdb._retry(wanted);
END $$;
COMMENT ON FUNCTION cepdb.retry_set_aside IS
    'Has a worker try again what was set aside, or without an id all of it. Returns how many things that is.';

CREATE OR REPLACE FUNCTION cepdb.discard_set_aside(id bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    discarded cepdb._set_aside;
BEGIN
    PERFORM cepdb._require_set_aside(coalesce(id, -1));
    DELETE FROM cepdb._set_aside a WHERE a.id = $1 RETURNING * INTO discarded;
    PERFORM cepdb._remove_events(cepdb._id_set(discarded.event_ids)) WHERE discarded.kind = 'event';
END $$;
COMMENT ON FUNCTION cepdb.discard_set_aside IS 'Gives up on what was set aside. An event is deleted, and a rule stays stopped.';

-- Puts back what is retried from an epoch on. Returns the versions that must be replayed for it, and from when.
CREATE OR REPLACE FUNCTION cepdb._take_retried(epoch bigint) RETURNS TABLE (version integer, since timestamptz)
LANGUAGE plpgsql AS $$
DECLARE
    item cepdb._aside;
    event record;
BEGIN
    DELETE FROM cepdb._set_aside WHERE id IN (SELECT id FROM cepdb._aside WHERE kind = 'rule' AND NOT is_current);
    FOR item IN SELECT a.* FROM cepdb._aside a JOIN cepdb._marks m ON m.id = a.retried WHERE m.sealed <= epoch LOOP
        DELETE FROM cepdb._set_aside WHERE id = item.id;
        IF item.kind = 'event' THEN
            SELECT id, type, occurred_at AS at INTO event FROM cepdb._events_by_id(item.event_ids);
            CONTINUE WHEN NOT FOUND;
            INSERT INTO cepdb._batches AS b (n, first_at, last_at, size, ids)
            VALUES (item.batch, event.at, event.at, 1, int8multirange(int8range(event.id, event.id + 1)))
            ON CONFLICT (n) DO UPDATE SET (first_at, last_at, size, ids) = (
                least(b.first_at, event.at), greatest(b.last_at, event.at), b.size + 1, b.ids + excluded.ids);
            RETURN QUERY SELECT v.id, event.at FROM cepdb._rule_versions v
                         WHERE v.dropped IS NULL AND v.status = 'active' AND (
                             cepdb._canonical(event.type) IN (SELECT cepdb._canonical(unnest(v.types))) OR '*' = ANY (v.types)
                             OR event.type ~ '[^ -~]');  -- Only the engine knows how it folds other scripts.
        ELSIF item.kind = 'rule' THEN
            UPDATE cepdb._rule_versions SET status = 'active', error = NULL, stopped = NULL WHERE id = item.version_id;
            RETURN QUERY SELECT item.version_id, least(item.at, min(first_at)) FROM cepdb._batches WHERE n >= item.batch;
        ELSE
            RETURN QUERY VALUES (item.version_id, item.at);
        END IF;
    END LOOP;
END $$;

-- The versions that are paused or dropped.
CREATE OR REPLACE VIEW cepdb._unwanted AS
SELECT id FROM cepdb._rule_versions
WHERE status <> 'failed' AND (
    dropped IS NOT NULL OR canonical_name IN (SELECT canonical_name FROM cepdb._pauses WHERE resumed IS NULL));
