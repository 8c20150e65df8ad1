"""A checked and simplified rule: what the compiler hands to the net builder.

Every `||` is expanded, so a rule is a list of branches, each a plain conjunction of events.
Times are whole microseconds and distances are metres. Types are canonical names.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from cepdb.cdl.expression import Expr, Path
from cepdb.cdl.rows import RowPattern

Policy = Literal["ALL", "RECENT", "CHRONICLE", "CONTINUOUS", "CUMULATIVE"]
Phase = Literal["start", "end"]
Change = Callable[[Expr], Expr]


@dataclass(frozen=True)
class Fence:
    """ENTER, EXIT, CROSS or DWELL. Its conditions name only the member's own variable."""

    kind: str
    only_if: Expr | None = None
    condition: Expr | None = None
    """Stands in the zone's place."""
    margin: float | Expr = 0.0
    dwell: int | Expr = 0
    gap: int | Expr | None = None
    radius: float | Expr | None = None
    """These four may be computed from the zone, in metres or seconds, and DWELL's two from the report too."""

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(value for value in vars(self).values() if isinstance(value, Expr))

    def map(self, change: Change) -> Fence:
        changed: dict[str, Any] = {name: change(v) for name, v in vars(self).items() if isinstance(v, Expr)}
        return replace(self, **changed)


@dataclass(frozen=True)
class ZoneRelation:
    """A relation to a zone variable."""

    relation: str
    distance: float | Expr | None = None


@dataclass(frozen=True)
class Member:
    """A variable and the events it may bind."""

    variable: str
    """An unnamed event gets a name that starts with `#`."""
    type: str
    via: Fence | ZoneRelation | None = None
    zone: str | None = None
    """The zone variable of `via`. Members of a branch, and of its blockers, that share one share the zone."""
    tests: tuple[Expr, ...] = ()
    """Parts that name only this variable and its zone, outside aggregates. Under RECENT, only those written so."""
    repeat: tuple[int, int | None] | None = None
    followers: tuple[str, ...] = ()
    """The variables of the next ORDER member that binds an event, found by walking outward."""
    recent_key: tuple[Path, ...] = ()
    """Under RECENT, the attributes that WHERE equates with another variable."""
    previous: int = 0
    """How far back PREV looks from it."""


@dataclass(frozen=True)
class ZoneSearch:
    """A relation to a zone variable whose operand is more than one plain event."""

    zone: str
    operand: tuple[str, ...]
    relation: ZoneRelation


@dataclass(frozen=True)
class Absence:
    """A negation: no match of any of `blockers` may lie in its scope."""

    after: tuple[str, ...]
    """The variables of the nearest member before it; empty where the window gives the start."""
    before: tuple[str, ...]
    """The same after it; empty where the end is a deadline."""
    blockers: tuple[Branch, ...]
    """Their tests may name the variables of the branches around them."""
    strict: bool = False
    """Whether the match's own events block too, as between the members of NEXT."""
    lasts: Expr | None = None
    """FOR, in seconds."""


@dataclass(frozen=True)
class Branch:
    members: tuple[Member, ...]
    """In written order."""
    order: frozenset[tuple[str, str]] = frozenset()
    """Every pair (earlier, later) of variables; transitively closed."""
    tests: tuple[Expr, ...] = ()
    """The remaining parts of WHERE, and the relations used as pattern operators."""
    absences: tuple[Absence, ...] = ()
    zone_searches: tuple[ZoneSearch, ...] = ()

    @property
    def lasts(self) -> Expr | None:
        """The FOR of the absence that ends it."""
        return next((absence.lasts for absence in self.absences if absence.lasts), None)

    @property
    def ends_optionally(self) -> bool:
        return any(member.repeat and not member.repeat[0] and not member.followers for member in self.members)

    @property
    def waits(self) -> bool:
        """Whether it is decided at a deadline."""
        return self.ends_optionally or any(not absence.before for absence in self.absences)

    def walk(self) -> Iterator[Branch]:
        """This branch, then its blockers and theirs."""
        yield self
        for absence in self.absences:
            for blocker in absence.blockers:
                yield from blocker.walk()


@dataclass(frozen=True)
class Window:
    """AT or BETWEEN, both ends included."""

    start: int
    end: int
    daily: bool = True
    """Daily ends count from midnight on the wall clock; the others from 1970 in UTC."""


@dataclass(frozen=True)
class Action:
    name: str
    arguments: tuple[Expr, ...] = ()
    phase: Phase | None = None
    """The only report of an episode that calls it."""
    at: int = field(default=0, compare=False)


@dataclass(frozen=True)
class Ending:
    """One side of UNTIL, or an IGNORE."""

    type: str
    variable: str
    only_if: Expr | None = None
    at: int = field(default=0, compare=False)
    previous: int = 0

    def map(self, change: Change) -> Self:
        return replace(self, only_if=self.only_if and change(self.only_if))


@dataclass(frozen=True, kw_only=True)
class Among(Ending):
    per: tuple[Path, ...]
    within: int
    linked: float | None = None


