-- Health.

CREATE OR REPLACE VIEW cepdb.shards AS
SELECT s.shard, CASE WHEN s.owner IN (TABLE cepdb._alive) THEN s.owner END AS owner, behind.backlog, behind.lag,
       s.repaired_batch < s.batch AS repairing
FROM cepdb._shards s, LATERAL (
    SELECT coalesce(sum(size), 0)::bigint AS backlog, coalesce(statement_timestamp() - min(made_at), '0') AS lag
    FROM cepdb._batches WHERE n > s.batch
) behind;
COMMENT ON VIEW cepdb.shards IS 'Each share of the detection, with the worker that holds it and how far behind it is.';

CREATE OR REPLACE VIEW cepdb.status AS
WITH due AS (
    SELECT ids, queued_at, first_at + cepdb._setting('lateness')::interval AS due_at, cepdb._setting('clock') = 'live' AS live
    FROM cepdb._inbox
), queued AS (
    SELECT coalesce(sum(cardinality(ids)), 0)::bigint AS backlog,
           statement_timestamp() - min(CASE WHEN live THEN greatest(queued_at, due_at) ELSE queued_at END) AS lag
    FROM due
)
SELECT queued.backlog + coalesce((SELECT max(backlog) FROM cepdb.shards), 0) AS backlog,
       greatest(queued.lag, (SELECT max(lag) FROM cepdb.shards), '0') AS lag,
       cepdb._clock() AS clock,
       (SELECT count(*) FROM cepdb._alive) AS workers,
       coalesce((SELECT late_events FROM cepdb._sequencer), 0) AS late_events,
       cepdb._bad_rows() AS bad_rows,
       (SELECT count(*) FROM cepdb.rules WHERE status = 'failed') AS failed_rules,
       (SELECT count(*) FROM cepdb.action_calls WHERE status = 'failed') AS failed_calls
FROM queued;
COMMENT ON VIEW cepdb.status IS
    'One row: the events not yet detected, how long the oldest has been due, the clock, and what needs attention.';
