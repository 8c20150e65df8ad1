"""The late and corrected events for which a family's keys are replayed. Retractions and revisions name them."""

from bisect import bisect_right
from collections.abc import Collection, Iterable

from cepdb.engine.model.values import Key

_MOST_LATE = 1_000
"""A key with more is being loaded in bulk."""


class Causes:
    def __init__(self, by_key: bool) -> None:
        self._by_key = by_key
        self._events: dict[Key, dict[int, tuple[int, bool]]] = {}
        """For each key, the earliest time of each event, and whether it was corrected."""
        self._incomplete: set[Key] = set()
        self._by_time: dict[Key, list[int]] = {}
        """A key's events, sorted once: `of` is asked about every match that a replay finds again."""

    def note(self, key: Key, event_id: int, time: int, is_corrected: bool = False) -> None:
        events = self._events.setdefault(key, {})
        self._by_time.pop(key, None)
        if event_id in events:
            events[event_id] = min(time, events[event_id][0]), is_corrected or events[event_id][1]
        elif is_corrected or len(events) < _MOST_LATE:
            events[event_id] = time, is_corrected
        else:
            self._incomplete.add(key)

    def keep_only(self, keys: Collection[Key]) -> None:
        self._events = {key: events for key, events in self._events.items() if key in keys}
        self._incomplete &= self._events.keys()
        self._by_time.clear()

    def of(self, key: Key, time: int, own: Iterable[int], most: int) -> dict[int, bool]:
        """Whether each was corrected, for a match's `own` events that are causes, or else the last up to its time."""
        events = self._of(key)
        chosen = [number for number in own if number in events]
        if not chosen and 0 < len(events) <= _MOST_LATE:
            if (home := self._home(key)) not in self._by_time:
                self._by_time[home] = sorted(events, key=events.__getitem__)
            end = bisect_right(self._by_time[home], time, key=lambda number: events[number][0])
            chosen = self._by_time[home][max(0, end - most) : end]
        if not chosen and events:  # Searching a bulk change for each of its matches would take too long.
            chosen = [next(iter(events))]
        return {number: events[number][1] for number in chosen}

    def count_corrected(self, key: Key, times: Iterable[int]) -> int:
        """At how many of some times an event was corrected."""
        return len({time for time, is_corrected in self._of(key).values() if is_corrected}.intersection(times))

    def are_known_to_spare(self, key: Key, event_ids: Iterable[int]) -> bool:
        events = self._of(key)
        return bool(events) and self._home(key) not in self._incomplete and events.keys().isdisjoint(event_ids)

    def _of(self, key: Key) -> dict[int, tuple[int, bool]]:
        return self._events.get(self._home(key), {})

    def _home(self, key: Key) -> Key:
        return key if self._by_key else ()
