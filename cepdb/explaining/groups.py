"""Who was in the AMONG groups of a stored match.

A match stores only the aggregates of a group, since its members could outnumber its own events by far. So the rule is
replayed over the stretch from which the group was drawn, and the members are taken from the trace.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from shapely.geometry.base import BaseGeometry

from cepdb.cdl import Rule, compile_rule
from cepdb.cdl.rule import Among
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, to_datetime, to_micros
from cepdb.explaining.rerun import Rerun
from cepdb.explaining.rulebook import Rulebook
from cepdb.net import build
from cepdb.space.geom import givens_of
from cepdb.store.connection import Connection
from cepdb.store.link import PsycopgLink
from cepdb.store.public import past
from cepdb.store.public.records import CompositeEvent

_LOOKING_FURTHER_BACK = ("track", "precede", "recall")
"""The transitions of fences, PREV and OVER."""


@dataclass(frozen=True)
class Member:
    """A key's latest event."""

    at: datetime
    attrs: dict[str, Any]
    geom: BaseGeometry | None


@dataclass(frozen=True)
class Group:
    among: Among
    at: datetime
    members: list[Member]


def needs_all_events(rules: Sequence[Rule]) -> bool:
    """Whether the groups of a rule, which is given with those that it uses, may depend on events of any age."""
    return len(rules) > 1 or any(node.kind in _LOOKING_FURTHER_BACK for node in build(rules[0]).transitions.values())


def groups(dsn: str, match: CompositeEvent, event_ids: Collection[int], most_events: int | None) -> list[Group] | None:
    """The groups that some of a match's events were given, by time and then in the order of the AMONG clauses.

    None if that takes a replay of all the stored events, and they are more than `most_events`.
    """
    with past.snapshot(dsn) as connection:
        source, timezone = past.rule_text(connection, match.rule, match.rule_version)
        rule = compile_rule(source, match.rule, timezone)
        rules = Rulebook(PsycopgLink(connection)).with_those_used([replace(rule, hidden=False)])
        if not needs_all_events(rules):
            reach = max(among.within for among in rule.amongs)
            times = {to_micros(event.occurred_at) for event in past.events_by_id(connection, event_ids).values()}
            stretches = [(time - reach, time) for time in sorted(times)]
        elif most_events is None or not past.has_more_events_than(connection, most_events):
            stretches = [(-FOREVER, to_micros(match.ended_at))]
        else:
            return None
        found: dict[tuple[int, int], Group] = {}
        for start, end in stretches:
            for step in _grouping_steps(connection, rules, match, event_ids, start, end):
                # An earlier event of the match may lie in this stretch too, without all that its own group drew on.
                if start == -FOREVER or step.time == end:
                    members = _members(step.events[1:])
                    found[step.time, step.detail] = Group(rule.amongs[step.detail], to_datetime(step.time), members)
    return [found[place] for place in sorted(found)]


def _grouping_steps(
    connection: Connection, rules: list[Rule], match: CompositeEvent, event_ids: Collection[int], start: int, end: int
) -> Iterator[Step]:
    steps: list[Step] = []

    def keep(step: Step) -> None:
        if step.what == "grouped" and step.node in operators and _is_of_match(step.events[0], match, event_ids):
            steps.append(step)

    rerun = Rerun(connection, rules, None, end, trace=keep)
    version = next(version for version in rerun.versions if rules[version.id].name == match.rule)
    operators = rerun.engine.of_version[version.id]
    for _ in rerun.decided(start=start):
        yield from steps
        steps.clear()
    yield from steps


def _is_of_match(token: Token, match: CompositeEvent, event_ids: Collection[int]) -> bool:
    """An event that is in two zones has a group in each."""
    is_in_zone = token.zone is None or match.zone is None or token.zone.name == match.zone
    return is_in_zone and all(number in event_ids for _, number, _ in token.primitives())


def _members(tokens: Sequence[Token]) -> list[Member]:
    shapes = givens_of([token.geom for token in tokens])
    return [
        Member(to_datetime(token.time), dict(token.attrs), shape) for token, shape in zip(tokens, shapes, strict=True)
    ]
