import pytest

from tests.released.database import restore
from tests.released.folders import RELEASES, read


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    """The folder of one release."""
    return request.param


@pytest.fixture
def upgraded_dsn(release, cluster, empty_dsn, cli):
    """The URL of the release's database, restored and then upgraded."""
    restore(cluster, empty_dsn, read(release / "dump.sql.gz"))
    done = cli("install", "--dsn", empty_dsn)
    assert done.returncode == 0, done.stderr
    return empty_dsn
