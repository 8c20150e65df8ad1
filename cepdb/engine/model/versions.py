"""Which events a rule sees, and which matches are its to report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cepdb.engine.model.tokens import Mark, Token


class View(NamedTuple):
    """The events that a rule sees. Rules share tokens only if they share a view, though they always share nodes."""

    name: str
    mark: Mark
    since: int | None = None

    def stored(self, event_id: int, batch: int) -> tuple[int, int]:
        """When an event counts as stored. Those that `since` reaches back to meet the zones of the rule's day."""
        if self.since is None:
            return event_id, batch
        return max(event_id, self.mark.event_id + 1), max(batch, self.mark.sealed)

    def sees(self, token: Token) -> bool:
        if self.mark.precedes(token.id, token.batch) or (self.since is not None and token.time >= self.since):
            return True
        # A composite event is new when it is decided, however old its events are.
        return token.is_composite and (self.mark.clock is None or token.time > self.mark.clock)


EVERYTHING = View("", Mark())


@dataclass(frozen=True)
class Version:
    """A version of a rule, as the engine runs it."""

    id: int
    final: str
    """Its final transition."""
    view: View = EVERYTHING
    after: Mark | None = None
    """Where it took over from the version before."""
    until: Mark | None = None
    """Where it was replaced or dropped."""
    pauses: tuple[tuple[Mark, Mark | None], ...] = ()
    stopped: bool = False
    lineage: tuple[int, ...] = ()
    """The earlier versions whose matches count as its own when events are consumed, and for QUIET."""
    goes_over: tuple[int, ...] = ()
    """The earlier versions whose events its `since` makes it read again."""
    previous: str | None = None
    following: str | None = None
    """The final transitions of the versions that it takes over from and hands over to."""

    def is_paused(self, events: Sequence[Token], ended: int) -> bool:
        return any(
            paused.precedes_match(events, ended) and not (resumed and resumed.precedes_match(events, ended))
            for paused, resumed in self.pauses
        )

    def may_repair(self, newest_event: int, ended: int) -> bool:
        """Repair leaves alone what was decided before the rule last changed, paused or resumed."""
        marks = [mark for mark in (self.after, *(resumed or paused for paused, resumed in self.pauses)) if mark]
        last = self.until or max(marks, key=lambda mark: (mark.event_id, mark.clock or 0), default=None)
        return last is None or last.clock is None or ended > last.clock or newest_event > last.event_id
