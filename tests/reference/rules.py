"""Rules one after another, each over the stored events and the matches of the rules that it uses."""

from functools import cache

from cepdb.cdl.parser import parse
from cepdb.cdl.syntax import events as written_events
from tests.reference import geometry, occurrences, policies, silence, trees
from tests.reference.conditions import as_key, attribute, value
from tests.reference.feed import SECOND, Found
from tests.reference.occurrences import COMPOSITE, DEADLINE, Occurrence, canonical
from tests.reference.patterns import Matcher
from tests.reference.windows import daily_windows


def brute_force(text, feed):
    """The matches of a file of named rules."""
    statements = {canonical(statement.name.text): statement for statement, _ in parse(text)}

    @cache
    def depth(name):
        used = {event.type for event in written_events(statements[name].pattern)} & statements.keys()
        return max((depth(other) + 1 for other in used), default=0)

    events = [occurrences.stored(index, event) for index, event in enumerate(feed.events)]
    zones = [occurrences.zone(zone) for zone in feed.zones]
    earliest, until = min(events).time, round(feed.until * SECOND)
    found = []
    for rank in sorted((depth(name), name) for name in statements):
        statement = statements[rank[1]]
        windows = daily_windows(statement, earliest, until) if statement.window else None
        matcher = Matcher(statement, events, zones, windows)
        for number, (moment, way) in enumerate(_after_quiet(matcher, _reports(matcher, rank, earliest, until))):
            composite = _composite(matcher, way, (*moment, (COMPOSITE, *rank, number)))
            events.append(composite)
            if "HIDDEN" not in statement.clauses:
                found.append(_found(statement, composite, way))
    return found


def _reports(matcher, rank, earliest, until):
    """Take the candidates moment by moment, and yield what the policy chooses with its moment."""
    statement = matcher.statement
    awaited, pattern = silence.split(trees.without_double_negation(statement.pattern))
    consumes = statement.policy != "ALL" and not statement.reuse
    has_groups = any(map(trees.repeat, trees.leaves(pattern)))

    def by_moment(ways):
        moments = {}
        for way in ways:
            first = way.events[0].order if way.events else ()
            moment = way.events[-1].order if way.deadline is None else ((way.deadline, DEADLINE, *rank, first),)
            if moment[0][0] <= until:
                moments.setdefault(moment, []).append(way)
        return moments

    silences = by_moment(way for side in awaited for way in silence.silences(matcher, side, earliest))
    candidates = by_moment(matcher.matches(pattern))
    now, consumed, started = (), set(), set()
    while now := min((moment for moment in (*candidates, *silences) if moment > now), default=None):
        ways = [way for way in candidates.get(now, []) if consumed.isdisjoint(way.events)]
        chosen = policies.choose(matcher, ways, now, started)
        for way in policies.distinct(chosen + silences.get(now, [])):
            yield now, way
        started.update(way.events[0] for way in chosen)
        if consumes and chosen:
            consumed.update(event for way in chosen for event in way.events)
            if has_groups:  # A group is formed anew from what is left.
                candidates = by_moment(matcher.matches(pattern, consumed))


def _after_quiet(matcher, reports):
    statement, last_reported = matcher.statement, {}
    for moment, way in reports:
        if statement.quiet_by:
            key = tuple(as_key(value(expr, way.binding, matcher.zones)) for expr in statement.quiet_by)
        else:
            zones = frozenset(event.zone for event in way.events if event.zone)
            key = (matcher.key(way.events[0]) if way.events else (), zones)
        time = moment[0][0]
        if key not in last_reported or time - last_reported[key] >= (statement.quiet or 0):
            last_reported[key] = time
            yield moment, way


def _composite(matcher, way, order):
    attrs = {".".join(path): attribute(way.events[0].attrs, path) for path in matcher.per}
    attrs |= {name.text: value(expr, way.binding, matcher.zones) for name, expr in matcher.statement.returns}
    return Occurrence(
        order,
        canonical(matcher.statement.name.text),
        attrs,
        geometry.collect(event.geom for event in way.events),
        tuple(sorted({source for event in way.events for source in event.sources})),
        way.events[0].time if way.events else _start_of_silence(matcher, way.deadline),
    )


def _start_of_silence(matcher, deadline):
    return matcher.window(deadline)[0] if matcher.statement.within is None else deadline - matcher.within


def _found(statement, composite, way):
    parts = {
        (name, index, event.zone.name if event.zone else None)
        for name, bound in way.binding.items()
        for event in bound
        if isinstance(event, Occurrence)
        for index in event.indexes
    }
    ended, started = composite.time / SECOND, composite.started / SECOND
    return Found(statement.name.text, ended, composite.indexes, started, composite.attrs, tuple(parts))
