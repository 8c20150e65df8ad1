"""Feeds long enough for evictions, forgotten keys and snapshots, under a worker that keeps running."""

import re
import threading
from dataclasses import replace
from functools import partial
from random import Random

import pytest

from cepdb.engine.model.values import SECOND
from cepdb.engine.repair import plan
from cepdb.engine.run import engine
from cepdb.worker import Worker, shard
from tests.reference import compare, runs
from tests.reference.feed import instant
from tests.reference.generate import FEATURES, random_feed, random_rules
from tests.reference.rules import brute_force
from tests.sieving import sieves  # noqa: F401

detail = partial(compare.detail, arguments=False)
KINDS = {"patterns": FEATURES, "stateful": ("episodes", "previous", "deadlines")}


def delayed_feed(rng, far_later=0.05):
    """In order of arrival. Each key has its own delay, and a few events are far later."""
    events, start, delays = [], 0, {1: 0, 2: 6, "1": 0}
    for _ in range(5):
        part = random_feed(rng)
        events += [{**event, "t": start + event["t"]} for event in part.events]
        start = events[-1]["t"] + rng.choice([9, 20, 700])
    arrivals = [
        event["t"] + delays.get(event["attrs"].get("k"), 2) + 800 * (rng.random() < far_later) for event in events
    ]
    return replace(part, events=[events[k] for k in sorted(range(len(events)), key=arrivals.__getitem__)], until=start)


def bounded_rules(seed, count, features=FEATURES):
    """Those whose matches on a long feed stay few."""
    rules = (random_rules(seed + n, features[n % len(features)], f"r{n}") for n in range(count))
    return [text for text in rules if all("WITHIN" in line or "RECENT" in line for line in text.splitlines())]


def forgetful_rules(seed, count):
    """Those whose repairs can end before the present. Half have a fence."""
    rules = bounded_rules(seed, count) + [random_rules(seed + n, "fences", f"f{n}") for n in range(count // 2)]
    return [text for text in rules if not re.search("QUIET|CHRONICLE|CUMULATIVE|CONTINUOUS", text)]


def define_apart(db, rules, feed):
    """An event between two rules keeps them from sharing tokens, so each is repaired in its own way."""
    runs.define(db, rules[0], feed.zones)
    for text in rules[1:]:
        runs.emit(db, {"type": "OTHER", "t": min(event["t"] for event in feed.events)})
        runs.define(db, text, [])


def detect_while_running(db, dsn, feed, size):
    worker = Worker(dsn)
    thread = threading.Thread(target=worker.run)
    thread.start()
    index_of = {}
    try:
        for start in range(0, len(feed.events), size):
            with db.transaction():
                index_of |= {
                    runs.emit(db, event): k for k, event in enumerate(feed.events[start : start + size], start)
                }
            db.execute("CALL cepdb.wait('2 min')")
        db.execute("SELECT cepdb.advance(%s)", [instant(feed.until)])
        db.execute("CALL cepdb.wait('2 min')")
    finally:
        worker.stop()
        thread.join()
    return runs.composite_events(db, index_of)


@pytest.mark.parametrize("feature", KINDS["stateful"])
def test_on_a_long_feed_the_engine_agrees_with_the_brute_force_while_it_evicts(monkeypatch, feature):
    monkeypatch.setattr(engine, "_BETWEEN_SWEEPS", 5)
    text, feed = "\n".join(bounded_rules(3, 12, [feature])), delayed_feed(Random(feature))
    expected = compare.detail(brute_force(text, feed))
    assert expected
    assert compare.detail(runs.in_memory(text, feed, batch_size=7)) == expected


@pytest.mark.parametrize(("kind", "seed"), [("patterns", 0), ("patterns", 100), ("stateful", 0)])
def test_delayed_devices_give_the_matches_of_the_feed_in_order(db, dsn, monkeypatch, kind, seed):
    monkeypatch.setattr(shard, "_SAVE_EVERY", 0)
    monkeypatch.setattr(shard, "_WORK_FOR_EACH_SAVE", 0)
    text, feed = "\n".join(bounded_rules(seed, 48, KINDS[kind])), delayed_feed(Random(seed))
    expected = detail(runs.in_memory(text, feed))
    assert expected
    runs.watch(db, "limits", feed.lookups["limits"])
    runs.define(db, text, feed.zones)
    assert detail(detect_while_running(db, dsn, feed, size=5)) == expected


def test_short_replays_give_the_matches_of_the_feed_in_order(db, dsn, monkeypatch):
    monkeypatch.setattr(plan, "NEAR", 3 * SECOND)
    rules, feed = forgetful_rules(7, 40), delayed_feed(Random(7), far_later=0.2)
    expected = detail(runs.in_memory("\n".join(rules), feed))
    assert expected
    define_apart(db, rules, feed)
    assert detail(detect_while_running(db, dsn, feed, size=10)) == expected
