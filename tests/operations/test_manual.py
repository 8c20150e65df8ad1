"""The pages on operations say what the code does."""

import re

from cepdb.cli.status import status
from cepdb.cli.worker import worker
from tests.pages import read

PAGE = read("docs/operations.md")


def test_the_sql_runs_and_every_limit_that_can_be_set_is_listed(db):
    for example in re.findall(r"```sql\n(.*?)```", PAGE, re.DOTALL):
        db.execute(example)
    for name, default in db.execute("SELECT name, default_value FROM cepdb.settings WHERE name LIKE 'max%'"):
        assert re.search(rf"\| {int(default):,}[^|]*\| `{name}`", read("docs/limits.md"))


def test_the_options_that_it_names_exist():
    options = {name for command in (status, worker) for option in command.params for name in option.opts}
    assert set(re.findall(r"--[a-z-]+[a-z]", re.sub(r"(?m)^pg_.*", "", PAGE))) <= options
