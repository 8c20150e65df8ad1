"""The final transition of a rule version: variables, QUIET, RETURN, TODO, and the event that other rules see."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from cepdb.engine.choose import Candidate, Chooser, Decision
from cepdb.engine.expressions import Compiler, reader
from cepdb.engine.firing import Firing, Holder
from cepdb.engine.marking import Keyspace, Partition
from cepdb.engine.shelf import by_batch, by_seq
from cepdb.engine.sources import Source
from cepdb.engine.tokens import NOTHING, Binding, Group, Origin, Primitive, Token, first_seq, members
from cepdb.engine.values import FOREVER, Key, exact_key, plain
from cepdb.engine.versions import Version
from cepdb.net import Json
from cepdb.space import Figure, Geom

Part = tuple[str | None, int, str | None]
"""A variable, an event id and a zone name."""

Views = dict[str, list[list[int | None]]]
"""For each join, the ways in which its slots are the rule's variables."""


class Match(Struct, gc=False):
    version: int
    started: int
    ended: int
    geom: Geom | None
    attrs: dict[str, Any]
    event_ids: list[int]
    parts: list[Part]
    key: Key
    listed: bool
    memory: dict[str, Any] | None
    """What replay must know of it later: the events it used up, and the QUIET it began."""
    calls: list[tuple[str, list[Any]]]
    batch: int
    """That of its newest event."""


