"""The `op.` operations, written by hand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.util import CommandError

from cepdb.worker import drain
from tests.client.workers import running_worker

ROOT = Path(__file__).parents[2]
AWKWARD = (
    "EVENT (A a)\r\n\tWHERE a.x IN (' :name', '100%', '%(x)s %s %%', 'it''s', ”021903”, '\\n\\', '$$; \"\"\"')  \n"
    "-- :other \\q\nAT 7:30am"
)
STATE = """
SELECT (SELECT source FROM cepdb.rules), (SELECT ST_XMax(geom) FROM cepdb.zones WHERE name = 'Dock'),
       (SELECT name FROM cepdb.zones WHERE name <> 'Dock'), (SELECT target FROM cepdb.actions),
       (SELECT on_change FROM cepdb.watches WHERE kind = 'events'), (SELECT key_column FROM cepdb.lookups)
"""
CREATE = f"""
op.create_rule("r", {AWKWARD!r})
op.create_zone("Dock", "POLYGON((0 0, 1 0, 1 1, 0 0))", {{"note": " :x 5%"}})
op.create_zone_watch("sites", "name", "geom")
op.create_lookup_watch("a :b", "sites")
op.create_rule_view("r", "found")
op.create_action("tell", "notify", "a :b", {{"retries": 2}})
op.create_watch("sites", "SITE", condition="name LIKE 'Y%' AND name <> ' :x'")
"""
REPLACE = """
import shapely
op.replace_rule("r", "EVENT (B b)")
op.replace_rule_view("r", "found")
op.replace_zone("Dock", shapely.box(0, 0, 2, 2))
op.replace_zone_watch("sites", "code")
op.replace_lookup_watch("a :b", "sites", "code", columns=["name"], condition="name <> ' :x'")
op.replace_action("tell", "notify", "c")
op.replace_watch("sites", "SITE", on_change=["delete"], columns=["name"], packed=True)
"""
DROP = """
op.drop_rule_view("found")
op.drop_rule("r")
op.drop_zone("Dock")
op.drop_zone_watch("sites")
op.drop_lookup_watch("a :b")
op.drop_action("tell")
op.drop_watch("sites", "SITE")
"""


@pytest.mark.parametrize("offline", [False, True], ids=["online", "offline"])
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_every_operation_is_done_and_undone_with_its_text_unchanged(project, driver, offline):
    project.use(driver)
    project.query("CREATE TABLE sites (id int PRIMARY KEY, name text, code text, geom geometry)")
    project.query("INSERT INTO sites VALUES (1, 'Yard', 'Y', ST_MakeEnvelope(0, 0, 1, 1, 4326))")
    created = [(AWKWARD, 1, "Yard", "a :b", ["insert"], "id")]

    def up():
        current = project.query("SELECT version_num FROM alembic_version")[0][0] if project.has_cepdb() else "base"
        project.run_offline("upgrade", f"{current}:head") if offline else project.upgrade()

    def down():
        [(current,)] = project.query("SELECT version_num FROM alembic_version")
        project.run_offline("downgrade", f"{current}:{current}-1") if offline else project.downgrade()

    project.revision("op.install_cepdb()\nop.install_cepdb()", "op.uninstall_cepdb()")
    project.revision(CREATE, DROP)
    up()
    assert project.query(STATE) == created
    project.revision(REPLACE, CREATE.replace("create_", "replace_"))
    up()
    assert project.query(STATE) == [("EVENT (B b)", 2, "Y", "c", ["delete"], "code")]
    assert project.query("SELECT source::text FROM cepdb.watches WHERE packed") == [("sites",)]
    down()
    assert project.query(STATE) == created
    down()
    assert project.query(STATE) == [(None,) * 6]
    down()
    assert not project.has_cepdb()


def test_a_migration_corrects_events_and_recomputes_a_rule(project):
    project.query("CREATE TABLE readings (id int PRIMARY KEY)")
    project.revision("""
