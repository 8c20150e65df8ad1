"""The budget of a rule's searches over its recent events, so that no rule can keep the others waiting for long."""

from collections.abc import Sequence

from cepdb.engine.model.moment import Moment
from cepdb.engine.model.versions import Version

UNMETERED = 64
"""Searches of so few steps can never use up the budget, and need not be charged."""
_RECENT_EVENTS = 150
_UNWANTED_STEPS = 1_000_000
_FOR_JOINS = "Add PER or a POLICY, shorten WITHIN, or test each event by itself."


class Meter:
    """A leaky bucket: each event that is searched for lets its share of the limit drain away."""

    def __init__(self, moment: Moment) -> None:
        self.recent = 0
        self._moment = moment
        self._share = max(UNMETERED, moment.limits.steps // _RECENT_EVENTS)
        self._event = -1
        self.since_unwanted = 0

    def drain(self, events: int) -> None:
        """For some that a sieve spared a search."""
        if self.recent:
            self.recent = max(0, self.recent - events * self._share)

    def charge(self, steps: int, versions: Sequence[Version], advice: str = _FOR_JOINS) -> str | None:
        """Returns why the versions that searched must stop, if they must."""
        limits, event = self._moment.limits, self._moment.event.seq
        limits.attend()
        if event != self._event:
            self._event, self.recent = event, max(0, self.recent - self._share)
        self.recent += steps
        if self.recent > limits.steps:
            return (
                f"stopped: its recent events took more than {limits.steps:,} steps of search (the setting "
                f"max_rule_steps). {advice}"
            )
        if limits.unwanted and all(version.id in limits.unwanted for version in versions):
            self.since_unwanted += steps
        return "" if self.since_unwanted > _UNWANTED_STEPS else None
