"""What rules would have found among the stored events."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.engine import Match
from cepdb.engine.model.values import to_datetime
from cepdb.history import unfinished
from cepdb.history.rerun import Rerun, period
from cepdb.history.rulebook import Rulebook
from cepdb.store.link import PsycopgLink
from cepdb.store.public import past, results

_MATCHES_A_QUERY = 1000


@dataclass(frozen=True)
class BacktestMatch(results.Match):
    """A match that is stored nowhere. Its `id` counts from 1."""

    event_ids: list[int]


def unhidden(rules: Sequence[Rule]) -> list[Rule]:
    """A HIDDEN rule that feeds none of the others is being tried for its own sake, so its matches are listed."""
    used = {kind for rule in rules for kind in needs(rule).types}
    return [rule if canonical_name(rule.name) in used else replace(rule, hidden=False) for rule in rules]


def backtest(
    dsn: str, rules: Sequence[Rule], start: datetime | None, end: datetime | None, open_episodes: bool = False
) -> Generator[BacktestMatch]:
    """The rules' matches, in the order they are decided, from `start` to `end`."""
    rules = unhidden(rules)
    with past.snapshot(dsn) as connection:
        running = Rulebook(PsycopgLink(connection)).with_those_used(rules)
        rerun = Rerun(connection, running, *period(connection, start, end))
        names, number = {rule.name for rule in rules}, 0
        for found in _then_open(rerun) if open_episodes else rerun.decided():
            wanted = [match for match in found if running[match.version].name in names]
            for first in range(0, len(wanted), _MATCHES_A_QUERY):
                matches = wanted[first : first + _MATCHES_A_QUERY]
                events = past.events_by_id(connection, (event for match in matches for event in match.event_ids))
                for match in matches:
                    number += 1
                    yield BacktestMatch(
                        number,
                        running[match.version].name,
                        to_datetime(match.started),
                        to_datetime(match.ended),
                        None if match.geom is None else rerun.space.to_shapely(match.geom),
                        match.attrs,
                        sorted({zone for _, _, zone in match.parts if zone is not None}),
                        [events[event] for event in match.event_ids],
                        match.event_ids,
                        phase=match.phase,
                        episode=match.episode,
                    )


def _then_open(rerun: Rerun) -> Iterator[list[Match]]:
    yield from rerun.decided()
    yield unfinished.as_matches(rerun.engine)
