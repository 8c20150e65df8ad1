"""What only running a rule shows: a value that has been NULL every time, and a running figure that starts again."""

import re
from collections.abc import Iterator, Sequence

from cepdb.cdl import Rule, show
from cepdb.net.context import lineages
from cepdb.net.counted import Counted

_FEWEST, _FEWEST_LOOKING_BACK = 2, 1000
"""A value of earlier or of other events is rightly NULL for each key's first few."""
_LOOKS_BACK = re.compile(
    r"\b(PREV|OVER|CROSSING|ETA|SPEED|FIRST|LAST|AVG|SUM|MIN|MAX|STDDEV|MEDIAN|PERCENTILE|M.._BY)\b"
)
_REMEDIES = {
    "test": "Its sides may be of unlike kinds, such as a number and a word, or one may be missing",
    "length": "It must be a number of seconds or an interval, or after FOR a time",
    "lookup": "No key has been found. Keys must be spelled alike, in letter case too: UPPER, LOWER or TRIM may help",
}


def always_null(counts: Sequence[Counted]) -> Iterator[str]:
    """Sentences whose subject is the rule. A lookup that finds nothing explains the tests that use it."""
    found = [
        counted
        for counted in counts
        if not (counted.passed or counted.refused)
        and counted.nulls >= (_FEWEST_LOOKING_BACK if _LOOKS_BACK.search(counted.what) else _FEWEST)
    ]
    for counted in [counted for counted in found if counted.kind == "lookup"] or found:
        yield f"has found the {counted.kind} {counted.what} to be NULL every time. {_REMEDIES[counted.kind]}."


def started_again(rule: Rule, before: Rule) -> Iterator[str]:
    kept = lineages(before)
    for figure in (figure for name, figure in lineages(rule).items() if name not in kept):
        yield (
            f"starts {show(figure)} anew, since its version before had none with the same aggregate, key and IGNORE. "
            "To count from an earlier time, define it with since."
        )
