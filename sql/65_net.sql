-- The net that runs, and its marking.

CREATE OR REPLACE VIEW cepdb._node_rules AS
SELECT node AS id, array_agg(r.name ORDER BY r.name) AS rules FROM cepdb._running r, unnest(r.nodes) node GROUP BY node;

CREATE OR REPLACE VIEW cepdb.places AS
SELECT id, kind, label, rules FROM cepdb._places JOIN cepdb._node_rules USING (id);
COMMENT ON VIEW cepdb.places IS 'The places of the net, with the rules that share each.';

CREATE OR REPLACE VIEW cepdb.transitions AS
SELECT id, kind, label, rules FROM cepdb._transitions JOIN cepdb._node_rules USING (id);
COMMENT ON VIEW cepdb.transitions IS 'The transitions of the net, with the rules that share each.';

CREATE OR REPLACE VIEW cepdb.arcs AS
SELECT a.place, a.transition, a.kind, a.position, ARRAY(SELECT unnest(p.rules) INTERSECT SELECT unnest(t.rules)) AS rules
FROM cepdb._arcs a JOIN cepdb._node_rules p ON p.id = a.place JOIN cepdb._node_rules t ON t.id = a.transition;
COMMENT ON VIEW cepdb.arcs IS 'The arcs of the net. Those of kind out lead to the place, the others to the transition.';

CREATE OR REPLACE FUNCTION cepdb._unpack_geom(packed jsonb, srid integer) RETURNS @postgis@.geometry
LANGUAGE sql IMMUTABLE
RETURN CASE jsonb_typeof(packed)
    WHEN 'array' THEN @postgis@.ST_SetSRID(@postgis@.ST_MakePoint((packed ->> 0)::float8, (packed ->> 1)::float8), srid)
    WHEN 'string' THEN @postgis@.ST_GeomFromEWKB(decode(packed #>> '{}', 'hex')) END;

-- The tokens that the saved marking shows. cepdb/engine/state/packing.py names their fields.
CREATE OR REPLACE VIEW cepdb._tokens AS
SELECT m.versions, m.key, held.place, held.keep, token.*
FROM cepdb._marking m, jsonb_to_recordset(m.tokens::jsonb) held (place text, keep bigint, tokens jsonb),
     jsonb_to_recordset(held.tokens) token (time bigint, id bigint, batch bigint, attrs jsonb, geom jsonb, zone bigint);

CREATE OR REPLACE FUNCTION cepdb._clock() RETURNS timestamptz
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    -- The live clock is written down only when something is due, so while all is done it is worked out.
    SELECT greatest(
        (SELECT greatest(clock, latest) FROM cepdb._sequencer),
        (SELECT statement_timestamp() - cepdb._setting('lateness')::interval FROM cepdb._shards
         HAVING cepdb._setting('clock') = 'live'
            AND bool_and(coalesce(owner, '') IN (TABLE cepdb._alive) AND batch >= coalesce((SELECT n FROM cepdb._sequencer), 0))))
$$;

CREATE OR REPLACE VIEW cepdb._untyped_tokens AS
SELECT t.place, p.label, users.rules, nullif(nullif(t.key, '[]'), '[[]]') AS key, nullif(t.id, 0) AS event_id,
       cepdb._from_micros(t.time) AS occurred_at, cepdb._unpack_geom(t.geom, (SELECT cepdb._srid())) AS geom,
       t.attrs - ARRAY['', chr(1), chr(2), chr(3)] AS attrs,
       (SELECT z.name FROM cepdb._zone_versions z WHERE z.id = t.zone) AS zone
FROM cepdb._tokens t JOIN cepdb._places p ON p.id = t.place, LATERAL (
    SELECT array_agg(r.name ORDER BY r.name) AS rules FROM unnest((SELECT array_agg(r) FROM cepdb._running r)) r
    WHERE r.id = ANY (t.versions) AND t.place = ANY (r.nodes)) users
-- A worker keeps expired tokens for a while, for the sake of late events.
WHERE users.rules IS NOT NULL
  AND (t.time + t.keep < (SELECT cepdb._to_micros(cepdb._clock()))) IS NOT TRUE;
SELECT cepdb._publish('tokens');
COMMENT ON VIEW cepdb.tokens IS 'What each place holds, as last saved: a few seconds behind.';

CREATE OR REPLACE VIEW cepdb.counts AS
SELECT r.name AS rule, c.id, c.kind, c.what, c.passed, c.refused, c.nulls
FROM cepdb._counts c JOIN cepdb._running r ON r.id = c.version_id;
COMMENT ON VIEW cepdb.counts IS
    'For the running version of each rule: its events, how its tests, lengths and lookups came out, and its matches.';

CREATE OR REPLACE VIEW cepdb.deadlines AS
SELECT DISTINCT r.name AS rule, nullif(m.key, '[]') AS key, cepdb._from_micros(due) AS due_at
FROM cepdb._marking m, jsonb_to_recordset(m.deadlines::jsonb) waiting (versions integer[], dues bigint[]),
     unnest(waiting.dues) due, unnest(waiting.versions) version JOIN cepdb._running r ON r.id = version
WHERE m.deadlines IS NOT NULL;
COMMENT ON VIEW cepdb.deadlines IS 'The absences that rules are waiting out, as last saved.';

CREATE OR REPLACE VIEW cepdb._untyped_episodes AS
SELECT DISTINCT ON (r.canonical_name, e.episode)  -- A version that was replaced has them until its takeover.
       r.name AS rule, coalesce((SELECT episode FROM cepdb._matches WHERE found_as = e.episode LIMIT 1), e.episode) AS episode,
       nullif(e.key, '[]') AS key, e.zone, cepdb._from_micros(e.started) AS started_at,
       cepdb._from_micros(e.last) AS last_at, cepdb._unpack_geom(e.geom, (SELECT cepdb._srid())) AS geom, e.attrs, e.event_ids
FROM cepdb._marking m, jsonb_to_recordset(m.episodes::jsonb) e (
         version integer, episode text, key jsonb, zone text, started bigint, last bigint, geom jsonb, attrs jsonb,
         event_ids bigint[])
     JOIN cepdb._rule_versions r ON r.id = e.version AND r.dropped IS NULL AND r.status = 'active'
WHERE m.episodes IS NOT NULL AND NOT EXISTS (
    SELECT FROM cepdb._rule_versions later JOIN cepdb._marks takeover ON takeover.id = later.defined
    WHERE later.canonical_name = r.canonical_name AND later.version > r.version AND later.status = 'active'
      AND takeover.clock <= (SELECT clock FROM cepdb._sequencer))
ORDER BY r.canonical_name, e.episode, r.version DESC;
SELECT cepdb._publish('episodes');
COMMENT ON VIEW cepdb.episodes IS 'The open episodes that count, as last saved: a few seconds behind.';
