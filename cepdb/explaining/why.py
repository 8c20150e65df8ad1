"""Why a rule did or did not fire for one key: its running version, replayed with a trace.

The replay starts at the first stored event, because what is consumed, silenced or inside a zone at any time can
depend on all that came before.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from heapq import merge
from operator import attrgetter

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.errors import listed
from cepdb.cdl.show import show_duration
from cepdb.cdl.vocabulary import ANY_TYPE
from cepdb.engine import Match
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import Token, members
from cepdb.engine.model.values import FOREVER, to_datetime, to_micros
from cepdb.engine.run.grouping import reach_of
from cepdb.explaining.corrections import corrections
from cepdb.explaining.keys import ChosenKey, choose_key, may_have_key
from cepdb.explaining.rerun import Rerun, period
from cepdb.explaining.rulebook import Rulebook
from cepdb.explaining.timeline import MOST_STEPS, Timeline, tokens_of
from cepdb.explaining.wording import Wording, some, spelled
from cepdb.store.connection import Connection
from cepdb.store.link import PsycopgLink
from cepdb.store.public import past
from cepdb.store.public.records import Event

_NOT_STORED = " It is not in cepdb.composite_events."
_WHY_NOT_STORED = (
    "A match is missing from cepdb.composite_events if no worker has reached it yet, if its events were stored before"
    " this version of the rule or during a pause, if zones or lookups have changed since, or if it was deleted."
)


@dataclass(frozen=True)
class WhyStep:
    """One line of a key's timeline."""

    at: datetime
    what: str
    """Such as held, failed, blocked, replaced, consumed, expired, matched or amended. A `note` is about the whole."""
    event_ids: list[int]
    """The events concerned, and last the one that blocked or replaced them."""
    text: str


def why(dsn: str, name: str, key: object, start: datetime | None, end: datetime | None) -> list[WhyStep]:
    with past.snapshot(dsn) as connection:
        book = Rulebook(PsycopgLink(connection))
        newest = book.newest(name)
        rule = book.running(name)
        notes = list(_status(newest, rule))
        if rule is None:
            return [WhyStep(datetime.now(UTC), "note", [], text) for text in notes]
        chosen = choose_key(rule, key)
        if chosen is None and key not in (None, "", [], ()):
            notes.append(f"{rule.name} has no key, so all its events are shown.")
        since, until = period(connection, start, end)
        rules = book.with_those_used([replace(rule, hidden=False)])
        steps, more_notes = _replay(connection, rules, rule, chosen, -FOREVER if since is None else since, until)
    at = steps[0].at if steps else datetime.now(UTC)
    return [WhyStep(at, "note", [], text) for text in notes + more_notes] + steps


def _status(newest: past.StoredVersion, running: Rule | None) -> Iterator[str]:
    version = f"Version {newest.version} of {newest.name}"
    if newest.status == "pending":
        yield f"{version} is pending: no worker has compiled it yet."
    elif newest.status == "paused":
        yield f"{newest.name} is paused, so what it decides now is skipped."
    elif newest.status == "failed":
        yield f"{version} failed: {newest.error}"
    if running is None and newest.status == "pending":
        yield "It has a mistake and will fail. `cepdb explain` shows where."
    elif running and running.source != newest.source:
        yield "An earlier version runs in its place, and is the one shown."


