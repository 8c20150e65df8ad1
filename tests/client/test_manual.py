"""The examples in docs/python.md."""

import re
from pathlib import Path

from tests.client.workers import running_worker

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_pages_examples_run_in_order(dsn, db):
    names = {"dsn": dsn}
    with running_worker(dsn):
        for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(example, names)
    assert db.execute("SELECT attrs->>'ship' FROM cepdb.events").fetchall() == [("Ada",), ("Ada",)]
