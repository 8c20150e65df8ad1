"""A worker's life without a database: batches, saves, crashes, late events and new versions, over a log in memory.

It drives the engine as `cepdb.worker.shard` does, and everything that it stores goes through JSON.
"""

from dataclasses import replace
from functools import lru_cache

import msgspec

from cepdb.cdl import compile_file
from cepdb.engine import Engine, Events, Limits, Mark, Version, View, Zone, Zones
from cepdb.engine.model.match import LANDMARK
from cepdb.engine.past import EVERY_KEY, Memory
from cepdb.engine.repair.handover import succeed
from cepdb.engine.repair.ledger import Recorded
from cepdb.engine.repair.repair import Repair
from cepdb.engine.run import checkpoint
from cepdb.net import Net, build
from cepdb.net.graph import Graph
from cepdb.space import space_for
from tests.reference.feed import EPOCH, SECOND

SPACE = space_for(False)
_ORIGIN = int(EPOCH.timestamp()) * SECOND
shape = lru_cache(maxsize=4096)(SPACE.from_wkt)


def micros(seconds):
    return _ORIGIN + round(seconds * SECOND)


def through_json(value):
    return msgspec.json.decode(msgspec.json.encode(value))


class Rules:
    def __init__(self, text):
        rules = compile_file(text, "rule")
        nets = [build(rule) for rule in rules]
        self.names = [rule.name for rule in rules]
        self.graph = Graph(Net.union(nets))
        self.versions = [Version(number, net.final().id) for number, net in enumerate(nets)]


def zones_of(given):
    return Zones(SPACE, [Zone(n, n, z["name"], shape(z["geom"]), z.get("attrs", {})) for n, z in enumerate(given, 1)])


def _memory(match):
    return Memory(match.ended, match.key, through_json(match.memory))


def _newest_first(landmark):
    return landmark[0], -landmark[1]


def _revisable(match):
    return match.started, repr(match.attrs), match.geom and SPACE.write(match.geom)


class Store:
    """The log and the matches: a `History` and a `Ledger`."""

    def __init__(self):
        self.log, self.matches, self.retracted = [], {}, []
        self.earliest = self.pruned_until = None
        self.events_read = 0
        self._last_id = 0

    def events(self, keyed_by, periods):
        def is_wanted(time, attrs):
            key = attrs.get("k")
            is_keyed = set().union(*keyed_by.values()) == {"k"} and type(key) is int and EVERY_KEY not in periods
            owns = [own for k, own in periods.items() if not is_keyed or key == (k[0] if type(k) is tuple else k)]
            return any(start <= time < end for own in owns for start, end in own)

        wanted = sorted(event for event in self.log if is_wanted(event[0], event[4]))
        self.events_read += len(wanted)
        return [Events.of(wanted[start : start + 7]) for start in range(0, len(wanted), 7)]

    def memories(self, versions, period, keys):
        found = (self.matches[row.id] for row in self.recorded(versions, [period], keys))
        kept = [_memory(match) for match in found if match.memory and match.phase != LANDMARK]
        return sorted(kept, key=lambda memory: memory.time)

    def landmarks(self, version, asked):
        own = [(m.ended, n, m) for n, m in self.matches.items() if m.phase == LANDMARK and m.version == version]
        return [
            (
                next((_memory(m) for t, _, m in sorted(own, reverse=True) if m.key == key and t < time), None),
                next((_memory(m) for t, _, m in sorted(own, key=_newest_first) if m.key == key and t >= time), None),
            )
            for key, time in asked
        ]

    def keys_with_landmarks(self, version):
        return {match.key for match in self.matches.values() if match.phase == LANDMARK and match.version == version}

    def attributes(self, event_ids):
        return {event[1]: event[4] for event in self.log if event[1] in event_ids}

    def recorded(self, versions, periods, keys):
        return [
            Recorded(number, m.version, m.ended, m.listed, m.parts, m.key, max([0, *m.event_ids]), m.phase, m.episode)
            for number, m in self.matches.items()
            if m.version in versions and (keys is None or m.key in keys) and any(a <= m.ended < b for a, b in periods)
        ]

    def add(self, matches):
        for match in matches:
            self._last_id += 1
            self.matches[self._last_id] = match

    def revise(self, matches):
        stored = {number: self.matches[number] for number in matches}
        differing = {n: match for n, match in matches.items() if _revisable(match) != _revisable(stored[n])}
        for number, match in differing.items():
            self.matches[number] = msgspec.structs.replace(
                match, calls=stored[number].calls, memory=stored[number].memory
            )
        return len(differing)

    def retract(self, ids):
        self.retracted += [match for match in map(self.matches.pop, ids) if match.listed]


