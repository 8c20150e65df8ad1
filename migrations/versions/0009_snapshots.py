"""The marking as a row for each key, snapshots, and repairs that stay pending.

Formats 1 and 2 kept the marking as pages of JSON, a page for each bucket. They are converted here, and nowhere else:

    page   = {"format", "holders": [{"id", "keep", "versions", "shelves": [shelf]}]}
    shelf  = [key, [first, watermark, seen, seen_id], [token], [deadline], the operator's data]
    token  = [time, seq, id, batch, attrs, geom, zone, closed, rivals or has_started, origin, previous]
    origin = [identity, start, [[time, id, geom]], report]

Format 1's shelves had no data. It rode on tokens, which were made up if need be.
"""

from alembic import op

revision = "0009"
down_revision = "0008"

# Up to revision 0008, some keywords could also be variables. Such a rule's net would run on after an upgrade, but its
# text would no longer compile. SQL has no parser, so this looks for a type and then the word, as in EVENT PING report.
CHECK_RULES = r"""
DO $check$
DECLARE
    text_or_comment constant text := '('')(?:[^'']|'''')*''|(")(?:[^"]|"")*"|([\u2018-\u201A])[^\u2018\u2019]*.|'
                                     '([\u201C-\u201E])[^\u201C\u201D]*.|--[^\r\n]*|[\u00A0\uFEFF]';
    word constant text := '[^\s=(),!&|\u00AC\u2227\u2228\uFF08\uFF09\uFF0C]+';
    a_type constant text := format(
        '(^\s*(RULE\s*%1$s\s+)?EVENT\M|^\s*%1$s\s*=|[(,!&|\u00AC\u2227\u2228\uFF08\uFF0C])\s*%1$s\s+', word);
    -- What may follow a variable, outside brackets and inside them.
    outside constant text := '$|[&|;\u2227\u2228]|(WHERE|PER|WITHIN|AT|BETWEEN|TIMEZONE|POLICY|QUIET|RETURN|TODO|'
                             'HIDDEN|SHAPE|EPISODE|REPORT)\M(?!\s*\.)';
    inside constant text := '[,)&|\u2227\u2228\uFF09\uFF0C]|(IF|FOR|RADIUS)\M';
    misread constant text[] := ARRAY[
        format('%s(SHAPE|EPISODE|REPORT)\M\s*(%s)', a_type, outside),
        format('%s(FOR|IF)\M\s*(%s)', a_type, inside),
        -- These two do harm only where they go on to stand as a value, with no attribute.
        format('%s(CASE|EXISTS)\M\s*(%s|%s).*[^\w.-](CASE|EXISTS)\M(?!\s*\.)', a_type, inside, outside)];
    rules text;
BEGIN
    SELECT string_agg(DISTINCT format('"%s"', v.name), ', ') INTO rules FROM cepdb._rule_versions v
    WHERE v.dropped IS NULL AND v.status <> 'failed'
      AND NOT EXISTS (SELECT FROM cepdb._rule_versions later WHERE later.canonical_name = v.canonical_name
                      AND later.version > v.version AND later.status IN ('active', 'stopped'))
      AND regexp_replace(v.source, text_or_comment, '\1\2\3\4 ', 'g') ~* ANY (misread);  -- A text leaves its quote.
    IF rules IS NOT NULL THEN
        RAISE 'cepdb was not upgraded, because a variable is spelled like a keyword in these rules: %', rules
            USING DETAIL = 'The keywords are SHAPE, EPISODE, REPORT, FOR, IF, CASE and EXISTS.',
                  HINT = 'Rename it with cepdb.define_rule, let a worker of the installed release compile that, '
                         'and try again.';
    END IF;
END $check$
"""

