"""The client on each kind of connection."""

import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import psycopg
import pytest
from psycopg.rows import dict_row
from shapely import Point
from sqlalchemy import create_engine, make_url
from sqlalchemy.orm import Session, scoped_session, sessionmaker

import cepdb
from cepdb.worker import drain

AWKWARD = "a :name, 100%, %(x)s, %s, 'it''s' \\n \\ “é”"
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


@pytest.fixture(params=["psycopg", "psycopg+factories", "session", "scoped", "connection", "session+psycopg2"])
def borrowed(request, dsn):
    """Something of the caller's that has `commit` and `rollback`."""
    if request.param.startswith("psycopg"):
        odd = {
            "row_factory": dict_row,
            "cursor_factory": psycopg.RawCursor,
            "options": "-c search_path=pg_catalog -c datestyle=German -c intervalstyle=iso_8601",
        }
        with psycopg.connect(dsn, **(odd if "factories" in request.param else {})) as connection:
            yield connection
        return
    driver = "psycopg2" if "psycopg2" in request.param else "psycopg"
    engine = create_engine(make_url(dsn).set(drivername=f"postgresql+{driver}"))
    opener = {"connection": engine.connect, "scoped": lambda: scoped_session(sessionmaker(engine))}
    with closing(opener.get(request.param, lambda: Session(engine))()) as opened:
        yield opened
    engine.dispose()


def test_calls_commit_and_roll_back_with_the_callers_transaction(borrowed, db):
    with cepdb.connect(borrowed) as client:
        client.emit_many([{"type": "LOST"}])
        client.emit("LOST")
        client.define_rule("undone", "EVENT (LOST a)")
        borrowed.rollback()
        client.emit("KEPT", {"text": AWKWARD}, Point(1, 2), NOON, AWKWARD)
    assert db.execute("SELECT count(*) FROM cepdb.events_between()").fetchone() == (0,)
    borrowed.commit()

    stored = db.execute(
        "SELECT type, attrs, ST_AsEWKT(geom), occurred_at, dedup_key FROM cepdb.events_between()"
    ).fetchall()
    assert stored == [("KEPT", {"text": AWKWARD}, "SRID=4326;POINT(1 2)", NOON, AWKWARD)]
    assert client.rules() == []
    assert client.status().backlog == 1
    with pytest.raises(cepdb.CepdbError, match='no zone named "nowhere"'):
        client.drop_zone("nowhere")


def test_results_are_read_and_followed_on_the_callers_connection(borrowed, dsn):
    client = cepdb.connect(borrowed)
    client.define_rule("seen", "EVENT (PING p) RETURN p.text AS text")
    following = client.follow(timeout=0)
    event = client.emit("PING", {"text": AWKWARD}, Point(1, 2), NOON)
    borrowed.commit()
    drain(dsn)
    client.wait()

    [match] = client.composite_events()
    assert (match.rule, match.rule_version, match.ended_at, match.event_ids) == ("seen", 1, NOON, [event])
    assert (match.attrs, match.geom) == ({"text": AWKWARD}, Point(1, 2))
    assert list(following) == [match]
    client.acknowledge(match.id)
    assert client.composite_events(acknowledged=False) == []


def test_a_client_closes_the_connection_that_it_opened(dsn):
    with cepdb.connect(dsn) as client:
        pass
    with pytest.raises(psycopg.OperationalError, match="closed"):
        client.status()


def test_a_database_without_cepdb_is_refused_with_the_remedy(empty_dsn):
    with pytest.raises(cepdb.CepdbError, match="Run: cepdb install"):
        cepdb.connect(empty_dsn)


def test_an_engine_is_refused_because_it_has_no_transaction():
    with pytest.raises(cepdb.CepdbError, match=r"Session or Connection, not sqlalchemy\S*Engine"):
        cepdb.connect(create_engine("sqlite://"))


def test_a_serialization_failure_keeps_its_type_for_retry_loops(dsn, client):
    with psycopg.connect(dsn) as connection:
        connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        stale = cepdb.connect(connection)
        stale.status()
        client.configure("clock", "live")
        with pytest.raises(psycopg.errors.SerializationFailure):
            stale.configure("clock", "events")


def test_importing_the_package_loads_no_library():
    script = "import sys; before = set(sys.modules); import cepdb; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names] == ["cepdb"]


def test_every_exported_name_exists():
    renamed = {name: actual for name in cepdb.__all__ if (actual := getattr(cepdb, name).__name__) != name}
    assert renamed == {"BacktestMatch": "Match"}
    assert not hasattr(cepdb, "conect")
