"""Mistakes in CDL, shown with their place in the text."""

import difflib
import unicodedata
from collections.abc import Iterable

_CONTEXT = 80
"""How much of a long line is shown on each side of the caret."""

ZONE_BY_NAME = "a pattern takes a zone variable: write ZONE z here, and add WHERE z.name = '…'"
"""The hint for each way of naming a zone inside a pattern."""


class CdlError(ValueError):
    """A mistake in a rule. `line` and `column` count from 1, and are None for a mistake that has no one place."""

    def __init__(self, message: str, at: int | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.line: int | None = None
        self.column: int | None = None
        self._at = at
        self._full = f"{message}: {hint}" if hint else message

    def __str__(self) -> str:
        return self._full

    def locate(self, text: str, filename: str) -> None:
        """Turn the offset that the error was raised with into a line of `text` and a caret."""
        if self._at is None:
            return
        start = text.rfind("\n", 0, self._at) + 1
        self.line = text.count("\n", 0, start) + 1
        self.column = self._at - start + 1
        before = text[start : self._at]
        after = text[self._at : self._at + _CONTEXT + 1].partition("\n")[0].rstrip()
        before = _printable(before if len(before) <= _CONTEXT else "…" + before[-_CONTEXT:])
        after = _printable(after if len(after) <= _CONTEXT else after[:_CONTEXT] + "…")
        caret = f"{' ' * sum(map(_width, before))}^ {self.hint or ''}".rstrip()
        self._full = f"{filename}:{self.line}:{self.column}: {self.message}\n{before}{after}\n{caret}"


def quoted(text: str) -> str:
    """The user's words, fit for a one-line message."""
    return f'"{_printable(text if len(text) <= 60 else text[:60] + "…")}"'


def listed(words: Iterable[str], last: str = "and") -> str:
    """`x, y and z`."""
    *others, final = words
    return f"{', '.join(others)} {last} {final}" if others else final


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    """A hint that names the choice nearest to `word`, if one is near."""
    spellings = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word[:100].casefold(), spellings, n=1, cutoff=0.65)
    return f"did you mean {spellings[near[0]]}?" if near else None


def _printable(text: str) -> str:
    return "".join(" " if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)


def _width(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1
