"""Text to tokens, each chosen by what the parser can take next.

A lexer that works alone would have to reserve words. CDL reserves none: `ORDER` is an operator or a type,
`at` a clause or a variable, and `3D-SCAN` a type although it starts like a number.
"""

import re
from collections.abc import Container
from typing import Any, NamedTuple

from cepdb.cdl.clocks import CLOCK
from cepdb.cdl.errors import ZONE_BY_NAME, CdlError, quoted, suggestion
from cepdb.cdl.quantities import read_quantity
from cepdb.cdl.syntax import Word
from cepdb.cdl.vocabulary import FENCES, OPERATORS, RELATIONS

END = "$END"
_DECLARED = frozenset({"NAME", "DEFINED", "TEXT", "QUANTITY", "CLOCK", "OPERATOR", "RELATION", "FENCE"})
"""Kinds of lexeme that are not keywords, although a word may spell them."""

# `\w` lacks the vowel signs and accents that many scripts write as marks.
_LETTER = r"[\w\u0300-\u1fff\u200c\u200d\u3099\u309a\ua800-\uabff]"
ATTRIBUTE = re.compile(rf"{_LETTER}+")
NAME = re.compile(rf"{_LETTER}+(?:-{_LETTER}+)*")
_BLANK = re.compile(r"(?:[\s\ufeff]+|--[^\r\n]*)*+")
# Typewriter quotes close only themselves, so that 'O’Brien' is one text.
_TEXT = re.compile(r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+"|[‘’‚][^‘’]*+[‘’]|[“”„][^“”]*+[“”]""")
_QUOTES = "'\"‘’‚“”„"
_SYMBOL = re.compile(r"&&|\|\||[!<>=]=|<>|.", re.DOTALL)
_DOT = re.compile(r"\.(?![0-9])")
_SYNONYMS = {
    "∧": "&&",
    "∨": "||",
    "¬": "!",
    "<>": "!=",
    "≠": "!=",
    "≤": "<=",
    "≥": ">=",
    "，": ",",
    "（": "(",
    "）": ")",
}
_BEFORE_A_BRACKET = {
    **dict.fromkeys(OPERATORS, "OPERATOR"),
    **dict.fromkeys(RELATIONS, "RELATION"),
    **dict.fromkeys(FENCES, "FENCE"),
}
_ONLY_BEFORE_A_BRACKET = ("PATTERN", "PERMUTE", "AMONG", "IGNORE")
"""Anywhere else they are names, as in `EVENT A pattern`."""
_OTHER_LANGUAGES = {"NOT": "write !(B b) for an absence", "SEQ": "write ORDER(A a, B b)", "WITHIN": "write INSIDE"}


class Lexeme(NamedTuple):
    kind: str
    """A keyword in capitals, a symbol, or one of the terminals that the grammar declares."""
    value: Any
    start: int
    end: int


def skip_blank(text: str, at: int) -> int:
    """The offset of the first character from `at` that is neither space nor comment."""
    blank = _BLANK.match(text, at)
    return blank.end() if blank else at


def scan(text: str, at: int, wanted: Container[str], after_dot: bool) -> Lexeme:
    """The lexeme at this offset. Its kind is END where the text ends or the next rule starts."""
    if at == len(text) or (text[at] == ";" and END in wanted):
        return Lexeme(END, None, at, at)
    if text[at] in "0123456789.":
        if "CLOCK" in wanted and (clock := CLOCK.match(text, at)):
            return Lexeme("CLOCK", Word(clock[0], at), at, clock.end())
        if "QUANTITY" in wanted and (quantity := read_quantity(text, at)):
            return Lexeme("QUANTITY", quantity, at, at + len(quantity.written))
    if text[at] in _QUOTES:
        word, end = _read_text(text, at)
    elif name := (ATTRIBUTE if after_dot else NAME).match(text, at):
        word, end = Word(name[0], at), name.end()
    else:
        symbol = _SYMBOL.findall(text[at : at + 2])[0]
        kind = _SYNONYMS.get(symbol, symbol)
        return Lexeme(kind, Word(kind, at), at, at + len(symbol))
    return Lexeme(_classify(word, text, skip_blank(text, end), wanted), word, at, end)


def _read_text(text: str, at: int) -> tuple[Word, int]:
    found = _TEXT.match(text, at)
    if found is None:
        raise CdlError("this text has no closing quote", at, "end it with the same kind of quote")
    quote, content = text[at], found[0][1:-1]
    return Word(content.replace(quote * 2, quote) if quote in "'\"" else content, at, is_quoted=True), found.end()


def _classify(word: Word, text: str, following: int, wanted: Container[str]) -> str:
    after = text[following : following + 1]
    if "EVENTS" in wanted and not word.is_quoted and word.text.upper() in ("EVENT", "EVENTS"):
        return "EVENTS"  # Even in `OVER 3 EVENTS = 1`, or `OVER 1 EVENT`, which look like the start of a rule.
    if after == "=" and (END in wanted or "DEFINED" in wanted):
        return END if END in wanted else "DEFINED"
    if word.is_quoted:
        return "TEXT"
    upper = word.text.upper()
    if END in wanted and upper in ("RULE", "EVENT"):
        return END
    if after in ("(", "（") and "OPERATOR" in wanted:
        if upper == "ZONE":
            raise CdlError("a zone cannot be named here", word.at, ZONE_BY_NAME)
        if upper not in _BEFORE_A_BRACKET:
            hint = _OTHER_LANGUAGES.get(upper) or suggestion(upper, _BEFORE_A_BRACKET)
            raise CdlError(f"no operator named {quoted(word.text)}", word.at, hint or "an event is written (TYPE x)")
        return _BEFORE_A_BRACKET[upper]
    if upper == "ZONE" and not NAME.match(text, following):
        return "NAME"
    if upper in _ONLY_BEFORE_A_BRACKET and after not in ("(", "（"):
        return "NAME"
    if upper in wanted and upper not in _DECLARED and not _DOT.match(text, following):
        return upper
    return "NAME"
