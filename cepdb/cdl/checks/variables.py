"""Each variable is declared once in a branch, and used only where it has a value."""

from cepdb.cdl.errors import CdlError, listed, quoted, suggestion
from cepdb.cdl.expression import Expr, find
from cepdb.cdl.syntax import Event, Pattern, Statement, Word, events
from cepdb.cdl.vocabulary import FUNCTIONS, canonical_name


def check_declarations(statement: Statement) -> None:
    for name, word in _declared(statement.pattern).items():
        if name in statement.zones:
            raise CdlError(f"{quoted(name)} names both an event and a zone", word.at, "rename one of them")


def check_references(statement: Statement) -> None:
    ending = statement.until.variable if statement.until else None
    for reference in _references(*statement.of_reports, *statement.deadlines, *statement.parts, *statement.keys):
        if reference.value == ending:
            message = f"{quoted(reference.value)} is the ending event, which is no part of a match"
            raise CdlError(message, reference.at, "test it in UNTIL's IF, or in HAVING")
    for expr in statement.values:
        for node in find([expr], "EXISTS"):
            if node.value in (*statement.homes, *statement.types):
                hint = "give the zone of EXISTS a variable of its own"
                raise CdlError(f"the variable {quoted(node.value)} is declared twice", node.at, hint)
        for reference in _references(expr):
            if reference.value not in statement.homes and reference.value not in statement.types:
                hint = _hyphen_hint(reference, expr) or _unknown_hint(reference, expr, statement)
                raise CdlError(f"no variable named {quoted(reference.value)}", reference.at, hint)
    for event, condition in statement.fence_conditions:
        for reference in _references(condition):
            if reference.value != event.name:
                message = f"a fence's condition can name only its own event, {event.name}"
                raise CdlError(message, reference.at, f"test {reference.value} in WHERE")
    for reference in _references(*statement.outputs):
        if () not in statement.homes.get(reference.value, {()}):
            message = f"{quoted(reference.value)} is negated, so a match has no value for it"
            raise CdlError(message, reference.at, "use a variable that is not under a !")


def _declared(pattern: Pattern) -> dict[str, Word]:
    if isinstance(pattern, Event):
        return {pattern.name: pattern.variable} if pattern.variable else {}
    found: dict[str, Word] = {}
    for operand in pattern.operands:
        for name, word in _declared(operand).items():
            if name in found and pattern.op != "OR":
                hint = "give each event its own variable; only the sides of a || may share one"
                raise CdlError(f"the variable {quoted(name)} is declared twice", word.at, hint)
            found.setdefault(name, word)
    return found


def _references(*values: Expr) -> list[Expr]:
    return list(find(values, "var", "zone"))


def _hyphen_hint(reference: Expr, expr: Expr) -> str | None:
    """For `p.ground-speed`, which reads as a subtraction."""
    for node in expr.walk():
        if node.op == "-" and node.args[1].at == reference.at:
            for left in node.args[0].walk():
                names = (left.variable, *left.value) if left.variable else ()
                if names and left.at + len(".".join(names) + "-") == reference.at:
                    return f'quote a name that has a hyphen: {".".join(names[:-1])}."{names[-1]}-{reference.value}"'
    return None


def _stands_for_a_variable(reference: Expr, expr: Expr) -> bool:
    """Whether it is before a dot, or is given to a function that takes events or shapes."""
    for node in expr.walk():
        if any(arg is reference for arg in node.args):
            kinds = FUNCTIONS[node.op].kinds if node.op in FUNCTIONS else ("value",)
            return node.op == "attr" or kinds[:1] != ("value",)
    return False


def _unknown_hint(reference: Expr, expr: Expr, statement: Statement) -> str:
    name = reference.value
    known = [variable for variable in {**statement.homes, **statement.types} if not variable.startswith("#")]
    is_variable = _stands_for_a_variable(reference, expr)
    for event in events(statement.pattern):
        if is_variable and event.type == canonical_name(name) and event.name.casefold() != name.casefold():
            use = f"use its variable, {event.name}" if event.name in known else f"give it a variable: ({name} x)"
            return f"that is a type; {use}"
    if not known:
        return "this rule has no variables; declare one as in (PING p)"
    if is_variable:
        return suggestion(name, known) or f"this rule has {listed(known)}"
    attribute = f'"{name}"' if "-" in name else name
    advice = f"write {known[0]}.{attribute} for an attribute, or '{name}' for text"
    return f"this rule has {listed(known)}; {advice}" if known[1:] else advice
