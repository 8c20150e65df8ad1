-- Shards and their leases. A lease is a row, since session locks do not survive transaction pooling.

CREATE OR REPLACE VIEW cepdb._alive AS
SELECT name FROM cepdb._workers WHERE seen_at > clock_timestamp() - interval '4 s';

-- A frozen worker may sit in a transaction whose locks would stop the others. A shard's advisory lock says which.
CREATE OR REPLACE FUNCTION cepdb._end_transaction(shard integer) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (1667592292, shard, 2) AND granted
      AND mode = 'ExclusiveLock'  -- forget() holds it too, shared.
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
EXCEPTION WHEN insufficient_privilege THEN
    RAISE WARNING 'a worker of another role has stopped in a transaction, and must be ended by hand';
END $$;

-- Renews a worker's leases. Its own shard may be stuck behind a frozen one, so this is where those are looked for.
CREATE OR REPLACE FUNCTION cepdb._heartbeat(worker text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    SET LOCAL synchronous_commit = off;
    INSERT INTO cepdb._workers VALUES (worker, clock_timestamp())
    ON CONFLICT (name) DO UPDATE SET seen_at = excluded.seen_at;
    PERFORM cepdb._end_transaction(shard) FROM cepdb._shards WHERE owner IS NOT NULL AND owner NOT IN (TABLE cepdb._alive);
END $$;

-- Who holds each shard. A new database begins with one.
CREATE OR REPLACE FUNCTION cepdb._leases() RETURNS TABLE (shard integer, epoch bigint, owner text)
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._shards) THEN
        INSERT INTO cepdb._shards (shard, shards, epoch, batch, saved_batch, repaired_batch) VALUES (0, 1, 0, 0, 0, 0)
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN QUERY SELECT s.shard, s.epoch, s.owner FROM cepdb._shards s ORDER BY s.shard;
END $$;

-- Takes a shard and returns it, unless another live worker holds it.
CREATE OR REPLACE FUNCTION cepdb._take_shard(worker text, wanted integer) RETURNS SETOF cepdb._shards
LANGUAGE plpgsql SET lock_timeout = '1 s' AS $$
DECLARE
    free cepdb._shards;
BEGIN
    SELECT * INTO free FROM cepdb._shards
    WHERE shard = wanted AND (owner IS NULL OR owner = worker OR owner NOT IN (TABLE cepdb._alive));
    IF free.owner IS NOT NULL THEN
        PERFORM cepdb._end_transaction(wanted);
    END IF;
    RETURN QUERY UPDATE cepdb._shards SET owner = worker
                 WHERE shard = free.shard AND owner IS NOT DISTINCT FROM free.owner RETURNING *;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- Takes every shard, held or not. Their owners can then commit nothing, so what they have in hand is ended.
CREATE OR REPLACE FUNCTION cepdb._seize_shards(worker text) RETURNS SETOF cepdb._shards
LANGUAGE sql AS $$
    SELECT pg_advisory_xact_lock(1667592292, -4);
    SELECT cepdb._end_transaction(shard) FROM cepdb._shards;
    SELECT pg_advisory_xact_lock(1667592292, -2);  -- Regrouping also updates every row.
    UPDATE cepdb._shards SET owner = worker RETURNING *;
$$;

-- Replaces the shards, which one worker holds and has saved at one batch. Returns false if it has lost any.
CREATE OR REPLACE FUNCTION cepdb._replace_shards(
    worker text, at_batch bigint, new_shards integer, counters json, repairs json)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    merged record;
BEGIN
    PERFORM pg_advisory_xact_lock(1667592292, -4);
    SELECT bool_and(owner IS NOT DISTINCT FROM worker AND batch = at_batch AND saved_batch = at_batch) AS is_ready,
           max(epoch) AS epoch, max(decided) AS decided, min(next_deadline) AS due, min(repaired_batch) AS repaired
    INTO merged FROM (SELECT * FROM cepdb._shards FOR UPDATE) held;
    IF merged.is_ready THEN
        DELETE FROM cepdb._shards;
        INSERT INTO cepdb._shards (shard, shards, epoch, batch, saved_batch, repaired_batch, state, pending, decided, next_deadline)
        SELECT k, new_shards, merged.epoch, at_batch, at_batch, merged.repaired, counters, repairs, merged.decided, merged.due
        FROM generate_series(0, new_shards - 1) k;
    END IF;
    RETURN merged.is_ready;
END $$;

-- One event wakes every worker. They sequence in turn, so that all but the first find nothing to do, and not an empty
-- round. The one that adds a batch tells the rest.
CREATE OR REPLACE FUNCTION cepdb._sequence_in_turn(OUT last_batch bigint, OUT due_in float8)
LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    PERFORM cepdb._lock_sequencer();
    before := coalesce((SELECT n FROM cepdb._sequencer), 0);
    SELECT * INTO last_batch, due_in FROM cepdb._sequence();
    IF last_batch > before THEN
        PERFORM cepdb._wake();
    END IF;
END $$;

-- A key as the engine spells it, or NULL where only the engine can say. It lets SQL leave out other keys' events.
CREATE OR REPLACE FUNCTION cepdb._key_text(value jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE jsonb_typeof(value)
    WHEN 'number' THEN CASE WHEN scale(value::numeric) = 0 THEN value::numeric::text END
    -- Text may spell a number, a time, a clock or a boolean. A first letter is much quicker to see than a pattern.
    WHEN 'string' THEN CASE WHEN CASE
        WHEN value #>> '{}' >= ':' COLLATE "C" THEN lower(value #>> '{}' COLLATE "C") NOT IN ('true', 'false')
        ELSE value #>> '{}' !~ '^(\+|-0$|-?[0-9]*[.eE][-+.0-9eE]*$|[0-9]{4}-[0-9]{2}-[0-9]{2}.|[0-9]{1,2}:[0-9]{2}(:[0-9.]+)?$)' END
        THEN value #>> '{}' END
END;

CREATE OR REPLACE FUNCTION cepdb._bucket(key text) RETURNS integer
LANGUAGE sql STABLE
RETURN get_byte(decode(md5(convert_to(key, 'UTF8')), 'hex'), 0);
