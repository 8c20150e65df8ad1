"""The Django examples in docs/migrations.md, in a project of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

SECTION = (Path(__file__).parents[2] / "docs" / "migrations.md").read_text(encoding="utf-8").partition("## Django")[2]
MIGRATION, VIEW = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
PROGRAM = """
import django
from django.core.management import call_command
django.setup()
import cepdb
from django.db import connection, transaction

from fleet.migrations import rules as migration
right = migration.RULE
migration.RULE = right.replace("PER", "PER PER")
try:
    call_command("migrate", verbosity=0)
except cepdb.CdlError:
    with connection.cursor() as cursor:
        cursor.execute("SELECT to_regnamespace('cepdb')")
        print("refused", cursor.fetchone())
migration.RULE = right
call_command("migrate", verbosity=0)
connection.close()
{view}
report("Ada", 4, 52)
with transaction.atomic():
    report("Lost", 4, 52)
    transaction.set_rollback(True)
client = cepdb.connect(connection)
print([rule.name for rule in client.rules()], client.composite_events(), list(client.follow(timeout=0)))
print(client.emit_many([dict(type="PING", attrs=dict(ship="100%"))]))
from datetime import UTC, datetime
repeated = datetime(2024, 10, 27, 1, 30, tzinfo=UTC)  # The second time that it is 02:30 in Vienna.
assert client.event(client.emit("OLD", occurred_at=repeated)).occurred_at.astimezone(UTC) == repeated
try:
    client.drop_rule("none")
except cepdb.CepdbError:
    call_command("migrate", "fleet", "zero", verbosity=0)
    print(client.rules())
"""


@pytest.mark.parametrize("hidden_driver", ["psycopg2", "psycopg"])
def test_a_broken_rule_fails_its_migration_and_calls_join_djangos_transaction(empty_dsn, tmp_path, hidden_driver):
    (folder := tmp_path / "fleet" / "migrations").mkdir(parents=True)
    (folder / "__init__.py").touch()
    (folder / "rules.py").write_text(MIGRATION)
    options = conninfo_to_dict(empty_dsn)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
    settings = f"INSTALLED_APPS = ['fleet']\nDATABASES = {{'default': {database}}}\n"
    (tmp_path / "settings.py").write_text(settings + "USE_TZ = False\nTIME_ZONE = 'Europe/Vienna'\n")
    # Django takes whichever driver it finds as it starts.
    start = f"import sys\nsys.modules[{hidden_driver!r}] = None\nimport django.db.backends.postgresql.base\n"
    program = start + f"del sys.modules[{hidden_driver!r}]" + PROGRAM.format(view=VIEW)
    env = os.environ | {"DJANGO_SETTINGS_MODULE": "settings"}
    run = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.stdout == "refused (None,)\n['entered'] [] []\n1\n[]\n", run.stderr
    with psycopg.connect(empty_dsn) as connection:
        assert connection.execute("SELECT attrs->>'ship' FROM cepdb.events_between() ORDER BY id").fetchall() == [
            ("Ada",),
            ("100%",),
            (None,),
        ]
