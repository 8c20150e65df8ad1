"""What one OVER keeps for one key."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from cepdb.engine.expressions.aggregates import Aggregate
from cepdb.engine.model.values import FOREVER, Time
from cepdb.engine.operators.context.tallies import TALLIES, Tally
from cepdb.net.specs import OverSpec


class Sliding:
    """The values of some time, or of some number of events."""

    __slots__ = ("_duration", "_most", "_tally", "_times")

    def __init__(self, tally: Tally, duration: int, most: int) -> None:
        self._tally, self._duration, self._most = tally, duration, most
        self._times: deque[int] = deque()

    def __len__(self) -> int:
        return len(self._times)

    def add(self, time: int, value: Any) -> Any:
        """Returns the aggregate of the window that ends with this value."""
        tally, times, oldest = self._tally, self._times, time - self._duration
        while times and (times[0] < oldest or len(times) >= self._most):
            times.popleft()
            tally.drop_oldest()
        times.append(time)
        tally.add(value)
        return tally.aggregate.result(tally.state())

    def undo(self) -> None:
        """Take back the value that was just added."""
        self._times.pop()
        self._tally.drop_newest()

    def evict(self, horizon: int) -> int | None:
        """Drop what no event from `horizon` on can use. If time ended the use of any, return when."""
        times, needed_until = self._times, None
        while times and ((is_old := times[0] < horizon - self._duration) or len(times) >= self._most):
            time = times.popleft()
            self._tally.drop_oldest()
            needed_until = time + self._duration if is_old else needed_until
        return needed_until

    def save(self) -> tuple[int, list[Any]]:
        """From when it has values, and what `load` takes."""
        self.evict(-FOREVER)
        return self._times[0] if self._times else FOREVER, [list(self._times), list(self._tally.values)]

    def load(self, saved: list[Any]) -> None:
        self._times = deque(saved[0])
        for value in saved[1]:
            self._tally.add(value)


class Running:
    """The fold of all the values so far."""

    __slots__ = ("_aggregate", "_before", "_state")

    def __init__(self, aggregate: Aggregate) -> None:
        self._aggregate = aggregate
        self._state: Any = None
        self._before: Any = None

    def __len__(self) -> int:
        return 0 if self._state is None else max(1, len(self._state)) if type(self._state) is set else 1

    def add(self, time: int, value: Any) -> Any:
        aggregate, state = self._aggregate, self._state
        if type(state) is set:  # It is changed in place, since a copy would cost its size. `undo` needs what is new.
            self._before = aggregate.add(set(), value) - state
        else:
            self._before = state
        self._state = aggregate.add(aggregate.start() if state is None else state, value)
        return aggregate.result(self._state)

    def undo(self) -> None:
        if type(self._before) is set:
            self._state -= self._before
        else:
            self._state = self._before

    def evict(self, horizon: int) -> int | None:
        return None

    def save(self) -> tuple[int, list[Any]]:
        return -FOREVER, [self._state]

    def load(self, saved: list[Any]) -> None:
        (self._state,) = saved


Window = Sliding | Running


def is_running(spec: OverSpec) -> bool:
    return spec["duration"] is None and spec["events"] is None


def window_maker(spec: OverSpec, aggregate: Aggregate, time: type[Time]) -> Callable[[], Window]:
    if is_running(spec):
        return lambda: Running(aggregate)
    tally, duration = TALLIES[spec["of"][0]], FOREVER if spec["duration"] is None else spec["duration"]
    return lambda: Sliding(tally(aggregate, time), duration, spec["events"] or FOREVER)
