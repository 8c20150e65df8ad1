-- A mark says which events come after a definition.
--
-- It is the last event id drawn, so definitions with no event between them get equal marks and can share tokens.
-- An event with a higher id may still be detected before the definition commits. The sequencer settles that when
-- it first sees the mark, by noting the batch from which the mark holds.
-- The subject `zone` stands for lookups too.

CREATE OR REPLACE FUNCTION cepdb._last_event_id() RETURNS bigint
LANGUAGE sql VOLATILE
RETURN coalesce(pg_sequence_last_value('cepdb.events_id_seq'), 0);

CREATE OR REPLACE FUNCTION cepdb._mark(subject text) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    at timestamptz;
    mark bigint;
BEGIN
    IF subject <> 'zone' THEN
        at := CASE cepdb._setting('clock') WHEN 'live' THEN clock_timestamp() ELSE cepdb._coming_clock() END;
    END IF;
    INSERT INTO cepdb._marks (subject, event_id, clock) VALUES (subject, cepdb._last_event_id(), at)
    RETURNING id INTO mark;
    PERFORM cepdb._wake();
    RETURN mark;
END $$;
