"""Whether the order of a file's rows decided results. It is tried on a sample: as stored, and with ties reversed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from cepdb.cdl import Rule
from cepdb.engine import Engine, Events, Match
from cepdb.history.rerun import Rerun
from cepdb.store.connection import Connection
from cepdb.store.public import past

_MOST_EVENTS = 10_000


def decided_by_row_order(connection: Connection, rules: Sequence[Rule]) -> Iterator[str]:
    """A sentence for each such rule."""
    for per in dict.fromkeys(rule.per for rule in rules if not rule.hidden):
        fresh = Rerun(connection, rules, None, None)
        events = past.near_ties(connection, fresh.space, [path[0] for path in per], _MOST_EVENTS)
        if not events.times:
            continue
        given = _results(fresh.engine, events, range(len(events.times)), fresh.clock)
        backwards = sorted(range(len(events.times)), key=lambda row: (events.times[row], -row))
        other = _results(Rerun(connection, rules, None, None).engine, events, backwards, fresh.clock)
        for version in sorted({result[0] for result in (given - other) + (other - given)}):
            if (rule := rules[version]).per == per:
                yield (
                    f"rule {rule.name} took events with equal times in the order of their rows, and another order "
                    f"gives other results. If that order means nothing, {_remedy(rule)}."
                )


def _results(engine: Engine, events: Events, order: Sequence[int], clock: int) -> Counter[tuple[int, int, int, str]]:
    """Without what only tells which of two like events has which variable."""
    columns: list[Sequence[Any]] = [events.times, events.types, events.attrs, events.geoms]
    times, types, attrs, geoms = ([column[row] for row in order] for column in columns)
    engine.begin(times[0])
    ordered = Events(times, range(1, len(times) + 1), [1] * len(times), types, attrs, geoms)
    found = chain.from_iterable(chain(engine.feed(ordered), engine.advance(clock)))
    return Counter((match.version, match.started, match.ended, _values(match)) for match in found if match.listed)


def _values(match: Match) -> str:
    """A sum that is taken in another order may differ in its last digits."""
    return str(sorted(f"{value:.6g}" if type(value) is float else str(value) for value in match.attrs.values()))


def _remedy(rule: Rule) -> str:
    if any(branch.order for branch in rule.branches):
        return (
            "say what a tie means: add WHERE TIME(a) < TIME(b) to refuse it, or write "
            "(A a) && (B b) WHERE TIME(a) <= TIME(b) in place of ORDER to accept it"
        )
    return "give the times more digits, or sort the rows by a column that tells their order"
