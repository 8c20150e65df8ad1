import psycopg
import pytest

from cepdb.worker import drain
from tests.servers import scratch_database
from tests.shards import story


@pytest.fixture(scope="session")
def single_worker(cluster, cepdb_template):
    """What one worker makes of the story."""
    with scratch_database(cluster, cepdb_template) as dsn, psycopg.connect(dsn, autocommit=True) as db:
        found = story.tell(db, lambda _: drain(dsn))
    assert {rule for rule, *_ in found} == {*story.RULES, *(name for name, _ in story.CHANGES.values())}
    return found
