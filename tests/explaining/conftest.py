import pytest

import cepdb


@pytest.fixture
def client(dsn):
    with cepdb.connect(dsn) as opened:
        opened.configure("clock", "events")
        yield opened
