"""Changes made through the console overwrite nothing unseen."""

from concurrent.futures import ThreadPoolExecutor

from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import create_engine, make_url

from cepdb.worker import drain
from tests.console.asking import ask, refusal, request
from tests.console.scenes import emit, harbour


def test_of_several_who_save_at_once_one_succeeds(serve, client, dsn):
    harbour(client, dsn, ships=["Ada"])
    url = serve(dsn)
    notes = [{"id": 1, "text": f"note {n}", "was": ""} for n in range(6)]
    rules = [{"name": "new", "cdl": f"EVENT A{n}", "replaces": 0} for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        for path, bodies in [("/api/note", notes), ("/api/save_rule", rules)]:
            statuses = [response.status for response in pool.map(request, [url] * 6, [path] * 6, bodies)]
            assert sorted(statuses) == [200] + [409] * 5


def test_a_draft_does_not_quietly_revive_a_dropped_rule_or_ignore_since(serve, client, dsn):
    client.define_rule("r", "EVENT A")
    url = serve(dsn)
    assert "unchanged" in refusal(url, "save_rule", name="r", cdl="EVENT A", since="2024-05-01T00:00:00Z")[1]
    client.drop_rule("r")
    assert refusal(url, "save_rule", name="r", cdl="EVENT B", replaces=1) == (409, "r was dropped after you began.")


def test_retrying_a_call_that_a_worker_has_taken_is_no_error(serve, client, dsn):
    client.define_rule("paged", "EVENT A a TODO page")
    emit(client, "A", 0, 4, 52)
    drain(dsn)
    (call,) = client.claim_calls("page")
    url = serve(dsn)
    assert ask(url, "retry", id=call["id"])["status"] == "running"
    client.finish_call(call["id"], "no crew")
    assert (len(ask(url, "failed_calls")), len(ask(url, "failed_calls", retrying=True))) == (0, 1)
    assert refusal(url, "retry", id=99) == (400, "there is no call with the id 99")


def test_the_revision_of_a_saved_rule_runs_and_reverses(serve, client, dsn):
    client.define_rule("r", "EVENT A")
    url = serve(dsn)
    script, merging = {}, {}
    exec(ask(url, "revision", name="r", cdl="EVENT A", parent="base", since="2024-05-01T00:00:00Z"), script)
    exec(ask(url, "revision", name="r", cdl="EVENT A", parent="1a (head) 2b (other) (head)"), merging)
    assert (script["down_revision"], merging["down_revision"]) == (None, ("1a", "2b"))
    engine = create_engine(make_url(dsn).set(drivername="postgresql+psycopg"))
    for step, left in [("downgrade", []), ("upgrade", ["EVENT A"])]:
        with engine.begin() as connection, Operations.context(MigrationContext.configure(connection)):
            script[step]()
        assert [rule.source for rule in client.rules()] == left
    engine.dispose()


def test_a_zones_attributes_go_to_the_page_and_back_unchanged(serve, db, dsn):
    attrs = (
        r'{"a": "8", "b": 0.12345678901234567890, "c": " x", "d": "x\ny", "e": [null], "f": "NaN", "g": "", "h": null}'
    )
    db.execute("SELECT cepdb.define_zone('z', 'SRID=4326;POLYGON((0 0, 1 0, 2 0, 1 1, 0 0))', %s)", [attrs])
    stored = "SELECT geom, attrs::text FROM cepdb.zones"
    before, url = db.execute(stored).fetchall(), serve(dsn)
    ask(url, "save_zone", name="z", attrs=ask(url, "zone", name="z")["attrs"])
    assert db.execute(stored).fetchall() == before
    assert "a name of its own" in refusal(url, "save_zone", name="z", attrs=[["a", "1"], ["a", "2"]])[1]


def test_a_zone_from_a_watched_table_is_left_to_that_table(serve, db, dsn):
    db.execute("CREATE TABLE berths (id int PRIMARY KEY, name text, geom geometry(Polygon, 4326))")
    db.execute("INSERT INTO berths VALUES (1, 'pier', ST_MakeEnvelope(0, 0, 1, 1, 4326))")
    db.execute("SELECT cepdb.watch_zones('berths')")
    url = serve(dsn)
    assert "watched table" in refusal(url, "save_zone", name="pier", attrs=[["depth", "9"]])[1]
    assert "watched table" in refusal(url, "drop_zone", name="pier")[1]
    assert db.execute("SELECT name, attrs ? 'depth' FROM cepdb.zones").fetchall() == [("pier", False)]


def test_a_zone_across_the_antimeridian_or_with_long_slanted_edges_is_what_the_map_shaded(serve, db, dsn):
    url = serve(dsn)
    ask(url, "save_zone", name="pacific", corners=[[460, 0], [680, 0], [680, 10], [460, 10]])
    ask(url, "save_zone", name="slanted", corners=[[0, 0], [80, 80], [80, 0]])

    def zones_at(x, y):
        query = "SELECT name FROM cepdb.zones WHERE ST_Covers(geom, ST_Point(%s, %s, 4326))"
        return [name for (name,) in db.execute(query, [x, y])]

    assert zones_at(101, 5) == zones_at(179, 5) == zones_at(-41, 5) == ["pacific"]
    assert (zones_at(40, 56), zones_at(40, 58), zones_at(-39, 5)) == (["slanted"], [], [])
    assert "larger than the world" in refusal(url, "save_zone", name="z", corners=[[0, 0], [400, 0], [0, 9]])[1]