# A column cannot go while a view reads it, and users' views may stand on ours. The installer defines them again.
EMPTY_VIEWS = """
DO $$
DECLARE
    reader regclass;
BEGIN
    FOR reader IN
        SELECT DISTINCT r.ev_class FROM pg_depend d
        JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class
        WHERE d.classid = 'pg_rewrite'::regclass AND v.relnamespace = 'cepdb'::regnamespace AND d.refobjid IN (
            SELECT oid FROM pg_class WHERE relnamespace = 'cepdb'::regnamespace
            AND relname IN ('_marking', '_shelves', '_held_tokens', '_matches', '_retractions'))
    LOOP
        EXECUTE format('CREATE OR REPLACE VIEW %s AS SELECT %s', reader, (
            SELECT string_agg(format('NULL::%s %s AS %I', format_type(atttypid, atttypmod),
                                     'COLLATE ' || nullif(attcollation, 0)::regcollation, attname),
                              ', ' ORDER BY attnum)
            FROM pg_attribute WHERE attrelid = reader AND attnum > 0));
    END LOOP;
END $$;
DROP VIEW IF EXISTS cepdb._held_tokens, cepdb._shelves, cepdb._withdrawn;
DROP FUNCTION IF EXISTS
    cepdb._forget_landmarks, cepdb._forget_tokens, cepdb._shelf_without, cepdb._is_touched, cepdb._untouched,
    cepdb._comes_of, cepdb._drawing_on, cepdb._abandon, cepdb._replace_shards;
"""

TABLES = """
-- Copies of a key's state, from which a repair starts. Times are in microseconds since 1970.
CREATE TABLE cepdb._snapshots (
    started bigint NOT NULL,            -- from the snapshot before until this time, the state stayed as it was
    ended bigint NOT NULL,              -- it is the state after this time
    draws_from bigint NOT NULL,         -- from this time on, `state` may hold values of any event of the key
    versions bigint[] NOT NULL,         -- the rule versions that share it
    key jsonb NOT NULL,
    event_ids bigint[] NOT NULL,        -- the events that its tokens are made of
    zone_versions bigint[] NOT NULL,    -- the shapes that its tokens hold
    zone_ids bigint[] NOT NULL,         -- the zones whose last shapes it needs
    tokens text NOT NULL,               -- JSON, for the view cepdb.tokens: [{place, keep, tokens}]
    state bytea NOT NULL                -- the rest, which only the engine reads
);
ALTER TABLE cepdb._snapshots REPLICA IDENTITY FULL;
CREATE INDEX snapshots_key ON cepdb._snapshots (jsonb_hash_extended(key, 0), ended);

-- The present state of each key.
ALTER TABLE cepdb._marking RENAME TO _pages;
CREATE TABLE cepdb._marking (
    family bigint NOT NULL,             -- a digest of the versions that are saved together
    LIKE cepdb._snapshots,
    bucket integer NOT NULL,            -- a hash of the key, which says what shard has it
    deadlines text,                     -- JSON, for the view cepdb.deadlines: [{versions, dues}]
    episodes text                       -- JSON: its rows of the view cepdb.episodes
);
ALTER TABLE cepdb._marking REPLICA IDENTITY FULL;
CREATE INDEX marking_key ON cepdb._marking (family, jsonb_hash_extended(key, 0));

ALTER TABLE cepdb._rule_versions
    ADD is_same boolean NOT NULL DEFAULT false,     -- it has the very net of the version before
    ADD snapshots_from bigint;                      -- up to this time it ran without leaving snapshots

-- For each version that awaits repair: [from when its state is wrong, from when its matches may be]
ALTER TABLE cepdb._shards RENAME spoiled TO pending;

-- Rows that were no matches kept what replays needed. Snapshots do that now.
DELETE FROM cepdb._corrections WHERE id IN (SELECT id FROM cepdb._matches WHERE NOT listed);
DELETE FROM cepdb._matches WHERE NOT listed;
-- Whether it ends an episode whose start made calls.
ALTER TABLE cepdb._matches ADD follows_start boolean NOT NULL DEFAULT false;
DROP INDEX cepdb.matches_landmarks;
ALTER TABLE cepdb._matches DROP listed, DROP memory;
ALTER TABLE cepdb._retractions DROP listed, DROP memory;
CREATE INDEX matches_attrs ON cepdb._matches USING gin (attrs jsonb_path_ops);
"""

