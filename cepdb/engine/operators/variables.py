"""From a join's slots to a rule's variables: a binding of each event variable, then of each zone variable."""

from collections.abc import Callable, Sequence
from functools import partial

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import NOTHING, Binding, Group, Token, Zone, by_seq, first_seq, members
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.join.join import Age, Candidate, Join
from cepdb.engine.state.partition import Partition
from cepdb.net.specs import Views

Take = Callable[[Partition, list[Token], Binding, Sequence[Token], int], None]
"""Takes a match: its events, its variables, the events that it used up, and its start."""


class Variables:
    """Names the matches of one decider for one rule, and passes them on."""

    def __init__(self, views: Views, take: Take, absorbs: bool) -> None:
        self.absorbs = absorbs
        self._views = views
        self._take = take

    def receive(
        self,
        partition: Partition,
        candidates: list[Candidate],
        events: list[Token],
        spent: Sequence[Token],
        started: int,
    ) -> None:
        """`spent` are the events that the match consumed, or under CONTINUOUS REUSE the one that started it."""
        binding = self._preferred(candidates[0]) if len(candidates) == 1 else self._merged(candidates)
        self._take(partition, events, binding, spent, started)

    def lone_reaction(self, join: Join) -> Reaction:
        """The same, for matches that are one event each and use nothing up."""
        sample, take = Token(0, 0, 0, {}, None, 1), self._take
        is_bound = [token is sample for token in self._preferred(Candidate([sample], [(join, [sample])]))]
        if all(is_bound):
            width = len(is_bound)
            return lambda partition, token: take(partition, [token], [token] * width, (), token.time)
        return lambda partition, token: take(
            partition, [token], [token if bound else NOTHING for bound in is_bound], (), token.time
        )

    def _preferred(self, candidate: Candidate) -> Binding:
        """Of the bindings that give one set of events, that with the older events in the variables written first."""
        best: Binding = []
        for join, binding in candidate.bindings:
            for view in self._views[join.node]:
                option = [NOTHING if slot is None else binding[slot] for slot in view]
                if not best or _is_older(option, best):
                    best = option
        return best

    def _merged(self, candidates: list[Candidate]) -> Binding:
        """Under CUMULATIVE each variable is a group. A silence that heard nothing binds none."""
        bindings, merged = list(map(self._preferred, candidates)), []
        for position in range(len(next(iter(self._views.values()))[0])):
            events = {(e.seq, e.zone): e for binding in bindings for e in members(binding[position])}
            merged.append(Group.of(sorted(events.values(), key=by_seq)) if events else NOTHING)
        return merged


class Sides:
    """Makes one match of a set of events that several sides of a rule give at one instant.

    A policy cannot do that alone: a silent side has none, and a side with FOR is decided apart from one without.
    """

    def __init__(self, moment: Moment, take: Take) -> None:
        self._moment, self._take = moment, take
        self._offered: dict[Age, tuple[Token, Partition, list[Token], Binding, Sequence[Token], int]] = {}
        self._instant, self._taken = 0, set[object]()

    def offer(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        if not self._offered:
            self._moment.undecided.append(self._decide)
        key = tuple(map(by_seq, events)), tuple(zone.name for zone in searched_zones(binding))
        if rival := self._offered.get(key):
            *_, other, used_up, _ = rival
            binding, spent = binding if _is_older(binding, other) else other, spent or used_up
        self._offered[key] = self._moment.event, partition, events, binding, spent, started

    def _decide(self, is_last: bool = False) -> None:
        moment = self._moment
        if not is_last:  # The rule's policy may have been offered its candidates after the first silence ended.
            moment.undecided.append(partial(self._decide, is_last=True))
            return
        offered, self._offered = self._offered, {}
        if self._instant != moment.time:
            self._instant, self._taken = moment.time, set()
        for key in sorted(offered):
            moment.event, partition, events, binding, spent, started = offered[key]
            if (match := (moment.id, partition.key, key)) not in self._taken:
                self._taken.add(match)
                self._take(partition, events, binding, spent, started)


def searched_zones(binding: Binding) -> list[Zone]:
    """Those that belong to several events together, and to none alone."""
    return [token.zone for bound in binding if not bound.seq for token in members(bound) if token.zone]


def _is_older(one: Binding, other: Binding) -> bool:
    for position, token in enumerate(one):
        if (seq := first_seq(token)) != (rival := first_seq(other[position])):
            return (seq or FOREVER) < (rival or FOREVER)
    return False