op.install_cepdb()
op.create_watch("readings", corrections="7 days")
op.create_rule("r", "EVENT (A a)")
op.execute("SELECT cepdb.emit('A') FROM generate_series(1, 2)")
op.withdraw(1)
op.amend(2, {"note": " :x 5%"}, type="B")
op.recompute("r")
""")
    project.upgrade()
    assert project.query("SELECT id, type, attrs FROM cepdb.events_between()") == [(2, "B", {"note": " :x 5%"})]
    assert project.query("SELECT corrections, version FROM cepdb.watches, cepdb.rules") == [("7 days", 2)]


def test_a_bad_rule_fails_the_migration_with_the_compilers_message(project):
    project.revision("op.install_cepdb()\nop.create_rule('fast', 'EVENT (PING p) WHERE q.speed > 10')")
    for run in (project.upgrade, lambda: project.run_offline("upgrade", "head")):
        with pytest.raises(CommandError, match='fast:1:22: no variable named "q"'):
            run()
    assert not project.has_cepdb()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("op.install_cepdb()\nop.create_rule('a', 'EVENT (B x)')\nop.create_rule('b', 'EVENT (A x)')", "cycle"),
        ("op.install_cepdb()\nop.create_zone('z', 'POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))')", "Self-intersection"),
        ("op.create_rule('a', 'EVENT (B x)')", r"op\.install_cepdb\(\) first"),
    ],
)
def test_a_refused_operation_fails_the_migration_with_the_reason(project, body, message):
    project.revision(body)
    with pytest.raises(CommandError, match=message):
        project.upgrade()


def test_installing_is_refused_where_cepdb_would_become_the_default_schema(project):
    project.revision("op.execute('SET search_path = cepdb, public')\nop.install_cepdb()")
    with pytest.raises(CommandError, match="search_path"):
        project.upgrade()
    assert not project.has_cepdb()


def test_the_manuals_revision_runs_both_ways(project):
    example, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/migrations.md").read_text("utf-8"), re.DOTALL)
    project.revision_from(example)
    project.upgrade()
    assert list(project.sources()) == ["entered"]
    project.downgrade()
    assert not project.has_cepdb()


def test_the_example_project_prints_what_its_readme_says(empty_dsn):
    folder = ROOT / "examples/alembic-project"

    def run(*arguments):
        environment = {**os.environ, "CEPDB_DSN": empty_dsn}
        command = [sys.executable, "-B", *arguments]
        return subprocess.run(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    run("-m", "alembic", "upgrade", "head")
    assert "No new upgrade operations" in run("-m", "alembic", "check")
    with running_worker(empty_dsn):
        assert f"```text\n{run('drive.py')}```" in (folder / "README.md").read_text()
    run("-m", "alembic", "downgrade", "base")


def test_a_migration_defines_episodes_over_circles_and_its_downgrade_ends_them(project):
    project.query("CREATE TABLE sites AS SELECT 'Yard' AS name, 500 AS metres, ST_Point(4, 52, 4326) AS geom")
    project.revision("""
        op.install_cepdb()
        op.create_zone_watch("sites", key_column="name", radius_column="metres", edges="short")""")
    project.upgrade()
    project.rule("stay", "EVENT INSIDE(P p, ZONE z) PER k EPISODE GAP 1 week REPORT START, END")
    project.options["include_name"] = lambda name, kind, parents: name != "sites"
    project.autogenerate()
    project.upgrade()
    project.query("""SELECT cepdb.emit('P', '{"k": 1}', 'POINT(4.001 52)', now() - interval '1 min')""")
    drain(project.dsn)
    assert project.query("SELECT rule, zone FROM cepdb.episodes") == [("stay", "Yard")]
    project.downgrade()
    drain(project.dsn)
    assert project.query("SELECT phase FROM cepdb.composite_events ORDER BY id") == [("start",), ("end",)]
