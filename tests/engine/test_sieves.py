"""Sieves change nothing but the work: not the matches, the saved state, the snapshots, or what a repair finds.

The other random feeds are too short and restless for a sieve to hold much back. These ones stay put.
"""

import os
from collections import Counter
from random import Random

import numpy as np
import pytest

from cepdb.engine import Engine, Events, Limits, Version
from cepdb.engine.run import sifting, snapshots
from cepdb.engine.run.stored import essence
from cepdb.engine.sieves import keys, runs
from cepdb.space import Points
from tests.engine.lives import calm, lived, shorten_steps
from tests.engine.simulation import Rules, zones_of
from tests.reference.compare import detail
from tests.reference.feed import Feed
from tests.reference.generate import EVERY_FEATURE, LOOKUPS, ZONES, random_rules
from tests.reference.runs import in_memory
from tests.sieving import force

SEEDS = range(*map(int, os.environ.get("CEPDB_TEST_SEEDS", "0 3").split()))
STAY = "INSIDE(A p, ZONE z) PER k"
FOLLOWING = [
    "ENTER(A p, ZONE z) || EXIT(A p, ZONE z) PER k",
    "ENTER(A p IF p.v < 4, ZONE z, 150 m) || EXIT(A p, ZONE z) PER k",
    "EXIT(A p, ZONE z RADIUS z.v * 40 m, 100 m) PER k QUIET 20 s",
    "DWELL(A p, ZONE z, 9 s) || DWELL(A p, ZONE z, 30 s) PER k RETURN SINCE(p) AS since",
    "DWELL(A p, ZONE z, 8 s GAP 6 s) PER k",
    "DWELL(A p, ZONE z, z.v * 4 s) PER k",
    "DWELL(A p, p.v > 2 OR p.w = '9', 10 s) PER k",
    "ENTER(A p, FAR(p, ZONE('yard'), 200 m)) PER k",
    "ORDER(ENTER(A p, ZONE z), EXIT(A q, ZONE z)) PER k POLICY CHRONICLE",
    "ORDER(ENTER(A p, ZONE z), !(B b), ENTER(A q, ZONE y)) PER k WHERE b.v = 1 WITHIN 60 s POLICY RECENT",
    "ORDER(ENTER(A p, ZONE z), !EXIT(A q, ZONE z) FOR z.v * 5 s) PER k",
    "ORDER(EXIT(A p, ZONE z), !ENTER(A q, ZONE z)) PER k WITHIN 15 s",
    "ENTER(A p, ZONE z) PER k EPISODE GAP 40 s RETURN COUNT() AS n",
    "!(A p) PER k WITHIN 8 s",
    "!(A p) WHERE p.v > 1 WITHIN 6 s",
    "!INSIDE(A p, ZONE z) PER k WITHIN 9 s",
    "!(A p) PER k WITHIN 8 s EPISODE UNTIL (A q) GAP 100 s REPORT START, END",
    f"{STAY} EPISODE UNTIL (A q IF NOT INSIDE(q, z)) RETURN COUNT() AS n, p.v AS v",
    f"{STAY} WHERE z.v > 2 AND p.v != 3 EPISODE UNTIL (A q IF FAR(q, z, 200 m)) GAP 7 s FOR 10 s REPORT START, END",
    f"{STAY} EPISODE UNTIL (B q IF q.v = 1) EVERY 1 min HAVING COUNT() > 3 RETURN COUNT() AS n",
    f"{STAY} EPISODE UNTIL (A q IF NOT INSIDE(q, z)) ONCE COUNT() > 4 RETURN MAX(p.v) AS top",
    f"{STAY} EPISODE UNTIL (A q IF DISJOINT(z, q)) ONCE COUNT() > 4 REPORT START, END RETURN COUNT() AS n",
    "(A p) PER k WHERE p.v > 2 EPISODE UNTIL (A q IF q.v < 2) GAP 9 s FOR 6 s RETURN COUNT() AS n",
]
WINDOWED = [
    "ORDER(A a, !(B b), C c) PER k WITHIN 20 s",
    "ORDER(A a, !(A b), A c) PER k WHERE b.v = 1 AND c.v > 3 WITHIN 9 s",
    "ORDER(B a, !(A b), C c) PER k WHERE b.v > a.v WITHIN 20 s POLICY RECENT REUSE",
    "ORDER(B a, !(A x), A b, C c) PER k WHERE x.v = 2 AND b.v < 4 WITHIN 20 s",
    "ORDER(!(A a), C c) PER k WITHIN 6 s",
    "(B b) && (C c) WHERE b.k = c.k WITHIN 12 s",
    "ORDER((B b){2}, C c) PER k WITHIN 30 s",
    "NEAR(A a, A b, 100 m) WHERE a.k != b.k WITHIN 4 s",
    "NEAR(A a, A b, 300 m) WHERE a.v < b.v AND a.w != 9 WITHIN 5 s",
    "NEAR(A a, B b, 150 m) || (C c) WITHIN 6 s",
]
WITHOUT_SNAPSHOTS = [
    "NEAR(A a, A b, 300 m) WHERE a.k != b.k WITHIN 4 s QUIET 9 s BY a.k",
    "NEAR(A a, A b, 300 m) WHERE a.v < b.v WITHIN 4 s EPISODE BY a.k, b.k GAP 5 s RETURN COUNT() AS n",
    "ORDER(A a, !(B b), C c) PER k WITHIN 20 s EPISODE UNTIL (B e IF e.v = 1) GAP 30 s REPORT START, END",
]
FILTERED = [
    "(A a) WHERE a.v < 2 OR a.w LIKE '0.%'",
    "INSIDE(A p, ZONE z) WHERE z.name = 'gate' AND p.v > z.v",
    "ORDER(A a, B b) PER k WHERE a.v < 3 AND b.v > 3 WITHIN 20 s POLICY CHRONICLE QUIET 5 s BY a.w",
]


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    shorten_steps(monkeypatch, between_snapshots=8, a_turn=50)
    monkeypatch.setattr(runs, "_KEPT", 40)
    monkeypatch.setattr(sifting, "_BETWEEN_SWEEPS", 60)


