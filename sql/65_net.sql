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

-- One row for each place and key. cepdb/engine/run/checkpoint.py writes the pages and describes them.
CREATE OR REPLACE VIEW cepdb._shelves AS
SELECT holder ->> 'id' AS place, (holder ->> 'keep')::bigint AS keep, users.rules, shelf -> 0 AS key,
       shelf -> 2 AS tokens, shelf -> 3 AS deadlines
FROM cepdb._marking m
CROSS JOIN LATERAL jsonb_array_elements(m.page::jsonb -> 'holders') holder
CROSS JOIN LATERAL (
    SELECT array_agg(r.name ORDER BY r.name) AS rules FROM cepdb._running r WHERE holder -> 'versions' @> to_jsonb(r.id)
) users
CROSS JOIN LATERAL jsonb_array_elements(holder -> 'shelves') shelf
WHERE users.rules IS NOT NULL;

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
SELECT s.place, p.label, s.rules, nullif(s.key, '[]') AS key, nullif((token ->> 2)::bigint, 0) AS event_id,
       cepdb._from_micros((token ->> 0)::bigint) AS occurred_at,
       cepdb._unpack_geom(token -> 5, (SELECT cepdb._srid())) AS geom, (token -> 4) - ARRAY['', chr(1), chr(2), chr(3)] AS attrs,
       (SELECT z.name FROM cepdb._zone_versions z WHERE z.id = (token ->> 6)::bigint) AS zone
FROM cepdb._shelves s JOIN cepdb._places p ON p.id = s.place, jsonb_array_elements(s.tokens) token
-- A worker keeps expired tokens for a while, for the sake of late events.
WHERE ((token ->> 0)::bigint + s.keep < (SELECT extract(epoch FROM cepdb._clock()) * 1000000)) IS NOT TRUE;
SELECT cepdb._publish('tokens');
COMMENT ON VIEW cepdb.tokens IS 'What each place holds, as last saved: a few seconds behind.';

CREATE OR REPLACE VIEW cepdb.deadlines AS
SELECT DISTINCT rule, nullif(s.key, '[]') AS key, cepdb._from_micros(coalesce(due -> 0, due)::bigint) AS due_at
FROM cepdb._shelves s, unnest(s.rules) rule, jsonb_array_elements(s.deadlines) due
WHERE jsonb_typeof(due) = 'number'
   OR rule IN (SELECT r.name FROM cepdb._running r WHERE due -> 1 @> to_jsonb(r.id));
COMMENT ON VIEW cepdb.deadlines IS 'The absences that rules are waiting out, as last saved.';
