"""A module that imports `sieves` runs each test with every sieve forced on, and with none.

`CEPDB_SIEVES=on` or `off` makes any test run only so. The engine reads it, so it reaches worker processes too.
"""

import os

import pytest

from cepdb.engine.run.sifting import SWITCH


@pytest.fixture(autouse=True, params=[os.environ[SWITCH]] if SWITCH in os.environ else ["off", "on"])
def sieves(request, monkeypatch):
    monkeypatch.setenv(SWITCH, request.param)
