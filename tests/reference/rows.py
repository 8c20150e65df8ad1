"""PATTERN by backtracking, over all of a key's rows at once. It notes when each of its questions is answered."""

from dataclasses import replace
from itertools import permutations
from math import inf

from cepdb.cdl.expression import Expr
from tests.reference import trees
from tests.reference.conditions import AGGREGATES, ROWS, aggregated, named, taken, value
from tests.reference.occurrences import DEADLINE
from tests.reference.patterns import Way

_NEVER = ((inf,),)


def reports(matcher, decided, depth, until):
    """Each match with its moment, in the order in which they are decided. `decided` are the rule's own matches."""
    by_key, found = {}, []
    for _, way in decided:
        by_key.setdefault(matcher.key(way.events[0]), []).append(way.events[0])
    for events in by_key.values():
        found += _of_one_key(matcher, events, depth)
    found.sort(key=lambda report: report[:2])
    return [(moment, way) for moment, _, way in found if moment[0][0] <= until]


def _of_one_key(matcher, events, depth):
    rows = []
    for event in events:
        rows.append(replace(event, previous=rows[-1] if rows else None))
    start, moment, oldest = 0, (), None
    while start < len(rows):
        attempt = _Attempt(matcher, rows, start, depth)
        labels = next(attempt.ways(matcher.statement.row_pattern.term, ()), ())
        if (answered := max(attempt.answered, rows[start].order)) > moment:
            moment, oldest = answered, rows[start].order
        if labels:
            match = Labelled(matcher.statement, rows[start : start + len(labels)], labels)
            binding = {label: tuple(match.rows_of(label)) for label in labels}
            zones = tuple(row.zone for row in match.rows if row.zone)
            yield moment, oldest, Way(None, {**binding, "#zones": zones, ROWS: match}, tuple(match.rows))
        start += _skipped(matcher.statement.row_pattern.skip, labels)


def _skipped(skip, labels):
    places = [place for place, label in enumerate(labels) if label == skip.label] or [0]
    return max(1, {"past": len(labels), "next": 1, "first": places[0], "last": places[-1]}[skip.to])


class _Attempt:
    def __init__(self, matcher, rows, start, depth):
        self.matcher, self.rows, self.start, self.depth = matcher, rows, start, depth
        pattern = matcher.statement.row_pattern
        self.gap = inf if pattern.gap is None else pattern.gap
        self.conditions = {definition.label: definition.condition for definition in pattern.definitions}
        self.answered = ()

    def ways(self, term, labels):
        """The labels so far after each way to match a term, the preferred first."""
        position = self.start + len(labels)
        match term.kind:
            case "label":
                if self._comes(position, self.matcher.within) and self._holds((*labels, term.label)):
                    yield (*labels, term.label)
            case "start":
                if not labels and (position == 0 or self._follows_gap(position)):
                    yield labels
            case "end":
                if not self._comes(position, inf):
                    yield labels
            case "either":
                for side in term.terms:
                    yield from self.ways(side, labels)
            case "sequence":
                yield from self._in_turn(term.terms, labels)
            case "permute":
                for order in permutations(term.terms):
                    yield from self._in_turn(order, labels)
            case "repeat":
                yield from self._repeated(term, 0, labels)

    def _in_turn(self, terms, labels):
        if not terms:
            yield labels
            return
        for longer in self.ways(terms[0], labels):
            yield from self._in_turn(terms[1:], longer)

    def _repeated(self, term, count, labels):
        if count >= term.least and not term.is_greedy:
            yield labels
        if count != term.most:
            for longer in self.ways(term.terms[0], labels):
                yield from self._repeated(term, count + 1, longer)
        if count >= term.least and term.is_greedy:
            yield labels

    def _follows_gap(self, position):
        return self.rows[position].time - self.rows[position - 1].time > self.gap

    def _comes(self, position, within):
        """Whether there is a row at a position. The row answers that, or else the first deadline does."""
        if position == self.start:
            return True
        deadline = min(self.rows[position - 1].time + self.gap, self.rows[self.start].time + within)
        comes = position < len(self.rows) and self.rows[position].time <= deadline
        answer = self.rows[position].order if comes else ((deadline, DEADLINE, self.depth),)
        self.answered = max(self.answered, _NEVER if deadline == inf and not comes else answer)
        return comes

    def _holds(self, labels):
        if labels[-1] not in self.conditions:
            return True
        match = Labelled(self.matcher.statement, self.rows[self.start : self.start + len(labels)], labels)
        return value(self.conditions[labels[-1]], {ROWS: match}, self.matcher.world) is True


class Labelled:
    """Some rows, each with its label."""

    def __init__(self, statement, rows, labels):
        self.statement, self.rows, self.labels = statement, rows, labels

    def rows_of(self, name):
        if name in trees.names(self.statement.pattern):
            return self.rows
        return [row for row, label in zip(self.rows, self.labels, strict=True) if label == name]

    def filled(self, expr, world, row=None):
        """The expression with a constant for all that it takes from the rows. In an aggregate, `row` is one of them."""
        if expr.op == "var" and expr.value in (*trees.names(self.statement.pattern), *self.statement.labels):
            row = row or [None, *self.rows_of(expr.value)][-1]
            return Expr("const", row.zone if expr.value in self.statement.zones else row)
        if expr.op in AGGREGATES:
            return Expr("const", self._aggregate(expr, world))
        expr = replace(expr, args=tuple(self.filled(arg, world, row) for arg in expr.args))
        if expr.op not in ("LABEL", "ZONE") or isinstance(given := value(expr.args[0], {}, world), str):
            return expr
        labels = dict(zip(self.rows, self.labels, strict=True))
        return Expr("const", labels.get(given) if expr.op == "LABEL" else given and given.zone)

    def _aggregate(self, expr, world):
        rows = self.rows_of(min(named(expr)))
        filled = (replace(expr, args=tuple(self.filled(arg, world, row) for arg in expr.args)) for row in rows)
        items = [taken(one, {}, world) for one in filled]
        if expr.op in ("FIRST", "LAST"):
            return [*(items if expr.op == "FIRST" else items[::-1])[expr.value or 0 :], None][0]
        return aggregated(expr, items)
