"""Rules one after another, each over the stored events and the matches of the rules that it uses."""

from functools import cache

from cepdb.cdl.parser import parse
from cepdb.cdl.syntax import events as written_events
from tests.reference import context, episodes, geometry, occurrences, policies, rows, silence, trees
from tests.reference.conditions import EPISODE, ROWS, World, attribute, value
from tests.reference.feed import SECOND, Found, instant
from tests.reference.occurrences import COMPOSITE, DEADLINE, Occurrence, canonical
from tests.reference.patterns import Matcher
from tests.reference.values import Time
from tests.reference.windows import daily_windows


def brute_force(text, feed):
    """The matches of a file of named rules."""
    statements = {canonical(statement.name.text): statement for statement, _ in parse(text)}

    def depth_of(pattern, *endings):
        """How many rules deep its events are."""
        used = {event.type for event in (*written_events(pattern), *endings)}
        return max((depth(other) + 1 for other in used & statements.keys()), default=0)

    @cache
    def depth(name):
        statement = statements[name]
        return depth_of(statement.pattern, *statement.endings, *statement.amongs)

    events = [occurrences.stored(index, event) for index, event in enumerate(feed.events)]
    world = World([occurrences.zone(zone) for zone in feed.zones], feed.lookups)
    earliest, until = min(events).time, round(feed.until * SECOND)
    found = []
    for own_depth, name in sorted((depth(name), name) for name in statements):
        statement = context.with_figures(statements[name], trees.variable(written_events(statements[name].pattern)[0]))
        windows = daily_windows(statement, earliest, until) if statement.window else None
        matcher = Matcher(statement, events, world, windows)
        reports = _reports(matcher, depth_of, earliest, until)
        if statement.row_pattern:
            reports = rows.reports(matcher, reports, own_depth, until)
        reports = _after_quiet(matcher, reports)
        if statement.episode:
            reports = episodes.reports(matcher, reports, own_depth, until)
        else:
            reports = sorted(reports, key=lambda report: (report[0], report[1].age))
        for number, (moment, way) in enumerate(reports):
            composite = _composite(matcher, way, (*moment, (COMPOSITE, own_depth, name, number)))
            events.append(composite)
            if "HIDDEN" not in statement.clauses:
                found.append(_found(matcher, composite, way))
    return found


def _reports(matcher, depth_of, earliest, until):
    """Take the candidates decision by decision, and yield what the policy chooses with its moment.

    A decision is a moment, and at a deadline the event whose deadline that is.
    """
    statement = matcher.statement
    awaited, pattern = silence.split(trees.without_double_negation(statement.pattern))
    consumes = statement.policy != "ALL" and not statement.reuse
    has_groups = any(map(trees.repeat, trees.leaves(pattern)))

    def decision(way, side=pattern):
        moment = way.events[-1].order if way.deadline is None else ((way.deadline, DEADLINE, depth_of(side)),)
        return moment, way.waiting

    def by_decision(decided):
        ways = {}
        for (moment, waiting), way in decided:
            if moment[0][0] <= until:
                ways.setdefault((moment, waiting), []).append(way)
        return ways

    silences = by_decision(
        (decision(way, side), way) for side in awaited for way in silence.silences(matcher, side, earliest)
    )
    candidates = by_decision((decision(way), way) for way in matcher.matches(pattern))
    latest, reported, consumed, started = (), set(), set(), set()
    while now := min((*candidates, *silences), default=None):
        latest, moment, time = max(latest, now), now[0], now[0][0][0]
        ways = [way for way in candidates.pop(now, []) if consumed.isdisjoint(way.events)]
        chosen = policies.choose(matcher, ways, moment, started)
        for way in policies.distinct(matcher, chosen + silences.pop(now, [])):
            if (match := (moment[0][:2], way.age)) not in reported:
                reported.add(match)
                yield moment, way
        started.update(way.events[0] for way in chosen)
        if consumes and chosen:
            consumed.update(event for way in chosen for event in way.events)
            if has_groups:  # A group is formed anew from what is left.
                ways = matcher.matches(pattern, consumed, consumed_at=time)
                candidates = by_decision((decision(way), way) for way in ways if way.moves or decision(way) > latest)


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
    per = [path for path in matcher.per if not by or any(expr.variable and expr.value == path for expr in by)]
    attrs = {".".join(path): attribute(way.events[0].attrs, path) for path in per}
    attrs |= {name.text: value(expr, way.binding, matcher.world) for name, expr in statement.returns}
    sources = tuple(sorted({source for event in way.events for source in event.sources}))
    pieces = frozenset().union(*(event.pieces for event in way.events))
    geom = geometry.collect(geom for _, geom in sorted(pieces, key=lambda piece: piece[0]))
    if statement.shape:
        geom = getattr(shape := value(statement.shape, way.binding, matcher.world), "geom", shape)
        pieces = frozenset((first, geom) for first in sources[:1])
    started = episode.started if episode else matcher.start(way)
    return Occurrence(order, canonical(statement.name.text), attrs, geom, sources, started, pieces)


def _found(matcher, composite, way):
    statement, episode = matcher.statement, way.binding.get(EPISODE)
    ending = episode and statement.episode.until and statement.episode.until.variable
    parts = {
        (name, index, zone and zone.name)
        for one in ([episode.ways[0], way] if episode else [way])
        for name, bound in one.binding.items()
        if name not in (EPISODE, ROWS)
        for event in bound
        if isinstance(event, Occurrence)
        for zone in ([event.zone] if event.zone or name == ending else one.searched or [None])
        for index in event.indexes
    }
    phase = episode and episode.phase
    calls = tuple(
        (action.name, [_plain(value(argument, way.binding, matcher.world)) for argument in action.arguments])
        for action in statement.actions
        if action.phase in (None, phase)
    )
    attrs = {name: _plain(item) for name, item in composite.attrs.items()}
    ended, started = composite.time / SECOND, composite.started / SECOND
    name = statement.name.text
    return Found(name, ended, composite.indexes, started, attrs, tuple(parts), composite.geom, phase, calls)


def _plain(item):
    return instant(item.microseconds / SECOND).isoformat() if isinstance(item, Time) else item
