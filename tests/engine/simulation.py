"""A worker's life without a database: batches, saves, crashes, late events and new versions, over a log in memory.

It drives the engine as `cepdb.worker.shard` does, and everything that it stores goes through JSON.
"""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from cepdb.cdl import compile_file
from cepdb.engine import Behind, Engine, Events, Limits, Mark, Zone, Zones
from cepdb.engine.model.events import Correction, Form
from cepdb.engine.model.lineage import Definition, versions_of
from cepdb.engine.model.values import FOREVER, as_key
from cepdb.engine.repair.difference import unlisted
from cepdb.engine.repair.repair import Repair
from cepdb.engine.repair.stores import EVERY_KEY, Around, Recorded, Stores
from cepdb.engine.run import checkpoint, takeover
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
        self.nets = dict(zip(self.names, nets, strict=True))
        self.graph = Graph(Net.union(nets))


def zones_of(given):
    return Zones(SPACE, [Zone(n, n, z["name"], shape(z["geom"]), z.get("attrs", {})) for n, z in enumerate(given, 1)])


def _row(number, event, batch):
    geom = event.get("geom") and shape(event["geom"])
    return micros(event["t"]), number, batch, event["type"], event.get("attrs") or {}, geom


def _as_stored(row):
    return replace(row, key=as_key(through_json(row.key)))


def _recorded(number, m):
    return Recorded(number, m.version, m.started, m.ended, m.parts, m.key, m.phase, m.episode, m.alarm, m.found_as)


def _name(match):
    return match.found_as or match.episode


def _revisable(match):
    return match.started, repr(match.attrs), match.geom and SPACE.write(match.geom)


class Snapshots:
    def __init__(self):
        self.rows = []

    def around(self, versions, asked):
        found = []
        for key, time in asked:
            rows = [row for row in self.rows if row.key == key and {*versions} & {*row.versions}]
            rows.sort(key=lambda row: row.started)
            before = max((row.ended for row in rows if row.ended < time), default=None)
            after = min((row.ended for row in rows if row.ended >= time), default=None)
            found.append(Around(*([row for row in rows if row.ended == ended] for ended in (before, after))))
        return found

    def keys(self, versions):
        return {row.key for row in self.rows if {*versions} & {*row.versions}}

    def remove(self, versions, periods):
        self.rows = [
            row
            for row in self.rows
            if not ({*versions} & {*row.versions} and any(row.key == k and a <= row.ended < b for k, a, b in periods))
        ]

    def add(self, snapshots):
        self.rows += map(_as_stored, snapshots)


class Store:
    """The log and the matches: a `History` and a `Ledger`."""

    def __init__(self):
        self.log, self.matches, self.retracted = [], {}, []
        self.earliest = self.pruned_until = None
        self.corrected = []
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

    def time_after(self, start, least, warming_from):
        times = sorted(event[0] for event in self.log if event[0] >= start)
        least = max(least, 3 * sum(warming_from <= event[0] < start for event in self.log))
        return times[least] if least < len(times) else FOREVER

    def corrections(self, batch, last=FOREVER):
        for position, (told_in, (time, number, _, kind, attrs, geom)) in enumerate(self.corrected):
            if batch <= told_in <= last:
                has_moved = any(row[1] == number and row[0] != time for _, row in self.corrected[position:])
                now = None if has_moved else next((row for row in self.log if row[:2] == (time, number)), None)
                after, keeps_place = now and Form(*now[3:5]), bool(now) and now[5] is geom
                yield Correction(number, time, Form(kind, attrs), after, keeps_place)

    def attributes(self, event_ids):
        return {event[1]: event[4] for event in self.log if event[1] in event_ids}

    def recorded(self, versions, periods, keys):
        return [
            _recorded(number, m)
            for number, m in self.matches.items()
            if m.version in versions and (keys is None or m.key in keys) and any(a <= m.ended < b for a, b in periods)
        ]

    def of_episodes(self, names):
        texts = {*names, *(m.episode for m in self.matches.values() if m.found_as in names)}
        return [_recorded(number, m) for number, m in self.matches.items() if m.episode in texts]

    def load(self, ids):
        return [replace(self.matches[number], calls=[]) for number in ids]

    def add(self, matches):
        inherited = {m.found_as: m.episode for m in self.matches.values() if m.found_as} if matches else {}
        for match in matches:
            if match.phase == "end" and not match.found_as and match.episode in inherited:
                match = replace(match, episode=inherited[match.episode], found_as=match.episode)
            self._last_id += 1
            self.matches[self._last_id] = match

    def revise(self, revisions):
        for number, (match, _) in revisions.items():
            self.matches[number] = replace(match, calls=self.matches[number].calls)

    def retract(self, causes):
        self.retracted += map(self.matches.pop, causes)


