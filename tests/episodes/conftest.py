import pytest

from tests.episodes.alarms import Alarms


@pytest.fixture
def alarms(db, dsn):
    """With no worker running: each time that it settles, a new one starts and exits."""
    return Alarms(db, dsn)
