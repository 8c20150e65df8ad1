"""The examples in docs/python.md and docs/asyncio.md."""

import re
from pathlib import Path

from tests.client.workers import running_worker

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_pages_examples_run_in_order(dsn, db):
    names = {"dsn": dsn}
    with running_worker(dsn):
        for example in re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
            exec(example, names)
    assert db.execute("SELECT attrs->>'ship' FROM cepdb.events_between()").fetchall() == [("Ada",), ("Ada",)]


def test_the_asyncio_example_runs(dsn, db):
    page = PAGE.with_name("asyncio.md").read_text(encoding="utf-8")
    db.execute("SELECT cepdb.define_rule('fast', %s)", [re.search(r"`(EVENT .*?)`", page)[1]])
    with running_worker(dsn):
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {"dsn": dsn})
    assert db.execute("SELECT count(*) FROM cepdb.composite_events").fetchone() == (1,)
