-- Retracting and revising stored matches.
--
-- A user may hold a match in an open transaction, and waiting for that would stop every rule. The correction then goes
-- into _corrections, which workers try again.

CREATE OR REPLACE FUNCTION cepdb._retract(composite_ids bigint[]) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    free constant bigint[] := ARRAY(SELECT id FROM cepdb._matches WHERE id = ANY (composite_ids) FOR UPDATE SKIP LOCKED);
BEGIN
    WITH wrong AS (DELETE FROM cepdb._matches WHERE id = ANY (free) RETURNING *)
    INSERT INTO cepdb._retractions (
        id, started_at, ended_at, detected_at, version_id, deleted, geom, attrs, event_ids, parts, key,
        acknowledged_at, note, phase, episode, revised_at, position)
    SELECT id, started_at, ended_at, detected_at, version_id, deleted, geom, attrs, event_ids, parts, key,
           acknowledged_at, note, phase, episode, revised_at,
           (SELECT cepdb._draw_positions(count(*)) FROM wrong) + row_number() OVER (ORDER BY id)
    FROM wrong;
    PERFORM cepdb._retract_calls(free);
    IF cardinality(free) < cardinality(composite_ids) THEN
        INSERT INTO cepdb._corrections (id) SELECT id FROM cepdb._matches WHERE id = ANY (composite_ids)
        ON CONFLICT (id) DO UPDATE SET (started, geom, attrs) = (NULL, NULL, NULL);
    END IF;
END $$;

-- Corrects the matches whose start, geometry or attributes are not the given ones. Returns how many there were.
CREATE OR REPLACE FUNCTION cepdb._revise(ids bigint[], starts bigint[], geoms bytea[], attrs jsonb[]) RETURNS bigint
LANGUAGE sql SET enable_seqscan = off SET jit = off AS $$
    DELETE FROM cepdb._corrections WHERE id = ANY ($1);
    WITH differing AS MATERIALIZED (
        SELECT given.*, EXISTS (SELECT FROM cepdb._matches WHERE id = given.id FOR UPDATE SKIP LOCKED) AS is_free
        FROM unnest($1, $2, $3, $4) given (id, started, geom, attrs),
        LATERAL (SELECT * FROM cepdb._matches WHERE id = given.id OFFSET 0) m
        WHERE (m.started_at, m.geom::bytea, m.attrs) IS DISTINCT FROM
              (cepdb._from_micros(given.started), given.geom::@postgis@.geometry::bytea, given.attrs)
    ), put_off AS (
        INSERT INTO cepdb._corrections SELECT id, started, geom, attrs FROM differing WHERE NOT is_free
    ), free AS (
        SELECT *, row_number() OVER (ORDER BY id) AS n FROM differing WHERE is_free
    ), revised AS (
        UPDATE cepdb._matches m
        SET started_at = cepdb._from_micros(d.started), geom = d.geom::@postgis@.geometry, attrs = d.attrs,
            revised_at = clock_timestamp(), position = (SELECT cepdb._draw_positions(count(*)) FROM free) + d.n
        FROM free d WHERE m.id = d.id RETURNING 1)
    SELECT count(*) FROM revised
$$;

CREATE OR REPLACE FUNCTION cepdb._retry_corrections() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    waiting cepdb._corrections[];
BEGIN
    IF EXISTS (SELECT FROM cepdb._corrections) THEN
        PERFORM FROM cepdb._match_ids FOR UPDATE SKIP LOCKED;  -- Else a shard is writing, perhaps to the same matches.
        IF FOUND THEN
            WITH taken AS (DELETE FROM cepdb._corrections c RETURNING c) SELECT array_agg(c) INTO waiting FROM taken;
            PERFORM cepdb._retract(ARRAY(SELECT id FROM unnest(waiting) WHERE attrs IS NULL));
            PERFORM cepdb._revise(array_agg(id), array_agg(started), array_agg(geom), array_agg(attrs))
            FROM unnest(waiting) WHERE attrs IS NOT NULL;
        END IF;
    END IF;
END $$;
