-- Retracting and revising stored matches.
--
-- A user may hold a match in an open transaction, and waiting for that would stop every rule. The change then goes
-- into _held_changes, which workers try again.

-- Each of `wrong` is an id, a cause and the events that are the cause. A repair that has met a correction before it was
-- told of it does not know that cause, so the match's own corrected events are looked for here.
CREATE OR REPLACE FUNCTION cepdb._retract(wrong cepdb._held_changes[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    free constant bigint[] := ARRAY(
        SELECT id FROM cepdb._matches WHERE id = ANY (ARRAY(SELECT id FROM unnest(wrong))) FOR UPDATE SKIP LOCKED);
BEGIN
    DELETE FROM cepdb._held_changes WHERE id = ANY (ARRAY(SELECT id FROM unnest(wrong)));
    WITH taken AS (
        DELETE FROM cepdb._matches WHERE id = ANY (free) RETURNING *
    ), causes AS (  -- A FULL JOIN is never a nested loop.
        SELECT * FROM taken FULL JOIN unnest(wrong) USING (id) OFFSET 0
    ), held AS (
        INSERT INTO cepdb._held_changes SELECT id, NULL, cause, cause_event_ids FROM causes
        WHERE version_id IS NULL AND EXISTS (SELECT FROM cepdb._matches m WHERE m.id = causes.id OFFSET 0))
    INSERT INTO cepdb._retractions (
        id, started_at, ended_at, detected_at, version_id, deleted, geom, attrs, event_ids, parts, key,
        acknowledged_at, note, phase, episode, revised_at, position, cause, cause_event_ids)
    SELECT id, started_at, ended_at, detected_at, version_id, deleted, geom, attrs, event_ids, parts, key,
           acknowledged_at, note, phase, episode, revised_at,
           (SELECT cepdb._draw_positions(count(*)) FROM taken) + row_number() OVER (ORDER BY id),
           CASE WHEN own.ids IS NULL THEN cause ELSE 'correction' END, coalesce(own.ids, cause_event_ids, '{}')
    FROM causes, LATERAL (
        SELECT array_agg(DISTINCT c.id) FROM cepdb._corrected c
        WHERE cause IN ('late', 'replay') AND c.id = ANY (event_ids) AND corrected_at > coalesce(revised_at, detected_at)) own (ids)
    WHERE version_id IS NOT NULL;
    PERFORM cepdb._retract_calls(free);
END $$;

-- Makes stored matches what their revisions say. Those that users see change get a position. Calls that have not been
-- tried yet get the new arguments. Causes are given, and corrected events are looked for, as in _retract.
CREATE OR REPLACE FUNCTION cepdb._revise(revisions cepdb._held_changes[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    -- A later repair that finds a held revision again did not cause it, so the held one stands.
    IF EXISTS (SELECT FROM cepdb._held_changes) THEN
        revisions := ARRAY(
            SELECT coalesce((SELECT held FROM cepdb._held_changes held WHERE id = given.id AND revision = given.revision), given)
            FROM unnest(revisions) given);
        DELETE FROM cepdb._held_changes WHERE id = ANY (ARRAY(SELECT id FROM unnest(revisions)));
    END IF;
    WITH differing AS MATERIALIZED (
        SELECT given.*, new.*, is_visible, m.event_ids AS former_ids, coalesce(m.revised_at, m.detected_at) AS stood_since,
               EXISTS (SELECT FROM cepdb._matches WHERE id = given.id FOR UPDATE SKIP LOCKED) AS is_free
        FROM unnest(revisions) given, cepdb._spelled_match(revision) new,
        LATERAL (SELECT * FROM cepdb._matches WHERE id = given.id OFFSET 0) m,
        LATERAL (SELECT (m.started_at, m.ended_at, m.geom::bytea, m.attrs, m.parts::jsonb, m.episode) IS DISTINCT FROM
                        (new.started_at, new.ended_at, new.geom::bytea, new.attrs, new.parts::jsonb, new.episode)) judged (is_visible)
        WHERE is_visible OR (m.alarm, m.found_as) IS DISTINCT FROM (new.alarm, new.found_as)
    ), put_off AS (
        INSERT INTO cepdb._held_changes SELECT id, revision, cause, cause_event_ids FROM differing WHERE NOT is_free
    ), free AS (
        SELECT *, count(*) FILTER (WHERE is_visible) OVER (ORDER BY id) AS n
        FROM differing, LATERAL (
            SELECT array_agg(DISTINCT c.id) FROM cepdb._corrected c
            WHERE cause IN ('late', 'replay') AND c.id = ANY (former_ids || event_ids) AND corrected_at > stood_since) own (corrected_ids)
        WHERE is_free
    ), arguments AS (
        UPDATE cepdb._calls c SET arguments = fresh.arguments FROM (
            SELECT waiting.id, (array_agg(call -> 1))[1] AS arguments
            FROM free, jsonb_array_elements(calls) call, LATERAL (
                SELECT id FROM cepdb._calls WHERE composite_id = free.id AND action = call ->> 0 AND status = 'pending'
                                              AND attempts = 0 FOR UPDATE SKIP LOCKED) waiting
            GROUP BY waiting.id HAVING count(*) = 1) fresh
        WHERE c.id = fresh.id)
    UPDATE cepdb._matches m
    SET (started_at, ended_at, geom, attrs, event_ids, parts, episode, alarm, found_as)
      = (d.started_at, d.ended_at, d.geom, d.attrs, d.event_ids, d.parts, d.episode, d.alarm, d.found_as),
        version_id = CASE WHEN is_visible THEN d.version_id ELSE m.version_id END,
        revised_at = CASE WHEN is_visible THEN clock_timestamp() ELSE revised_at END,
        revision_cause = CASE WHEN NOT is_visible THEN revision_cause WHEN corrected_ids IS NULL THEN cause ELSE 'correction' END,
        revision_event_ids = CASE WHEN is_visible THEN coalesce(corrected_ids, cause_event_ids) ELSE revision_event_ids END,
        position = CASE WHEN is_visible THEN (SELECT cepdb._draw_positions(max(n)) FROM free) + d.n ELSE position END
    FROM free d WHERE m.id = d.id;
    IF FOUND AND EXISTS (SELECT FROM cepdb._blocks WHERE last_id > 0) THEN
        PERFORM FROM cepdb._match_ids FOR UPDATE;
        PERFORM cepdb._list_events(ARRAY(SELECT unnest(event_ids) FROM unnest(revisions), cepdb._spelled_match(revision)));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION cepdb._retry_held_changes() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    waiting cepdb._held_changes[];
BEGIN
    IF EXISTS (SELECT FROM cepdb._held_changes) THEN
        PERFORM FROM cepdb._match_ids FOR UPDATE SKIP LOCKED;  -- Else a shard is writing, perhaps to the same matches.
        IF FOUND THEN
            WITH taken AS (DELETE FROM cepdb._held_changes c RETURNING c) SELECT array_agg(c) INTO waiting FROM taken;
            PERFORM cepdb._retract(ARRAY(SELECT c FROM unnest(waiting) c WHERE revision IS NULL));
            PERFORM cepdb._revise(ARRAY(SELECT c FROM unnest(waiting) c WHERE revision IS NOT NULL));
        END IF;
    END IF;
END $$;
