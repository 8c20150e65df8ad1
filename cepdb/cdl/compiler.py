"""CDL text to rules: parse, check, simplify."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import PurePath

from cepdb.cdl.checks import CHECKS
from cepdb.cdl.checks.size import check_depth
from cepdb.cdl.clocks import read_window, timezone_named
from cepdb.cdl.dependencies import in_dependency_order
from cepdb.cdl.errors import CdlError, quoted
from cepdb.cdl.futility import find_futility
from cepdb.cdl.parser import check_length, parse
from cepdb.cdl.passes import RULE_PASSES, STATEMENT_PASSES
from cepdb.cdl.rule import Clauses, Rule
from cepdb.cdl.syntax import Statement, events
from cepdb.cdl.traps import find_traps
from cepdb.cdl.vocabulary import ANY_TYPE, canonical_name


def compile_rule(text: str, name: str, timezone: str = "UTC") -> Rule:
    """The one rule in `text`, under `name` even if the text gives another. `timezone` is TIMEZONE's default."""
    with _locating(text, name):
        check_length(len(text), 0)
        statements = parse(text)
        first = next(statements, None)
        if first is None:
            raise CdlError("there is no rule here", 0, "a rule starts with EVENT")
        if second := next(statements, None):
            raise CdlError("a second rule starts here", second[0].at, "define each rule by itself")
        return _compile(first[0], name, text, timezone)


def compile_file(text: str, filename: str, timezone: str = "UTC") -> list[Rule]:
    """The rules in a file's text, each after those that it uses. An unnamed rule takes the file's name."""
    with _locating(text, filename):
        statements = list(parse(text))
        rules: dict[str, Rule] = {}
        places: dict[str, int] = {}
        for statement, source in statements:
            if statement.name is None and len(statements) > 1:
                hint = "put RULE and a name before its EVENT"
                raise CdlError("in a file of several rules, each needs a name", statement.at, hint)
            name = statement.name.text if statement.name else PurePath(filename).stem
            key = canonical_name(name)
            if key in rules:
                hint = "rename one; letter case, - and _ do not tell names apart"
                raise CdlError(f"there is already a rule named {quoted(rules[key].name)}", statement.at, hint)
            rules[key], places[key] = _compile(statement, name, source, timezone), statement.at
        return in_dependency_order(rules.values(), places)


@contextmanager
def _locating(text: str, filename: str) -> Iterator[None]:
    try:
        yield
    except CdlError as error:
        error.locate(text, filename)
        raise


def _compile(statement: Statement, name: str, source: str, timezone: str) -> Rule:
    check_depth(statement)
    for tidy in STATEMENT_PASSES:
        statement = tidy(statement)
    for check in CHECKS:
        check(statement)
    _check_name(statement, name)
    rule = _from_clauses(statement, name, source, timezone)
    for simplify in RULE_PASSES:
        rule = simplify(rule, statement)
    return replace(rule, warnings=(*find_futility(rule, statement), *find_traps(rule, statement)))


def _check_name(statement: Statement, name: str) -> None:
    if name == ANY_TYPE:
        raise CdlError(f"a rule cannot be named {quoted(name)}", None, "that stands for any type; choose another name")
    used = [(event.type, event.at) for event in events(statement.pattern)]
    for kind, at in [*used, *((clause.type, clause.at) for clause in (*statement.endings, *statement.amongs))]:
        if kind == canonical_name(name):
            hint = "a rule's name is an event type, so this is a cycle; give the rule another name"
            raise CdlError(f"the rule {quoted(name)} uses itself", at, hint)


def _from_clauses(statement: Statement, name: str, source: str, default_timezone: str) -> Rule:
    """The rule without its pattern and WHERE, which the passes add."""
    given = statement.timezone
    timezone = timezone_named(given.text, given.at) if given else timezone_named(default_timezone, None)
    clauses = {field.name: getattr(statement, field.name) for field in fields(Clauses)}
    if episode := statement.episode:
        endings = (replace(side, previous=statement.previous.get(side.variable, 0)) for side in episode.endings)
        clauses["episode"] = replace(episode.with_endings(endings), phases=statement.phases or ("end",))
    return Rule(
        name=name,
        source=source,
        branches=(),
        per=statement.key,
        window=read_window(statement.window, timezone) if statement.window else None,
        timezone=timezone,
        returns=tuple((word.text, value) for word, value in statement.returns),
        hidden="HIDDEN" in statement.clauses,
        **clauses,
    )
