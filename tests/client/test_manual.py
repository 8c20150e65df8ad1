"""The examples in docs/python.md. tests/client/test_worker.py runs the one with a worker of its own."""

import re

from tests.client.workers import running_worker
from tests.pages import blocks, read, section

PAGE = read("docs/python.md")


def test_the_pages_examples_run_in_order(dsn, db):
    names = {"dsn": dsn}
    with running_worker(dsn):
        for example in blocks(PAGE.partition("\n## asyncio\n")[0], "python"):
            exec(example, names)
    assert db.execute("SELECT attrs->>'ship' FROM cepdb.events_between()").fetchall() == [("Ada",), ("Ada",)]


def test_the_asyncio_example_runs(dsn, db):
    page = section(PAGE, "asyncio")
    db.execute("SELECT cepdb.define_rule('fast', %s)", [re.search(r"`(EVENT .*?)`", page)[1]])
    with running_worker(dsn):
        exec(blocks(page, "python")[0], {"dsn": dsn})
    assert db.execute("SELECT count(*) FROM cepdb.composite_events").fetchone() == (1,)
