"""Writing to a database whose encoding lacks some characters.

All that users store fits by definition. What may not is cepdb's own: an ellipsis in a message, the capital of `ÿ`,
the text of a handler's exception.
"""

from typing import Any

import psycopg

from cepdb.store.connection import connect

_SPELLINGS: dict[str, dict[int, str]] = {}
"""For each encoding, how each character that has been met is written in it."""
_STAND_INS = {"…": "...", "Μ": "µ", "μ": "µ", "\N{COMBINING DOT ABOVE}": ""}


class Repertoire:
    """Asks the server, because Python's codecs do not have quite the characters that its conversions have."""

    def __init__(self, encoding: str, dsn: str) -> None:
        self._dsn = dsn
        self._spellings = _SPELLINGS.setdefault(encoding, {})

    def fit(self, value: Any) -> Any:
        """A text, or the texts in a statement's parameters, with a stand-in for each character that is lacking."""
        if isinstance(value, dict):
            return {name: self.fit(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.fit(item) for item in value]
        if not isinstance(value, str) or value.isascii():
            return value
        if unknown := {each for each in value if not (each.isascii() or ord(each) in self._spellings)}:
            self._learn(unknown)
        return value.translate(self._spellings)

    def _learn(self, characters: set[str]) -> None:
        with connect(self._dsn) as connection:  # The caller's may be in the middle of a COPY.

            def fits(text: str) -> bool:
                try:
                    connection.execute("SELECT %s::text", [text])
                except psycopg.DataError:
                    return False
                return True

            for character in characters:
                spellings = (character, character.lower(), _STAND_INS.get(character, "?"), "?")
                self._spellings[ord(character)] = next(filter(fits, spellings))