def _replay(
    connection: Connection, rules: list[Rule], rule: Rule, chosen: ChosenKey | None, start: int, until: int | None
) -> tuple[list[WhyStep], list[str]]:
    """The steps, and the notes about them."""
    rerun = Rerun(connection, rules, None, until, trace=lambda step: timeline.add(step))
    version = next(version for version in rerun.versions if rerun.rules[version.id].name == rule.name)
    keys = chosen.keys if chosen else None
    timeline: Timeline = Timeline(rerun, version, keys, start)
    matches: deque[Match] = deque(maxlen=MOST_STEPS)
    for found in rerun.decided(keys):
        matches += (m for m in found if m.version == version.id and (keys is None or m.key in keys))
    steps = timeline.finish()

    events = past.events_by_id(connection, (event for step in steps for event in _ids(tokens_of(step))))
    wording = Wording(rule, version, rerun.engine, {number: event.type for number, event in events.items()})
    by_events = {(match.ended, frozenset(match.event_ids)): match for match in matches}
    stored = past.composite_ids(connection, rule.name, {step.time for step in steps if step.what == "matched"})

    def told(step: Step, lapse: str) -> WhyStep:
        ids = _ids(tokens_of(step))
        if step.what != "matched":
            return WhyStep(to_datetime(step.time), step.what, ids, wording.sentence(step) + lapse)
        match = by_events.get((step.time, frozenset(ids)))
        number = stored.get((step.time, step.detail, frozenset(ids)))
        whereabouts = "" if rule.hidden else _NOT_STORED if number is None else f" It is composite event {number}."
        return WhyStep(to_datetime(step.time), step.what, ids, wording.match(step, match) + whereabouts)

    types_read = {kind for used in rules for kind in needs(used).types}

    def is_ours(event: Event) -> bool:
        is_read = canonical_name(event.type) in types_read or ANY_TYPE in types_read
        return is_read and (chosen is None or may_have_key(rule, chosen, event))

    found_wrong = corrections(connection, is_ours, start, FOREVER if until is None else until)
    corrected = [WhyStep(at, what, [number], text) for at, what, number, text in found_wrong]
    told_from = steps[0].time if timeline.dropped else start
    zoned = past.zoned_composites(connection, rule.name, timeline.located) if timeline.located else []
    unfound = list(_unfound(zoned, steps, told_from, rerun.clock))
    timeline_told = list(merge(corrected, unfound, map(told, steps, _lapses(rule, steps)), key=attrgetter("at")))
    notes = []
    if any(step.text.endswith(_NOT_STORED) for step in timeline_told):
        notes.append(_WHY_NOT_STORED)
    if keys and rule.episode and reach_of(rerun.engine.graph, version).crosses_keys:
        notes.append("An episode of this rule may gather several keys. Its end is told with that of its latest match.")
    if rerun.engine.graph.lookups:
        notes.append("Lookups have today's rows here. The worker gave each event those of the moment it was stored.")
    if timeline.dropped:
        notes.append(f"{timeline.dropped:,} earlier steps are left out. Give a shorter period to see them.")
    if alike := timeline.alike:
        notes.append(f"{alike:,} steps are left out for being like the five before them.")
    if not timeline.has_events:
        types = needs(rule).types
        of_type = "" if ANY_TYPE in types else f" of type {listed(sorted(types), 'or')}"
        notes.append(f"There are no events{of_type}" + (f" with {chosen.words}." if chosen else "."))
    elif not timeline_told:
        notes.append("Nothing happened in this period.")
    return timeline_told, notes


def _unfound(stored: Iterable[past.ZonedComposite], steps: list[Step], start: int, until: int) -> Iterator[WhyStep]:
    """The replay has today's zones, so by itself it would deny what the worker found in those of the time."""
    found = {(s.time, s.detail, frozenset(_ids(s.events))) for s in steps if s.what == "matched"}
    for match in stored:
        time = to_micros(match.ended_at)
        if start <= time <= until and (time, match.phase, frozenset(match.event_ids)) not in found:
            zones, deleted = (some(list(map(spelled, names))) for names in (match.zones, match.deleted_zones))
            cause = f"{deleted} no longer exists" if deleted else "the zone or the rule has changed since"
            text = f"The worker found composite event {match.id} here, in {zones}. This replay does not: {cause}."
            yield WhyStep(to_datetime(time), "stored", match.event_ids, text)


def _lapses(rule: Rule, steps: Iterable[Step]) -> Iterator[str]:
    """For each step, a sentence on what WITHIN has to do with it, or nothing."""
    within, expired = f"WITHIN {show_duration(rule.within or 0)}", None
    for step in steps:
        if step.what == "expired" and step.time - step.events[0].time == rule.within:
            expired = step.events[0]
            yield f" {within} has run out."
        elif step.what in ("unmatched", "harmless") and expired:
            yield f" It comes {show_duration(step.time - expired.time)} after the last one held, outside {within}."
        else:
            expired = None if step.what == "held" else expired
            yield ""


def _ids(tokens: Iterable[Token]) -> list[int]:
    events = (event for token in tokens if token.seq for event in members(token))
    return list(dict.fromkeys(number for event in events for _, number, _ in event.primitives()))
