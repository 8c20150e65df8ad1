-- The episodes that are open. cepdb/engine/operators/episode/episodes.py saves each one's row with its tokens.

CREATE OR REPLACE VIEW cepdb._untyped_episodes AS
SELECT r.name AS rule, shown ->> 0 AS episode, nullif(nullif(shown -> 1, '[]'), 'null') AS key,
       shown ->> 2 AS zone, cepdb._from_micros((shown ->> 3)::bigint) AS started_at,
       cepdb._from_micros((shown ->> 4)::bigint) AS last_at,
       cepdb._unpack_geom(shown -> 5, (SELECT cepdb._srid())) AS geom, shown -> 6 AS attrs,
       ARRAY(SELECT DISTINCT coalesce(inner_event ->> 1, token ->> 2)::bigint  -- Another rule's match has events inside.
             FROM jsonb_array_elements(shelf -> 2) token
             LEFT JOIN LATERAL jsonb_array_elements(nullif(token #> '{9,2}', 'null')) inner_event ON true
             WHERE coalesce(inner_event ->> 1, token ->> 2) <> '0' ORDER BY 1) AS event_ids
FROM (SELECT page FROM cepdb._marking WHERE page LIKE '%"shown":[%' OFFSET 0) m
CROSS JOIN LATERAL jsonb_array_elements(m.page::jsonb -> 'holders') holder
JOIN cepdb._running r ON r.id = (holder -> 'versions' ->> 0)::integer
CROSS JOIN LATERAL jsonb_path_query(holder, 'strict $.shelves[*] ? (exists(@[4].shown))', silent => true) shelf
CROSS JOIN LATERAL jsonb_extract_path(shelf, '4', 'shown') shown;
SELECT cepdb._publish('episodes');
COMMENT ON VIEW cepdb.episodes IS 'The open episodes that count, as last saved: a few seconds behind.';
