"""The operations page says what the code does."""

import re
from pathlib import Path

from cepdb.cli.status import status
from cepdb.cli.worker import worker

PAGE = (Path(__file__).parents[2] / "docs" / "operations.md").read_text(encoding="utf-8")


def test_its_sql_runs_and_it_lists_every_limit_that_can_be_set(db):
    for example in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL):
        db.execute(example)
    for name, default in db.execute("SELECT name, default_value FROM cepdb.settings WHERE name LIKE 'max%'"):
        assert re.search(rf"\| {int(default):,}[^|]*\| `{name}`", PAGE)


def test_the_options_that_it_names_exist():
    options = {name for command in (status, worker) for option in command.params for name in option.opts}
    assert set(re.findall(r"--[a-z-]+[a-z]", re.sub(r"(?m)^pg_.*", "", PAGE))) <= options
