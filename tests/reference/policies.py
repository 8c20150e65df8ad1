"""Which candidates of one moment a rule reports."""

from cepdb.cdl.syntax import events as written_events
from tests.reference import trees
from tests.reference.conditions import attribute, named, passes
from tests.reference.patterns import Way
from tests.reference.values import as_key, time


def choose(matcher, ways, moment, started):
    """`started` holds the first events of earlier reports."""
    policy = matcher.statement.policy
    if policy == "RECENT":
        ways = [way for way in ways if not _has_replaced_event(matcher, way, moment)]
    candidates = distinct(matcher, ways)
    match policy:
        case "RECENT":
            return sorted(candidates, key=lambda way: way.events[::-1], reverse=True)[:1]
        case "CHRONICLE":
            return candidates[:1]
        case "CONTINUOUS":
            oldest = {way.events[0]: way for way in reversed(candidates)}
            return [way for first, way in sorted(oldest.items()) if first not in started]
        case "CUMULATIVE" if candidates:
            return [_merged(candidates)]
    return candidates


def distinct(matcher, ways):
    """One way for each match, oldest first. It has the older event in the variable written first, or has one at all."""
    written = dict.fromkeys(map(trees.variable, written_events(matcher.statement.pattern)))

    def preference(way):
        return [(not way.binding.get(name), way.binding.get(name, ())[:1]) for name in written]

    chosen = {}
    for way in sorted(ways, key=preference):
        chosen.setdefault(way.age, way)
    return [chosen[age] for age in sorted(chosen)]


def _merged(ways):
    """Each variable has its events in order. A zone variable ends with the zone of the latest event that has one."""
    binding, zones = {}, {}
    for way in ways:
        carriers = {leaf.zone.text: trees.variable(leaf) for leaf in reversed(trees.leaves(way.branch)) if leaf.zone}
        for name, bound in way.binding.items():
            if name in trees.zone_variables(way.branch):
                zones.setdefault(name, {})[way.binding.get(carriers.get(name), ()), *bound] = None
            else:
                binding[name] = tuple(sorted({*binding.get(name, ()), *bound}))
    binding |= {name: tuple(zone for _, zone in sorted(own, key=lambda pair: pair[0])) for name, own in zones.items()}
    events = tuple(sorted({event for way in ways for event in way.events}))
    searched = tuple(dict.fromkeys(zone for way in ways for zone in way.searched))
    return Way(ways[0].branch, binding, events, ways[0].deadline, searched=searched)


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
