-- What the rules found. A match is one row of _matches, and the rest is derived from it.

-- The names of a match's zones, in the order of its variables.
CREATE OR REPLACE FUNCTION cepdb._zones_of(parts text) RETURNS text[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT part ->> 2 FROM jsonb_array_elements(parts::jsonb) WITH ORDINALITY listed (part, n)
                 WHERE part ->> 2 IS NOT NULL GROUP BY 1 ORDER BY min(n))
$$;

CREATE OR REPLACE VIEW cepdb._untyped_composite_events AS
SELECT m.id, v.name AS rule, v.version AS rule_version, m.started_at, m.ended_at, m.detected_at, m.geom, m.attrs,
       m.event_ids, m.acknowledged_at, m.note, (cepdb._zones_of(m.parts))[1] AS zone, cepdb._zones_of(m.parts) AS zones,
       m.phase, m.episode, m.revised_at
FROM cepdb._matches m JOIN cepdb._rule_versions v ON v.id = m.version_id
WHERE NOT m.deleted;
SELECT cepdb._publish('composite_events');
COMMENT ON VIEW cepdb.composite_events IS
    'The matches that hold. You may update acknowledged_at and note, and delete rows.';

-- Stores the event that says a match was acknowledged, if the setting ack_type asks for one.
CREATE OR REPLACE FUNCTION cepdb._emit_acknowledgement(match record) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz := least(match.acknowledged_at, clock_timestamp());
BEGIN
    IF cepdb._setting('ack_type') = 'none' THEN
        RETURN;
    ELSIF cepdb._setting('clock') = 'events' THEN  -- The wall clock would run a delayed feed past all its deadlines.
        at := least(at, cepdb._coming_clock() + interval '1 us');
    END IF;
    PERFORM cepdb._store((
        cepdb._setting('ack_type'), greatest(at, match.ended_at + interval '1 us'), match.geom,
        jsonb_strip_nulls(jsonb_build_object('zone', match.zone, 'note', match.note)) || match.attrs
            || jsonb_build_object('rule', match.rule, 'composite_id', match.id),
        'update', NULL));
END $$;

-- A deleted match keeps its row, so that repair does not find it again.
CREATE OR REPLACE FUNCTION cepdb._edit_composite_event() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        UPDATE cepdb._matches SET deleted = true WHERE id = OLD.id;
        RETURN OLD;
    END IF;
    IF (NEW.id, NEW.rule, NEW.rule_version, NEW.started_at, NEW.ended_at, NEW.detected_at, NEW.geom::bytea, NEW.attrs,
        NEW.event_ids, NEW.zone, NEW.zones, NEW.phase, NEW.episode, NEW.revised_at) IS DISTINCT FROM
       (OLD.id, OLD.rule, OLD.rule_version, OLD.started_at, OLD.ended_at, OLD.detected_at, OLD.geom::bytea, OLD.attrs,
        OLD.event_ids, OLD.zone, OLD.zones, OLD.phase, OLD.episode, OLD.revised_at)
    THEN
        RAISE feature_not_supported USING MESSAGE = 'only acknowledged_at and note of a composite event can be changed';
    END IF;
    -- A view's rows are not locked, so only what this statement changed is written, and only the first to take it tells.
    IF NEW.acknowledged_at IS NOT NULL THEN
        PERFORM cepdb._emit_acknowledgement(NEW)
        FROM (SELECT FROM cepdb._matches WHERE id = OLD.id AND acknowledged_at IS NULL FOR UPDATE) untaken;
    END IF;
    UPDATE cepdb._matches
    SET acknowledged_at = CASE WHEN NEW.acknowledged_at IS DISTINCT FROM OLD.acknowledged_at THEN NEW.acknowledged_at
                               ELSE acknowledged_at END,
        note = CASE WHEN NEW.note IS DISTINCT FROM OLD.note THEN NEW.note ELSE note END
    WHERE id = OLD.id;
    RETURN NEW;
END $$;

CREATE OR REPLACE TRIGGER edit INSTEAD OF UPDATE OR DELETE ON cepdb.composite_events
FOR EACH ROW EXECUTE FUNCTION cepdb._edit_composite_event();

