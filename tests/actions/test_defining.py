"""An action is checked when it is defined."""

import psycopg
import pytest

from tests.sql.queries import rows

URL = "http://127.0.0.1/hook"
MISTAKES = [
    ("email", "x", {}, "sql, notify, webhook, python or apprise"),
    (None, "x", {}, "sql, notify, webhook, python or apprise"),
    ("python", " ", {}, "needs a target"),
    ("sql", "missing", {}, "no function missing"),
    ("sql", "now", {}, "takes one jsonb"),
    ("sql", "record(null); DROP TABLE recorded; --", {}, "name of a function"),
    ("notify", "c" * 64, {}, "63 bytes"),
    ("webhook", "file:///tmp/hook", {}, "http or https"),
    ("webhook", "http:///hook", {}, "http or https"),
    ("webhook", "http://127.0.0.1:70000/", {}, "http or https"),
    ("webhook", f"{URL}\r\nX-Extra: 1", {}, "one line"),
    ("webhook", "http://me:word@127.0.0.1/", {}, "user or a password"),
    ("webhook", URL, {"secret": "word"}, "no option named 'secret'"),
    ("webhook", URL, {"secret_env": "HOME"}, "CEPDB_SECRET_"),
    ("webhook", URL, {"concurrency": 0}, "from 1 to 64"),
    ("sql", "record", {"secret_env": "CEPDB_SECRET_A"}, "no option named"),
    ("sql", "record", {"retries": -1}, "whole number"),
    ("sql", "record", {"retries": 1.5}, "whole number"),
    ("sql", "record", {"timeout": 0}, "from 1 ms"),
    ("sql", "record", {"delay": "soon"}, "duration"),
    ("sql", "record", {"max_age": [5]}, "duration"),
    ("sql", "record", {"on_retract": True}, "name of an action"),
    ("sql", "record", {"unless_acknowledged": "yes"}, "true or false"),
    ("sql", "record", {"repeat": "5 min"}, "needs the option unless_acknowledged"),
    ("sql", "record", {"repeat": 0, "unless_acknowledged": True}, "at least 100 ms"),
    ("apprise", "mailto://127.0.0.1", {}, "starts with CEPDB_SECRET_"),
]


def test_each_mistake_is_refused_with_its_cause(scene):
    for kind, target, options, cause in MISTAKES:
        with pytest.raises(psycopg.Error, match=cause):
            scene.define(kind, target, **options)
    with pytest.raises(psycopg.Error, match="JSON object"):
        scene.db.execute("SELECT cepdb.define_action('a', 'notify', 'c', '[]')")
    with pytest.raises(psycopg.Error, match="needs a name"):
        scene.define("notify", "c", name="")
    assert rows(scene.db, "TABLE cepdb.actions") == []


def test_names_compare_like_those_of_rules(scene):
    scene.define("notify", "old", name="Page Crew")
    scene.define("sql", "public.record(jsonb)", name="page_crew", timeout="2 min", delay=0.5)
    defined = ("page_crew", "sql", "public.record(jsonb)", {"timeout": "2 min", "delay": 0.5})
    assert rows(scene.db, "TABLE cepdb.actions") == [defined]
    scene.db.execute("SELECT cepdb.drop_action('PAGE-CREW')")
    with pytest.raises(psycopg.errors.UndefinedObject, match="no action named"):
        scene.db.execute("SELECT cepdb.drop_action('PAGE-CREW')")


def test_a_function_is_found_and_run_under_its_authors_search_path(scene):
    scene.db.execute("CREATE SCHEMA app; CREATE TABLE app.seen (n int); SET search_path = app")
    scene.function('"odd""; name"', "INSERT INTO seen VALUES ((call->'arguments'->>0)::int)")
    scene.define("sql", '"odd""; name"', name="ALERT")
    scene.ping()
    scene.drain()
    assert rows(scene.db, "TABLE app.seen") == [(1,)]