def steady_feed(rng, count=260):
    """Each key mostly repeats its last type, place and values. Keys are spelled in several ways."""
    spellings = [[1, "1", 1.0], ["ship"], ["2a"], [-1], [-2], [None]][: rng.choice([1, 2, 3, 6])]
    last, time, restless = {}, 0, rng.choice([0.04, 0.1, 0.3])
    for _ in range(count):
        time += rng.choice([0, 0, 1, 1, 1, 2]) + rng.choice([6, 9, 25]) * (rng.random() < 0.02)
        key = rng.randrange(len(spellings))
        fresh = {
            "type": rng.choice("AAAAABC"),
            "v": rng.choice([1, 2, 3, 4, 5, None, 2.5, "4"]),
            "w": rng.choice([0.1, "0.3", "9", 9, True]),
            "x": rng.uniform(11.897, 11.927),
            "y": rng.uniform(57.699, 57.712),
        }
        own = last[key] = {
            name: new if rng.random() < restless else last.get(key, fresh)[name] for name, new in fresh.items()
        }
        own["x"] += rng.uniform(-3e-4, 3e-4)
        attrs = {"k": rng.choice(spellings[key]), "v": own["v"], "w": own["w"]}
        geom = f"POINT({own['x']:.6f} {own['y']:.6f})" if rng.random() < 0.97 else None
        kind = own["type"] if rng.random() < 0.93 else fresh["type"]
        own["type"] = "A" if rng.random() < 0.3 else own["type"]
        yield {"type": kind, "t": time, "attrs": attrs, "geom": geom}


