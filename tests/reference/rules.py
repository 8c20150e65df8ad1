"""Rules one after another, each over the stored events and the matches of the rules that it uses."""

from functools import cache

from cepdb.cdl.parser import parse
from cepdb.cdl.syntax import events as written_events
from tests.reference import episodes, geometry, occurrences, policies, silence, trees
from tests.reference.conditions import EPISODE, World, attribute, value
from tests.reference.feed import SECOND, Found, instant
from tests.reference.occurrences import COMPOSITE, DEADLINE, Occurrence, canonical
from tests.reference.patterns import Matcher
from tests.reference.values import Time
from tests.reference.windows import daily_windows


def brute_force(text, feed):
    """The matches of a file of named rules."""
    statements = {canonical(statement.name.text): statement for statement, _ in parse(text)}

    @cache
    def depth(name):
        until = statements[name].episode and statements[name].episode.until
        used = {event.type for event in (*written_events(statements[name].pattern), *filter(None, [until]))}
        return max((depth(other) + 1 for other in used & statements.keys()), default=0)

    events = [occurrences.stored(index, event) for index, event in enumerate(feed.events)]
    world = World([occurrences.zone(zone) for zone in feed.zones], feed.lookups)
    earliest, until = min(events).time, round(feed.until * SECOND)
    found = []
    for rank in sorted((depth(name), name) for name in statements):
        statement = statements[rank[1]]
        windows = daily_windows(statement, earliest, until) if statement.window else None
        matcher = Matcher(statement, events, world, windows)
        reports = _after_quiet(matcher, _reports(matcher, rank, earliest, until))
        if statement.episode:
            reports = episodes.reports(matcher, reports, rank, until)
        for number, (moment, way) in enumerate(reports):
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

    def moment_of(way):
        return way.events[-1].order if way.deadline is None else ((way.deadline, DEADLINE, *rank, way.waiting),)

    def by_moment(ways):
        moments = {}
        for way in ways:
            if (moment := moment_of(way))[0][0] <= until:
                moments.setdefault(moment, []).append(way)
        return moments

    silences = by_moment(way for side in awaited for way in silence.silences(matcher, side, earliest))
    candidates = by_moment(matcher.matches(pattern))
    latest, consumed, started = (), set(), set()
    while now := min((*candidates, *silences), default=None):
        latest = max(latest, now)
        ways = [way for way in candidates.pop(now, []) if consumed.isdisjoint(way.events)]
        chosen = policies.choose(matcher, ways, now, started)
        for way in policies.distinct(chosen + silences.pop(now, [])):
            yield now, way
        started.update(way.events[0] for way in chosen)
        if consumes and chosen:
            consumed.update(event for way in chosen for event in way.events)
            if has_groups:  # A group is formed anew from what is left.
                ways = matcher.matches(pattern, consumed, consumed_at=now[0][0])
                candidates = by_moment(way for way in ways if way.moves or moment_of(way) > latest)


def _after_quiet(matcher, reports):
    statement, last_reported = matcher.statement, {}
    for moment, way in reports:
        key, time = matcher.key_of_match(way, statement.quiet_by), moment[0][0]
        if key not in last_reported or time - last_reported[key] >= (statement.quiet or 0):
            last_reported[key] = time
            yield moment, way


def _composite(matcher, way, order):
    statement, episode = matcher.statement, way.binding.get(EPISODE)
    by = episode and statement.episode.by
    per = [path for path in matcher.per if not by or any(expr.op == "attr" and expr.value == path for expr in by)]
    attrs = {".".join(path): attribute(way.events[0].attrs, path) for path in per}
    attrs |= {name.text: value(expr, way.binding, matcher.world) for name, expr in statement.returns}
    geom = geometry.collect(event.geom for event in way.events)
    return Occurrence(
        order,
        canonical(statement.name.text),
        attrs,
        value(statement.shape, way.binding, matcher.world) if statement.shape else geom,
        tuple(sorted({source for event in way.events for source in event.sources})),
        episode.started if episode else matcher.start(way),
    )


def _found(statement, composite, way):
    first = way.binding[EPISODE].ways[0] if EPISODE in way.binding else way
    parts = {
        (name, index, event.zone.name if event.zone else None)
        for name, bound in (*first.binding.items(), *way.binding.items())
        if name is not EPISODE
        for event in bound
        if isinstance(event, Occurrence)
        for index in event.indexes
    }
    ended, started = composite.time / SECOND, composite.started / SECOND
    times = {name: own.microseconds / SECOND for name, own in composite.attrs.items() if isinstance(own, Time)}
    attrs = composite.attrs | {name: instant(seconds).isoformat() for name, seconds in times.items()}
    return Found(statement.name.text, ended, composite.indexes, started, attrs, tuple(parts))
