"""From a join's slots to a rule's variables: a binding of each event variable, then of each zone variable."""

from collections.abc import Callable, Sequence

from cepdb.engine.model.tokens import NOTHING, Binding, Group, Token, by_seq, first_seq, members
from cepdb.engine.model.values import FOREVER
from cepdb.engine.operators.arcs import Reaction
from cepdb.engine.operators.decider import Candidate
from cepdb.engine.operators.join.join import Join
from cepdb.engine.state.partition import Partition
from cepdb.net.specs import Views

Take = Callable[[Partition, list[Token], Binding, Sequence[Token], int], None]
"""Takes a match: its events, its variables, the events that it used up, and its start."""


class Variables:
    """Names the matches of one decider for one rule, and passes them on."""

    def __init__(self, views: Views, event_variables: int, take: Take) -> None:
        self._views = views
        self._event_variables = event_variables
        self._take = take

    def receive(
        self,
        partition: Partition,
        candidates: list[Candidate],
        events: list[Token],
        spent: Sequence[Token],
        started: int,
    ) -> None:
        binding = self._preferred(candidates[0]) if len(candidates) == 1 else self._merged(candidates)
        self._take(partition, events, binding, spent, started)

    def lone_reaction(self, join: Join) -> Reaction:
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
                if not best or self._is_older(option, best):
                    best = option
        return best

    def _is_older(self, one: Binding, other: Binding) -> bool:
        for position in range(self._event_variables):
            if (own := first_seq(one[position])) != (rival := first_seq(other[position])):
                return (own or FOREVER) < (rival or FOREVER)
        return False

    def _merged(self, candidates: list[Candidate]) -> Binding:
        """Under CUMULATIVE each variable is a group. A silence that heard nothing binds none."""
        bindings, merged = list(map(self._preferred, candidates)), []
        for position in range(len(next(iter(self._views.values()))[0])):
            events = {event.seq: event for binding in bindings for event in members(binding[position])}
            merged.append(Group.of(sorted(events.values(), key=by_seq)) if events else NOTHING)
        return merged