def life_of(rng, names=(), late=0.0):
    events = list(steady_feed(rng))
    delays = {id(event): rng.choice([1, 3, 10, 40]) * (rng.random() < late) for event in events}
    numbered = list(enumerate(sorted(events, key=lambda event: event["t"] + delays[id(event)]), 1))
    life, sizes = [], rng.choice([[1, 2, 3], [1, 5, 20], [30, 70]])
    while numbered:
        size = rng.choice(sizes)
        life.append(("store_batch", numbered[:size]))
        numbered = numbered[size:]
        steps = [("repair",), ("repair",), ("save",), ("crash",), *[("redefine", name) for name in names[:1]]]
        life += [step for step in steps if rng.random() < size / (400 if step[1:] else 120)]
    return [*life, ("store_batch", [], events[-1]["t"] + rng.choice([0, 5, 200])), ("repair",), ("save",)]


def both_ways(monkeypatch, rules, life):
    for switch in ("off", "on"):
        force(monkeypatch, switch)
        yield lived(rules, life)


def states(simulation, rows, name):
    """What rows hold, under their versions and a name."""
    nodes, found = {operator.node for operator in simulation.engine.operators}, {}
    for row in rows:
        found.setdefault((*row.versions, *name(row)), []).append(row)
    return {name: essence(own, nodes, {"k", "v", "w"}) for name, own in found.items()}


def marking(simulation):
    """Without the tokens that have expired, which stay the longer the more events were late."""
    moment = simulation.engine.moment
    moment.time = moment.frontier = max(moment.frontier, moment.clock)
    for family in simulation.engine.families:
        family.slack = 0
    simulation.save()
    held = states(simulation, [row.stored for row in simulation.marking], lambda row: [repr(row.key)])
    return {name: state for name, state in held.items() if state}


def check(monkeypatch, text, seed):
    rules, rng = Rules(text), Random(f"{text} {seed}")
    for life in (life_of(rng), life_of(rng, late=0.03), life_of(rng, rules.names, late=0.01)):
        plain, sieved = both_ways(monkeypatch, rules, life)
        assert sieved.results() == plain.results(), f"seed {seed}:\n{text}"
        assert marking(sieved) == marking(plain), f"seed {seed}:\n{text}"


def named(patterns):
    return "\n".join(f"RULE r{number} EVENT {pattern}" for number, pattern in enumerate(patterns))


@pytest.mark.parametrize("pattern", FOLLOWING + WINDOWED + FILTERED)
def test_a_sieve_changes_no_result_and_no_saved_state(monkeypatch, pattern):
    for seed in SEEDS:
        check(monkeypatch, named([pattern]), seed)


@pytest.mark.parametrize(
    "patterns", [FOLLOWING, WINDOWED, FOLLOWING + WINDOWED + FILTERED], ids=["runs", "joins", "all"]
)
def test_nor_do_the_sieves_of_several_rules(monkeypatch, patterns):
    for seed in SEEDS:
        rng = Random(seed)
        text = named(rng.sample(patterns, rng.choice([2, 3, 5])))
        check(monkeypatch, text + rng.choice(["", "\nRULE user EVENT ORDER(r0 a, r0 b) PER k WITHIN 9 s"]), seed)


@pytest.mark.parametrize("pattern", FOLLOWING + WINDOWED + FILTERED)
def test_late_events_in_such_a_feed_give_the_results_of_arrival_in_order(monkeypatch, pattern):
    force(monkeypatch, "on")
    for seed in SEEDS:
        rules, rng = Rules(named([pattern])), Random(f"{pattern} {seed}")
        life = life_of(rng, late=rng.choice([0.02, 0.1]))[:-2]  # It ends with the clock.
        assert lived(rules, life).results() == calm(rules, life), f"seed {seed}"


