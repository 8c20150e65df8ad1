"""The engine's trace, in plain words."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cepdb.cdl import Rule
from cepdb.cdl.errors import listed
from cepdb.cdl.expression import Expr
from cepdb.cdl.show import show_duration
from cepdb.cdl.vocabulary import BY_DISTANCE, DIRECTIONS, RELATIONS
from cepdb.engine import Engine, Match, Version, Zone
from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import NOTHING, Token, members
from cepdb.engine.model.values import FOREVER, plain, to_datetime
from cepdb.explaining import episode_wording, pattern_wording
from cepdb.explaining.variables import Variables
from cepdb.net import labels
from cepdb.net.canonical import encode, slots_in
from cepdb.report.formats import short_time
from cepdb.space import Figure

_MOST_LISTED = 8
_LONGEST_VALUE = 80


class Wording:
    def __init__(self, rule: Rule, version: Version, engine: Engine, types: Mapping[int, str]) -> None:
        self._rule = rule
        self._graph = engine.graph
        self._types = types
        self._variables = Variables(rule, engine.graph, version.final)
        self._evaluator = Evaluator(engine.zones, engine.moment, rule.timezone, version.view)
        joins = (node.spec for node in engine.graph.transitions(version.final) if node.kind == "join")
        self._awaits_group = any(join["deadline"] and all(gap["before"] for gap in join["absences"]) for join in joins)

    def sentence(self, step: Step) -> str:
        events, detail, variables = self._events(step.events), step.detail, self._variables
        are = "are" if len(step.events) > 1 else "is"
        if self._rule.episode and step.what in episode_wording.STEPS:
            last = self._events(step.events[-1:])
            return episode_wording.sentence(self._rule.episode, step, _after(" of ", events), last)
        if self._rule.row_pattern and step.what in pattern_wording.STEPS:
            return pattern_wording.sentence(self._rule.row_pattern, step, events, self._event)
        match step.what:
            case "held":
                wait = "" if detail is None else f", and waits for {show_duration(detail)}"
                return f"{events} is held as {variables.in_place(step.node)}{wait}."
            case "failed":
                return self._failure(step)
            case "unmatched":
                variable = variables.in_slot(step.node, detail)
                return f"{events} would end a match as {variable}, but nothing held fits it."
            case "blocked" if step.node in self._graph.net.transitions:
                return f"The match of {events} is blocked by {self._event(detail)}."
            case "blocked" | "replaced":
                return f"{events}, held as {variables.in_place(step.node)}, {are} {step.what} by {self._event(detail)}."
            case "harmless":
                return f"{events} finds nothing held as {variables.in_place(step.node)} that it blocks."
            case "consumed":
                return f"{events} {are} consumed by the match, under POLICY {self._rule.policy}."
            case "passed over":
                return f"The match of {events} is passed over by POLICY {detail}."
            case "expired":
                return f"{events}, held as {variables.in_place(step.node)}, expires: no later match can use it."
            case "too few":
                return f"The repetition needs {detail} events, and has {len(step.events)}" + _after(": ", events) + "."
            case "outside":
                return f"{events} is outside the rule's window of time."
            case "tracked":
                return f"{events} {_whereabouts(*detail)}."
            case "interrupted":
                silence, zone = show_duration(detail[0]), _in_zone(detail[1] and detail[1].name)
                return f"{events}{zone} comes after a silence of {silence}, longer than GAP, so its stay starts anew."
            case "skipped":
                return f"{events} is left out: {detail}."
            case "ignored":
                return self._ignored(step)
            case "heard":
                return f"There is no silence: {events} {are} heard."
            case "silenced":
                quiet = show_duration(self._rule.quiet or 0)
                return f"The match{_after(' of ', events)} is silenced by QUIET {quiet}."
            case "holding":
                until = f", until {_time(detail)}" if detail < FOREVER // 2 else ""
                return f"{events} is still held as {variables.in_place(step.node)}{until}."
            case "waiting" if self._rule.row_pattern:
                return f"Unless a row decides the oldest attempt first, its time is up at {_time(detail)}."
            case "waiting":
                what = "A match" if self._awaits_group else "An absence"
                return f"{what}{_after(' after ', events)} is still to be decided, at {_time(detail)}."
        return f"{step.what}: {events}."

    def match(self, step: Step, match: Match | None) -> str:
        if self._rule.episode:
            return self.sentence(step)
        bound: dict[str, list[str]] = {}
        for variable, event, zone in match.parts if match else ():
            bound.setdefault(variable or "", []).append(self._stored(event) + _in_zone(zone))
        parts = "; ".join((f"{name} is " if name else "") + some(events) for name, events in bound.items())
        parts = parts or self._events(step.events) or "nothing was heard"
        if self._rule.row_pattern or (step.events and step.events[-1].time == step.time):
            return f"The rule matches: {parts}."
        return f"The {'time is up' if self._awaits_group else 'absence holds'}, so the rule matches: {parts}."

    def _failure(self, step: Step) -> str:
        events = self._events(dict.fromkeys(event for token in step.events if token.seq for event in members(token)))
        start = f"{events} {'fail' if ' and ' in events else 'fails'}" if events else "A match fails"
        written = self._variables.written(step.node, step.detail)
        if written is None:
            return f"{start} the test: {labels.condition(step.detail)}."
        test, slots = written
        binding = [NOTHING] * (max(slots.values()) + 1)
        for slot, token in zip(sorted(slots_in(step.detail)), step.events, strict=False):
            binding[slot] = token
        return f"{start} the test {self._with_facts(test, slots, binding)}."

    def _ignored(self, step: Step) -> str:
        conditions = (condition for context in self._rule.contexts.values() for condition in context.ignored)
        slots = {ignore.variable: 0 for ignore in self._rule.ignores}
        test = next(condition for condition in conditions if encode(condition, slots) == step.detail)
        return f"{self._events(step.events)} is ignored, since {self._with_facts(test, slots, list(step.events))}."

    def _with_facts(self, test: Expr, slots: Mapping[str, int], binding: list[Token]) -> str:
        show = self._variables.show
        facts = []
        for part in _telling_parts(test):
            value = self._evaluator.of_one(encode(part, slots))(binding)
            if value is not None and (part.is_event or part.op == "LOOKUP"):
                facts.append(f"{show(part)} exists")
            elif not isinstance(value, tuple | Figure):
                facts.append(f"{show(part)} is {spelled(value)}")
        return f"{show(test)}{_after(': ', some(list(dict.fromkeys(facts))))}"

    def _events(self, tokens: Iterable[Token]) -> str:
        return some([self._event(token) for token in tokens if token is not NOTHING])

    def _event(self, token: Token) -> str:
        if token.origin and token.origin.primitives is not None:
            made_of = ", ".join(f"#{event}" for _, event, _ in token.origin.primitives[:_MOST_LISTED])
            return f"[match{_after(' of ', made_of)}{', …' * (len(token.origin.primitives) > _MOST_LISTED)}]"
        return self._stored(token.id) + _in_zone(token.zone.name if token.zone else None)

    def _stored(self, event: int) -> str:
        return f"{self._types[event]} #{event}"


def _telling_parts(test: Expr) -> Iterator[Expr]:
    """The attributes and calls whose values show why a test failed."""
    if test.op in BY_DISTANCE:
        yield Expr("DISTANCE", None, test.args[:2])
    elif test.op in DIRECTIONS:
        yield Expr("BEARING", None, test.args)
    elif test.op == "attr" or test.inner or (test.op.isupper() and test.op not in RELATIONS):
        yield test
    elif test.op not in RELATIONS:
        for arg in test.args:
            yield from _telling_parts(arg)


def _whereabouts(on_condition: bool, zones: Sequence[Zone | None]) -> str:
    if on_condition:
        return "meets the fence's condition" if zones else "does not meet the fence's condition"
    return "is in " + (some([spelled(zone.name) for zone in zones if zone]) or "none of today's zones")


def spelled(value: Any) -> str:
    if value is None:
        return "missing"
    text = json.dumps(round(value, 6) if type(value) is float else plain(value), ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"


def _in_zone(name: str | None) -> str:
    return "" if name is None else f" (zone {spelled(name)})"


def some(items: list[str]) -> str:
    more = len(items) - _MOST_LISTED
    return listed([*items[:_MOST_LISTED], f"{more:,} more"] if more > 0 else items) if items else ""


def _after(link: str, text: str) -> str:
    return link + text if text else ""


def _time(micros: int) -> str:
    return f"{short_time(to_datetime(micros))} UTC"
