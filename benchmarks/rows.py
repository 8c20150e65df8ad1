"""A result, and the Markdown table of results."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import click

from benchmarks.lab import Run

COLUMNS = ["Measure", "Ours", "Theirs", "Ratio", "Target", "Result"]
_COMPARISONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass(frozen=True)
class Target:
    comparison: Literal["≥", "≤", "<"]
    bound: float
    is_ratio: bool = True
    """Whether it bounds ours divided by theirs, or ours itself."""


@dataclass(frozen=True)
class Row:
    measure: str
    unit: str
    ours: float
    theirs: float | None = None
    target: Target | None = None

    def cells(self) -> list[str]:
        ratio = self.ours / self.theirs if self.theirs else None
        goal = result = ""
        if target := self.target:
            value = ratio if target.is_ratio else self.ours
            goal = f"{target.comparison} {target.bound:,g}" + ("×" if target.is_ratio else f" {self.unit}")
            result = "met" if value is not None and _COMPARISONS[target.comparison](value, target.bound) else "missed"
        theirs = "" if self.theirs is None else self._amount(self.theirs)
        return [self.measure, self._amount(self.ours), theirs, "" if ratio is None else f"{ratio:.2f}×", goal, result]

    def _amount(self, value: float) -> str:
        return f"{value:,.0f} {self.unit}" if value >= 100 else f"{value:.3g} {self.unit}"


def speed(measure: str, ours: Run, theirs: Run, at_least: float) -> Row:
    return Row(measure, "events/s", ours.rate, theirs.rate, Target("≥", at_least))


def tell_costs(name: str, run: Run) -> None:
    """Where an event's time went, on standard error."""
    costs = (f"{part} {1e6 * seconds / run.events:.1f}" for part, seconds in run.cpu._asdict().items())
    click.echo(f"{name}, µs of CPU an event: {', '.join(costs)}", err=True)


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.split("|")[1:-1]]


HEADER = f"{line(COLUMNS)}\n|---|--:|--:|--:|---|---|"