class Simulation:
    def __init__(self, rules, zones, limits=Limits(), trace=None):  # noqa: B008
        self.rules, self.versions, self.names = rules, list(rules.versions), list(rules.names)
        self.store, self._zones, self._options = Store(), zones, {"limits": limits, "trace": trace}
        self._saved_state, self._pages, self._unsaved, self._unrepaired = None, {}, [], {}
        self._batch, self._clock, self._latest = 0, None, None
        self._load()
        self._clean = (0, self.engine.clock)

    def store_batch(self, events, until=None):
        """Each event comes with its id. The clock moves as the `events` clock does."""
        self._batch += 1
        rows = sorted(
            (micros(e["t"]), number, self._batch, e["type"], e.get("attrs", {}), e.get("geom") and shape(e["geom"]))
            for number, e in events
        )
        store = self.store
        store.log += rows
        if rows:
            store.earliest = min(store.earliest or rows[0][0], rows[0][0])
            self._latest = max(self._latest or 0, rows[-1][0])
        self._clock = max(self._clock or 0, (self._latest or 0) - 1, micros(until) if until is not None else 0)
        self._unsaved.append((rows, store.earliest, self._clock))
        store.add(self._detect(*self._unsaved[-1]))
        self._move()

    def repair(self):
        Repair(self.engine, self.store, self.store, clean=self._clean).run(self.store.pruned_until)
        self._move()

    def save(self, everything=False):
        if not self._unrepaired:
            self.engine.sweep()
            changed = checkpoint.changed_pages(self.engine, everything)
            self._pages |= {bucket: msgspec.json.encode(list(pages)) for bucket, pages in changed.items()}
            self._saved_state, self._unsaved = through_json(checkpoint.counters(self.engine)), []

    def crash(self):
        self._load()
        for batch in self._unsaved:
            self._detect(*batch)
        self.engine.distrust(self._unrepaired)
        self._move()

    def redefine(self, name):
        """Give a rule a new version that means the same."""
        self.repair()
        self.save()
        position = max(k for k, version in enumerate(self.versions) if self.names[version.id] == name)
        old = self.versions[position]
        mark = Mark(max(event[1] for event in self.store.log), 0, max(self._clock, self._latest))
        view = View(f"v{len(self.names)}", old.view.mark)
        new = Version(len(self.names), old.final, view, mark, lineage=(*old.lineage, old.id), previous=old.final)
        self.versions[position] = replace(old, until=mark, following=old.final)
        self.versions.append(new)
        self.names.append(name)
        is_sole = len(self.versions) % 2  # Every other time, as one of several shards.
        known = checkpoint.carry_over(self.engine, self.rules.graph, [*self.versions]) if is_sole else self._load()
        succeed(self.engine, known, self.store)
        Repair(self.engine, self.store, self.store, settled=known).run(self.store.pruned_until)
        self.save(everything=not is_sole)

    def prune(self, until):
        """Remove the events up to a time that no token holds, and the matches."""
        self.repair()
        self.save()
        pages = [page for own in self._pages.values() for page in msgspec.json.decode(own)]
        held = {token[2] for page in pages for h in page["holders"] for shelf in h["shelves"] for token in shelf[2]}
        store = self.store
        store.pruned_until = micros(until)
        store.log = [event for event in store.log if event[0] > store.pruned_until or event[1] in held]
        store.matches = {number: match for number, match in store.matches.items() if match.ended > store.pruned_until}

    def results(self):
        listed = (match for match in self.store.matches.values() if match.listed)
        return sorted(
            (self.names[m.version], m.ended, m.event_ids, repr((m.parts, m.phase, m.episode, _revisable(m))))
            for m in listed
        )

    def _load(self):
        self.engine = Engine(self.rules.graph, [*self.versions], self._zones, **self._options)
        pages = (page for own in self._pages.values() for page in msgspec.json.decode(own))
        return checkpoint.restore(self.engine, [self._saved_state] if self._saved_state else [], pages)

    def _detect(self, rows, earliest, clock):
        engine = self.engine
        engine.begin(earliest, self.store.pruned_until)
        return [
            match for run in (engine.feed(Events.of(rows)), engine.advance(clock)) for some in run for match in some
        ]

    def _move(self):
        self._unrepaired = self.engine.unrepaired()
        if not self._unrepaired:
            self._clean = (self._batch, self.engine.clock)
