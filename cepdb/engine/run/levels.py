"""The reach of many operators together.

Operators that feed each other add their reach, and those side by side do not. So each has a *level*: how many of those
that reach any way stand between it and the matches.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from cepdb.engine.model.values import FOREVER
from cepdb.engine.operator import Operator, Reach


@dataclass
class Level:
    window: int = 0
    anchored: list[Operator] = field(default_factory=list)


class Levels(list[Level]):
    """From the matches back to the events."""

    def __init__(self, operators: Sequence[Operator]) -> None:
        """Each operator must come after its inputs."""
        self.of = dict.fromkeys(operators, 0)
        for operator in reversed(operators):
            level, reach = self.of[operator], operator.reach
            if reach.window or reach.anchored:
                self.extend(Level() for _ in range(len(self), level + 1))
                self[level].window = max(self[level].window, reach.window)
                self[level].anchored += [operator] * reach.anchored
                level += 1
            for source in operator.inputs:
                self.of[source] = max(self.of.get(source, 0), level)
        window = min(FOREVER, sum(level.window for level in self))
        self.reach = farthest(operator.reach for operator in operators)._replace(window=window)


def farthest(reaches: Iterable[Reach]) -> Reach:
    return Reach._make(map(max, zip(Reach(), *reaches, strict=True)))
