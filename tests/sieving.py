"""A module that imports `sieves` runs each test with every sieve forced on, and with none.

`CEPDB_SIEVES=on` or `off` makes any test run only so. The command line reads it too, so it reaches workers.
"""

import os

import pytest

from cepdb.engine.run import sifting

GIVEN = os.environ.get("CEPDB_SIEVES")


def force(monkeypatch, switch):
    """With None, sieves are used where they pay."""
    monkeypatch.setattr(sifting, "forced", switch)
    monkeypatch.setenv("CEPDB_SIEVES", switch or "")


@pytest.fixture(autouse=True, params=[GIVEN] if GIVEN else ["off", "on"])
def sieves(request, monkeypatch):
    if request.param == "on" and not GIVEN and request.node.callspec.params.get("feature") == "any":
        pytest.skip("no sieve runs beside (* e), so this is the same as with them off")
    force(monkeypatch, request.param)
