"""Builds the syntax tree as the parser reduces: one method for each rule or alias of grammar.lark."""

from dataclasses import replace
from typing import Any, get_args

from lark import Token, Transformer, v_args

from cepdb.cdl import habits, limits
from cepdb.cdl.errors import CdlError, listed, quoted, suggestion
from cepdb.cdl.expression import AGGREGATES, Expr, Path, Span, as_key
from cepdb.cdl.fences import Option, as_distance, as_duration, read_fence
from cepdb.cdl.quantities import Quantity
from cepdb.cdl.rows import Definition, RowPattern, Skip, Term
from cepdb.cdl.rule import Action, Among, Ending, Episode, Phase, Policy
from cepdb.cdl.scanner import ATTRIBUTE
from cepdb.cdl.syntax import Event, Operator, Pattern, Statement, Word
from cepdb.cdl.vocabulary import BY_DISTANCE, FUNCTIONS, canonical_name

Clause = tuple[Word, Any]
Paths = tuple[tuple[Word, ...], ...]


def _unwrapped(method: Any, _rule: str, children: list[Any], _meta: object) -> Any:
    """Call a method with the values that the scanner made in place of their tokens."""
    return method(*(child.value if isinstance(child, Token) else child for child in children))


@v_args(wrapper=_unwrapped)
class ToSyntax(Transformer[Token, Statement]):
    def items(self, *items: Any) -> tuple[Any, ...]:
        return items

    def named_rule(self, name: Word, pattern: Pattern, *clauses: Clause) -> Statement:
        _name(name)
        return replace(self.unnamed_rule(pattern, *clauses), name=name, at=name.at)

    def unnamed_rule(self, pattern: Pattern, *clauses: Clause) -> Statement:
        given: dict[str, int] = {}
        fields: dict[str, Any] = {}
        for word, content in clauses:
            if (keyword := word.text.upper()) in ("AMONG", "IGNORE"):  # These may be given again.
                given.setdefault(keyword, word.at)
                name = "amongs" if keyword == "AMONG" else "ignores"
                clause = content if keyword == "AMONG" else _ending(content[0], content[1], "#ignored")
                fields[name] = (*fields.get(name, ()), clause)
                continue
            _given_once(word, given)
            if keyword in ("AT", "BETWEEN") and "window" in fields:
                raise CdlError("a rule cannot have both AT and BETWEEN", word.at, "keep one, or write two rules")
            if keyword == "EPISODE":
                parts = (_episode_fields(_given_once(part, given), value) for part, value in content)
                content = Episode(**{name: value for part in parts for name, value in part.items()})
            if keyword == "PATTERN":
                fields |= _row_pattern_fields(
                    content[0], {_given_once(word, given): part for word, part in content[1:]}
                )
            fields |= _fields(keyword, content)
        return Statement(pattern.at, None, pattern, given, **fields)

    def clause(self, keyword: Word, content: Any = None) -> Clause:
        return keyword, content

    def action(self, name: Word, arguments: tuple[Expr, ...] | None, phase: Word | None) -> Action:
        return Action(_name(name), arguments or (), _phase(phase) if phase else None, (phase or name).at)

    def neighbours(
        self, kind: Word, variable: Word, per: Paths, within: Quantity, linked: Quantity | None, only_if: Expr | None
    ) -> Among:
        declared = self.event(kind, variable).type, variable.text, only_if, variable.at
        return Among(*declared, per=_key(per), within=within.microseconds(), linked=linked.metres() if linked else None)

    # Patterns

    def event(self, kind: Word, variable: Word | None) -> Event:
        return Event(kind.at, canonical_name(_name(kind)), _variable(variable))

    def either(self, *sides: Pattern) -> Operator:
        return Operator(sides[0].at, "OR", sides)

    def both(self, *sides: Pattern) -> Operator:
        return Operator(sides[0].at, "AND", sides)

    def absent(self, sign: Word, pattern: Pattern) -> Operator:
        return Operator(sign.at, "NOT", (pattern,))

    def operator(self, name: Word, *members: Pattern) -> Operator:
        return Operator(name.at, name.text.upper(), members)

    def member(self, pattern: Pattern, lasts: Expr | None) -> Pattern:
        if lasts is None:
            return pattern
        if not isinstance(pattern, Operator) or pattern.op != "NOT":
            raise CdlError(
                "FOR follows one absence", lasts.at, "write !(B b) FOR 5 min, or !((B b) || (C c)) FOR 5 min"
            )
        as_duration(lasts)
        return replace(pattern, lasts=lasts)

    def repeat(self, opening: Word, *rest: Word | Quantity) -> tuple[int, int | None]:
        return _bounds(opening, rest, "write !(A a) for an absence")

    def repeated(self, pattern: Pattern, bounds: tuple[int, int | None]) -> Event:
        if not isinstance(pattern, Event) or pattern.fence or pattern.repeat:
            hint = "make this pattern its own rule, and repeat that: (THAT-RULE r)+"
            raise CdlError("only a plain event can be repeated", pattern.at, hint)
        return replace(pattern, repeat=bounds)

    def relation(self, name: Word, first: Pattern, second: Pattern | Word, distance: Expr | None) -> Operator:
        op = name.text.upper()
        if op in BY_DISTANCE and distance is None:
            raise CdlError(f"{op} needs a distance", name.at, f"write {op}(A a, B b, 500 m)")
        if op not in BY_DISTANCE and distance is not None:
            raise CdlError(f"{op} takes no distance", distance.at, "add a test such as WHERE NEAR(a, b, 500 m)")
        metres = as_distance(distance) if distance else None
        if isinstance(second, Word):
            return Operator(name.at, op, (first,), _variable(second), metres)
        return Operator(name.at, op, (first, second), None, metres)

    def fence(
        self, name: Word, kind: Word, variable: Word, only_if: Expr | None, place: tuple[Any, ...], *options: Option
    ) -> Event:
        zone, condition, radius = (place[0], None, place[1]) if place[1:] else (None, place[0], None)
        fence = read_fence(name, only_if, condition, radius, options)
        return replace(self.event(kind, variable), at=name.at, fence=fence, zone=_variable(zone))

    # Row patterns

    def after_match(self, _after: Word, _match: Word, keyword: Word, skip: Skip) -> Clause:
        return keyword, skip

    def skip(self, first: Word, which: Word, last: Word) -> Skip:
        if first.text.upper() == "PAST":
            return Skip("past")
        if which.text.upper() == "NEXT":
            return Skip("next")
        return Skip("first" if which.text.upper() == "FIRST" else "last", last.text, last.at)

    def definition(self, label: Word, condition: Expr) -> Definition:
        return Definition(label.text, condition, label.at)

    def alternatives(self, *terms: Term) -> Term:
        return Term("either", terms, at=terms[0].at)

    def succession(self, *terms: Term) -> Term:
        return Term("sequence", terms, at=terms[0].at)

    def permutation(self, word: Word, *terms: Term) -> Term:
        return Term("permute", terms, at=word.at)

    def quantified(self, term: Term, bounds: tuple[int, int | None], reluctant: Word | None) -> Term:
        return Term("repeat", (term,), least=bounds[0], most=bounds[1], is_greedy=reluctant is None, at=term.at)

    def quantifier(self, opening: Word, *rest: Word | Quantity) -> tuple[int, int | None]:
        return _bounds(opening, rest, "take it out")

    def label(self, name: Word) -> Term:
        if not ATTRIBUTE.fullmatch(name.text) or name.text[0].isdigit():
            hint = "start it with a letter, and write _ for a hyphen; a count stands in braces, as in a{3}"
            raise CdlError(f"{quoted(name.text)} cannot be a label", name.at, hint)
        return Term("label", label=name.text, at=name.at)

    def anchor(self, sign: Word) -> Term:
        return Term("start" if sign.text == "^" else "end", at=sign.at)

    # Conditions and values

    def condition(self, *operands: Expr) -> Expr:
        return Expr("or", None, operands, operands[0].at)

    def conjunction(self, *operands: Expr) -> Expr:
        return Expr("and", None, operands, operands[0].at)

    def inverted(self, sign: Word, operand: Expr) -> Expr:
        return Expr("not", None, (operand,), sign.at)

    def binary(self, left: Expr, op: Word, right: Expr) -> Expr:
        return Expr("MOD" if op.text == "%" else op.text, None, (left, right), left.at)

    def unary(self, sign: Word, operand: Expr) -> Expr:
        return Expr("neg", None, (operand,), sign.at) if sign.text == "-" else operand

    def among(self, value: Expr, negation: Word | None, choices: tuple[Expr, ...] | Expr) -> Expr:
        return _test("in", negation, value, *(choices if isinstance(choices, tuple) else [choices]))

    def like(self, value: Expr, negation: Word | None, pattern: Expr) -> Expr:
        return _test("like", negation, value, pattern)

    def is_null(self, value: Expr, negation: Word | None) -> Expr:
        return _test("is null", negation, value)

    def number(self, quantity: Quantity) -> Expr:
        return Expr("const", quantity.number(), (), quantity.at, quantity)

    def text(self, word: Word) -> Expr:
        return Expr("const", word.text, (), word.at)

    def constant(self, word: Word) -> Expr:
        return Expr("const", {"TRUE": True, "FALSE": False, "NULL": None}[word.text.upper()], (), word.at)

    def reference(self, name: Word, *path: Word) -> Expr:
        return self.attribute(Expr("var", name.text, (), name.at), *path)

    def attribute(self, owner: Expr, *path: Word) -> Expr:
        return Expr("attr", tuple(map(_name, path)), (owner,), owner.at) if path else owner

    def item(self, values: Expr, position: Expr) -> Expr:
        return Expr("item", None, (values, position), values.at)

    def choice(self, word: Word, subject: Expr | None, whens: tuple[Expr, ...], otherwise: Expr | None) -> Expr:
        args = [
            Expr("=", None, (subject, arg), arg.at) if subject and k % 2 == 0 else arg for k, arg in enumerate(whens)
        ]
        return Expr("case", None, (*args, otherwise or Expr("const", None, (), word.at)), word.at)

    def any_zone(self, word: Word, zone: Word, condition: Expr) -> Expr:
        _variable(zone)
        return Expr("EXISTS", zone.text, (condition,), word.at)

    def over(self, call: Expr, extent: tuple[Any, ...], per: Paths | None = None) -> Expr:
        if call.op not in AGGREGATES:
            hint = "put OVER directly after the aggregate, as in ROUND(AVG(p.speed) OVER 10 min)"
            raise CdlError(f"OVER follows an aggregate, and {call.op} is none", call.at, hint)
        return Expr("OVER", replace(_span(*extent), key=_key(per) if per else None), (call,), call.at)

    def call(self, name: Word, arguments: tuple[Expr, ...] | None, per: Paths | None = None) -> Expr:
        op = name.text.upper()
        if per and op != "PREV":
            remedy = f"close the bracket before PER, or write {op}(…) OVER (1 h PER {per[0][0].text})"
            raise CdlError("only PREV takes PER in its brackets", per[0][0].at, remedy)
        key = _key(per) if per else None
        if op not in FUNCTIONS:
            hint = habits.FUNCTIONS.get(op) or suggestion(op.removeprefix("ST_"), FUNCTIONS)
            anyway = "the manual's page on conditions and values lists them all"
            raise CdlError(f"no function named {quoted(name.text)}", name.at, hint or anyway)
        if op in ("FIRST", "LAST", "PREV") and arguments and len(arguments) == 2:
            return _with_offset(op, arguments[0], arguments[1], name.at, key)
        return Expr(op, key, arguments or (), name.at)


