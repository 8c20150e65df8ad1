"""Which candidates of one moment a rule reports."""

from tests.reference import trees
from tests.reference.conditions import attribute, named, passes
from tests.reference.patterns import Way
from tests.reference.values import as_key, time


def choose(matcher, ways, moment, started):
    """`started` holds the first events of earlier reports."""
    policy = matcher.statement.policy
    if policy == "RECENT":
        ways = [way for way in ways if not _has_replaced_event(matcher, way, moment)]
    candidates = distinct(ways)
    match policy:
        case "RECENT":
            return sorted(candidates, key=lambda way: way.events[::-1])[-1:]
        case "CHRONICLE":
            return candidates[:1]
        case "CONTINUOUS":
            oldest = {way.events[0]: way for way in reversed(candidates)}
            return [way for first, way in sorted(oldest.items()) if first not in started]
        case "CUMULATIVE" if candidates:
            return [_merged(candidates)]
    return candidates


def distinct(ways):
    """One way for each set of events, oldest first. It has the older event in the variable written first."""

    def preference(way):
        bound = ((leaf.at, way.binding.get(trees.variable(leaf))) for leaf in trees.leaves(way.branch))
        return [(at, events) for at, events in bound if events]

    chosen = {}
    for way in sorted(ways, key=preference):
        chosen.setdefault(way.events, way)
    return [chosen[events] for events in sorted(chosen)]


def _merged(ways):
    binding = {}
    for way in ways:
        for name, bound in way.binding.items():
            binding[name] = tuple(dict.fromkeys(binding.get(name, ()) + bound))
    zones = trees.zone_variables(ways[0].branch) + [name for way in ways for name in trees.zone_variables(way.branch)]
    binding = {name: bound if name in zones else tuple(sorted(bound)) for name, bound in binding.items()}
    events = tuple(sorted({event for way in ways for event in way.events}))
    return Way(ways[0].branch, binding, events, ways[0].deadline)


def _has_replaced_event(matcher, way, moment):
    empty = [name for name, bound in way.binding.items() if not bound]
    own = {*way.events, *(event.report for event in way.events)}
    for leaf, _, after in trees.neighbours(way.branch, empty=empty):
        if not trees.is_leaf(leaf) or trees.repeat(leaf):
            continue
        (event,) = way.binding[trees.variable(leaf)]
        limit = trees.events_of(after, way.binding)[0].order if after else moment
        later = [other for other in matcher.stream(leaf) if event.order < other.order < limit]
        if any(other not in own and _replaces(matcher, leaf, event, other) for other in later):
            return True
    return False


def _replaces(matcher, leaf, event, other):
    name, parts = trees.variable(leaf), matcher.statement.parts
    alone = {name: (other,)} | ({leaf.zone.text: (other.zone,)} if leaf.zone else {})
    equated = [
        side.value
        for part in parts
        if part.op == "=" and len(part.names()) == 2 and all(side.variable for side in part.args)
        for side in part.args
        if side.names() == {name}
    ]
    return (
        matcher.key(other) == matcher.key(event)
        and all(_equated(other, path) == _equated(event, path) for path in equated)
        and other.zone is event.zone
        and all(passes(part, alone, matcher.world) for part in parts if named(part) <= alone.keys())
    )


def _equated(event, path):
    item = attribute(event.attrs, path)
    return time(item) or as_key(item)
