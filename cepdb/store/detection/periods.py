"""The engine's periods of time, as the parameters of a query."""

from collections.abc import Iterable
from typing import Any

from cepdb.engine.model.values import to_datetime, to_micros

PERIODS = """(
    SELECT range_agg(tstzrange(a, b)) FROM unnest(%(starts)s::timestamptz[], %(ends)s::timestamptz[]) period (a, b))"""
"""SQL for the multirange that `period_bounds` gives the parameters of."""


def span(start: int, end: int) -> dict[str, Any]:
    """The parameters `start` and `end`, from times as the engine counts them. The end is not included."""
    last = to_datetime(end)
    return {"start": to_datetime(start), "end": last if end <= to_micros(last) else "infinity"}


def period_bounds(periods: Iterable[tuple[int, int]]) -> dict[str, list[str]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(periods):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    bounds = [span(*period) for period in joined]
    return {"starts": [str(each["start"]) for each in bounds], "ends": [str(each["end"]) for each in bounds]}
