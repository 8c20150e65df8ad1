"""What the engine has counted for a rule. The warnings, `explain`, the console and the metrics all show these."""

from typing import NamedTuple


class Counted(NamedTuple):
    id: str
    """It tells apart the tests of a rule that read alike."""
    kind: str
    """`events`, `test`, `length`, `lookup` or `matches`."""
    what: str
    """A type, or a value as CDL."""
    passed: int
    """The events, the matches, or the times that a test was true or a length or a lookup had a value."""
    refused: int = 0
    nulls: int = 0

    def sentence(self) -> str:
        if self.kind in ("events", "matches"):
            return f"{'Matches' if self.kind == 'matches' else f'Events of type {self.what}'}: {self.passed:,}."
        if self.kind == "test":
            return f"{self.what}: {self.passed:,} true, {self.refused:,} false, {self.nulls:,} NULL."
        return f"The {self.kind} {self.what}: {self.passed:,} with a value, {self.nulls:,} NULL."
