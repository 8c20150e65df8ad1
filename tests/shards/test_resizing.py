"""The number of shards changes no result, whenever it changes."""

from itertools import cycle
from random import Random

import pytest

from cepdb.store.connection import connect
from cepdb.store.detection import log, shards
from cepdb.worker import drain, layout
from cepdb.worker.overseer import Overseer
from cepdb.worker.shard import Shard
from tests.reference import runs
from tests.reference.compare import detail
from tests.reference.generate import FEATURES, random_feed, random_rules
from tests.reference.rules import brute_force
from tests.shards import story
from tests.shards.team import drain_as, owners, threads


def test_changing_it_between_runs_changes_no_result(db, dsn, single_worker):
    assert story.tell(db, lambda delivery: drain_as(dsn, [2, 3, 3, 2, 1, 4][delivery])) == single_worker
    assert len(owners(db)) == 4


def test_changing_it_under_running_workers_changes_no_result(db, dsn, single_worker):
    layout.resize(dsn, 2)
    with threads(dsn, 3):
        assert story.tell(db, lambda delivery: layout.resize(dsn, [3, 2, 3, 1, 2, 3][delivery])) == single_worker


def test_shards_that_stand_at_different_batches_are_first_brought_together(db, dsn, single_worker):
    def run_one_shard_and_abandon_it(delivery):
        if delivery in (1, 5):  # These hold late events, and no change of rules.
            with connect(dsn) as connection:
                log.sequence(connection)
                Shard(connection, shards.take(connection, "killed", 1), Overseer()).step(lambda: False)
                behind, ahead = shards.all_rows(connection)
            assert behind.batch < ahead.batch and ahead.saved_batch < ahead.batch
        drain_as(dsn, 3 if delivery in (1, 5) else 2)

    assert story.tell(db, run_one_shard_and_abandon_it) == single_worker


@pytest.mark.parametrize("arrival", ["steps", "late"])
def test_random_rules_on_changing_shards_agree_with_the_brute_force(db, dsn, arrival, monkeypatch):
    counts = cycle([2, 3, 2, 1])
    monkeypatch.setattr(runs, "drain", lambda dsn: drain_as(dsn, next(counts)))
    text = "\n".join(random_rules(7 + n, feature, f"r{n}") for n, feature in enumerate(FEATURES))
    feed = random_feed(Random(7))
    assert detail(runs.in_database(db, dsn, text, feed, arrival)) == detail(brute_force(text, feed))


def test_a_worker_that_is_alone_goes_back_to_one_shard(db, dsn):
    layout.resize(dsn, 3)
    drain(dsn)
    assert len(owners(db)) == 1


def test_of_two_changes_at_once_the_later_stands(db, dsn):
    with connect(dsn) as connection:
        shards.leases(connection)
        overtaken = shards.seize(connection, "earlier")
        layout.resize(dsn, 2)
        with pytest.raises(shards.LeaseLostError):
            shards.replace(connection, overtaken, 5, None)
    assert len(owners(db)) == 2