def _key(paths: Paths) -> tuple[Path, ...]:
    return as_key(tuple(map(_name, path)) for path in paths)


def _span(size: Quantity | Word, unit: Word | None = None) -> Span:
    if isinstance(size, Word):
        return Span()
    if unit is None:
        if size.dimension == "number":
            raise CdlError("this window has no unit", size.at, f"write OVER {size.written} EVENTS, or a duration")
        return Span(duration=size.microseconds())
    if not size.written.isdigit() or not 1 <= size.amount <= limits.REPEATS:
        message = f"OVER counts events in whole numbers from 1 to {limits.REPEATS:,}"
        raise CdlError(message, size.at, "write it like OVER 30 EVENTS")
    return Span(events=int(size.amount))


def _ending(event: Event, only_if: Expr | None, unnamed: str) -> Ending:
    return Ending(event.type, event.name or unnamed, only_if, (event.variable or event).at)


def _with_offset(op: str, operand: Expr, offset: Expr, at: int, key: tuple[Path, ...] | None) -> Expr:
    """`PREV(x, 2)`, or `FIRST` or `LAST` with a second argument."""
    most = limits.STEPS_BACK if op == "PREV" else limits.REPEATS
    if not (offset.quantity and offset.quantity.written.isdigit() and offset.value <= most):
        raise CdlError(f"{op} counts in whole numbers from 0 to {most:,}", offset.at, f"write it like {op}(x, 2)")
    if op != "PREV":
        return Expr(op, int(offset.value) or None, (operand,), at)
    for _ in range(int(offset.value)):
        operand = Expr(op, key, (operand,), at)
    return operand


