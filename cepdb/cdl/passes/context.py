"""Find what the events of each type must be told of their past: for IGNORE, for OVER, and for PREV beside those."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cepdb.cdl.expression import Expr, Path, find, unfolded
from cepdb.cdl.rule import Context, Ending, Rule
from cepdb.cdl.syntax import Statement
from cepdb.cdl.vocabulary import ANY_TYPE, overlap

_Steps = tuple[tuple[Path, ...] | None, ...]


def find_contexts(rule: Rule, statement: Statement) -> Rule:
    plain = list(unfolded([*statement.values_of_events, *(among.only_if for among in rule.amongs if among.only_if)]))
    of_rows = statement.values_of_rows
    plain += unfolded(node.inner for node in find(of_rows) if node.inner)
    figures = list(find([*plain, *of_rows], "over"))
    # A plain PREV of a PATTERN is the row before, which the pattern has by itself.
    looks_back = [*find(plain, "PREV"), *(call for call in find(of_rows, "PREV") if any(_steps(call)))]
    own = {ignore.variable for ignore in rule.ignores}
    contexts = {}
    for kind in sorted({kind for name, kinds in statement.types.items() if name not in own for kind in kinds}):
        names = {name for name, kinds in statement.types.items() if kind in kinds}
        ignored = [_condition(ignore, kind) for ignore in rule.ignores if overlap(ignore.type, kind)]
        tests = list(unfolded(ignored))
        its_figures = [*find(tests, "over"), *(figure for figure in figures if figure.events() & names)]
        steps = {_steps(call) for call in (*find(tests, "PREV"), *(c for c in looks_back if c.events() & names))}
        keys = {*(figure.value.span.key for figure in its_figures), *(key for way in steps for key in way)}
        is_neighbour = any(overlap(among.type, kind) for among in rule.amongs)
        if ignored or its_figures or keys - {None} or (steps and rule.amongs):
            is_whole = bool(keys) and (is_neighbour or not keys <= {None, rule.per})
            ordered = tuple(dict.fromkeys(_inner_first(its_figures)))
            contexts[kind] = Context(tuple(ignored), ordered, tuple(sorted(steps, key=repr)), is_whole)
    return replace(rule, contexts=contexts, has_crossings=any(find(statement.values, "CROSSING")))


def _steps(event: Expr) -> _Steps:
    if not event.args:
        return ()
    return (*_steps(event.args[0]), event.value) if event.op == "PREV" else _steps(event.args[0])


def _condition(ignore: Ending, kind: str) -> Expr:
    """What it asks of the events that a rule reads as `kind`."""
    condition, event = ignore.only_if or Expr("const", True), (Expr("var", ignore.variable),)
    if ignore.type == kind:
        return condition
    if ignore.type == ANY_TYPE:  # That is no rule's match.
        applies = Expr("not", None, (Expr("is null", None, (Expr("ID", None, event),)),))
    else:
        applies = Expr("=", None, (Expr("TYPE", None, event), Expr("const", ignore.type)))
    return Expr("and", None, (applies, condition))


def _inner_first(figures: Iterable[Expr]) -> Iterator[Expr]:
    for figure in figures:
        yield from _inner_first(find([figure.value.aggregate], "over"))
        yield figure
