"""The running net."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import heappop
from itertools import chain
from operator import itemgetter

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.events import Correction, Events
from cepdb.engine.model.faults import blame
from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Limits, Moment, Step
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import DAY, FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operators.arcs import Enabled, in_turn
from cepdb.engine.operators.source import Source
from cepdb.engine.run.arrivals import arrivals
from cepdb.engine.run.counting import Counting
from cepdb.engine.run.family import Family
from cepdb.engine.run.grouping import Share
from cepdb.engine.run.pending import Behind, Pending
from cepdb.engine.run.sifting import Sifting
from cepdb.engine.run.stored import Stored
from cepdb.engine.run.unfed import Unfed
from cepdb.engine.run.wiring import Wiring
from cepdb.net import Net
from cepdb.net.counted import Counted
from cepdb.net.graph import Graph

_MATCHES_AT_ONCE = 20_000
_BETWEEN_SWEEPS = 60_000
"""In events. Sweeping often would forget keys only to make them again."""
_FEW_KEYS, _SWEEPS_A_WINDOW = 20_000, 16
_BETWEEN_CHORES = 2_000
_by_rank = itemgetter(0)


class Engine:
    def __init__(
        self,
        net: Net | Graph,
        versions: Sequence[Version],
        zones: Zones,
        limits: Limits = Limits(),  # noqa: B008
        share: Share = Share(),  # noqa: B008
        trace: Callable[[Step], None] | None = None,
        retired: Sequence[Version] = (),
        takes_snapshots: bool = False,
        sifts: bool = True,
    ) -> None:
        """Only an engine that is to be repaired needs snapshots, and the `retired` versions of its rules.

        One whose state is looked at between two events, as a replay's is, must not use sieves.
        """
        self._sifts = sifts and trace is None
        self._sifting: Sifting | None = None
        self.zones, self.moment = zones, Moment(limits)
        self.stopped = self.moment.stopped
        """The versions that ran past a limit, with the reason."""
        self._wiring = Wiring(self.moment, zones, share, trace, takes_snapshots)
        self._sweep_at: int | None = None
        self._swept_until = self._earliest = -FOREVER
        self._counting = Counting()
        self.pending: dict[Family, Pending] = {}
        self.rewire(Graph(net) if isinstance(net, Net) else net, versions, retired)

    def rewire(self, graph: Graph, versions: Sequence[Version], retired: Sequence[Version]) -> None:
        """Run these versions from now on. Only the families that stay as they are keep their tokens and deadlines."""
        if self._sifting:
            self._sifting.stand_aside()
        self.graph, self.versions, wiring = graph, versions, self._wiring
        self.zones.want_lookups(graph.lookups)
        before = wiring.families
        wiring.wire(graph, versions, retired)
        self.families, self.of_version = wiring.families, wiring.of_version
        self.reads, self.keyed_by = wiring.reads, wiring.keyed_by
        self.operators = [operator for family in self.families for operator in family.operators]
        self._beginning = [operator for operator in self.operators if operator.begins]
        self.pending = {f: self.pending[f] if f in self.pending else Pending(f) for f in self.families}
        self.unfed = Unfed(graph, self.pending.values())
        if self._sifts:
            running = wiring.types, graph, self.zones.space, self.find_and_fire
            self._sifting = Sifting(list(self.pending.values()), *running)
        self._chores_at = 0
        ended = [family for family in before if family not in self.families]
        self.moment.timers.cancel({op for family in ended if not family.home.is_stateless for op in family.operators})
        self.moment.muted -= {version.id for family in ended for version in family.versions}
        for meter in self.moment.meters.values():
            meter.since_unwanted = 0

    def find_and_fire(self, source: Source, token: Token, follows: bool = True) -> None:
        """Fire every transition that the new token enables, then follow what comes out."""
        moment = self.moment
        moment.seq = token.seq = moment.seq + 1
        enabled: Enabled = []
        try:
            for taker in source.takers_of(token) if source.by_constant else source.takers:
                if token.id > taker.sees_from_id or taker.sees(token):
                    taker.fire(token, enabled)
        except Exception as error:
            blame(error, taker.versions)
            raise
        if enabled:
            for arcs, partition, event in in_turn(enabled) if len(enabled) > 1 else enabled:
                for gate, fire in arcs.steps:
                    if gate is None or gate in partition:
                        fire(partition, event)
        if moment.undecided:
            self._decide()
        if moment.derived and follows:
            self._follow()

    def begin(self, earliest: int | None, pruned_until: int | None = None) -> None:
        """Before a batch, say when the earliest event of any type was, and up to when retention has removed events."""
        if pruned_until is not None and pruned_until != self.moment.pruned_until:
            for family in self.families:
                family.settle()
                for keyspace in family.keyspaces.values():
                    family.snapshots.hasten(keyspace, pruned_until)
        self.moment.pruned_until, self._earliest = pruned_until, FOREVER if earliest is None else earliest
        for operator in self._beginning:
            operator.begin(earliest)

    def correct(self, corrections: Iterable[Correction]) -> None:
        """Before a batch's events, say which earlier ones were corrected. Repair finds them as they are now."""
        affected = [(correction, {*self.unfed.affected(correction)}) for correction in corrections]
        keys: defaultdict[Pending, set[Key]] = defaultdict(set)
        for pending, key in chain.from_iterable(own for _, own in affected):
            keys[pending].add(key)
        for pending in keys:
            pending.family.settle_keys(keys[pending])
            if self._sifting:
                self._sifting.make_way(pending)
        for correction, own in affected:
            is_passed_over = False
            for pending, key in own:
                is_passed_over |= not pending.take_corrected(key, correction.id, correction.time)
            self.moment.passed_over_corrections += is_passed_over
            for pending in self.pending.values() if correction.time < self._earliest else []:
                pending.take_new_beginning(correction.id, correction.time)

    def feed(self, events: Events) -> Iterator[list[Match]]:
        """Detect events that are sorted by time and id. Deadlines before each are decided first."""
        moment, find_and_fire = self.moment, self.find_and_fire
        timers, matches = moment.timers.heap, moment.matches
        sifted = self._sifting and self._sifting.arrivals(events)
        self.unfed.note_late(events)
        self._counting.note(kinds := events.count_types())
        for pending in self.pending.values() if moment.muted and events else []:
            pending.set_back(int(events.times[0]))
        for source, token in sifted or arrivals(events, kinds, self._wiring.types):
            time = token.time
            if timers and timers[0][0] < time:
                yield from self._expire(time - 1)
            moment.time, moment.id, moment.event = time, token.id, token
            if time > moment.frontier:
                moment.frontier = time
            find_and_fire(source, token)
            if moment.seq >= self._chores_at:
                self._do_chores()
            if matches and len(matches) >= _MATCHES_AT_ONCE:
                yield self._take_matches()
        if matches:
            yield self._take_matches()

    def advance(self, clock: int) -> Iterator[list[Match]]:
        """Decide the deadlines up to and including `clock`."""
        self.moment.clock = max(self.moment.clock, clock)
        for operator in self._beginning:
            operator.advance()
        yield from self.expire(self.moment.clock)

    @property
    def clock(self) -> int:
        """The deadlines up to here are decided."""
        return self.moment.clock

    def last_deadline(self) -> int | None:
        return self.moment.decided if self.moment.decided > -FOREVER else None

    def next_deadline(self) -> int | None:
        return self.moment.timers.heap[0][0] if self.moment.timers.heap else None

    def take_passed_over(self) -> tuple[int, int]:
        """How many late events, and how many corrections, could not be repaired since this was last asked."""
        moment = self.moment
        counts = moment.passed_over, moment.passed_over_corrections
        moment.passed_over = moment.passed_over_corrections = 0
        return counts

    def take_counts(self) -> dict[int, list[Counted]]:
        """For each version, what has been counted since this was last asked."""
        return self._counting.take(self.of_version)

    def take_snapshots(self) -> list[Stored]:
        """Those that were taken since this was last asked."""
        return [row for family in self.families for row in family.snapshots.hand_out()]

    def unrepaired(self) -> dict[int, Behind]:
        """What a later run must do for each version, since it will not know which keys are waiting here."""
        return Behind.merge(*(pending.by_version() for pending in self.pending.values() if pending))

    def fall_behind(self, behind: Mapping[int, Behind]) -> None:
        """Have some versions replayed for every key."""
        for pending in self.pending.values() if behind else []:
            pending.fall_behind(behind)

    def distrust(self, behind: Mapping[int, Behind]) -> None:
        """After running again what an earlier run had committed, which left some versions `behind`.

        That run may have repaired the snapshots already. A replay that met one would stop, and leave this run's
        live state wrong, so the keys that are late here are replayed to the present.
        """
        for pending in self.pending.values():
            pending.family.settle()
            for key, times in list(pending.late.items()) if pending.family.has_snapshots else []:
                pending.suspend(key, min(times))
        self.fall_behind(behind)

    def tidy(self) -> None:
        """Before a save. That costs what has changed, so it sweeps many keys only once enough may have expired."""
        shortest = min((DAY if op.keep == FOREVER else op.keep for op in self.operators if op.holds), default=DAY)
        if self._count_keys() <= _FEW_KEYS or self.moment.frontier - self._swept_until > shortest // _SWEEPS_A_WINDOW:
            self.sweep()

    def sweep(self) -> None:
        """Evict what has expired. The cost is spread over many events."""
        for family in self.families:
            family.sweep()
        self._swept_until = self.moment.frontier
        self._sweep_at = self.moment.seq + max(_BETWEEN_SWEEPS, 3 * self._count_keys())

    def _count_keys(self) -> int:
        return sum(len(keyspace) for family in self.families for keyspace in family.keyspaces.values())

    def expire(self, until: int) -> Iterator[list[Match]]:
        """Fire the timers up to a time, and leave the clock."""
        yield from self._expire(until)
        if self.moment.matches:
            yield self._take_matches()

    def _expire(self, until: int) -> Iterator[list[Match]]:
        """Timers of one instant, rank and first event are one moment."""
        moment, timers = self.moment, self.moment.timers.heap
        while timers and timers[0][0] <= until:
            due, rank, seq, _, _, operator, action, argument = heappop(timers)
            moment.time, moment.id = due, FOREVER
            try:
                action(argument)
                if not timers or timers[0][:3] != (due, rank, seq):
                    self._decide()
                if not timers or timers[0][:2] != (due, rank):
                    self._follow()
            except Exception as error:
                blame(error, operator.versions if operator else ()).is_at_deadline = True
                raise
            if len(moment.matches) >= _MATCHES_AT_ONCE:
                yield self._take_matches()

    def _decide(self) -> None:
        undecided = self.moment.undecided
        for decide in undecided:  # A decision may leave another to be made after all the others.
            decide()
        undecided.clear()

    def _follow(self) -> None:
        """Each fence event and composite event comes directly after what gave rise to it."""
        moment = self.moment
        derived, moment.derived = moment.derived, []
        if len(derived) > 1:
            derived.sort(key=_by_rank)
            derived.reverse()
        while derived:
            rank, source, token, moment.event = derived.pop()
            # Rules that share no tokens get copies of a fence event. Their matches are ranked together, after the last.
            has_copy = derived and rank[0] == 0 and derived[-1][0][:-1] == rank[:-1]
            self.find_and_fire(source, token, not has_copy)

    def _take_matches(self) -> list[Match]:
        self.moment.limits.attend()
        matches = self.moment.matches.copy()
        self.moment.matches.clear()
        return matches

    def _do_chores(self) -> None:
        """These go by the number of events, so that when a rule is stopped does not depend on the batches."""
        seq = self.moment.seq
        if self._sweep_at is None:
            self._sweep_at = seq + _BETWEEN_SWEEPS
        elif seq >= self._sweep_at:
            self.sweep()
        for family in self.families:
            if seq >= family.count_at:
                self._count_tokens(family)
        self.moment.limits.attend()
        self._chores_at = min([seq + _BETWEEN_CHORES, self._sweep_at, *(family.count_at for family in self.families)])

    def _count_tokens(self, family: Family) -> None:
        most, held = self.moment.limits.tokens, family.tokens_by_version()
        if max(held.values(), default=0) > most:
            family.sweep()
            held = family.tokens_by_version()
        reason = f"stopped: it held more than {most:,} tokens (the setting max_rule_tokens)."
        over = [version for version, tokens in held.items() if tokens > most]
        self.moment.stop(over, f"{reason} Add WITHIN, shorten it, or choose a POLICY that consumes.")
        # An event adds at most one token to each operator. Near the limit, counting must not cost more than detecting.
        room = most - max((tokens for version, tokens in held.items() if version not in self.stopped), default=0)
        widest = max(sum(op.holds for op in self.of_version.get(v.id, {}).values()) for v in family.versions)
        keys = sum(map(len, family.keyspaces.values()))
        family.count_at = self.moment.seq + max(1, room // max(1, widest), keys // 4)
