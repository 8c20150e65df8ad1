"""With CEPDB_TEST_PACKED=1, the databases of the `dsn` fixture keep every event in a block.

A watch is then packed unless it says otherwise. Most tests store their events directly, so those are moved into a block
as their statement ends. One with a `dedup_key` stays a row, which mixes both kinds in some batches.
"""

import os

import psycopg

IS_FORCED = os.environ.get("CEPDB_TEST_PACKED") == "1"

# Triggers fire in the order of their names, so the events have been mended and queued by then.
_PACK_DIRECT_EVENTS = """
    CREATE FUNCTION cepdb._pack_for_tests() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
    BEGIN
        WITH moved AS (
            DELETE FROM cepdb.events
            WHERE id = ANY (ARRAY(SELECT id FROM stored WHERE dedup_key IS NULL AND NOT packed))
            RETURNING (id, occurred_at, late, backfilled, type, geom, attrs, op, NULL,
                       row_key, NULL, NULL)::cepdb._event)
        SELECT cepdb._pack(ARRAY(TABLE moved)) INTO found;
        RETURN NULL;
    END $$;
    REVOKE ALL ON FUNCTION cepdb._pack_for_tests FROM PUBLIC;
    CREATE TRIGGER then_pack AFTER INSERT ON cepdb.events REFERENCING NEW TABLE AS stored
    FOR EACH STATEMENT EXECUTE FUNCTION cepdb._pack_for_tests()"""


def force(dsn):
    with psycopg.connect(dsn) as db:
        ((watch,),) = db.execute("SELECT pg_get_functiondef('cepdb.watch'::regproc)")
        assert "packed boolean DEFAULT false" in watch
        db.execute(watch.replace("packed boolean DEFAULT false", "packed boolean DEFAULT true"))
        db.execute(_PACK_DIRECT_EVENTS)