def _row_pattern_fields(term: Term, parts: dict[str, Any]) -> dict[str, Any]:
    gap = parts["GAP"].microseconds() if "GAP" in parts else None
    within = _fields("WITHIN", parts["WITHIN"]) if "WITHIN" in parts else {}
    return {"row_pattern": RowPattern(term, parts.get("DEFINE", ()), parts.get("SKIP", Skip()), gap), **within}


def _fields(keyword: str, content: Any) -> dict[str, Any]:
    """The fields of `Statement` that a clause sets."""
    match keyword:
        case "PER":
            return {"per": tuple(tuple(replace(word, text=_name(word)) for word in path) for path in content)}
        case "WITHIN":
            return {"within": content.microseconds()}
        case "AT":
            return {"window": (content,)}
        case "BETWEEN":
            return {"window": content}
        case "POLICY":
            return {"policy": _policy(content[0]), "reuse": content[1] is not None}
        case "QUIET":
            return {"quiet": content[0].microseconds(), "quiet_by": content[1]}
        case "RETURN":
            return {"returns": tuple((replace(name, text=_name(name)), value) for value, name in content)}
        case "TODO":
            return {"actions": content}
        case "REPORT":
            return {"phases": tuple(sorted(set(map(_phase, content)), reverse=True))}
        case "WHERE" | "TIMEZONE" | "SHAPE" | "EPISODE":
            return {keyword.lower(): content}
    return {}


