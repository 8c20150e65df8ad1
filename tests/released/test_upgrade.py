"""What users stored with a release opens, whole, in this one."""

import pytest

from tests.released.database import differences, execute
from tests.released.folders import read


def test_an_upgrade_keeps_all_that_was_stored(release, upgraded_dsn):
    assert differences(upgraded_dsn, read(release / "stored.json.gz")) == {}


@pytest.mark.parametrize("options", [[], ["--processes", 2]], ids=["one process", "two processes"])
def test_a_feed_that_was_stopped_for_an_upgrade_ends_as_if_undisturbed(release, upgraded_dsn, cli, options):
    for number, step in enumerate(read(release / "rest.json.gz")):
        execute(upgraded_dsn, step["sql"])
        done = cli("worker", "--drain", "--dsn", upgraded_dsn, *options)
        assert done.returncode == 0, done.stderr
        assert differences(upgraded_dsn, step["then"]) == {}, f"after step {number}"
    assert differences(upgraded_dsn, read(release / "kept.json.gz")) == {}