@pytest.mark.parametrize("pattern", [pattern for pattern in FOLLOWING if "ENTER" in pattern or "EXIT" in pattern][::2])
def test_a_large_batch_of_few_keys_has_fewer_snapshots_and_is_still_repaired(monkeypatch, pattern):
    rules, counts = Rules(named([pattern])), Counter()
    for seed in SEEDS:
        numbered = list(enumerate(steady_feed(rng := Random(seed), 2100), 1))
        late = rng.sample(numbered, 3)
        life = [("store_batch", [each for each in numbered if each not in late]), ("save",)]
        counts.update(dict(zip(("plain", "sieved"), snapshots_of(both_ways(monkeypatch, rules, life)), strict=True)))
        life += [("store_batch", sorted(late, key=lambda each: each[0])), ("store_batch", [], numbered[-1][1]["t"])]
        assert lived(rules, life).results() == calm(rules, life), f"seed {seed}"
    assert counts["sieved"] < counts["plain"]


def snapshots_of(simulations):
    return [len(simulation.snapshots.rows) for simulation in simulations]


@pytest.mark.parametrize("pattern", WINDOWED[:5])
def test_keys_that_share_a_hash_are_still_told_apart(monkeypatch, pattern):
    monkeypatch.setattr(keys, "HASH_BITS", 1)
    for seed in SEEDS:
        check(monkeypatch, named([pattern]), seed)


@pytest.mark.parametrize("pattern", FOLLOWING[::3] + WINDOWED[::2])
def test_a_sieve_may_stand_aside_for_any_batch(monkeypatch, pattern):
    rng, may_sift = Random(pattern), sifting._Account.may_sift
    monkeypatch.setattr(sifting._Account, "may_sift", lambda *given: rng.random() < 0.7 and may_sift(*given))
    for seed in SEEDS:
        check(monkeypatch, named([pattern]), seed)


@pytest.mark.parametrize("ending", ["(r0 q)", "(A q IF PREV(q).v = 1)"])
def test_nor_does_an_episode_that_is_ended_by_what_is_made_of_its_own_event(monkeypatch, ending):
    leg = f"(A a) PER k EPISODE UNTIL {ending} REPORT START, END RETURN COUNT() AS n"
    for seed in SEEDS:
        check(monkeypatch, named(["ENTER(A p, ZONE z) PER k", leg]), seed)


@pytest.mark.parametrize("feature", EVERY_FEATURE)
def test_nor_do_those_of_random_rules(monkeypatch, feature):
    for seed in SEEDS:
        texts = (random_rules(100 * seed + number, feature) for number in range(100))
        short = (text for text in texts if all("WITHIN" in line or "RECENT" in line for line in text.splitlines()))
        check(monkeypatch, next(short), seed)


@pytest.mark.parametrize("pattern", FOLLOWING + WINDOWED + FILTERED)
def test_each_of_these_rules_matches_and_is_spared_events(monkeypatch, pattern):
    fed, fire = Counter(), Engine.find_and_fire

    def counting(engine, source, token, follows=True):
        fed[sifting.forced] += token.origin is None and bool(source.subscribers)
        fire(engine, source, token, follows)

    monkeypatch.setattr(Engine, "find_and_fire", counting)
    feeds = [list(enumerate(steady_feed(Random(seed)), 1)) for seed in range(5)]
    found = [
        one.results()
        for feed in feeds
        for one in both_ways(monkeypatch, Rules(named([pattern])), [("store_batch", feed)])
    ]
    assert any(found)
    assert fed["on"] < 0.9 * fed["off"]


