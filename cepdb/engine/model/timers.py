"""Deadlines, in the order in which they fire."""

from collections.abc import Callable, Collection, Hashable
from heapq import heapify, heappush
from itertools import count
from typing import Any

from cepdb.engine.model.values import FOREVER

Action = Callable[[Any], None]
Entry = tuple[int, int, int, str, int, Any, Action, Any]
"""A timer's time, rank and `seq`, two tie-breakers, and its operator, action and argument."""


class Timers:
    """Those of one instant go by rank, then by the `seq` of the event that began them, however they came to be set."""

    def __init__(self) -> None:
        self.heap: list[Entry] = []
        self._tickets = count()
        self._keyed: dict[tuple[Any, Hashable], list[int]] = {}
        """For each operator and key: the time and `seq` that are wanted, and those of its entry in the heap."""

    def add(self, operator: Any, due: int, rank: int, seq: int, action: Action, argument: Any) -> None:
        heappush(
            self.heap,
            (due, rank, seq, operator.node if operator else "", next(self._tickets), operator, action, argument),
        )

    def before(self, time: int, action: Callable[[], None], operator: Any = None, order: int = 0) -> None:
        """Do something once all that is earlier than a time has happened, and nothing else has."""
        self.add(operator, time - 1, FOREVER, order, lambda _: action(), None)

    def reset(self, operator: Any, key: Hashable, due: int, rank: int, seq: int, action: Action) -> None:
        """Set the one timer that an operator has for a key. The action gets the key, and FOREVER turns the timer off.

        Most are put off at every event. That touches no entry of the heap: the entry waits again when it comes up.
        """
        timer = self._keyed.get((operator, key))
        if timer is not None and due >= timer[2]:
            timer[0], timer[1] = due, seq
        elif due < FOREVER:
            timer = self._keyed[operator, key] = [due, seq, due, seq]
            self.add(operator, due, rank, seq, self._come_up, (operator, key, rank, action, timer))

    def cancel(self, operators: Collection[object]) -> None:
        """Forget all that some operators wait for."""
        if operators:
            self.heap[:] = [entry for entry in self.heap if entry[5] not in operators]
            heapify(self.heap)
            self._keyed = {name: timer for name, timer in self._keyed.items() if name[0] not in operators}

    def _come_up(self, entry: tuple[Any, Hashable, int, Action, list[int]]) -> None:
        operator, key, rank, action, timer = entry
        if self._keyed.get((operator, key)) is not timer:  # An earlier one has taken its place.
            return
        due, seq, queued_due, queued_seq = timer
        is_put_off = due > queued_due or (due == queued_due and seq > queued_seq)
        if is_put_off and due < FOREVER:
            timer[2], timer[3] = due, seq
            self.add(operator, due, rank, seq, self._come_up, entry)
            return
        del self._keyed[operator, key]
        if not is_put_off:
            action(key)
