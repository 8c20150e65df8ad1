-- Shards and their leases. A lease is a row, since session locks do not survive transaction pooling.

CREATE OR REPLACE VIEW cepdb._alive AS
SELECT name FROM cepdb._workers WHERE seen_at > clock_timestamp() - interval '4 s';

-- Takes a shard that no live worker holds, and returns it.
CREATE OR REPLACE FUNCTION cepdb._take_shard(worker text) RETURNS SETOF cepdb._shards
LANGUAGE plpgsql SET lock_timeout = '1 s' AS $$
DECLARE
    free cepdb._shards;
BEGIN
    IF NOT EXISTS (SELECT FROM cepdb._shards) THEN
        INSERT INTO cepdb._shards (shard, shards, epoch, batch, saved_batch, repaired_batch) VALUES (0, 1, 0, 0, 0, 0)
        ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO free FROM cepdb._shards WHERE owner IS NULL OR owner = worker OR owner NOT IN (TABLE cepdb._alive)
    ORDER BY owner IS DISTINCT FROM worker, saved_batch, shard LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    -- A frozen owner may sit in a transaction whose locks would stop its successor. It can no longer commit anyway.
    BEGIN
        PERFORM pg_terminate_backend(pid) FROM pg_locks
        WHERE free.owner IS NOT NULL AND locktype = 'advisory' AND (classid, objid, objsubid) = (1667592292, free.shard, 2)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE WARNING 'a worker of another role has stopped in a transaction, and must be ended by hand';
    END;
    RETURN QUERY UPDATE cepdb._shards SET owner = worker
                 WHERE shard = free.shard AND owner IS NOT DISTINCT FROM free.owner RETURNING *;
EXCEPTION WHEN lock_not_available THEN
    RETURN;
END $$;

-- A key as the engine spells it, or NULL where only the engine can say. It lets SQL leave out other keys' events.
CREATE OR REPLACE FUNCTION cepdb._key_text(value jsonb) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN jsonb_typeof(value) IN ('string', 'number') AND value #>> '{}' !~ '^(\+|-0$|-?[0-9]*[.eE][-+.0-9eE]*$)'
            THEN value #>> '{}' END;

CREATE OR REPLACE FUNCTION cepdb._bucket(key text) RETURNS integer
LANGUAGE sql STABLE
RETURN get_byte(decode(md5(convert_to(key, 'UTF8')), 'hex'), 0);
