"""The clauses suit the pattern and each other."""

from cepdb.cdl.errors import CdlError, quoted
from cepdb.cdl.expression import Expr
from cepdb.cdl.syntax import Statement, events, operands, sides


def check_clauses(statement: Statement) -> None:
    _check_per(statement)
    _check_returns(statement)


def _check_per(statement: Statement) -> None:
    for event in events(statement.pattern):
        if event.fence and not statement.per:
            hint = "add PER and the attribute that tells the tracks apart, as in PER mmsi"
            raise CdlError(f"{event.fence.kind} follows a track, so it needs PER", event.at, hint)
    for first, *rest in statement.per:
        if rest and first.text in statement.homes and not first.is_quoted:
            hint = f'write PER {rest[0].text}, or quote "{first.text}" if it is an attribute'
            raise CdlError("PER takes an attribute without its variable", first.at, hint)
    is_silence = any(operands(side, "NOT") for side in sides(statement.pattern))
    if is_silence and statement.per and statement.within is None:
        message = "a silence in an AT or BETWEEN window cannot have PER, since nothing says which keys to expect"
        raise CdlError(message, statement.clauses["PER"], "use WITHIN, or choose one key in WHERE")


def _check_returns(statement: Statement) -> None:
    keys = {".".join(word.text for word in path) for path in statement.per}
    if statement.episode and statement.episode.by:  # Then a report has only those that BY names.
        keys &= {".".join(value.value) for value in statement.episode.by if value.variable}
    seen = set()
    for name, value in statement.returns:
        if name.text in seen:
            raise CdlError(f"RETURN already has {quoted(name.text)}", name.at, "give each value its own name")
        if name.text in keys and not _is_attribute(value, name.text):
            hint = "every match has its PER attributes already; choose another name"
            raise CdlError(f"{quoted(name.text)} is a PER attribute", name.at, hint)
        seen.add(name.text)


def _is_attribute(value: Expr, name: str) -> bool:
    return value.op == "attr" and value.args[0].is_event and ".".join(value.value).casefold() == name.casefold()
