"""A rule in plain words."""

from collections.abc import Iterator, Sequence

from cepdb.cdl.errors import listed
from cepdb.cdl.expression import Expr
from cepdb.cdl.rows import RowPattern
from cepdb.cdl.rule import Absence, Branch, Episode, Fence, Member, Rule, ZoneRelation
from cepdb.cdl.show import (
    show,
    show_distance,
    show_duration,
    show_ends,
    show_name,
    show_path,
    show_seconds,
    show_term,
    show_values,
)
from cepdb.cdl.vocabulary import ANY_TYPE, DIRECTIONS, RELATIONS

_COMPASS = ("north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west")
_RELATIONS = {
    "NEAR": "{x} is at most {distance} from {y}",
    "FAR": "{x} is more than {distance} from {y}",
    "INSIDE": "{x} is inside {y} or on its border",
    "CONTAINS": "{y} is inside {x} or on its border",
    "INTERSECTS": "{x} and {y} share a point",
    "DISJOINT": "{x} and {y} share no point",
    "TOUCHES": "{x} and {y} meet only at a border",
    "OVERLAPS": "{x} and {y} overlap, with neither covering the other",
    "CROSSES": "{x} crosses {y}",
    "EQUALS": "{x} and {y} are the same shape",
}
_FENCES = {
    "ENTER": "{inside}, when the track's report before it was not or there was none",
    "EXIT": "{outside}, when the track's report before it was {inside}",
    "CROSS": "{outside}, as was the track's report before it, with the line between them meeting the zone",
    "DWELL": "the first of an unbroken stay {inside} to be {dwell} after the stay began",
}
_POLICIES = {
    "ALL": "Every match is reported",
    "RECENT": "Each variable holds only its latest event for each key, and the newest match is reported",
    "CHRONICLE": "Of the matches decided at one moment, the oldest is reported",
    "CONTINUOUS": "Each first event starts one report at most: its oldest match",
    "CUMULATIVE": "The matches decided at one moment are reported as one, with all their events",
}


def describe(rule: Rule) -> list[str]:
    """Sentences that say what the rule finds, when it decides, and what it does then."""
    if rule.row_pattern:
        return [*_rows(rule.row_pattern, rule), *_context(rule), *_reporting(rule)]
    sentences = []
    for index, branch in enumerate(rule.branches):
        sentences.append(f"{'Or a' if index else 'A'} match is {_events(branch)}.")
        for scope, blockers in ((_scope(gap, rule), _any_of(gap.blockers, rule)) for gap in branch.absences):
            sentences.append(f"It fails if, {scope}, there is {blockers}.")
        sentences.append(_decision(branch, rule))
    for silence in rule.silences:
        sentences.append(f"It watches for the lack of {_any_of(silence, rule)}.")
        sentences += _silence(rule)
    return [*sentences, *_context(rule), *_bounds(rule), *_reporting(rule)]


def _context(rule: Rule) -> Iterator[str]:
    for ignore in rule.ignores:
        which = f" {ignore.variable} where {_test(ignore.only_if)}" if ignore.only_if else ""
        yield f"It runs as if no {_event_of(ignore.type)}{which} had been stored."
    for among in rule.amongs:
        facts = [f"it is at most {show_duration(among.within)} old", *([_test(among.only_if)] if among.only_if else [])]
        if among.linked is not None:
            facts.append(f"steps of at most {show_distance(among.linked)} within the group join it to the match")
        latest = f"the latest {_event_of(among.type)} of each {listed(map(show_path, among.per))}"
        yield f"Each match has a group {among.variable}: {latest}, if {listed(facts)}."


def _rows(pattern: RowPattern, rule: Rule) -> Iterator[str]:
    yield f"A row is {', or '.join(map(_events, rule.branches))}."
    same = f" with the same {listed(map(show_path, rule.per))}" if rule.per else ""
    yield f"A match is consecutive rows{same} whose labels spell {show_term(pattern.term)}."
    conditions = {definition.label: definition.condition for definition in pattern.definitions}
    for label in pattern.labels:
        yield (
            f"A row can be {label} if {_test(conditions[label])}."
            if label in conditions
            else f"Any row can be {label}."
        )
    if pattern.gap is not None:
        yield f"No match spans more than {show_duration(pattern.gap)} without a row."
    if rule.within is not None:
        yield f"A match's last row is at most {show_duration(rule.within)} after its first."
    yield "It is decided once no later row can change it, and every earlier start has been decided."
    skip = pattern.skip
    resumes = {"past": "after its last row", "next": "at its second row"}
    yield f"The next match can start {resumes.get(skip.to, f'at its {skip.to} {skip.label}')}."


