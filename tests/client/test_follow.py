"""Following composite events."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import psycopg
import pytest

import cepdb
from cepdb.store.install.schema import install
from cepdb.worker import drain
from tests.servers import create_database

RULE = "EVENT (A a) RETURN a.n AS n"


def detect(dsn, numbers):
    with cepdb.connect(dsn) as client:
        client.emit_many({"type": "A", "attrs": {"n": n}} for n in numbers)
    drain(dsn)


def numbers(matches):
    return [match.attrs["n"] for match in matches]


def test_following_starts_at_the_call_or_after_an_id(client, dsn):
    client.define_rule("seen", RULE)
    client.define_rule("other", RULE)
    detect(dsn, [0])
    new = client.follow("seen", timeout=0)
    detect(dsn, range(1, 1200))
    assert numbers(new) == list(range(1, 1200))
    assert len(list(client.follow(after=0, timeout=0))) == 2400


def test_a_notification_wakes_the_follower_between_polls(client, dsn):
    client.define_rule("seen", RULE)
    with closing(client.follow(timeout=600, poll=600)) as following, ThreadPoolExecutor() as pool:
        detect(dsn, [1])
        assert next(following).attrs == {"n": 1}
        waiting = pool.submit(next, following)
        detect(dsn, [2])
        assert waiting.result(timeout=60).attrs == {"n": 2}


def test_a_follower_misses_and_repeats_nothing_across_a_restart(own_cluster, caplog):
    dsn = create_database(own_cluster, "followed")
    install(dsn)
    with cepdb.connect(dsn) as client:
        client.configure("clock", "events")
        client.define_rule("seen", RULE)
        following = client.follow(timeout=60, poll=0.05)
        impatient = client.follow(timeout=0)
    detect(dsn, [1, 2])
    assert next(following).attrs == {"n": 1}

    own_cluster.stop()
    with pytest.raises(psycopg.OperationalError):
        next(impatient)
    with closing(following), ThreadPoolExecutor() as pool:
        rest = pool.submit(numbers, islice(following, 3))
        own_cluster.start()
        detect(dsn, [3, 4])
        assert rest.result() == [2, 3, 4]
    assert "will try again" in caplog.text
