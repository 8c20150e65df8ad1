"""Which events a version of a rule sees, and which matches are its to report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cepdb.engine.model.tokens import Mark, Token
from cepdb.engine.model.values import FOREVER


class View(NamedTuple):
    """The events that a rule sees. Rules share tokens only if they share a view, though they always share nodes."""

    name: str
    mark: Mark
    """It sees the events stored after this."""
    since: int | None = None
    """And the earlier ones from this time on."""
    reread: Mark | None = None
    """Where `since` was last given, if that was not at `mark`."""
    is_recomputed: bool = False
    """Whether that was by `recompute`. What it finds in the past then replaces what was found before."""

    @property
    def present(self) -> Mark:
        """The events before this are the past that `since` reads. They call no action."""
        return self.reread or self.mark

    def stored(self, event_id: int, batch: int) -> tuple[int, int]:
        """When an event counts as stored. Those that `since` reaches back to meet the zones of the rule's day."""
        if self.since is None:
            return event_id, batch
        present = self.present
        if event_id <= present.event_id and present.sealed:  # Its own batch is later if its time has been amended.
            batch = present.sealed
        return max(event_id, present.event_id + 1), max(batch, present.sealed)

    def sees(self, token: Token) -> bool:
        if self.mark.precedes(token.id, token.batch) or (self.since is not None and token.time >= self.since):
            return True
        # A composite event is new when it is decided, however old its events are.
        return token.is_composite and (self.mark.clock is None or token.time > self.mark.clock)


EVERYTHING = View("", Mark())


@dataclass(frozen=True)
class Version:
    """A version of a rule, as the engine runs it.

    Changes divide a rule's time by the clock, so that a late event meets the version that ran at its time:

        defined 09:00      replaced 10:00      paused 11:00      resumed 11:30
             |--- version 1 ---|--- version 2 ---|---- skipped ----|--- version 2 ---

    The clock cannot place what lies at the very instant of a change, or before the rule was first defined. That goes
    by whether its events were stored before the change or after it.
    """

    id: int
    final: str
    """Its final transition."""
    view: View = field(default=EVERYTHING, hash=False)
    after: Mark | None = field(default=None, hash=False)
    """Where it takes over from the version before: where it was defined, or the time that its `since` names."""
    until: Mark | None = field(default=None, hash=False)
    """Where it was replaced or dropped."""
    previous: Version | None = field(default=None, compare=False)
    following: str | None = None
    """The final transition of the version that replaced it."""
    is_reread: bool = False
    """Whether that version has `since`."""
    pauses: tuple[tuple[Mark, Mark | None], ...] = field(default=(), hash=False)
    stopped: bool = False
    aliases: tuple[tuple[int, Mark], ...] = field(default=(), hash=False)
    """The versions before it that have the very same net, each with where it was replaced. It runs for them all."""
    namesakes: tuple[int, ...] = field(default=(), hash=False)
    """The other earlier versions of its name, dropped ones too. It does not list again what they have listed."""
    first_defined: int = -FOREVER
    snapshots_from: int = -FOREVER
    """Up to this time it has run without leaving snapshots."""
    recomputes: bool = False
    """Whether it takes the place of all its namesakes from its takeover on, though they had run beyond that."""
    replaces: tuple[Version, ...] = field(default=(), compare=False)
    """Those namesakes, each as if it had always run alone."""

    @property
    def ids(self) -> list[int]:
        return [*(alias for alias, _ in self.aliases), self.id]

    @property
    def takes_over_at(self) -> int:
        return -FOREVER if self.after is None or self.after.clock is None else self.after.clock

    @property
    def ends_at(self) -> int:
        """The last time at which it decides anything."""
        return FOREVER if self.until is None else -FOREVER if self.until.clock is None else self.until.clock

    @property
    def is_dropped(self) -> bool:
        return self.until is not None and self.following is None

    def earlier(self) -> Iterator[Version]:
        """The versions that it follows on from, newest first."""
        version = self
        while version.previous:
            yield (version := version.previous)

    def has_begun(self, events: Sequence[Token], ended: int) -> bool:
        """Whether a match of some events, decided at a time, is no longer the previous version's."""
        return self.after is None or self._is_after(self.after, events, ended)

    def has_ended(self, events: Sequence[Token], ended: int) -> bool:
        if self.until is None:
            return False
        return self._is_after(self.until, events, ended) if self.following else self.until.precedes_match(events, ended)

    def is_paused(self, events: Sequence[Token], ended: int) -> bool:
        if self.pauses:  # What counts is the event that decides it, and not an earlier one that came late.
            events = [event for event in events if event.time == ended] or events
        for paused, resumed in self.pauses:
            if not self._is_after(paused, events, ended):
                continue
            if resumed is None:
                return True
            # A pause in which no event was stored hides no event that comes later.
            is_over = Mark.precedes_match if resumed.event_id == paused.event_id else self._is_after
            if not is_over(resumed, events, ended):
                return True
        return False

    def id_for(self, events: Sequence[Token], ended: int) -> int:
        """The id under which a match is stored."""
        return next((alias for alias, end in self.aliases if not self._is_after(end, events, ended)), self.id)

    def _is_after(self, mark: Mark, events: Sequence[Token], ended: int) -> bool:
        is_before = mark.clock is not None and self.first_defined < ended < mark.clock
        return not is_before and mark.precedes_match(events, ended)