CONVERTERS = r"""
-- jsonb refuses the escape of a character that the database's encoding lacks, so escapes are hidden from it.
CREATE FUNCTION cepdb._hide(spelled text) RETURNS jsonb LANGUAGE sql
RETURN replace(replace(spelled, E'\\\\', '~cepdb~b'), E'\\u', '~cepdb~u')::jsonb;

CREATE FUNCTION cepdb._spell(found jsonb) RETURNS text LANGUAGE sql
RETURN replace(replace(found::text, '~cepdb~u', E'\\u'), '~cepdb~b', E'\\\\');

CREATE FUNCTION cepdb._named(names text[], items jsonb) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_object_agg(name, items -> (n::integer - 1)) FROM unnest(names) WITH ORDINALITY named (name, n));

CREATE FUNCTION cepdb._token(old jsonb, has_note boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    RETURN cepdb._named('{time,seq,id,batch,attrs,geom,zone}', old) || jsonb_build_object(
        'closed', coalesce((old ->> 7)::bigint, 1::bigint << 62),
        'rivals', CASE WHEN has_note AND jsonb_typeof(old -> 8) = 'array' THEN old -> 8 END,
        'has_started', has_note AND old -> 8 = 'true',
        'origin', CASE WHEN old -> 9 <> 'null'
                       THEN cepdb._named('{identity,start,primitives,report}', (old -> 9) || '0') END,
        'previous', CASE WHEN old -> 10 <> 'null' THEN cepdb._token(old -> 10, has_note) END);
END $$;

CREATE FUNCTION cepdb._numbers(found jsonb, path jsonpath) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT DISTINCT item::bigint FROM jsonb_path_query(found, path, silent => true) item
             WHERE jsonb_typeof(item) = 'number' ORDER BY 1);
"""

