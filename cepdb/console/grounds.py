"""The endpoint that says why a match is one, or no longer is. It knows only the public views, and says no more."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

from cepdb import Client
from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.expression import Path
from cepdb.cdl.rule import Branch
from cepdb.client.browse import MatchDetail, Selection, compiled
from cepdb.client.legs import bound_events
from cepdb.console.wire import ById
from cepdb.report.formats import as_text
from cepdb.store.public.overview_records import StoredEvent

_MOST_SUSPECTS = 5


@dataclass(frozen=True)
class Stretch:
    """A time in which nothing came that would have blocked the match. An end is None where it cannot be told."""

    types: tuple[str, ...]
    is_any: bool
    """Any event of those types and the match's key would have blocked it."""
    start: datetime | None
    end: datetime | None


def grounds(client: Client, ask: ById) -> object:
    detail = client.browse.match(ask.id)
    rule = compiled(detail.source, detail.match.rule)
    if rule is None:
        return {"key": [], "stretches": [], "suspects": None}
    return {
        "key": list(_key(rule, detail).items()),
        "stretches": [] if detail.match.retracted_at or detail.match.phase else _stretches(client, rule, detail),
        "suspects": _suspects(client, rule, detail) if detail.match.retracted_at else None,
    }


def _stretches(client: Client, rule: Rule, detail: MatchDetail) -> list[Stretch]:
    """A match does not record which side of a `||` found it. So all sides that fit it must agree."""
    if len(detail.events) < len(set(detail.match.event_ids)):
        return []
    rules = set(map(canonical_name, client.browse.rule_order()))
    readings = [_absences(rule, branch, detail) for branch in rule.branches if _fits(branch, detail, rules)]
    ended = detail.match.ended_at
    for silence in rule.silences:
        if not detail.events or any(_fits(branch, detail, rules) for branch in silence):
            start = detail.match.started_at if rule.within is None else _before(ended, rule.within)
            readings.append([_stretch(silence, start, ended)])
    return readings[0] if readings and all(reading == readings[0] for reading in readings) else []


def _fits(branch: Branch, detail: MatchDetail, rules: set[str]) -> bool:
    bound = bound_events(branch, detail.events, detail.parts)
    held = {event for ids in bound.values() for event in ids}
    if len(bound) < len(branch.members) or held != set(detail.match.event_ids):
        return False
    stored = _times(branch, detail)
    return all(member.variable in stored or member.type in rules for member in branch.members)


def _absences(rule: Rule, branch: Branch, detail: MatchDetail) -> list[Stretch]:
    times = _times(branch, detail)
    ended, within = detail.match.ended_at, None if rule.window else rule.within
    if within is not None and len(branch.members) == 1 and not times:
        waited = any(not absence.before for absence in branch.absences)
        times = {branch.members[0].variable: [_before(ended, within * waited)]}

    def over(variables: tuple[str, ...]) -> list[datetime]:
        return [time for name in variables for time in times[name]] if times.keys() >= set(variables) else []

    last = max(over(tuple(member.variable for member in branch.members)), default=None)
    opening = None if last is None or within is None else _before(last, within)
    return [
        _stretch(
            absence.blockers,
            max(over(absence.after), default=None) if absence.after else opening,
            min(over(absence.before), default=None) if absence.before else ended,
        )
        for absence in branch.absences
    ]


def _times(branch: Branch, detail: MatchDetail) -> dict[str, list[datetime]]:
    """Of each variable that holds stored events. Another rule's match is timed at its decision, which is not listed."""
    events, bound = {event.id: event for event in detail.events}, bound_events(branch, detail.events, detail.parts)
    return {
        member.variable: [events[number].occurred_at for number in bound[member.variable]]
        for member in branch.members
        if all(canonical_name(events[number].type) == member.type for number in bound[member.variable])
    }


def _stretch(blockers: tuple[Branch, ...], start: datetime | None, end: datetime | None) -> Stretch:
    members = [member for blocker in blockers for member in blocker.members]
    is_narrowed = any(b.tests or b.zone_searches for b in blockers) or any(m.tests or m.via for m in members)
    is_any = len(members) == len(blockers) and not is_narrowed
    return Stretch(tuple(dict.fromkeys(member.type for member in members)), is_any, start, end)


def _before(moment: datetime, micros: int) -> datetime:
    return moment - min(timedelta(microseconds=micros), moment - datetime.min.replace(tzinfo=moment.tzinfo))


def _suspects(client: Client, rule: Rule, detail: MatchDetail) -> object:
    """Late events of the match's key. Events have no time of storing, so their ids stand for it.

    Those inside the match and stored after its events are the likely ones. Without any, the cause is an earlier event,
    as for a fence, or one that drew its id early and was committed late.
    """
    match = detail.match
    stretch = Selection(since=match.started_at, until=match.ended_at)

    def late(chosen: Selection) -> Iterator[StoredEvent]:
        for kind, key in _sources(client, rule, detail):
            found = client.browse.late_events(kind, replace(chosen, attrs=key))
            yield from (event for event in found if event.id not in match.event_ids)

    inside = [event for event in late(stretch) if event.id > max(match.event_ids, default=0)]
    found = inside or list(late(replace(stretch, since=None)))
    found.sort(key=lambda event: event.id if inside else event.occurred_at, reverse=True)
    return {"events": found[:_MOST_SUSPECTS], "inside": bool(inside), "more": len(found) > _MOST_SUSPECTS}


def _sources(client: Client, rule: Rule, detail: MatchDetail) -> Iterator[tuple[str, dict[str, str]]]:
    """Each stored type that the rule reads, however indirectly, with the key that such an event would have."""
    texts = {canonical_name(other.name): other for other in client.rules()}
    waiting = [(kind, _key(rule, detail, kind)) for kind in sorted(needs(rule).types)]
    seen = set()
    for kind, key in waiting:
        if kind in seen:
            continue
        seen.add(kind)
        if used := kind in texts and compiled(texts[kind].source, texts[kind].name):
            shared = {".".join(path).casefold() for path in used.per}
            kept = {name: value for name, value in key.items() if name.casefold() in shared}
            waiting += [(inner, kept) for inner in sorted(needs(used).types)]
        else:
            yield kind, key


def _key(rule: Rule, detail: MatchDetail, kind: str | None = None) -> dict[str, str]:
    """The values of PER or, for one type, of the attributes that WHERE makes equal."""
    paths, values = rule.per, [_value(detail.match.attrs, path) for path in rule.per]
    for event in detail.events[:1] if kind in rule.equal_key else ():
        if own := rule.equal_key.get(canonical_name(event.type)):
            paths, values = rule.equal_key[kind or ""], [_value(event.attrs, path) for path in own]
    return {".".join(path): as_text(value) for path, value in zip(paths, values, strict=True) if value is not None}


def _value(attrs: Mapping[str, Any], path: Path) -> object:
    def step(inner: Any, name: str) -> Any:
        named = inner if isinstance(inner, dict) else {}
        return named.get(name, next((v for other, v in named.items() if other.casefold() == name.casefold()), None))

    return reduce(step, path, attrs)