@pytest.mark.parametrize("pattern", FOLLOWING)
def test_snapshots_are_as_frequent_and_hold_the_same(monkeypatch, pattern):
    rules, counts = Rules(named([pattern])), Counter()
    for seed in SEEDS:
        life = [step for step in life_of(Random(seed)) if step != ("crash",)]
        plain, sieved = both_ways(monkeypatch, rules, life)
        with monkeypatch.context() as patch:
            patch.setattr(snapshots, "FEWEST_EVENTS", 1)
            patch.setattr(snapshots, "_EVENTS_A_TOKEN", 0)
            patch.setattr(snapshots, "_BYTES_AN_EVENT", 10**9)
            dense = next(both_ways(patch, rules, life))
        true, taken = (
            states(one, one.snapshots.rows, lambda row: [repr(row.key), row.ended]) for one in (dense, sieved)
        )
        assert {name: taken[name] for name in taken.keys() & true} == {name: true[name] for name in taken.keys() & true}
        counts.update(plain=len(plain.snapshots.rows), sieved=len(sieved.snapshots.rows))
        # A key that stays empty has only one snapshot however dense they are, so the times of those seldom agree.
        counts.update(compared=len(taken.keys() & true), held=sum(not row.is_empty for row in sieved.snapshots.rows))
    assert counts["sieved"] >= 0.75 * counts["plain"]
    assert counts["compared"] >= 0.8 * counts["held"]


@pytest.mark.parametrize("pattern", FOLLOWING + WINDOWED + WITHOUT_SNAPSHOTS)
def test_a_run_without_a_database_finds_the_same_and_leaves_the_same_open(monkeypatch, pattern):
    """It takes no snapshots, so more is held back."""
    found = {"off": [], "on": []}
    for seed in SEEDS:
        events = list(steady_feed(Random(seed)))
        for switch, matches in found.items():
            force(monkeypatch, switch)
            feed = Feed(events, ZONES, events[-1]["t"], LOOKUPS)
            matches.append(
                detail(in_memory(named([pattern]), feed, batch_size=[7, 40, 300][seed % 3], open_episodes=True))
            )
    assert found["on"] == found["off"]


def fed_by_batch(monkeypatch, pattern, batches):
    """How many events of each batch reach the rule when nothing is forced."""
    force(monkeypatch, None)
    monkeypatch.setattr(runs, "_KEPT", 10**6)
    monkeypatch.setattr(sifting, "_BETWEEN_SWEEPS", 10**6)
    rules, counts, start = Rules(named([pattern])), [], 1
    engine = Engine(rules.graph, [Version(0, rules.nets["r0"].final().id)], zones_of(ZONES))
    for size, fleet in batches:
        numbers, before = np.arange(start, start := start + size), engine.moment.seq
        list(engine.feed(Events(numbers * 1000, numbers, 0, "A", {"k": numbers % fleet}, Points(*np.zeros((2, size))))))
        counts.append(engine.moment.seq - before)
    return counts


def test_a_sieve_starts_at_a_large_batch_and_outlasts_a_few_small_ones(monkeypatch):
    fed = fed_by_batch(monkeypatch, FOLLOWING[0], [(100, 10), (1000, 10), (1000, 10), *[(50, 10)] * 60])
    assert fed[:4] == [100, 11, 1, 1]  # The last of a batch is always counted.
    assert fed[-1] == 50


def test_a_sieve_that_holds_nothing_back_is_given_up(monkeypatch):
    sifted, sift = [], runs.RunSieve.sift
    monkeypatch.setattr(runs.RunSieve, "sift", lambda *args: sifted.append(1) or sift(*args))
    assert fed_by_batch(monkeypatch, "!(A p) PER k WITHIN 1 h", [(2000, 2000)] * 20) == [2000] * 20
    assert 0 < len(sifted) < 10


def test_a_rule_that_would_hold_too_many_tokens_is_stopped_all_the_same(monkeypatch):
    force(monkeypatch, "on")
    rules = Rules("EVENT ORDER(A a, B b) PER k WITHIN 1 h")
    engine = Engine(rules.graph, [Version(0, rules.nets["rule"].final().id)], zones_of(ZONES), Limits(tokens=1000))
    for start in range(1, 1500, 50):
        numbers = np.arange(start, start + 50)
        list(engine.feed(Events(numbers, numbers, 0, "A", {"k": numbers % 7})))
    assert "max_rule_tokens" in engine.stopped[0]
