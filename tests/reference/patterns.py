"""The matches of one rule's pattern, before any policy."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from math import inf

from cepdb.cdl.syntax import events as written_events
from tests.reference import context, geometry, trees
from tests.reference.conditions import ROWS, named, passes, value
from tests.reference.fences import fence_events, metres, relation_events
from tests.reference.occurrences import Zone
from tests.reference.trees import events_of, is_op, leaves, variable
from tests.reference.values import as_key, microseconds


@dataclass(frozen=True)
class Way:
    """One way to match."""

    branch: object
    binding: dict
    events: tuple
    deadline: int | None = None
    waiting: tuple = ()
    """The order of the event whose deadline that is."""
    moves: bool = False
    """Whether a group's loss of events can move that deadline."""
    searched: tuple = ()
    """The zones that it has through no single event."""

    @property
    def age(self):
        """Ways for which this is the same are one match."""
        return self.events, tuple(zone.name for zone in self.searched)


class Matcher:
    def __init__(self, statement, events, world, windows):
        """`windows` is None unless the rule has AT or BETWEEN."""
        of_any = {variable(event) for event in written_events(statement.pattern) if event.type == "*"}
        clauses = (*statement.endings, *statement.amongs, *statement.ignores)
        of_any |= {clause.variable for clause in clauses if clause.type == "*"}
        self.per = [tuple(word.text for word in path) for path in statement.per]
        world = replace(world, of_any_type=of_any, per=self.per, kept=[])
        self.statement, self.world, self.windows = statement, world, windows
        self.within = inf if statement.within is None else statement.within
        self._streams, self._derived, self._keys = {}, {}, {}
        self.events, latest = world.kept, {}
        for event in sorted(events):
            track, of_any = (event.type, self.key(event)), ("*", self.key(event))
            self.events.append(event := replace(event, previous=latest.get(track), previous_of_any=latest.get(of_any)))
            if context.is_ignored(statement, event, world):
                self.events.pop()
            elif self.key(event) is not None:
                latest |= dict.fromkeys([track, of_any] if event.is_stored else [track], event)

    def key(self, event):
        """Its PER key, or None if it lacks one."""
        if event not in self._keys:
            self._keys[event] = context.key(event, self.per)
        return self._keys[event]

    def key_of_match(self, way, by):
        """For QUIET and EPISODE: the values of BY, or else the PER key and the zones."""
        if by:
            return tuple(as_key(value(expr, way.binding, self.world)) for expr in by)
        items = {item for name, bound in way.binding.items() if name is not ROWS for item in bound}
        zones = {item for item in items if isinstance(item, Zone)}
        return self.key(way.events[0]) if way.events else (), frozenset(zones)

    def start(self, way):
        if way.events:
            return way.events[0].time
        return self.window(way.deadline)[0] if self.statement.within is None else way.deadline - self.within

    def stream(self, leaf):
        """The events that a leaf may bind."""
        if (event := trees.event_of(leaf)).at not in self._streams:
            found = [item for item in self.events if item.is_a(event.type) and self.key(item) is not None]
            if event is not leaf:
                found = relation_events(leaf, found, self.world)
            elif event.fence:
                tracks = [[item for item in found if self.key(item) == key] for key in set(map(self.key, found))]
                found = [item for track in tracks for item in fence_events(leaf, track, self.world)]
            # Two leaves with the same fence must see the same events, not equal ones.
            self._streams[event.at] = sorted(self._derived.setdefault(item.order, item) for item in found)
        return self._streams[event.at]

    def window(self, time):
        """The daily window around this time, or None. Without AT or BETWEEN, all time is one window."""
        if self.windows is None:
            return -inf, inf
        return next(((start, end) for start, end in self.windows if start <= time <= end), None)

    def in_time(self, first, last):
        window = self.window(first)
        return last - first <= self.within and window is not None and last <= window[1]

    def matches(self, pattern, consumed=frozenset(), consumed_at=-inf):
        """Every way to match the rule's pattern, or a silence's, with events that are not consumed."""
        for branch in trees.branches(pattern):
            tests, blocking = _share_out(self.statement.parts, pattern, branch, set())
            for plain in self._with_zones(branch, self._bindings(_anchors(branch), {}, lambda e: e not in consumed)):
                binding = self._with_groups(branch, plain, tests, consumed)
                if binding is None:
                    continue
                events = tuple(events_of(branch, binding))
                way = self.in_time(events[0].time, events[-1].time) and self._way(branch, binding, consumed_at)
                if way and self._holds(branch, binding, tests, blocking, way.deadline):
                    yield replace(way, searched=_searched(branch, binding))

    def _way(self, branch, binding, consumed_at):
        """None if its FOR is NULL."""
        events = tuple(events_of(branch, binding))
        ends = [node for node, _, after in trees.neighbours(branch) if not after]
        for node in ends:
            if is_op(node, "NOT") and node.lasts:
                if (length := microseconds(value(node.lasts, binding, self.world))) is None:
                    return None
                *earlier, last = leaves(branch)
                alone = trees.names(last).difference(*map(trees.names, earlier))
                moves = any(map(trees.repeat, earlier)) and not named(node.lasts) <= alone
                deadline = max(events[-1].time + length, consumed_at if moves else -inf)
                return Way(branch, binding, events, deadline, events[-1].order, moves)
        if any(is_op(node, "NOT") or trees.is_optional(node) for node in ends):
            return Way(branch, binding, events, self._reach(events)[1], events[0].order)
        return Way(branch, binding, events)

    def _bindings(self, unbound, binding, allowed, taken=()):
        """Each choice of a different event for each leaf, all of one key, and of one zone for each zone variable."""
        if not unbound:
            yield binding
            return
        leaf, *rest = unbound
        for event in self.stream(leaf):
            if (
                (taken and self.key(event) != self.key(taken[0]))
                or any(map(event.is_same, taken))
                or not allowed(event)
            ):
                continue
            zone = {leaf.zone.text: (event.zone,)} if leaf.zone else {}
            if all(binding.get(name, bound) == bound for name, bound in zone.items()):
                yield from self._bindings(rest, {**binding, **zone, variable(leaf): (event,)}, allowed, (*taken, event))

    def _with_zones(self, branch, bindings):
        """Each choice of a zone for each zone variable that no event has bound."""
        for binding in bindings:
            free = list({node.zone.text for node in trees.searches(branch)} - binding.keys())
            for zones in product(self.world.zones, repeat=len(free)):
                yield binding | {name: (zone,) for name, zone in zip(free, zones, strict=True)}

    def _with_groups(self, branch, binding, tests, consumed):
        """Add to each repetition the latest events that it can take. None if one of them has too few."""
        last = events_of(branch, binding)[-1]
        for leaf, before, after in trees.neighbours(branch):
            if is_op(leaf, "NOT") or not trees.repeat(leaf):
                continue
            name, (least, most) = variable(leaf), leaf.repeat
            each = [part for part in tests if name in named(part, in_aggregates=False)]
            own = events_of(branch, binding)
            waits = not (least or after)
            group = [
                event
                for event in self.stream(leaf)
                if event not in consumed
                and self.key(event) == self.key(last)
                and not any(event.is_same(other) for other in own if other not in binding.get(name, ()))
                and (self.in_time(own[0].time, event.time) if waits else self.in_time(event.time, last.time))
                and (not before or events_of(before, binding)[-1] < event)
                and (event < events_of(after, binding)[0] if after else waits or not last < event)
                and all(passes(part, {**binding, name: (event,)}, self.world) for part in each)
            ]
            if len(group) < least or not (after or waits or group[-1] is binding[name][0]):
                return None
            binding = {**binding, name: tuple(group[-most:] if most else group)}
        return binding

    def _holds(self, branch, binding, tests, blocking, deadline=None):
        return (
            all(self._operator_holds(node, binding) for node in trees.nodes(branch) if not trees.is_leaf(node))
            and all(passes(part, binding, self.world) for part in tests)
            and not any(
                self._blocked(branch, binding, node, before, after, blocking[node.at], deadline)
                for node, before, after in trees.neighbours(branch)
                if is_op(node, "NOT")
            )
        )

    def _operator_holds(self, node, binding):
        if node.op in ("AND", "NOT"):
            return True
        members = [events for operand in node.operands if (events := events_of(operand, binding))]
        if node.op in geometry.RELATIONS:
            shapes = [geometry.collect(event.geom for event in events) for events in members]
            shapes += [zone.geom for zone in binding[node.zone.text]] if node.zone else []
            limit = metres(node.distance, binding)
            return (node.distance is None or limit is not None) and geometry.holds(node.op, *shapes, limit)
        gaps = [(earlier[-1], later[0]) for earlier, later in pairwise(members)]
        others = [event for leaf in node.operands for event in self.stream(leaf)] if node.op == "NEXT" else []
        return all(
            start < end and not any(start < other < end and self.key(other) == self.key(end) for other in others)
            for start, end in gaps
        )

    def _reach(self, events):
        """The ends of a negation's scope where no ORDER member gives them."""
        opens, closes = self.window(events[0].time)
        return max(events[-1].time - self.within, opens), min(events[0].time + self.within, closes)

    def _blocked(self, branch, binding, negation, before, after, parts, deadline):
        own = events_of(branch, binding)
        start = events_of(before, binding)[-1] if before else None
        end = events_of(after, binding)[0] if after else None

        def in_scope(event):
            return (
                not any(map(event.is_same, own))
                and self.key(event) == self.key(own[0])
                and (start < event if start else self._reach(own)[0] <= event.time)
                and (event < end if end else event.time <= deadline)
            )

        (pattern,) = negation.operands
        for inner in trees.branches(pattern):
            tests, blocking = _share_out(parts, pattern, inner, set(binding))
            blockers = self._with_zones(inner, self._bindings(leaves(inner), binding, in_scope))
            if any(self._holds(inner, blocker, tests, blocking) for blocker in blockers):
                return True
        return False


def _searched(branch, binding):
    own = {leaf.zone.text for leaf in leaves(branch) if leaf.zone}
    names = dict.fromkeys(node.zone.text for node in trees.searches(branch))
    return tuple(binding[name][0] for name in names if name not in own)


def _anchors(branch):
    """The leaves to choose an event for. A repetition has no choice, except of its last event when it ends a match."""
    return [
        leaf
        for leaf, _, after in trees.neighbours(branch)
        if trees.is_leaf(leaf) and not (trees.repeat(leaf) and after) and not trees.is_optional(leaf)
    ]


def _share_out(parts, pattern, branch, outer):
    """The parts of WHERE that test a branch, and those that say what blocks, for each of its negations."""
    bound = outer | trees.bound_names(branch)
    negated = set().union(*map(trees.names, trees.negations(pattern))) - bound
    negated -= trees.bound_names(pattern) - trees.names(branch)
    blocking = {
        node.at: [part for part in parts if named(part) & trees.names(node) - bound] for node in trees.negations(branch)
    }
    return [part for part in parts if not named(part) & negated], blocking
