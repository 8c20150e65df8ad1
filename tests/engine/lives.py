"""Random lives for a `Simulation`. A life is a list of steps, each the name of a method and then its arguments."""

from dataclasses import replace

from cepdb.engine import Mark, Zones
from cepdb.engine.expressions.lookups import Lookup
from cepdb.engine.repair import plan, replay
from cepdb.engine.run import snapshots
from tests.engine.simulation import SPACE, Simulation, zones_of
from tests.reference.feed import SECOND
from tests.reference.generate import LOOKUPS, ZONES


def _changing_zones():
    """After certain events, the yard takes the shape and values of the gate, and the dock is dropped."""
    yard, dock, gate = zones_of(ZONES).versions.values()
    moved = replace(gate, version=4, id=yard.id, name=yard.name, created=Mark(16))
    return Zones(SPACE, [replace(yard, retired=moved.created), moved, replace(dock, retired=Mark(10)), gate])


def _changing_lookup():
    """After certain events, one row is changed, one deleted and one added."""
    lookup = Lookup(["top", "tz"])
    for key, row in LOOKUPS["limits"].items():
        lookup.put(key, row, Mark())
    for key, row, event_id in [(1, {"top": 4, "tz": "Asia/Tokyo"}, 5), (2, None, 9), (3, {"top": 1}, 13)]:
        lookup.put(key, row, Mark(event_id))
    return lookup


_ZONES, _LOOKUP = _changing_zones(), _changing_lookup()


def disorderly(rng, feed, delays=(2, 6, 15, 40), shares=(0.1, 0.3)):
    """Some events are late, and the worker crashes."""
    share = rng.choice(shares)
    arrivals = sorted(feed.events, key=lambda event: event["t"] + rng.choice(delays) * (rng.random() < share))
    life = []
    for batch in _batches(rng, arrivals):
        life.append(("store_batch", batch))
        life += [(step,) for step, chance in (("repair", 0.7), ("save", 0.3), ("crash", 0.1)) if rng.random() < chance]
    return [*life, ("store_batch", [], feed.until)]


def orderly(rng, feed, names):
    """The worker restarts, and rules get new versions that mean the same."""
    life = []
    for batch in _batches(rng, feed.events):
        life.append(("store_batch", batch))
        if rng.random() < 0.3:
            life += [("save",), ("crash",)]
        elif rng.random() < 0.1:
            life.append(("redefine", rng.choice(names)))
    return [*life, ("store_batch", [], feed.until)]


def operated(rng, life, names):
    """A life with operations in it that must change no result, and whose repairs are left half done."""
    steps = []
    for step in life[:-1]:
        steps.append(("repair", rng.randrange(3)) if step == ("repair",) and rng.random() < 0.5 else step)
        if step[0] == "store_batch" and rng.random() < 0.25:
            name, time = rng.choice(names), rng.choice(step[1])[1]["t"] - rng.choice([0, 3, 20])
            operations = [("redefine", name)] * 3 + [
                ("redefine", name, None, None, True),
                ("pause", name),
                ("retry", time),
            ]
            steps.append(rng.choice(operations))
    return [*steps, life[-1]]


def corrected(rng, life):
    """A life in which some events are later withdrawn, or given parts of others."""
    every = [event for step in life if step[0] == "store_batch" for _, event in step[1]]
    steps, table, chance = [], {}, rng.choice([0.1, 0.3])
    for step in life[:-1]:
        steps.append(step)
        table |= step[1] if step[0] == "store_batch" else []
        while len(table) > 1 and rng.random() < chance:
            number, other = rng.choice(list(table)[rng.choice([0, -3]) :]), rng.choice(every)
            parts = rng.sample(["t", "type", "attrs", "geom"], rng.choice([1, 1, 2]))
            table[number] = table[number] | {part: other.get(part) or table[number].get(part) for part in parts}
            if rng.random() < 0.3:
                del table[number]
            steps.append(("correct", number, table.get(number)))
    return [*steps, life[-1]]


def _batches(rng, events):
    numbered = list(enumerate(events, 1))
    while numbered:
        size = rng.choice([1, 1, 2, 5])
        yield numbered[:size]
        numbered = numbered[size:]


def shorten_steps(monkeypatch, between_snapshots, a_turn):
    """Put snapshots, and the turns of a replay, so many events apart."""
    monkeypatch.setattr(plan, "NEAR", SECOND // 2)
    monkeypatch.setattr(snapshots, "FEWEST_EVENTS", between_snapshots)
    monkeypatch.setattr(snapshots, "_EVENTS_A_TOKEN", 0)
    monkeypatch.setattr(snapshots, "_BYTES_AN_EVENT", 10**9)
    monkeypatch.setattr(replay, "EVENTS_A_TURN", a_turn)


def lived(rules, life, changing_zones=True):
    _ZONES.lookups = {"limits": _LOOKUP}  # An engine lets go of those that its rules do not read.
    simulation = Simulation(rules, _ZONES if changing_zones else zones_of(ZONES))
    for step, *arguments in life:
        getattr(simulation, step)(*arguments)
    simulation.repair()
    return simulation


def calm(rules, life):
    """The results if all its events come at once."""
    table = {}
    for step, *arguments in life:
        table |= arguments[0] if step == "store_batch" else [arguments] if step == "correct" else []
    events = [(number, event) for number, event in table.items() if event]
    return lived(rules, [("store_batch", events, life[-1][2])]).results()


def shortest(rules, life):
    """Describe the fewest steps and events with which a life's results still are not the calm ones."""

    def is_wrong(life):
        stored = {number for step in life if step[0] == "store_batch" for number, _ in step[1]}
        is_possible = all(step[1] in stored for step in life if step[0] == "correct")
        return is_possible and lived(rules, life).results() != calm(rules, life)

    while shorter := next(filter(is_wrong, _shorter(life)), None):
        life = shorter
    found, expected = lived(rules, life).results(), calm(rules, life)
    wrong = [f"missing {match!s:.200}" for match in expected if expected.count(match) > found.count(match)]
    wrong += [f"extra   {match!s:.200}" for match in found if found.count(match) > expected.count(match)]
    return "\n".join([*map(repr, life), *wrong])


def _shorter(life):
    """It keeps its last step, and begins with an event."""
    for position, step in enumerate(life[:-1]):
        if position or life[1][0] == "store_batch":
            yield life[:position] + life[position + 1 :]
        for k in range(len(step[1])) if step[0] == "store_batch" and step[1][1:] else ():
            yield [*life[:position], (step[0], step[1][:k] + step[1][k + 1 :]), *life[position + 1 :]]
