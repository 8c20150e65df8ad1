-- Locking and reading a user's table without getting in the application's way. These run as their caller.

CREATE OR REPLACE FUNCTION cepdb._owner(source regclass) RETURNS regrole
LANGUAGE sql STABLE
RETURN (SELECT relowner::regrole FROM pg_catalog.pg_class WHERE oid = source);

-- Locks some tables against writers, and others against readers too.
--
-- A plain LOCK behind a long report would make every later statement queue behind it. So this waits only for a moment,
-- lets go of all that it has got, and tries again, for 30 seconds or for the caller's lock_timeout.
CREATE OR REPLACE FUNCTION cepdb._lock_gently(unwritten regclass[], unread regclass[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    callers_timeout constant text := current_setting('lock_timeout');
    deadline constant timestamptz := clock_timestamp() + coalesce(nullif(callers_timeout::interval, '0'), '30 s');
    tables constant text := (SELECT string_agg(DISTINCT target::text, ', ') FROM unnest(unwritten || unread) target);
BEGIN
    LOOP
        BEGIN
            -- Autovacuum gives way only to one who has waited for a second. No reader or writer queues behind this mode.
            PERFORM set_config('lock_timeout', CASE callers_timeout WHEN '0' THEN '2s' ELSE callers_timeout END, true);
            EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', tables);
            PERFORM set_config('lock_timeout', '200ms', true);
            IF unread <> '{}' THEN
                EXECUTE format('LOCK %s IN ACCESS EXCLUSIVE MODE', array_to_string(unread, ', '));
            END IF;
            EXECUTE format('LOCK %s IN SHARE ROW EXCLUSIVE MODE', tables);
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF clock_timestamp() >= deadline THEN
                RAISE lock_not_available USING MESSAGE = format('gave way to other transactions, which kept using %s', tables),
                    HINT = 'Try again when the long transactions in pg_stat_activity have ended.';
            END IF;
        END;
        PERFORM pg_sleep(0.3 + 0.5 * random());
    END LOOP;
    PERFORM set_config('lock_timeout', callers_timeout, true);
END $$;

-- Whether row-level security hides rows from the table's own owner.
CREATE OR REPLACE FUNCTION cepdb._hides_rows(source regclass) RETURNS boolean
LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_catalog.pg_class c JOIN pg_catalog.pg_roles owner ON owner.oid = c.relowner
               WHERE c.oid = source AND relrowsecurity AND relforcerowsecurity AND NOT rolsuper AND NOT rolbypassrls);

-- Lets the owner read every row, and returns whether _force_row_security must then follow. The table stays locked, so
-- no other transaction ever sees it without its policies.
CREATE OR REPLACE FUNCTION cepdb._lift_row_security(source regclass) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT cepdb._hides_rows(source) THEN
        RETURN false;
    END IF;
    PERFORM cepdb._lock_gently('{}', ARRAY[source]);
    EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', source);
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION cepdb._force_row_security(source regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', source);
END $$;

-- Whether some transaction has committed that this one cannot see, as under REPEATABLE READ. Its rows would be in
-- neither a copy of a table nor its triggers.
CREATE OR REPLACE FUNCTION cepdb._has_old_snapshot() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    unseen bigint := pg_snapshot_xmax(pg_current_snapshot())::text;
BEGIN
    IF current_setting('transaction_isolation') IN ('read committed', 'read uncommitted') THEN
        RETURN false;
    ELSIF EXISTS (SELECT FROM pg_snapshot_xip(pg_current_snapshot()) xact WHERE pg_xact_status(xact) = 'committed') THEN
        RETURN true;
    END IF;
    WHILE pg_xact_status(unseen::text::xid8) <> 'committed' LOOP
        unseen := unseen + 1;
    END LOOP;
    RETURN true;
EXCEPTION WHEN invalid_parameter_value THEN  -- No transaction has that id yet.
    RETURN false;
END $$;

-- Gives a watch a problem, which lasts until its table is watched again.
CREATE OR REPLACE FUNCTION cepdb._note_miss(watch integer, cause text) RETURNS void
LANGUAGE sql AS $$
    INSERT INTO cepdb._bad_row_counts VALUES (0, watch, cause)
$$;

CREATE OR REPLACE FUNCTION cepdb._note_old_snapshot(watch integer) RETURNS void
LANGUAGE sql AS $$
    SELECT cepdb._note_miss(watch, 'any that committed just before the table was read, which was not under READ COMMITTED')
    WHERE cepdb._has_old_snapshot()
$$;