MARKING = """
CREATE TABLE cepdb._old_shelves AS
SELECT bucket, is_first_format, ARRAY(SELECT jsonb_array_elements_text(holder -> 'versions')::bigint) AS versions,
       holder -> 'keep' AS keep, node, kind, shelf -> 0 AS key, shelf -> 1 AS life, shelf -> 3 AS deadlines,
       CASE WHEN NOT is_first_format THEN shelf -> 4
            WHEN kind = 'report' THEN (SELECT jsonb_agg(jsonb_build_array(token #> '{4,key}', token -> 0))
                                       FROM jsonb_array_elements(shelf -> 2) token)
            WHEN kind IN ('track', 'silence') THEN shelf #> '{2,0,8}' END AS data,
       CASE WHEN is_first_format AND kind = 'report' THEN '[]'
            ELSE (SELECT coalesce(jsonb_agg(cepdb._token(token, kind = 'events') ORDER BY n), '[]')
                  FROM jsonb_array_elements(shelf -> 2) WITH ORDINALITY listed (token, n)) END AS tokens
FROM (SELECT bucket, cepdb._hide(page) AS page FROM cepdb._pages OFFSET 0) pages,
     jsonb_array_elements(page -> 'holders') whole,
     LATERAL (SELECT page -> 'format' = '1' AS is_first_format, whole - 'shelves' AS holder, coalesce(
         (SELECT nodes[cardinality(nodes)] FROM cepdb._rule_versions WHERE 'quiet ' || id = whole ->> 'id'),
         whole ->> 'id') AS node OFFSET 0) named,
     LATERAL (SELECT coalesce((
         SELECT min(kind) FROM cepdb._transitions
         WHERE id = node OR id IN (SELECT transition FROM cepdb._arcs WHERE place = node AND kind = 'state')
     ), 'events') AS kind OFFSET 0) typed,
     jsonb_array_elements(whole -> 'shelves') shelf;

INSERT INTO cepdb._marking
SELECT 0, -(1::bigint << 62), (life ->> 2)::bigint,
       coalesce(CASE kind WHEN 'episode' THEN (data #>> '{episode,3}')::bigint
                          WHEN 'track' THEN (cepdb._numbers(data, 'strict $[*][1]'))[1]
                          WHEN 'report' THEN (cepdb._numbers(data, 'strict $[*][1]'))[1] END, 1::bigint << 62),
       versions, cepdb._spell(key)::jsonb,
       event_ids || cepdb._numbers(bare, 'strict $.**.previous.id'),
       cepdb._numbers(bare, 'strict $.**.zone'),
       CASE kind WHEN 'track' THEN cepdb._numbers(data, 'strict $[*][0]') ELSE '{}' END,
       cepdb._spell(jsonb_build_array(jsonb_build_object('place', node, 'keep', keep, 'tokens', tokens))),
       convert_to(cepdb._spell(cepdb._named('{first,watermark}', life) || jsonb_build_object(
           'part', 0, 'seq', (SELECT max((state ->> 'seq')::bigint) FROM cepdb._shards),
           -- A shard that had saved more than the others will meet its last event again, which must then be late.
           'seen_id', greatest((life ->> 3)::bigint, (
               SELECT (1::bigint << 62) - 1 FROM cepdb._shards HAVING min(saved_batch) < max(saved_batch))),
           'data', jsonb_build_array(CASE kind
               WHEN 'track' THEN (
                   SELECT coalesce(jsonb_agg(cepdb._named('{zone,since,dwelt}', stay || 'false')), '[]')
                   FROM jsonb_array_elements(data) stay)
               WHEN 'report' THEN (
                   SELECT jsonb_agg(cepdb._named('{key,since}', quiet)) FROM jsonb_array_elements(data) quiet)
               WHEN 'silence' THEN cepdb._named('{since,due}', data)
                   || jsonb_build_object('start', life -> 0, 'bindings', (
                   SELECT coalesce(jsonb_agg(jsonb_build_object('join', shape -> 0, 'slots', CASE
                       WHEN is_first_format THEN to_jsonb(ARRAY(SELECT generate_series(0, (shape ->> 1)::integer - 1)))
                       ELSE shape -> 1 END) ORDER BY n), '[]')
                   FROM jsonb_array_elements(data -> 2) WITH ORDINALITY listed (shape, n)))
               WHEN 'episode' THEN cepdb._named(
                   '{key,first,latest,started,opened,last_at,figures,count,counts,is_owed_end,due,per}',
                   data -> 'episode')
               ELSE data END))), 'UTF8'),
       bucket,
       (SELECT jsonb_agg(jsonb_build_object('versions', coalesce(due -> 1, to_jsonb(versions)),
                                            'dues', jsonb_build_array(due -> 0)))::text
        FROM jsonb_array_elements(deadlines) due),
       CASE WHEN kind = 'episode' AND data ? 'shown' THEN cepdb._spell(jsonb_build_array(
           cepdb._named('{episode,key,zone,started,last,geom,attrs}', data -> 'shown')
           || jsonb_build_object('version', versions[1], 'event_ids', event_ids))) END
FROM cepdb._old_shelves,
     LATERAL (SELECT coalesce(jsonb_agg(token - 'attrs' #- '{previous,attrs}'), '[]') AS bare
              FROM jsonb_array_elements(tokens) token) stripped,
     LATERAL (SELECT ARRAY(
         SELECT DISTINCT coalesce(part ->> 1, token ->> 'id')::bigint FROM jsonb_array_elements(tokens) token
         LEFT JOIN LATERAL jsonb_array_elements(nullif(token #> '{origin,primitives}', 'null')) part ON true
         WHERE coalesce(part ->> 1, token ->> 'id') <> '0' ORDER BY 1) AS event_ids) listed;
"""