CREATE OR REPLACE VIEW cepdb.composite_parts AS
SELECT m.id AS composite_id, part ->> 0 AS variable, (part ->> 1)::bigint AS event_id, part ->> 2 AS zone
FROM cepdb._matches m, jsonb_array_elements(m.parts::jsonb) part
WHERE NOT m.deleted;
COMMENT ON VIEW cepdb.composite_parts IS 'The events that each variable of a composite event is bound to.';

CREATE OR REPLACE VIEW cepdb._untyped_retractions AS
SELECT m.id, v.name AS rule, v.version AS rule_version, m.started_at, m.ended_at, m.detected_at, m.geom, m.attrs,
       m.event_ids, m.acknowledged_at, m.note, m.retracted_at, (cepdb._zones_of(m.parts))[1] AS zone,
       cepdb._zones_of(m.parts) AS zones, m.phase, m.episode, m.revised_at, m.cause, m.cause_event_ids
FROM cepdb._retractions m JOIN cepdb._rule_versions v ON v.id = m.version_id
WHERE NOT m.deleted;
SELECT cepdb._publish('retractions');
COMMENT ON VIEW cepdb.retractions IS 'Composite events that proved to be wrong, each with the cause of that.';

-- A join, or a WHERE inside the union, would keep the planner from merging the three indexes. Each page would sort all.
CREATE OR REPLACE VIEW cepdb._untyped_changes AS
SELECT m.position, m.change, m.id, (SELECT name FROM cepdb._rule_versions WHERE id = m.version_id) AS rule,
       (SELECT version FROM cepdb._rule_versions WHERE id = m.version_id) AS rule_version,
       m.started_at, m.ended_at, m.detected_at, m.geom, m.attrs, m.event_ids, m.acknowledged_at, m.note,
       (cepdb._zones_of(m.parts))[1] AS zone, cepdb._zones_of(m.parts) AS zones, m.phase, m.episode, m.revised_at,
       m.cause, coalesce(m.cause_event_ids, '{}') AS cause_event_ids
FROM (
    SELECT id AS position, 'match' AS change, id, version_id, started_at, ended_at, detected_at, geom, attrs, event_ids,
           acknowledged_at, note, parts, phase, episode, revised_at, NULL::text AS cause, NULL::bigint[] AS cause_event_ids,
           NOT deleted AS is_shown
    FROM cepdb._matches
    UNION ALL
    SELECT position, 'revision', id, version_id, started_at, ended_at, detected_at, geom, attrs, event_ids,
           acknowledged_at, note, parts, phase, episode, revised_at, revision_cause, revision_event_ids,
           NOT deleted AND position IS NOT NULL
    FROM cepdb._matches
    UNION ALL
    SELECT position, 'retraction', id, version_id, started_at, ended_at, detected_at, geom, attrs, event_ids,
           acknowledged_at, note, parts, phase, episode, revised_at, cause, cause_event_ids, NOT deleted
    FROM cepdb._retractions
) m
WHERE m.is_shown;
SELECT cepdb._publish('changes');
COMMENT ON VIEW cepdb.changes IS
    'Each match, its last revision and its retraction, with their causes. They are committed in order of position.';

-- Draws the ids of new matches, and returns the first. It announces them, and makes rows of the packed events that they
-- list. The row's lock makes shards commit in the order of their ids.
CREATE OR REPLACE FUNCTION cepdb._begin_matches(count bigint, listed bigint[]) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    first bigint;
    has_blocks boolean;
BEGIN
    INSERT INTO cepdb._match_ids AS ids (last) VALUES (count) ON CONFLICT (single) DO UPDATE SET last = ids.last + count
    RETURNING last - count + 1, EXISTS (SELECT FROM cepdb._blocks WHERE last_id > 0) INTO first, has_blocks;
    NOTIFY cepdb_composite;
    IF has_blocks THEN
        PERFORM cepdb._list_events(listed);
    END IF;
    RETURN first;
END $$;

