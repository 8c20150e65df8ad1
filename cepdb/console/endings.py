"""What ended an episode, and how long it had lasted. An END report records neither.

Its `ended_at` is when it was decided, which after `GAP 30 min` is half an hour after the episode's latest match.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from cepdb.cdl import Rule, canonical_name, show
from cepdb.cdl.rule import Ending, Episode
from cepdb.cdl.show import show_duration
from cepdb.client.browse import MatchDetail
from cepdb.store.public.records import StoredEvent

_LONGEST_GAP = 1e10
"""Seconds. A longer one would lead out of the calendar."""


@dataclass(frozen=True)
class End:
    by: str
    last_at: datetime | None
    """The time of the latest match, up to which DURATION() counts. None where the report's events do not tell it."""


def ending(rule: Rule, detail: MatchDetail) -> End | None:
    """None for any match but an END."""
    clause, match = rule.episode, detail.match
    if not clause or match.phase != "end":
        return None
    if clause.until and (enders := _enders(clause.until, detail)):
        return End(f"UNTIL, at {clause.until.type} #{enders[-1].id}", _last_at(rule, detail, enders))
    last_at, gap = _last_at(rule, detail, []), _fixed_gap(clause)
    if gap is not None and (before_gap := match.ended_at - gap) >= (last_at or match.started_at):
        return End(f"GAP: no match for {show_duration(gap // timedelta(microseconds=1))}", before_gap)
    if clause.every and match.ended_at.microsecond == 999_999:
        return End(f"EVERY {show_duration(clause.every)}", last_at)
    if clause.gap and gap is None:
        return End(f"GAP {show(clause.gap)}, unless the rule was changed then", last_at)
    return End("A change to the rule", last_at)


def _fixed_gap(clause: Episode) -> timedelta | None:
    if clause.gap and clause.gap.op == "const" and isinstance(clause.gap.value, int | float):
        return timedelta(seconds=min(max(clause.gap.value, 0), _LONGEST_GAP))
    return None


def _enders(until: Ending, detail: MatchDetail) -> list[StoredEvent]:
    """An unnamed UNTIL binds no variable, and a retraction has no parts. Then the event is known by its time."""
    if detail.parts and not until.variable.startswith("#"):
        ids = {part.event_id for part in detail.parts if part.variable == until.variable}
        return [event for event in detail.events if event.id in ids]
    named = {part.event_id for part in detail.parts if part.variable}
    return [e for e in detail.events[1:][-1:] if e.occurred_at == detail.match.ended_at and e.id not in named]


def _last_at(rule: Rule, detail: MatchDetail, enders: list[StoredEvent]) -> datetime | None:
    """A match that waits out an absence, or is made of another rule's matches, may be later than its last event."""
    types = {member.type for branch in rule.branches for member in branch.members}
    waits = rule.silences or any(not absence.before for branch in rule.branches for absence in branch.absences)
    events = [event for event in detail.events if event not in enders]
    if waits or not events or canonical_name(events[-1].type) not in types:
        return None
    return events[-1].occurred_at