@dataclass(frozen=True)
class Context:
    """What the events of one type are told of their past, and which of them are ignored, before a rule sees them."""

    ignored: tuple[Expr, ...] = ()
    figures: tuple[Expr, ...] = ()
    """Each `over`, after those that it uses."""
    steps: tuple[tuple[tuple[Path, ...] | None, ...], ...] = ()
    """Each way in which PREV goes back from an event, as the key of each step. None is the rule's."""
    is_whole: bool = False
    """Whether it is kept for all the rule's keys together."""


@dataclass(frozen=True)
class Episode:
    by: tuple[Expr, ...] | None = None
    gap: Expr | None = None
    every: int | None = None
    until: Ending | None = None
    or_until: tuple[Ending, ...] = ()
    """The further sides of UNTIL. They have the first one's variable."""
    lasting: int | None = None
    """FOR."""
    once: Expr | None = None
    having: Expr | None = None
    phases: tuple[Phase, ...] = ("end",)

    @property
    def endings(self) -> tuple[Ending, ...]:
        return (self.until, *self.or_until) if self.until else ()

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return tuple(filter(None, (*(ending.only_if for ending in self.endings), self.once, self.having)))

    def with_endings(self, endings: Iterable[Ending]) -> Episode:
        sides = tuple(endings)
        return replace(self, until=sides[0] if sides else None, or_until=sides[1:])

    @property
    def values(self) -> tuple[Expr, ...]:
        """All that it works out from the episode so far. BY sees only one match."""
        return (*self.conditions, *filter(None, [self.gap]))

    def map(self, change: Change) -> Episode:
        gap, once, having = (value and change(value) for value in (self.gap, self.once, self.having))
        changed = self.with_endings(ending.map(change) for ending in self.endings)
        return replace(changed, by=self.by and tuple(map(change, self.by)), gap=gap, once=once, having=having)


@dataclass(frozen=True, kw_only=True)
class Clauses:
    """Those that have one form in a rule as it was written and as it is compiled."""

    within: int | None = None
    policy: Policy = "ALL"
    reuse: bool = False
    quiet: int | None = None
    quiet_by: tuple[Expr, ...] | None = None
    actions: tuple[Action, ...] = ()
    shape: Expr | None = None
    episode: Episode | None = None
    row_pattern: RowPattern | None = None
    amongs: tuple[Among, ...] = ()
    ignores: tuple[Ending, ...] = ()

    @property
    def consumes(self) -> bool:
        return self.policy != "ALL" and not self.reuse

    @property
    def until(self) -> Ending | None:
        return self.episode.until if self.episode else None

    @property
    def endings(self) -> tuple[Ending, ...]:
        return self.episode.endings if self.episode else ()

    @property
    def context_conditions(self) -> tuple[Expr, ...]:
        """Those of AMONG and IGNORE."""
        return tuple(clause.only_if for clause in (*self.amongs, *self.ignores) if clause.only_if)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.row_pattern.labels if self.row_pattern else ()

    @property
    def definitions(self) -> tuple[Expr, ...]:
        """The conditions of DEFINE."""
        return self.row_pattern.conditions if self.row_pattern else ()

    def map_clauses(self, change: Change) -> Self:
        return replace(
            self,
            quiet_by=self.quiet_by and tuple(map(change, self.quiet_by)),
            actions=tuple(replace(action, arguments=tuple(map(change, action.arguments))) for action in self.actions),
            shape=self.shape and change(self.shape),
            episode=self.episode and self.episode.map(change),
            row_pattern=self.row_pattern and self.row_pattern.map(change),
            amongs=tuple(among.map(change) for among in self.amongs),
            ignores=tuple(ignore.map(change) for ignore in self.ignores),
        )


@dataclass(frozen=True)
class Rule(Clauses):
    name: str
    """As written."""
    source: str
    """Text that compiles, alone, to this rule."""
    branches: tuple[Branch, ...]
    silences: tuple[tuple[Branch, ...], ...] = ()
    """For each side that is only `!X`, the branches of X."""
    variables: tuple[str, ...] = ()
    """The event variables that a match can bind, in written order."""
    per: tuple[Path, ...] = ()
    equal_key: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """Without PER: for each of the rule's types, the attributes that WHERE makes equal across all its events."""
    contexts: Mapping[str, Context] = field(default_factory=dict)
    """For the types that need more than plain PREV."""
    has_crossings: bool = False
    """Whether it uses CROSSING."""
    window: Window | None = None
    timezone: str = "UTC"
    returns: tuple[tuple[str, Expr], ...] = ()
    hidden: bool = False
    warnings: tuple[str, ...] = field(default=(), compare=False)

    @property
    def tops(self) -> list[Branch]:
        """Its branches and those of its silences, but not their blockers."""
        return [*self.branches, *(branch for silence in self.silences for branch in silence)]

    @property
    def outputs(self) -> tuple[Expr, ...]:
        """Every value that it works out from its matches."""
        arguments = (argument for action in self.actions for argument in action.arguments)
        gathering = (*self.episode.values, *(self.episode.by or ())) if self.episode else ()
        shown = (*(value for _, value in self.returns), *filter(None, [self.shape]))
        return (*shown, *arguments, *(self.quiet_by or ()), *gathering)