-- The nearest time in the years 1 to 9999. The engine spells "always" and "never" as numbers far beyond those.
CREATE OR REPLACE FUNCTION cepdb._from_micros(micros bigint) RETURNS timestamptz
LANGUAGE sql STABLE
RETURN to_timestamp(least(greatest(micros / 1000000, -62135596800), 253402300799)) + (micros % 1000000) * interval '1 us';

CREATE OR REPLACE FUNCTION cepdb._to_micros(at timestamptz) RETURNS bigint
LANGUAGE sql STABLE
RETURN extract(epoch FROM at) * 1000000;

-- A match as cepdb/store/detection/matches.py has spelled it in JSON.
CREATE OR REPLACE FUNCTION cepdb._spelled_match(m jsonb) RETURNS TABLE (
    version_id integer, started_at timestamptz, ended_at timestamptz, follows_start boolean, geom @postgis@.geometry,
    attrs jsonb, event_ids bigint[], parts text, key text, phase text, episode text, alarm text, found_as text, calls jsonb
) LANGUAGE sql STABLE ROWS 1 BEGIN ATOMIC
    SELECT (m -> 0)::integer, cepdb._from_micros((m -> 1)::bigint), cepdb._from_micros((m -> 2)::bigint), (m -> 3)::boolean,
           decode(m ->> 4, 'base64')::@postgis@.geometry, m -> 5, (m ->> 6)::bigint[], m ->> 7, m ->> 8, m ->> 9, m ->> 10,
           m ->> 11, m ->> 12, m -> 13;
END;

-- The matches as they will be once no user's transaction holds up a change. The test of ids lets the index serve.
CREATE OR REPLACE VIEW cepdb._standing_matches AS
SELECT id, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode, alarm, found_as
FROM cepdb._matches WHERE id NOT IN (SELECT id FROM cepdb._held_changes WHERE id > 0)
UNION ALL
SELECT id, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode, alarm, found_as
FROM cepdb._held_changes, cepdb._spelled_match(revision) WHERE id > 0 AND revision IS NOT NULL;

-- Gives each new end, from an id on, the `episode` that a repair has let its start keep.
CREATE OR REPLACE FUNCTION cepdb._inherit_episodes(first bigint) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    IF EXISTS (SELECT FROM cepdb._standing_matches WHERE found_as IS NOT NULL) THEN
        UPDATE cepdb._matches m
        SET (episode, found_as) = (SELECT episode, found_as FROM cepdb._standing_matches WHERE found_as = m.episode LIMIT 1)
        WHERE id >= first AND phase = 'end' AND found_as IS NULL
          AND EXISTS (SELECT FROM cepdb._standing_matches WHERE found_as = m.episode OFFSET 0);
    END IF;
END $$;

-- Stores a few matches and their calls. Many go by COPY, which takes less time for each but several round trips.
CREATE OR REPLACE FUNCTION cepdb._add_matches(matches jsonb, listed bigint[], has_ends boolean, has_calls boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    before constant bigint := cepdb._begin_matches(jsonb_array_length(matches), listed) - 1;
BEGIN
    INSERT INTO cepdb._matches (
        id, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode, alarm, found_as)
    SELECT before + n, version_id, started_at, ended_at, follows_start, geom, attrs, event_ids, parts, key, phase, episode,
           alarm, found_as
    FROM jsonb_array_elements(matches) WITH ORDINALITY given (m, n), cepdb._spelled_match(m);
    IF has_ends THEN
        PERFORM cepdb._inherit_episodes(before + 1);
    END IF;
    IF has_calls THEN
        PERFORM cepdb._add_calls(array_agg(before + n), array_agg(call ->> 0), array_agg(call -> 1))
        FROM jsonb_array_elements(matches) WITH ORDINALITY given (m, n), cepdb._spelled_match(m), jsonb_array_elements(calls) call;
    END IF;
END $$;

-- Draws positions for changes to stored matches, and returns the one before the first. The row's lock keeps the order.
CREATE OR REPLACE FUNCTION cepdb._draw_positions(count bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    IF count > 0 THEN
        UPDATE cepdb._match_ids SET last = last + count, others = others + count RETURNING last - count INTO before;
        PERFORM pg_notify('cepdb_composite', '');
    END IF;
    RETURN before;
END $$;