class Simulation:
    def __init__(self, rules, zones, limits=Limits(), trace=None):  # noqa: B008
        self.names, self._nets = list(rules.names), list(rules.nets.values())
        self._definitions = {
            name: [Definition(number, net.final().id, Mark())] for number, (name, net) in enumerate(rules.nets.items())
        }
        self._graph = rules.graph
        self._pauses = {name: [] for name in self.names}
        self.store, self.snapshots = Store(), Snapshots()
        self._zones, self._options = zones, {"limits": limits, "trace": trace, "takes_snapshots": True}
        self._saved_state, self.marking, self._unsaved, self._pending = None, [], [], {}
        self._batch, self._clock, self._latest, self._running = 0, None, None, set(range(len(self.names)))
        self._last_id, self._queued = 0, {}
        self._load()

    def store_batch(self, events, until=None):
        """Each event comes with its id. The clock moves as the `events` clock does."""
        self._batch += 1
        events, self._queued = [*events, *self._queued.items()], {}
        rows = sorted(_row(number, event, self._batch) for number, event in events)
        store = self.store
        store.log += rows
        if rows:
            store.earliest = min(store.earliest or rows[0][0], rows[0][0])
            self._latest = max(self._latest or 0, rows[-1][0])
            self._last_id = max(self._last_id, *(number for number, _ in events))
        self._clock = max(self._clock or 0, (self._latest or 0) - 1, micros(until) if until is not None else 0)
        self._unsaved.append((self._batch, store.earliest, self._clock))
        store.add(unlisted(store, self.engine.versions, self._detect(*self._unsaved[-1])))
        self._move()
        if any(version.ends_at <= self._clock for version in self.engine.versions):  # It is retired.
            self._change_rules(lambda: None)

    def correct(self, number, event):
        """Amend an event, or with None withdraw it. The log changes at once, and the next batch tells the engine."""
        store = self.store
        old = next((row for row in store.log if row[1] == number), None)
        self._queued.pop(number, None)
        if old:
            store.log.remove(old)
            store.corrected.append((self._batch + 1, old))
        if event and old and micros(event["t"]) == old[0]:
            store.log.append(_row(number, event, old[2]))
        elif event:
            self._queued[number] = event
        store.earliest = min((row[0] for row in store.log), default=None)

    def recompute(self, name, since):
        self.redefine(name, since=since, recomputes=True)

    def repair(self, turns=FOREVER):
        """To the end, or for a few replays."""
        if self._pending:
            turn = iter(range(turns))
            self._must_save |= any(pending.behind for pending in self.engine.pending.values())
            stores = Stores(self.store, self.snapshots, self.store)
            Repair(self.engine, stores, self.store.pruned_until).run(lambda: next(turn, None) is not None)
            if self._must_save and not any(self.engine.pending.values()):
                self._write_marking()
            self._move()

    def save(self):
        if not any(pending.late for pending in self.engine.pending.values()):
            self.engine.sweep()
            self._write_marking()

    def crash(self):
        self._load()
        for batch in self._unsaved:
            self._detect(*batch)
        if self._unsaved:
            self.engine.correct(self.store.corrections(self._batch + 1))
        self.engine.distrust(self._pending)
        self._move()

    def redefine(self, name, text=None, since=None, is_same=False, recomputes=False):
        """Give a rule a new version. Unless `is_same`, the engine is not told if that has the same net."""
        net = Rules(text).nets[name] if text else self._nets[self._definitions[name][-1].id]
        since = None if since is None else micros(since)
        definition = Definition(len(self.names), net.final().id, self._mark(), since, is_same, recomputes=recomputes)
        self._running.add(definition.id)
        self.names.append(name)
        self._nets.append(net)
        self._graph = Graph(Net.union(self._nets)) if text else self._graph
        self._change_rules(lambda: self._definitions[name].append(definition))

    def pause(self, name):
        """And resume at once."""
        self._change_rules(lambda: self._pauses[name].append((self._mark(), self._mark())))

    def retry(self, since):
        """Have every rule catch up from a time, as after a rewind or a fault."""
        behind = dict.fromkeys(range(len(self.names)), Behind(*[min(micros(since), self._clock)] * 2))
        self._change_rules(lambda: None, behind)

    def prune(self, until):
        """Remove the events up to a time that no token holds, and the matches."""
        self.repair()
        self.save()
        held = {event_id for row in self.marking for event_id in row.stored.event_ids}
        store = self.store
        store.pruned_until = micros(until)
        store.log = [event for event in store.log if event[0] > store.pruned_until or event[1] in held]
        store.matches = {number: match for number, match in store.matches.items() if match.ended > store.pruned_until}

    def results(self):
        return sorted(
            (self.names[m.version], m.ended, m.event_ids, repr((m.parts, m.phase, _name(m), _revisable(m))))
            for m in self.store.matches.values()
        )

    def _mark(self):
        return Mark(self._last_id, 0, max(self._clock, self._latest), sealed=self._batch + 1)

    def _rules(self):
        versions = [v for name, own in self._definitions.items() for v in versions_of(own, self._pauses[name])]
        versions.sort(key=lambda version: version.id)
        running = [version for version in versions if version.id in self._running]
        return self._graph, running, [version for version in versions if version not in running]

    def _change_rules(self, change, retried={}):  # noqa: B006
        self.repair(turns=1)
        for family in self.engine.families:
            family.prepare_retirement()
        self._write_marking()
        self._running -= {version.id for version in self.engine.versions if version.ends_at <= self._clock}
        change()
        before, engine = self.engine.families, self.engine
        if self._batch % 2:  # Every other time as a sole shard, which keeps its engine.
            engine.rewire(*self._rules())
            empty = [family for family in engine.families if family not in before]
            rows = [
                row
                for row in self.marking
                if row.family not in {f.members.tag for f in engine.families} - {f.members.tag for f in empty}
            ]
            known = checkpoint.restore(engine, self._saved_state, rows, empty)
        else:
            known = self._load()
        self._pending = takeover.catch_up(self.engine, known, Behind.merge(self._pending, retried))
        pending = self._pending
        self._write_marking()
        self._pending = pending
        self._lacking, self._must_save = self._pending, bool(self._pending)
        self.engine.fall_behind(pending)
        self._move()

    def _write_marking(self):
        stale, rows = checkpoint.changes(self.engine)
        tags = {family.members.tag for family in self.engine.families}
        self.marking = [row for row in self.marking if row.family in tags and (row.stored.key, row.family) not in stale]
        self.marking += [row._replace(stored=_as_stored(row.stored)) for row in rows]
        self.snapshots.add(self.engine.take_snapshots())
        self._saved_state, self._unsaved = through_json(checkpoint.counters(self.engine)), []
        self._pending = self.engine.unrepaired()
        self._lacking, self._must_save = self._pending, bool(self._pending)

    def _load(self):
        graph, running, retired = self._rules()
        self.engine = Engine(graph, running, self._zones, retired=retired, **self._options)
        known = checkpoint.restore(self.engine, self._saved_state, self.marking, self.engine.families)
        self._lacking, self._must_save = self._pending, bool(self._pending)
        return known

    def _detect(self, batch, earliest, clock):
        engine, rows = self.engine, sorted(row for row in self.store.log if row[2] == batch)
        engine.begin(earliest, self.store.pruned_until)
        engine.correct(self.store.corrections(batch, batch))
        return [
            match for run in (engine.feed(Events.of(rows)), engine.advance(clock)) for some in run for match in some
        ]

    def _move(self):
        self._pending = Behind.merge(self.engine.unrepaired(), self._lacking)
