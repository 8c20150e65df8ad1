"""CDL text to statements: the scanner's lexemes, fed one by one to Lark's LALR parser."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from lark import Lark, Token, UnexpectedToken
from lark.parsers.lalr_interactive_parser import InteractiveParser

from cepdb.cdl import limits
from cepdb.cdl.errors import CdlError
from cepdb.cdl.scanner import END, Lexeme, scan, skip_blank
from cepdb.cdl.syntax import Statement
from cepdb.cdl.syntax_errors import unexpected
from cepdb.cdl.transformer import ToSyntax

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def parse(text: str) -> Iterator[tuple[Statement, str]]:
    """Each rule of the text, with the stretch of text that it takes up."""
    if bad := _UNSTORABLE.search(text):
        raise CdlError(f"the character U+{ord(bad[0]):04X} cannot be in a rule", bad.start(), "save the text as UTF-8")
    start = skip_blank(text, 0)
    while start < len(text):
        statement, end = _parse_rule(text, start)
        yield statement, text[start:end]
        start = skip_blank(text, end)
        if text.startswith(";", start):
            start = skip_blank(text, start + 1)


def check_length(characters: int, at: int) -> None:
    if characters > limits.CHARACTERS:
        hint = "split it, or keep long lists and shapes in attributes and zones"
        raise CdlError(f"a rule is limited to {limits.CHARACTERS:,} characters", at, hint)


class _Grammar:
    """The parser, and the translation between its names for terminals and the scanner's kinds."""

    def __init__(self) -> None:
        grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
        self.lark = Lark(grammar, start="rule", parser="lalr", lexer="basic", transformer=ToSyntax())
        self._kinds = {terminal.name: terminal.pattern.value for terminal in self.lark.terminals}
        self._terminals = {kind: name for name, kind in self._kinds.items()}
        self._wanted: dict[object, frozenset[str]] = {}

    def wanted(self, parser: InteractiveParser) -> frozenset[str]:
        """The kinds that may come next, and a few more: LALR merges the states that differ only in that."""
        state = parser.parser_state.position
        if state not in self._wanted:
            names = parser.choices()  # type: ignore[no-untyped-call]
            self._wanted[state] = frozenset(self._kinds.get(name, name) for name in names if name.isupper())
        return self._wanted[state]

    def token(self, lexeme: Lexeme) -> Token:
        token = Token(self._terminals.get(lexeme.kind, lexeme.kind), lexeme.kind)
        token.value = lexeme.value
        return token


@cache
def _grammar() -> _Grammar:
    return _Grammar()


def _parse_rule(text: str, start: int) -> tuple[Statement, int]:
    grammar = _grammar()
    parser = grammar.lark.parse_interactive()
    previous = Lexeme("", None, start, start)
    brackets: list[int] = []
    open_cases = 0
    while True:
        wanted = grammar.wanted(parser)
        # Inside a CASE, `END = 1` must not start the next rule.
        choices = wanted - {END} if open_cases and "END" in wanted else wanted
        if previous.kind == "QUANTITY" and previous.value.dimension != "number":
            choices -= {"EVENTS"}
        lexeme = scan(text, skip_blank(text, previous.end), choices, after_dot=previous.kind == ".")
        try:
            statement = parser.feed_token(grammar.token(lexeme))
        except UnexpectedToken:
            raise unexpected(text, lexeme, previous, wanted, brackets) from None
        if lexeme.kind == END:
            return statement, previous.end
        check_length(lexeme.end - start, start)
        open_cases += (lexeme.kind == "CASE") - (lexeme.kind == "END")
        if lexeme.kind == "(":
            brackets.append(lexeme.start)
            if len(brackets) > limits.NESTING:
                hint = "leave out needless brackets, or make the inner part its own rule"
                raise CdlError(f"nesting is limited to {limits.NESTING} levels", lexeme.start, hint)
        elif lexeme.kind == ")":
            brackets.pop()
        previous = lexeme