def _events(branch: Branch) -> str:
    facts = [f"{one.variable} comes before {listed(one.followers)}" for one in branch.members if one.followers]
    facts += [_to_zone(one.via, one.variable, one.zone) for one in branch.members if isinstance(one.via, ZoneRelation)]
    facts += [_to_zone(search.relation, _group(search.operand), search.zone) for search in branch.zone_searches]
    facts += map(_test, dict.fromkeys([*(test for one in branch.members for test in one.tests), *branch.tests]))
    events = listed(map(_member, branch.members))
    if len(branch.members) > 1 and not branch.order:
        events += ", in any order"
    return f"{events}, where {'; '.join(facts)}" if facts else events


def _event_of(kind: str) -> str:
    return "event of any type" if kind == ANY_TYPE else show_name(kind)


def _member(member: Member) -> str:
    kind = _event_of(member.type)
    if member.repeat:
        least, most = member.repeat
        count = f"{least} or more" if most is None else str(least) if least == most else f"{least} to {most}"
        events = "events of any type" if member.type == ANY_TYPE else f"{kind} events"
        return f"the latest {count} {events} {member.variable}"
    if not isinstance(fence := member.via, Fence):
        return f"one {kind}" if member.variable == "#between" else f"one {kind} {member.variable}"
    inside, outside = f"inside zone {member.zone}", f"outside zone {member.zone}"
    if fence.condition:
        inside, outside = f"meeting {show(fence.condition)}", f"failing {show(fence.condition)}"
    notes = [_FENCES[fence.kind].format(inside=inside, outside=outside, dwell=show_duration(fence.dwell))]
    if fence.radius is not None:
        notes.append(f"the zone reaches {show_distance(fence.radius)} beyond its shape")
    if fence.gap is not None:
        notes.append(f"a silence of more than {show_duration(fence.gap)} starts the stay anew")
    if fence.margin:
        notes.append(f"a track stays inside until it is more than {show_distance(fence.margin)} away")
    if fence.only_if:
        notes.append(f"only reports with {show(fence.only_if)} count")
    return f"one {kind} {member.variable} ({'; '.join(notes)})"


def _test(test: Expr) -> str:
    if test.op not in RELATIONS:
        # A direction inside a larger condition is as easy to read backwards as one that stands alone.
        notes = [f" ({show(node)}: {_test(node)})" for node in test.walk() if node.op in DIRECTIONS]
        return show(test) + "".join(notes)
    x, y = (_group([var.value for var in arg.args]) if arg.op == "COLLECT" else show(arg) for arg in test.args[:2])
    limit = test.args[-1]
    distance = show_distance(limit.value) if isinstance(limit.value, float) else f"{show(limit)} m"
    return _relation(test.op, x, y, distance)


def _to_zone(related: ZoneRelation, operand: str, zone: str | None) -> str:
    return _relation(related.relation, operand, f"zone {zone}", show_distance(related.distance or 0))


def _relation(name: str, x: str, y: str, distance: str) -> str:
    if name not in DIRECTIONS:
        return _RELATIONS[name].format(x=x, y=y, distance=distance)
    index = DIRECTIONS.index(name)
    low, high = (index * 45 - 22.5) % 360, index * 45 + 22.5
    return f"{y} lies to the {_COMPASS[index]} of {x} (a bearing from {low}° up to {high}°)"


def _group(variables: Sequence[str]) -> str:
    return variables[0] if len(variables) == 1 else f"the shape of {listed(variables)} together"


def _any_of(branches: Sequence[Branch], rule: Rule) -> str:
    return ", or ".join(
        _events(branch)
        + "".join(f" (unless, {_scope(gap, rule)}, there is {_any_of(gap.blockers, rule)})" for gap in branch.absences)
        for branch in branches
    )


def _scope(absence: Absence, rule: Rule) -> str:
    start, end = "from the window's start", "up to the window's end"
    if rule.within is not None:
        span = show_duration(rule.within)
        start, end = f"from {span} before the match's last event", f"up to {span} after the match's first event"
    start = f"after {listed(absence.after)}" if absence.after else start
    end = f"before {listed(absence.before)}" if absence.before else end
    end = f"for {show_seconds(absence.lasts)}" if absence.lasts else end
    return f"{start} and {end}"


