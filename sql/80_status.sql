-- Health.

-- A shard lags from the first batch that it has not both detected and repaired.
CREATE OR REPLACE VIEW cepdb.shards AS
SELECT s.shard, CASE WHEN s.owner IN (TABLE cepdb._alive) THEN s.owner END AS owner, behind.backlog, behind.lag,
       s.repaired_batch < s.batch AS repairing
FROM cepdb._shards s, LATERAL (
    SELECT coalesce(sum(size) FILTER (WHERE n > s.batch), 0)::bigint AS backlog,
           coalesce(statement_timestamp() - min(made_at), '0') AS lag
    FROM cepdb._batches WHERE n > least(s.batch, s.repaired_batch)
) behind;
COMMENT ON VIEW cepdb.shards IS 'Each share of the detection, with the worker that holds it and how far behind it is.';

-- Since when the oldest work has been due that the sequencer has not taken up.
CREATE OR REPLACE FUNCTION cepdb._unsequenced_since() RETURNS timestamptz
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    live constant boolean := cepdb._setting('clock') = 'live';
    -- How long after its time an event is due.
    delay constant interval := CASE WHEN live THEN cepdb._setting('lateness')::interval
                                    ELSE -cepdb._setting('future_limit')::interval END;
    horizon constant timestamptz := cepdb._horizon();
BEGIN
    RETURN least(
        (SELECT min(CASE WHEN live OR first_at > horizon THEN greatest(queued_at, first_at + delay) ELSE queued_at END)
         FROM cepdb._inbox),
        (SELECT min(first_at) + delay FROM cepdb._waiting WHERE NOT rewound),
        (SELECT min(made_at) FROM cepdb._advances),
        (SELECT min(made_at) FROM cepdb._rewinds),
        (SELECT queued_at FROM cepdb._edits ORDER BY n LIMIT 1),
        (SELECT min(made_at) FROM cepdb._marks WHERE sealed IS NULL),
        -- Old events leave deadlines that passed long ago, which are due only from the last batch on.
        (SELECT greatest(min(next_deadline) + delay, (SELECT made_at FROM cepdb._batches ORDER BY n DESC LIMIT 1))
         FROM cepdb._shards HAVING live AND min(next_deadline) IS NOT NULL));
END $$;

-- Why detection cannot go on, where that is known long before the lag shows it.
CREATE OR REPLACE VIEW cepdb._stalls (reason) AS
SELECT format('shard %s failed: %s', shard, fault) FROM cepdb._shards WHERE fault IS NOT NULL
UNION ALL
SELECT format('a worker has waited %s s for a lock that process %s holds',
              round(extract(epoch FROM statement_timestamp() - l.waitstart)), holder)
FROM pg_catalog.pg_locks l JOIN pg_catalog.pg_stat_activity waiter USING (pid), unnest(pg_blocking_pids(l.pid)) holder
WHERE NOT l.granted AND l.waitstart < statement_timestamp() - interval '5 s'
  AND waiter.datname = current_database() AND waiter.application_name = 'cepdb detection'
  AND holder NOT IN (SELECT pid FROM pg_catalog.pg_stat_activity WHERE application_name = 'cepdb detection');

-- Each branch is one kind of warning, and goes away with its cause.
CREATE OR REPLACE VIEW cepdb.warnings (kind, subject, message) AS
SELECT 'watch', source::text, format('the watch on %s: %s. Mend the cause, and call cepdb.%s', source, problem, CASE kind
    WHEN 'events' THEN 'watch again and then cepdb.backfill' WHEN 'zones' THEN 'watch_zones again' ELSE 'watch_lookup again' END)
FROM cepdb.watches WHERE problem IS NOT NULL
UNION ALL
SELECT 'watch', spec->>'name', format('the watch on %s: the table was dropped, and the lookup %s keeps its last rows. Call '
                                      'cepdb.watch_lookup again, or cepdb.unwatch_lookup', spec->>'name', spec->>'lookup')
FROM cepdb._watched WHERE source IS NULL AND spec ? 'lookup'
UNION ALL
SELECT 'rule', name, format('rule %s: %s', name, warning)
FROM cepdb.rule_versions, unnest(warnings) warning WHERE status IN ('active', 'paused')
UNION ALL
SELECT 'rule', v.name, format('rule %s: it reads the matches of %s, which is stopped', v.name, used.rule)
FROM cepdb._running JOIN cepdb._rule_versions v USING (id), cepdb.set_aside used
WHERE used.kind = 'rule' AND cepdb._canonical(used.rule) IN (SELECT cepdb._canonical(unnest(v.types)))
UNION ALL
SELECT 'set_aside', kind, format('%s set aside, %s of them: %s. See cepdb.set_aside',
                                 CASE kind WHEN 'match' THEN 'matches are' ELSE kind || 's are' END, count(*),
                                 max(concat('in ' || rule || ', ', rtrim(error, '.'))))
