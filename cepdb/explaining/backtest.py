"""What rules would have found among the stored events."""

from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial

from cepdb import engine
from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.vocabulary import overlap
from cepdb.explaining.rerun import Rerun, period
from cepdb.explaining.rulebook import Rulebook
from cepdb.store.link import Link, PsycopgLink
from cepdb.store.public import past
from cepdb.store.public.records import Match


def unhidden(rules: Sequence[Rule]) -> list[Rule]:
    """A HIDDEN rule that feeds none of the others is being tried for its own sake, so its matches are listed."""
    used = {kind for rule in rules for kind in needs(rule).types}
    return [rule if canonical_name(rule.name) in used else replace(rule, hidden=False) for rule in rules]


def unread_rows(link: Link, rules: Sequence[Rule]) -> dict[str, list[str]]:
    """By rule, a sentence for each table that it reads whose earlier rows have no events."""
    if not (unfilled := past.unfilled_watches(link)):
        return {}
    book, said = Rulebook(link), dict[str, list[str]]()
    for rule in rules:
        types = {kind for used in book.with_those_used([rule]) for kind in needs(used).types}
        for source, kind in unfilled:
            if kind is None or any(overlap(canonical_name(kind), wanted) for wanted in types):
                said.setdefault(rule.name, []).append(
                    f"{source} was never backfilled, so the rows that it had before it was watched were not read. "
                    f"Store them with cepdb.backfill, or read the table itself with: cepdb detect --table {source}"
                )
    return said


def backtest(
    dsn: str,
    rules: Sequence[Rule],
    start: datetime | None,
    end: datetime | None,
    open_episodes: bool = False,
    undecided: Counter[str] | None = None,
) -> Generator[Match]:
    """The rules' matches, in the order they are decided, from `start` to `end`.

    Once all are given, `undecided` gets the number that each PATTERN has left so.
    """
    rules = unhidden(rules)
    with past.snapshot(dsn) as connection:
        running = Rulebook(PsycopgLink(connection)).with_those_used(rules)
        rerun = Rerun(connection, running, *period(connection, start, end))
        names, events_of = {rule.name for rule in rules}, partial(past.events_by_id, connection)
        for found in _then_open(rerun) if open_episodes else rerun.decided():
            yield from rerun.with_events([match for match in found if running[match.version].name in names], events_of)
        if undecided is not None:
            undecided.update(rerun.undecided_counts())


def _then_open(rerun: Rerun) -> Iterator[list[engine.Match]]:
    yield from rerun.decided()
    yield rerun.open_episodes()