def _decision(branch: Branch, rule: Rule) -> str:
    if not branch.waits:
        return "It is decided at its last event."
    if branch.lasts:
        return f"It is decided {show_seconds(branch.lasts)} after its last event, even if no further event arrives."
    deadlines = [] if rule.within is None else [f"{show_duration(rule.within)} after its first event"]
    deadlines += ["at the window's end"] if rule.window else []
    when = " or ".join(deadlines) + (", whichever is first" if len(deadlines) > 1 else "")
    return f"It is decided {when}, even if no further event arrives."


def _silence(rule: Rule) -> Iterator[str]:
    if rule.within is None:
        yield "The silence is reported at the end of each window that held none."
        return
    yield f"The silence is reported once, {show_duration(rule.within)} after each that no other follows by then."
    if not rule.per:
        yield "The first silence counts from when the rule is defined."


def _bounds(rule: Rule) -> Iterator[str]:
    if rule.per:
        yield f"All its events, negated ones too, have the same {listed(map(show_path, rule.per))}."
    if rule.within is not None and any(len(one.members) > 1 or one.members[0].repeat for one in rule.branches):
        yield f"A match's last event is at most {show_duration(rule.within)} after its first."
    if rule.window:
        start, end = show_ends(rule.window)
        if rule.window.daily:
            overnight = " the next day" if rule.window.end < rule.window.start else ""
            yield f"All its events fall in one daily window, from {start} to {end}{overnight}, {rule.timezone} time."
        else:
            yield f"All its events fall in the window from {start} to {end}."


def _reporting(rule: Rule) -> Iterator[str]:
    if rule.branches and not rule.row_pattern:
        yield f"{_POLICIES[rule.policy]}. Reported events {'are used up' if rule.consumes else 'can be used again'}."
    if rule.quiet is not None:
        same = _same(rule, rule.quiet_by)
        others = f"others with the same {same}" if same else "all others"
        yield f"After a report, {others} are dropped for {show_duration(rule.quiet)}."
    if rule.episode:
        yield from _episode(rule.episode, rule)
    if rule.shape:
        yield f"Its geometry is {show(rule.shape)}."
    if rule.returns:
        carried = listed(f"{show(value)} as {name}" for name, value in rule.returns)
        yield f"A {'report' if rule.episode else 'match'} carries {carried}."
    if rule.hidden:
        yield "Its matches are not listed: they only feed other rules."
        return
    for phase, which in ((None, "report"), ("start", "start"), ("end", "end")):
        if names := [action.name for action in rule.actions if action.phase == phase]:
            yield f"Each {which} calls {listed(names)}."


def _same(rule: Rule, by: Sequence[Expr] | None) -> str:
    """The key of QUIET or of EPISODE."""
    keys = [show_path(path) for path in rule.per]
    if any(branch.zone_searches or any(member.zone for member in branch.members) for branch in rule.branches):
        keys.append("zone")
    return show_values(by) if by else listed(keys) if keys else ""


def _episode(episode: Episode, rule: Rule) -> Iterator[str]:
    same = _same(rule, episode.by)
    yield f"Those matches are not listed themselves, but gathered into episodes{f', by {same}' if same else ''}."
    ends = [f"{show_seconds(episode.gap)} after its latest match"] if episode.gap else []
    if episode.every:
        ends.append(f"with the period of {show_duration(episode.every)}, {rule.timezone} time, in which it began")
    for until in episode.endings:
        facts = [f"the same {listed(map(show_path, rule.per))}"] if rule.per else []
        facts += [_test(until.only_if)] if until.only_if else []
        variable = "" if until.variable == "#until" else f" {until.variable}"
        conditions = f" with {', where '.join(facts)}" if facts else ""
        ends.append(f"at the next {_event_of(until.type)}{variable}{conditions}")
    yield f"An episode ends {', or '.join(ends)}{', whichever is first' if len(ends) > 1 else ''}."
    counts = [f"it has lasted {show_duration(episode.lasting)}"] if episode.lasting is not None else []
    if counts := counts + ([show(episode.once)] if episode.once else []):
        yield f"It counts from the first match after which {' and '.join(counts)}. Otherwise it is never reported."
    when = " and ".join("as it comes to count" if phase == "start" else "as it ends" for phase in episode.phases)
    yield f"It is reported {when}{f', if {show(episode.having)}' if episode.having else ''}."