FROM cepdb.set_aside GROUP BY kind
UNION ALL
SELECT 'held_matches', NULL, format('an open transaction holds matches that are to be retracted or revised, %s of them',
                                    count(*)) FROM cepdb._held_changes HAVING count(*) > 0
UNION ALL
SELECT 'held_corrections', NULL, 'corrections have waited for over a minute, perhaps for a backfill or for an open '
                                 'transaction that holds one of their events'
WHERE (SELECT queued_at FROM cepdb._edits ORDER BY n LIMIT 1) < statement_timestamp() - interval '1 min'
UNION ALL
SELECT 'passed_over_corrections', NULL, format('corrections were passed over, %s of them, and last because %s', corrections, reason)
FROM cepdb._passed_over WHERE last_at > statement_timestamp() - interval '1 day'
UNION ALL
SELECT 'withheld_matches', r.name,
       format('rule %s has withheld matches since %s UTC, for %s of its keys: an earlier attempt at its PATTERN is still '
              'open. WITHIN would end that', r.name,
              to_char(cepdb._from_micros(min(withheld)) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI'), count(DISTINCT m.key))
FROM cepdb._marking m, jsonb_to_recordset(m.deadlines::jsonb) waiting (versions integer[], withheld bigint),
     unnest(waiting.versions) version JOIN cepdb._running r ON r.id = version
WHERE EXISTS (SELECT FROM cepdb._transitions WHERE kind = 'recognize')  -- Else the marking need not be read.
  AND strpos(m.deadlines::text, 'withheld') > 0 AND cepdb._from_micros(withheld) < (SELECT cepdb._clock()) - interval '1 h'
GROUP BY r.name
UNION ALL
SELECT 'failing_calls', min(action),
       format('calls to %s keep failing, %s of them: %s', min(action), count(*), max(last_error))
FROM cepdb._calls WHERE due_at IS NOT NULL AND failures >= 2 GROUP BY canonical_name
UNION ALL
SELECT 'gone_webhook', name, format('the webhook %s answered 410 Gone, and its calls wait until it is defined again', name)
FROM cepdb._actions WHERE held_until = 'infinity'
UNION ALL
SELECT 'publication', NULL, 'a publication of some rows or columns of cepdb.events keeps them from being updated or '
                            'removed. Have it publish only inserts' WHERE cepdb._events_are_filtered()
UNION ALL
SELECT 'clock_ahead', NULL, format('the clock is ahead of the wall clock, at %s UTC. cepdb.rewind() sets it back',
                                   to_char(greatest(clock, latest) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI'))
FROM cepdb._sequencer WHERE greatest(clock, latest) > statement_timestamp() + interval '1 min'
UNION ALL
SELECT 'future_events', NULL, format('events dated far in the future are waiting, %s of them', events)
FROM cepdb._future_events() events WHERE events > 0;
COMMENT ON VIEW cepdb.warnings IS 'What needs attention although detection goes on.';

CREATE OR REPLACE VIEW cepdb.status AS
SELECT (SELECT coalesce(sum(cardinality(ids)), 0)::bigint
        FROM (SELECT ids FROM cepdb._inbox UNION ALL SELECT ids FROM cepdb._waiting) unsequenced)
           + coalesce((SELECT max(backlog) FROM cepdb.shards), 0) AS backlog,
       greatest(statement_timestamp() - cepdb._unsequenced_since(), (SELECT max(lag) FROM cepdb.shards), '0') AS lag,
       cepdb._clock() AS clock,
       (SELECT count(*) FROM cepdb._alive) AS workers,
       coalesce((SELECT late_events FROM cepdb._sequencer), 0) AS late_events,
       cepdb._bad_rows() AS bad_rows,
       (SELECT count(*) FROM cepdb.rules WHERE status = 'failed') AS failed_rules,
       (SELECT count(*) FROM cepdb.action_calls WHERE status = 'failed') AS failed_calls,
       cepdb._future_events() AS future_events,
       (SELECT string_agg(reason, '; ') FROM cepdb._stalls) AS stalled,
       ARRAY(SELECT message FROM cepdb.warnings ORDER BY kind, subject) AS warnings,
       coalesce((SELECT events FROM cepdb._passed_over), 0) AS passed_over_events,
       (SELECT count(*) FROM cepdb.set_aside) AS set_aside,
       coalesce((SELECT corrections FROM cepdb._passed_over), 0) AS passed_over_corrections,
       coalesce((SELECT without_event FROM cepdb._passed_over), 0) AS corrections_without_event;
COMMENT ON VIEW cepdb.status IS
    'One row: the events not yet detected, how long the oldest work has been due, the clock, and what needs attention.';