def _given_once(word: Word, given: dict[str, int]) -> str:
    keyword = word.text.upper()
    if keyword in given:
        hint = "join the conditions with AND" if keyword in ("WHERE", "ONCE", "HAVING") else "give each clause once"
        raise CdlError(f"this rule already has {keyword}", word.at, hint)
    given[keyword] = word.at
    return keyword


def _episode_fields(keyword: str, content: Any) -> dict[str, Any]:
    match keyword:
        case "EVERY":
            return {"every": content.microseconds()}
        case "FOR":
            return {"lasting": content.microseconds()}
        case "UNTIL":
            name = next((event.name for event, _ in content if event.name), "#until")
            first, *others = (_ending(event, only_if, name) for event, only_if in content)
            if stray := next((side for side in others if side.variable != name), None):
                raise CdlError("the sides of UNTIL have one variable", stray.at, f"call this one {name} too")
            return {"until": first, "or_until": tuple(others)}
    return {keyword.lower(): content}


def _phase(word: Word) -> Phase:
    if word.text.upper() not in ("START", "END"):
        raise CdlError(f"an episode has no {quoted(word.text)}", word.at, "write START or END")
    return "start" if word.text.upper() == "START" else "end"


def _policy(word: Word) -> str:
    policies = get_args(Policy)
    if word.text.upper() not in policies:
        hint = suggestion(word.text, policies) or f"the policies are {listed(policies)}"
        raise CdlError(f"no policy named {quoted(word.text)}", word.at, hint)
    return word.text.upper()


def _name(word: Word) -> str:
    if not word.text:
        raise CdlError("a name cannot be empty", word.at, "write the name between the quotes")
    return word.text


def _variable(word: Word | None) -> Word | None:
    if word and word.text[0].isdigit():
        raise CdlError("a variable cannot start with a digit", word.at, "quote a type whose name has a space in it")
    return word


def _bounds(opening: Word, rest: tuple[Word | Quantity, ...], hint_for_none: str) -> tuple[int, int | None]:
    """The least and the most of a repetition. `rest` is what follows an opening brace, with the closing one."""
    if not rest:
        return {"+": (1, None), "*": (0, None), "?": (0, 1)}[opening.text]
    first, last = rest[0], rest[-2]
    least = _bound(first) if isinstance(first, Quantity) else 0
    most = _bound(last) if isinstance(last, Quantity) else None
    if most is not None and most < least:
        raise CdlError("this repetition's maximum is below its minimum", opening.at, "put the smaller number first")
    if most == 0:
        raise CdlError("this repetition takes no event", opening.at, hint_for_none)
    return least, most


def _bound(quantity: Quantity) -> int:
    if not quantity.written.isdigit() or quantity.amount > limits.REPEATS:
        message = f"a repetition counts in whole numbers from 0 to {limits.REPEATS:,}"
        raise CdlError(message, quantity.at, "write it like {3} or {2,5}")
    return int(quantity.amount)


def _test(op: str, negation: Word | None, *args: Expr) -> Expr:
    test = Expr(op, None, args, args[0].at)
    return Expr("not", None, (test,), test.at) if negation else test
