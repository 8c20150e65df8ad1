"""A worker inside the user's own program."""

import pytest

import cepdb
from tests.pages import blocks, read, section


def test_the_manuals_worker_calls_its_handler_and_gives_up_its_lease(dsn, client):
    names = {"dsn": dsn}
    exec(blocks(section(read("docs/python.md"), "A worker in your own program"), "python")[0], names)
    assert (names["worker"].is_running, client.status().workers) == (False, 0)


def test_a_mistake_is_raised_at_the_start(dsn, empty_dsn):
    with pytest.raises(cepdb.CepdbError, match="not installed"):
        cepdb.Worker(empty_dsn).start()
    with pytest.raises(cepdb.CepdbError, match="cannot load the handler"):
        cepdb.Worker(dsn, handlers={"page": "nowhere:page"})
    with cepdb.Worker(dsn) as worker, pytest.raises(cepdb.CepdbError, match="started already"):
        worker.start()
