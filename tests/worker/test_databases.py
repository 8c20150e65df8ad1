"""Detection goes on in a database as people have it: with its encoding, publications, timeouts and odd shapes."""

from contextlib import contextmanager, nullcontext

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from cepdb import connect
from cepdb.errors import CepdbError
from cepdb.store import session
from cepdb.store.detection import shards
from cepdb.store.install import schema
from cepdb.worker import drain
from cepdb.worker.actions import ActionSettings
from tests.actions.scene import until
from tests.servers import transaction_pooler
from tests.sql.queries import bad_rows, column, events, rows, value
from tests.worker.stage import PAIR, UNANSWERED, Stage

TIMEOUTS = ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout", "transaction_timeout"]


@contextmanager
def encoded(cluster, encoding):
    """The DSN of a new database in an encoding, under the C locale."""
    name = f"in_{encoding.lower()}"
    with psycopg.connect(cluster.url(), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")
        try:
            yield cluster.url(name)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.mark.parametrize(
    ("encoding", "word", "in_errors"),
    [
        ("LATIN1", "ÿµé", "ÿµé"),
        ("WIN1256", "gâté", "gâté"),
        ("KOI8R", "дверь", "дверь"),
        ("EUC_JP", "扉髙", r"\u6249\u9ad9"),
    ],
)
def test_types_names_values_and_messages_work_in_any_encoding(cluster, encoding, word, in_errors):
    def refuse(call):
        raise ValueError(f"{call['arguments'][0]} 🚪")

    with encoded(cluster, encoding) as dsn:
        schema.install(dsn)
        with psycopg.connect(dsn, autocommit=True, client_encoding="UTF8") as db:
            stage = Stage(db, dsn)
            stage.call("configure", "clock", "events")
            stage.call("define_action", "page", "python", "refuse")
            pair = f"EVENT ORDER('{word}' a, B b) PER {word} WHERE a.{word} != '{word * 40}' TODO page(a.{word})"
            stage.define(
                **{f"r{word}": pair},
                user=f"EVENT 'r{word}' m RETURN UPPER(m.{word}) AS loud",
                typo="EVENT ENTER(P p, ZONE('dock')) PER k",
            )
            a = stage.emit(word, 0, **{word: word})
            stage.settle()
            assert column(db, "SELECT attrs ->> %s FROM cepdb.tokens", word) == [word]
            b = stage.emit("B", 1, **{word: word})
            drain(dsn, actions=ActionSettings({"refuse": refuse}))
            assert stage.listed("event_ids, attrs", f"r{word}") == [([a, b], {word: word})]
            assert [loud.casefold() for loud in stage.listed("attrs ->> 'loud'", "user")] == [word.casefold()]
            assert "WHERE z.name = '" in stage.rule("error", "typo")
            assert value(db, "SELECT last_error FROM cepdb.action_calls") == rf"ValueError: {in_errors} \U0001f6aa"
            with pytest.raises(psycopg.Error, match="is used by"):
                stage.call("drop_rule", f"r{word}")


def test_a_byte_that_is_no_character_harms_only_itself(cluster):
    with encoded(cluster, "WIN1252") as dsn:
        schema.install(dsn)
        with psycopg.connect(dsn, autocommit=True, client_encoding="UTF8") as db:
            stage = Stage(db, dsn)
            stage.define(r="EVENT notes n RETURN n.body AS body")
            db.execute("CREATE TABLE notes (at date, body text); SELECT cepdb.watch('notes', time_column => 'at')")
            db.execute("INSERT INTO notes VALUES ('2001-01-01', 'é' || chr(129)), ('2001-01-02', '€')")
            stage.settle()
            assert (stage.listed("attrs ->> 'body'"), bad_rows(db)) == (["é?", "€"], 1)
            with pytest.raises(psycopg.errors.UntranslatableCharacter):
                db.execute("SELECT cepdb.define_zone(chr(129), 'POINT(1 2)')")


def test_sql_ascii_is_refused_with_the_reason(cluster):
    with encoded(cluster, "SQL_ASCII") as dsn:
        for use in (schema.install, drain, connect):
            with pytest.raises(CepdbError, match="SQL_ASCII database, which does not say"):
                use(dsn)


@pytest.mark.parametrize(
    "published", ["ALL TABLES", pytest.param("TABLE cepdb.events WHERE (type = 'A')", marks=pytest.mark.unpacked)]
)
def test_a_publication_stops_neither_detection_nor_repair(idle, published):
    idle.db.execute(f"CREATE PUBLICATION changes FOR {published}")
    idle.define(r=UNANSWERED)
    a = idle.emit("A", 0)
    assert idle.found(until=20) == [[a]]
    idle.emit("B", 5)
    assert (idle.found(), idle.retracted()) == ([], [[a]])


def test_a_shape_that_could_not_be_read_back_is_a_bad_row(idle):
    idle.define(r="EVENT A a TODO page")
    given = {
        '{"type": "Polygon", "coordinates": [[[4, 5], [5, 5], [4, 5]]]}': False,
        '{"type": "Polygon", "coordinates": [[[4, 5], [5, 5], [5, 6], [4, 6]]]}': False,
        '{"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 0]], [[2, 1], [3, 1]]]}': False,
        '{"type": "MultiLineString", "coordinates": [[[4, 5], [5, 5]], [[4, 5]]]}': False,
        '{"type": "Polygon", "coordinates": [[[4, 5], [5, 5], [5, 6], [4, 5]], []]}': True,
        '{"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [1, 0], [0, 1], [0, 0]]]}': True,
        "GEOMETRYCOLLECTION(" * 150 + "POINT(1 2)" + ")" * 150: False,
        "GEOMETRYCOLLECTION(GEOMETRYCOLLECTION(POINT(1 2)), TIN(((0 0, 0 1, 1 0, 0 0))))": True,
    }
    for second, shape in enumerate(given):
        read = "ST_GeomFromGeoJSON" if shape.startswith("{") else "ST_GeomFromText"
        idle.db.execute(f"SELECT cepdb.emit('A', '{{}}', {read}(%s::text), to_timestamp(%s))", [shape, second])
    idle.settle()
    kept = list(given.values())
    assert events(idle.db, "geom IS NOT NULL") == idle.listed("geom IS NOT NULL") == kept
    assert column(idle.db, "SELECT call ->> 'geom' IS NOT NULL FROM cepdb.action_calls ORDER BY id") == kept
    assert bad_rows(idle.db) == kept.count(False)


@pytest.mark.parametrize("pooled", [False, True], ids=["direct", "pooled"])
def test_no_timeout_applies_to_a_worker_and_a_pooler_keeps_them_for_its_other_clients(idle, pooled):
    db, known = idle.db, [name for name in TIMEOUTS if value(idle.db, "SELECT current_setting(%s, true)", name)]
    for setting in [*(f"{name} = 300" for name in known), "default_transaction_isolation = serializable"]:
        db.execute(f"ALTER DATABASE {db.info.dbname} SET {setting}")
    show = "SELECT current_setting('transaction_isolation'), max(current_setting(name)) FROM unnest(%s::text[]) name"
    with transaction_pooler(db, "default_pool_size = 3") if pooled else nullcontext(make_conninfo(idle.dsn)) as dsn:
        with session.connect(dsn) as connection:
            for way in (nullcontext(), connection.transaction(), shards.transaction(connection, 0)):
                with way:
                    assert rows(connection, show, known) == [("read committed", "0")]

        idle.define(r=PAIR)
        with (
            Stage(db, dsn).worker(),
            psycopg.connect(idle.dsn, options="-c idle_in_transaction_session_timeout=0") as holder,
        ):
            holder.execute("SET transaction_timeout = 0" if "transaction_timeout" in known else "")
            holder.execute("LOCK cepdb._matches IN SHARE MODE")
            a, b = idle.emit("A", 0), idle.emit("B", 1)
            until(lambda: rows(db, "SELECT 1 FROM pg_locks WHERE waitstart < clock_timestamp() - interval '600 ms'"))
            holder.rollback()
            assert until(lambda: idle.listed("event_ids")) == [[a, b]]
        with psycopg.connect(dsn, autocommit=True) as other:
            assert rows(other, show, known) == [("serializable", "300ms")]
