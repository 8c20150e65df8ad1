"""The running net."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, groupby
from operator import itemgetter

from cepdb.engine.families import Graph, Share
from cepdb.engine.firing import Firing, Limits, Step
from cepdb.engine.marking import Family
from cepdb.engine.report import Match
from cepdb.engine.silence import Silence
from cepdb.engine.sources import Marked, Source
from cepdb.engine.tokens import OP, Events, Token
from cepdb.engine.values import FOREVER
from cepdb.engine.versions import Version
from cepdb.engine.wiring import Wiring
from cepdb.engine.zones import Zones
from cepdb.net import Net, canonical_name

_MATCHES_AT_ONCE = 20_000
_FEWEST_BETWEEN_SWEEPS, _USUAL_BETWEEN_SWEEPS = 5_000, 60_000
"""In events. Sweeping often would forget keys only to make them again, so it is for a rule near the limit on tokens."""


class Engine:
    def __init__(
        self,
        net: Net | Graph,
        versions: Sequence[Version],
        zones: Zones,
        limits: Limits = Limits(),  # noqa: B008
        share: Share = Share(),  # noqa: B008
        trace: Callable[[Step], None] | None = None,
    ) -> None:
        self.graph = Graph(net) if isinstance(net, Net) else net
        self.versions = versions
        self.firing = Firing(zones, limits, trace=trace)
        self.wiring = Wiring(self.graph, versions, self.firing, share)
        self.families = self.wiring.families
        self.clock = -FOREVER
        """The deadlines up to here are decided."""
        self._silences: list[Silence] = self.wiring.running(Silence)
        self._until_sweep = _FEWEST_BETWEEN_SWEEPS

    def find_and_fire(self, source: Source, token: Token) -> None:
        """Fire every transition that the new token enables, then follow what comes out."""
        firing = self.firing
        firing.seq = token.seq = firing.seq + 1
        marked: Marked = []
        for taker in source.takers_of(token) if source.by_constant else source.takers:
            if token.id > taker.sees_from_id or taker.sees(token):
                taker.fire(token, marked)
        # The event first ends matches, then blocks older tokens, and only then waits for later events itself.
        if len(marked) == 1:
            place, partition = marked[0]
            for gate, react in place.steps:
                if gate is None or gate in partition:
                    react(partition, token)
        elif marked:
            for place, partition in marked:
                place.joins.fire(partition, token)
            for place, partition in marked:
                place.resets.fire(partition, token)
            for place, partition in marked:
                if place.keep >= 0:
                    place.hold(partition, token)
        if firing.undecided:
            self._decide()
        if firing.derived:
            self._follow()

    def feed(self, events: Events) -> Iterator[list[Match]]:
        """Detect events that are sorted by time and id. Deadlines before each are decided first."""
        firing, timers, zones = self.firing, self.firing.timers, self.firing.zones
        for source, token in self._arrivals(events):
            time = token.time
            if timers and timers[0][0] < time:
                yield from self._expire(time - 1)
            firing.time, firing.id, zones.event = time, token.id, token
            if time > firing.frontier:
                firing.frontier = time
            self.find_and_fire(source, token)
            if len(firing.matches) >= _MATCHES_AT_ONCE:
                yield self._take_matches()
        self._until_sweep -= len(events.ids)
        if self._until_sweep <= 0:
            self.sweep()
        if firing.matches:
            yield self._take_matches()

    def advance(self, clock: int) -> Iterator[list[Match]]:
        """Decide the deadlines up to and including `clock`."""
        self.clock = max(self.clock, clock)
        yield from self._expire(self.clock)
        if self.firing.matches:
            yield self._take_matches()

    def begin(self, earliest: int | None, not_before: int = -FOREVER) -> None:
        """Say when the earliest event of any type was, for the silences that count from there."""
        for silence in self._silences:
            silence.begin(earliest, not_before)

    def next_deadline(self) -> int | None:
        return self.firing.timers[0][0] if self.firing.timers else None

    def sweep(self) -> None:
        """Evict what has expired, and stop the rules that still hold too much. The cost is spread over many events."""
        keys = 0
        for family in self.families:
            family.sweep()
            keys += sum(map(len, family.keyspaces.values()))
            if self.firing.seq >= family.count_at:
                self._count_tokens(family)
        room = min((family.count_at - self.firing.seq for family in self.families), default=0)
        self._until_sweep = max(_FEWEST_BETWEEN_SWEEPS, min(_USUAL_BETWEEN_SWEEPS, room), 3 * keys)

    def _count_tokens(self, family: Family) -> None:
        most, held = self.firing.limits.tokens, family.tokens_by_version()
        reason = f"stopped: it held more than {most:,} tokens (the setting max_rule_tokens)."
        over = [version for version, tokens in held.items() if tokens > most]
        self.firing.stop(over, f"{reason} Add WITHIN, shorten it, or choose a POLICY that consumes.")
        # An event adds at most one token to each place.
        family.count_at = self.firing.seq + (most - max(held.values(), default=0)) // max(1, len(family.holders))

    def _arrivals(self, events: Events) -> Iterator[tuple[Source, Token]]:
        """The events that some rule reads. What can be done for all of a type at once is done here."""
        named = {kind: self.wiring.types.get(canonical_name(kind)) for kind in set(events.types)}
        sources = list(map(named.__getitem__, events.types))
        tokens = list(map(Token, events.times, events.ids, events.batches, events.attrs, events.geoms))
        read = {source for source in named.values() if source}
        if self.wiring.reads_ops:
            for token, op in zip(tokens, events.ops, strict=False):
                token.attrs[OP] = op
        if len(named) == 1:
            by_source = dict.fromkeys(read, tokens)
        else:
            by_source = {source: [] for source in read}
            for source, token in zip(sources, tokens, strict=True):
                if source:
                    by_source[source].append(token)
        for source in self.wiring.types.values():
            if source in by_source or source.batch:
                source.prepare(by_source.get(source, []))
        return compress(zip(sources, tokens, strict=True), sources)  # type: ignore[arg-type]

    def _expire(self, until: int) -> Iterator[list[Match]]:
        firing, timers = self.firing, self.firing.timers
        while timers and timers[0][0] <= until:
            instant, due = timers[0][:2], []
            while timers and timers[0][:2] == instant:
                due.append(heapq.heappop(timers))
            due.sort(key=lambda timer: (timer[2], timer[4].node))  # However they came to be set.
            firing.time, firing.id = instant[0], FOREVER
            for _, moment in groupby(due, key=itemgetter(2)):
                for *_, waiter, partition, subject in moment:
                    waiter.expire(partition, subject, instant[0])
                self._decide()
            self._follow()
            if len(firing.matches) >= _MATCHES_AT_ONCE:
                yield self._take_matches()

    def _decide(self) -> None:
        undecided, self.firing.undecided = self.firing.undecided, []
        for chooser, partition in undecided:
            chooser.decide(partition)

    def _follow(self) -> None:
        """Each fence event and composite event comes directly after what gave rise to it."""
        derived, self.firing.derived = self.firing.derived, []
        derived.sort(key=itemgetter(0))
        for _, source, token in derived:
            self.find_and_fire(source, token)

    def _take_matches(self) -> list[Match]:
        matches, self.firing.matches = self.firing.matches, []
        return matches