class Report(Holder):
    def __init__(self, version: Version, spec: Json, firing: Firing) -> None:
        super().__init__(f"quiet {version.id}", version.view)
        compiler = Compiler(firing.zones, spec["timezone"], version.view)
        self.version = version
        self.versions = [version.id]
        self.name: str = spec["name"]
        self.depth = 0
        self.reach = 0
        self.output: Source | None = None
        """The place of its name, if other rules use it."""
        self.quiet_keyspace: Keyspace | None = None
        """Where QUIET is remembered if it reaches across keys."""
        self.quiet: Json = spec["quiet"]
        self.keep = self.quiet["for"] if self.quiet else -1
        self._firing = firing
        self._space = firing.zones.space
        self._views: dict[Chooser, Views] = {}
        self._decided: tuple[int, set[object]] = (0, set())
        self._names = [None if name.startswith("#") else name for name in spec["variables"]]
        self._zone_names: list[str] = spec["zones"]
        self._hidden: bool = spec["hidden"]
        self._per = [(path, reader(path)) for path in spec["per"]]
        self._returns = [(name, compiler.value(value)) for name, value in spec["returns"]]
        self._actions = [(name, [compiler.value(value) for value in values]) for name, values in spec["actions"]]
        self._quiet_by = [compiler.value(value) for value in (self.quiet and self.quiet["by"]) or ()]

    def connect(self, chooser: Chooser, views: Views) -> None:
        chooser.reports.append(self)
        self._views[chooser] = views
        self.reach = max(self.reach, chooser.reach)

    def fire(self, chooser: Chooser, partition: Partition, decision: Decision) -> None:
        firing, version, events = self._firing, self.version, decision.events
        ended = firing.time
        if version.id in firing.stopped or (version.until and version.until.precedes_match(events, ended)):
            return
        if len(self._views) > 1 and self._is_repeat(partition, events):
            return
        binding = self._bind(decision.candidates, self._views[chooser])
        memory: dict[str, Any] = {"spent": [event.identity() for event in decision.spent]} if decision.spent else {}
        counts = not (version.pauses and version.is_paused(events, ended))
        if counts and self.quiet:
            quiet_key = self._quiet_key(partition, binding)
            if counts := self._begin_quiet(partition, quiet_key, ended):
                memory["quiet"] = quiet_key
        if firing.trace:
            firing.note("matched" if counts else "silenced", self, partition.key, events)
        if (version.after and not version.after.precedes_match(events, ended)) or not (counts or memory):
            return

        primitives = _primitives(events)
        listed = counts and not self._hidden
        match = Match(
            version.id,
            decision.started,
            ended,
            self._space.collect([geom for _, _, geom in primitives]),
            self._attributes(events, binding),
            [event_id for _, event_id, _ in primitives],
            self._parts(binding),
            partition.key,
            listed,
            memory or None,
            self._calls(events, binding) if listed and self._actions else [],
            max(map(by_batch, events)) if events else 0,
        )
        if listed or memory:
            firing.matches.append(match)
        # The rules that use this one have had the past from the versions before it.
        if counts and self.output and (not version.goes_over or version.view.mark.precedes_match(events, ended)):
            identity = hashlib.blake2b(repr([self.name, ended, *map(Token.identity, events)]).encode(), digest_size=12)
            origin = Origin(identity.hexdigest(), match.started, tuple(primitives))
            token = Token(ended, max(match.event_ids, default=0), match.batch, match.attrs, match.geom, origin=origin)
            self.output.project([token])
            firing.derived.append(((self.depth, self.name, list(map(by_seq, events))), self.output, token))

    def recall(self, key: Key, quiet_key: Key, time: int) -> None:
        """In replay, take up a QUIET that began before its start."""
        keyspace, key = self.keyspace, key if self.quiet_keyspace is None else ()
        if keyspace.owns is None or keyspace.owns(key):
            home = keyspace.setdefault(key, Partition(keyspace, key, time, -FOREVER))
            home.setdefault(self, {})[quiet_key] = time

    def evict(self, partition: Partition, horizon: int) -> int | None:
        reported = partition[self]
        over = [key for key, time in reported.items() if time + self.keep < horizon]
        needed_until: int | None = max((reported.pop(key) + self.keep for key in over), default=None)
        if not reported:
            del partition[self]
        return needed_until

    def size(self, partition: Partition) -> int:
        return len(partition[self])

    def dump(self, partition: Partition) -> tuple[Sequence[Token], list[int]]:
        return [Token(time, 0, 0, {"key": key}, None) for key, time in partition[self].items()], []

    def load(self, partition: Partition, tokens: list[Token]) -> None:
        partition[self] = {as_key(token.attrs["key"]): token.time for token in tokens}

    def _is_repeat(self, partition: Partition, events: list[Token]) -> bool:
        """At one moment one set of events is one match, even if a silence and another side both give it."""
        if self._decided[0] != self._firing.time:
            self._decided = (self._firing.time, set())
        match = (self._firing.id, partition.key, *map(by_seq, events))
        is_repeat = match in self._decided[1]
        self._decided[1].add(match)
        return is_repeat

    def _bind(self, candidates: list[Candidate], views: Views) -> Binding:
        """The token of each event variable, then of each zone variable. Under CUMULATIVE each is a group."""
        if len(candidates) == 1:
            return self._preferred(candidates[0], views)
        bindings = [self._preferred(candidate, views) for candidate in candidates]
        merged: Binding = []
        for position in range(len(self._names) + len(self._zone_names)):
            events = {event.seq: event for binding in bindings for event in members(binding[position])}
            merged.append(Group.of(sorted(events.values(), key=by_seq)) if events else NOTHING)
        return merged

    def _preferred(self, candidate: Candidate, views: Views) -> Binding:
        """Of the bindings that give one set of events, that with the older events in the variables written first."""
        best: Binding | None = None
        for join, binding in candidate.bindings:
            for view in views[join.node]:
                option = [NOTHING if slot is None else binding[slot] for slot in view]
                if best is None or self._is_older(option, best):
                    best = option
        assert best is not None
        return best

    def _is_older(self, one: Binding, other: Binding) -> bool:
        for position in range(len(self._names)):
            if (own := first_seq(one[position])) != (rival := first_seq(other[position])):
                return (own or FOREVER) < (rival or FOREVER)
        return False

    def _quiet_key(self, partition: Partition, binding: Binding) -> Key:
        if self._quiet_by:
            return tuple([exact_key(self._plain(value(binding))) for value in self._quiet_by])
        return tuple(sorted({token.zone.id for token in binding if token.zone}))

    def _begin_quiet(self, partition: Partition, key: Key, now: int) -> bool:
        home = partition if self.quiet_keyspace is None else self.quiet_keyspace.admit((), now)
        if home is None:
            return False
        last = home.get(self, {}).get(key, -FOREVER)
        if now - last < self.keep:
            return False
        home.setdefault(self, {})[key] = now
        return True

    def _attributes(self, events: list[Token], binding: Binding) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for path, read in self._per if events else ():
            inner = attrs
            for step in path[:-1]:
                inner = inner.setdefault(step, {}) if type(inner.get(step, {})) is dict else {}
            inner[path[-1]] = read(events[0])
        for name, value in self._returns:
            attrs[name] = self._plain(value(binding))
        return attrs

    def _parts(self, binding: Binding) -> list[Part]:
        # A zone that belongs to several events, and to none alone, is listed with each.
        shared = None
        if self._zone_names:
            shared = next((token.zone for token in binding[len(self._names) :] if token.zone and not token.seq), None)
        parts: list[Part] = []
        for position, name in enumerate(self._names):
            for event in members(binding[position]):
                zone = event.zone or shared
                for _, event_id, _ in event.primitives():
                    parts.append((name, event_id, zone.name if zone else None))
        return parts

    def _calls(self, events: list[Token], binding: Binding) -> list[tuple[str, list[Any]]]:
        view = self.version.view
        if view.since is not None:
            is_new = any(view.mark.precedes(event.id, event.batch) for event in events)
            if not (is_new if events else view.mark.precedes_match((), self._firing.time)):
                return []
        return [(name, [self._plain(value(binding)) for value in values]) for name, values in self._actions]

    def _plain(self, value: Any) -> Any:
        return self._space.to_wkt(value) if isinstance(value, tuple | Figure) else plain(value)


def _primitives(events: list[Token]) -> list[Primitive]:
    """The stored events that some events are made of, in order and once each."""
    primitives: list[Primitive] = []
    may_repeat = False
    for event in events:
        primitives += event.primitives()
        may_repeat = may_repeat or event.origin is not None
    if may_repeat and len(primitives) > 1:
        return sorted({primitive[:2]: primitive for primitive in primitives}.values(), key=lambda p: p[:2])
    return primitives


def as_key(value: Json) -> Key:
    """A key that has been through JSON."""
    return tuple(map(as_key, value)) if type(value) in (list, tuple) else value
