"""Which stretches of time a replay reads and decides.

An operator with a window needs its input from that long before, and passes a change on for that long after. One without
a window names an *anchor* on each side, by which it expects not to depend on what came before. Going through the levels
gives a stretch round each late event. A stretch that gets as far as what is still going on runs to the present.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.past import EVERY_KEY, Anchor, Past, Question
from cepdb.engine.run.levels import Levels

TO_THE_PRESENT = -FOREVER - 1
_FURTHER = 4
"""How many times as long each try waits for the memories to agree."""


class Task(NamedTuple):
    """What is to be put right for one key, or for EVERY_KEY."""

    key: Key
    late: Sequence[int]
    """The times from which it is wrong, in order."""
    settled: int = TO_THE_PRESENT
    """Only a stretch that ends before this leaves the live tokens as they are."""
    is_needed: bool = True
    """Whether it must be done as well as it can be, even if retention has removed some of its past."""
    first: int = -FOREVER
    """The key has no event that matters before this."""
    last: int = FOREVER
    """Nor any after this."""
    effort: int = 0


@dataclass(eq=False)
class Stretch:
    task: Task
    late: list[int]
    starts: list[int]
    """For each level, from when its output must be right. Last, from when events are read."""
    end: int
    """The last time that it reads and decides, or FOREVER."""
    needs_from: int
    """From when retention must have removed nothing."""
    behind: list[Anchor] = field(default_factory=list)
    ahead: list[Anchor] = field(default_factory=list)

    @property
    def start(self) -> int:
        return self.late[0]

    @property
    def begin(self) -> int:
        return max(self.starts[-1], self.task.first)


def around(task: Task, levels: Levels) -> list[Stretch]:
    """A stretch for each cluster of late events, not yet widened."""
    reach = levels.reach
    gap = FOREVER if task.key is EVERY_KEY or reach.echo else reach.window
    stretches: list[Stretch] = []
    for time in task.late:
        if stretches and (time - stretches[-1].end <= gap or stretches[-1].end >= task.settled):
            stretches[-1].late.append(time)
            stretches[-1].end = time
        else:
            stretches.append(Stretch(task, [time], [time], time, time))
    return stretches


def widen_back(stretches: list[Stretch], levels: Levels, past: Past, pruned_until: int) -> None:
    for level in levels:
        questions = [_question(stretch, stretch.starts[-1], pruned_until) for stretch in stretches]
        answers = [operator.look_back(past, questions) for operator in level.anchored]
        for stretch, *anchors in zip(stretches, *answers, strict=True):
            stretch.behind += anchors
            stretch.starts.append(max(-FOREVER, min([stretch.starts[-1] - level.window, *(a.time for a in anchors)])))
            stretch.needs_from = min([stretch.needs_from - level.window, *(anchor.needs_from for anchor in anchors)])


def widen_ahead(stretches: list[Stretch], levels: Levels, past: Past) -> None:
    after = levels.reach.window
    for level in reversed(levels):
        after -= level.window
        # Rules that hold nothing are done with an event at once, so for them the key's last will do as an anchor.
        limits = {stretch: stretch.task.settled - after - bool(levels.reach.window) for stretch in stretches}
        for stretch, limit in limits.items():
            if levels.reach.echo >= FOREVER or stretch.end + max(level.window, 1) > limit:
                stretch.end = FOREVER
        open_ended = [stretch for stretch in stretches if stretch.end < FOREVER]
        questions = [_question(stretch, stretch.end, limits[stretch]) for stretch in open_ended]
        answers = [operator.look_ahead(past, questions) for operator in level.anchored]
        for stretch, *anchors in zip(open_ended, *answers, strict=True):
            stretch.ahead += anchors
            stretch.end = max([stretch.end + level.window, *(anchor.time for anchor in anchors)])
    for stretch in stretches:
        stretch.end += levels.reach.echo * _FURTHER**stretch.task.effort
        if stretch.end > stretch.task.settled or (levels.reach.echo and stretch.task.key is EVERY_KEY):
            stretch.end, stretch.ahead = FOREVER, []


def merge(stretches: list[Stretch]) -> dict[Key, list[Stretch]]:
    """Each key's, in order and apart."""
    by_key: dict[Key, list[Stretch]] = {}
    for stretch in stretches:
        own = by_key.setdefault(stretch.task.key, [])
        while own and stretch.starts[-1] <= own[-1].end:
            earlier = own.pop()
            earlier.late += stretch.late
            earlier.end = max(earlier.end, stretch.end)
            # The last late event's anchors say whether the effect of them all is over.
            earlier.ahead = stretch.ahead if earlier.end < FOREVER else []
            stretch = earlier
        own.append(stretch)
    return by_key


def _question(stretch: Stretch, time: int, limit: int) -> Question:
    return Question(stretch.task.key, time, limit, stretch.task.effort, stretch.start)
