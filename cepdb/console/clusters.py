"""The cells of a grid of matches, joined into the markers of the map."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

from cepdb.client.browse import Cell

_TOUCHING = 0.5
"""Markers that are nearer than this share of a cell would cover each other."""


@dataclass(frozen=True)
class Cluster:
    x: float
    y: float
    box: tuple[float, float, float, float]
    matches: int
    newest: int
    rules: list[tuple[str, int]]


def clustered(cells: Iterable[Cell], width: float, height: float) -> list[Cluster]:
    """A cluster for each square of the grid, but one for neighbours whose matches crowd their common border."""
    squares = defaultdict(list)
    for cell in cells:
        squares[cell.across, cell.up].append(cell)
    centres = {square: _joined(inside) for square, inside in squares.items()}
    for square in sorted(centres, key=lambda square: centres[square].matches):
        here = centres[square]
        for step_across, step_up in product((-1, 0, 1), repeat=2):
            other = square[0] + step_across, square[1] + step_up
            near = centres[other] if other != square and other in squares else None
            if near and abs(near.x - here.x) < width * _TOUCHING and abs(near.y - here.y) < height * _TOUCHING:
                squares[other] += squares.pop(square)
                break
    return [_joined(inside) for inside in squares.values()]


def _joined(cells: Sequence[Cell]) -> Cluster:
    rules: Counter[str] = Counter()
    for cell in cells:
        rules[cell.rule] += cell.matches
    wests, souths, easts, norths = zip(*(cell.box for cell in cells), strict=True)
    return Cluster(
        sum(cell.x * cell.matches for cell in cells) / rules.total(),
        sum(cell.y * cell.matches for cell in cells) / rules.total(),
        (min(wests), min(souths), max(easts), max(norths)),
        rules.total(),
        max(cell.newest for cell in cells),
        sorted(rules.items()),
    )