SHARDS = """
-- A key that held nothing was not saved. Its family's watermark says by when all such keys had been seen.
UPDATE cepdb._rule_versions v SET snapshots_from = coalesce(
    (SELECT max((state -> 'families' -> v.id::text ->> 0)::bigint) FROM cepdb._shards),
    (SELECT max((state ->> 'frontier')::bigint) FROM cepdb._shards))
WHERE status IN ('active', 'stopped');

-- Keys may now belong to other buckets, so the shards become one, which loads them all. A worker splits it again.
-- It goes on from the earliest save, and replays what any shard had not committed, or not repaired.
CREATE TABLE cepdb._old_positions AS
SELECT s.*, (SELECT least(min((state ->> 'clock')::bigint) + 1, min(time::bigint), (
                 SELECT (extract(epoch FROM min(first_at)) * 1000000)::bigint
                 FROM cepdb._batches WHERE n > s.saved_batch))
             FROM cepdb._shards LEFT JOIN LATERAL json_each_text(pending) listed (version, time) ON true
             HAVING min(saved_batch) < max(saved_batch) OR min(batch) < max(batch) OR count(time) > 0) AS replay_from
FROM cepdb._shards s ORDER BY saved_batch LIMIT 1;

UPDATE cepdb._shards
SET (shards, batch, saved_batch, repaired_batch, decided, next_deadline, owner) = (
        SELECT 1, max(batch), min(saved_batch), min(repaired_batch), max(decided), min(next_deadline), NULL::text
        FROM cepdb._shards),
    state = (SELECT state::jsonb - 'extents' - 'is_edited' FROM cepdb._old_positions) || (
        SELECT jsonb_build_object('seq', (SELECT max((state ->> 'seq')::bigint) FROM cepdb._shards),
                                  'families', coalesce(jsonb_object_agg(name, figures), '{}'))
        FROM (SELECT name, jsonb_build_array(max((saved ->> 0)::bigint), max((saved ->> 1)::bigint)) AS figures
              FROM cepdb._shards, json_each(state -> 'families') listed (name, saved) GROUP BY name) families),
    pending = (
        SELECT json_object_agg(v.id, ARRAY[replay_from, replay_from])
        FROM cepdb._old_positions, cepdb._rule_versions v
        WHERE replay_from IS NOT NULL AND v.id::text IN (
            SELECT unnest(string_to_array(json_object_keys(state -> 'families'), ' ')) FROM cepdb._shards))
WHERE shard = 0;
DELETE FROM cepdb._shards WHERE shard > 0;

-- In format 1, a key made from equalities told the spellings of one time, or of one boolean, apart. The rules that
-- hold such a key find their tokens again in the log.
WITH misfiled AS (
    SELECT DISTINCT unnest(versions) AS id FROM cepdb._old_shelves
    WHERE is_first_format AND kind = 'events' AND key::text ~* '^[[].*"([0-9]{4}-[0-9]{2}-[0-9]{2}|true"|false")'
), present AS (
    SELECT (state ->> 'clock')::bigint + 1 AS time FROM cepdb._shards
), removed AS (
    DELETE FROM cepdb._marking WHERE versions && ARRAY(TABLE misfiled)
), unknown AS (
    UPDATE cepdb._rule_versions SET snapshots_from = (TABLE present) WHERE id IN (TABLE misfiled))
UPDATE cepdb._shards
SET pending = (SELECT jsonb_object_agg(id, ARRAY[time, time]) FROM misfiled, present) || coalesce(pending::jsonb, '{}')
WHERE EXISTS (TABLE misfiled);

DROP TABLE cepdb._pages, cepdb._old_shelves, cepdb._old_positions;
DROP FUNCTION cepdb._token, cepdb._hide, cepdb._spell, cepdb._named, cepdb._numbers;
"""


def upgrade() -> None:
    for statements in (CHECK_RULES, EMPTY_VIEWS, TABLES, CONVERTERS, MARKING, SHARDS):
        op.execute(statements)
