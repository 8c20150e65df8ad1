-- A mark says which events come after a definition.
--
-- It is the last event id drawn, so definitions with no event between them get equal marks and can share tokens.
-- An event with a higher id may still be detected before the definition commits. The sequencer settles that when
-- it first sees the mark, by noting the batch from which the mark holds.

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
        -- Where the clock will stand once all that is stored has been detected.
        at := CASE cepdb._setting('clock') WHEN 'live' THEN clock_timestamp() ELSE greatest(
            (SELECT greatest(clock, latest) FROM cepdb._sequencer),
            (SELECT max(until) FROM cepdb._advances),
            (SELECT max(last_at) FROM cepdb._inbox)) END;
    END IF;
    INSERT INTO cepdb._marks (subject, event_id, clock) VALUES (subject, cepdb._last_event_id(), at)
    RETURNING id INTO mark;
    PERFORM cepdb._wake();
    RETURN mark;
END $$;
