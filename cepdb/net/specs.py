"""The spec of each kind of node, as it is stored.

A node's id is a digest of its spec. So a new field must be absent where it is not used, or ids would change and the
saved tokens of running rules would be left behind. Times are microseconds, and a slot is a variable's number.
"""

from typing import Any, NotRequired, TypedDict

Expression = list[Any]
"""`[op, value, *arguments]`: see `cepdb.cdl.expression`."""
Path = list[str]

HIDDEN_ATTRIBUTES = {"OP": "", "PHASE": "\x01", "TYPE": "\x02", "SINCE": "\x03"}
"""The functions of an event that a token carries as attributes, under names that are no user's."""


ALL_ROWS = 0
"""In the values of a PATTERN, the slot of the rule's variable and of its zone. Any other slot is a label's number."""


class KeySpec(TypedDict):
    paths: list[Path]
    per: bool
    """PER compares keys exactly. A key made from equalities only groups events, and the tests still run."""


class WindowSpec(TypedDict):
    start: int
    end: int
    daily: bool


class TimeSpec(TypedDict):
    """A rule's time clauses. It is the whole spec of a `silence`."""

    within: int | None
    window: WindowSpec | None
    span: int | None
    """The longest time from a match's first event to its last."""
    timezone: str


class SelectSpec(TypedDict):
    key: KeySpec | None
    tests: list[Expression]
    timezone: str


class PreviousSpec(TypedDict):
    key: KeySpec | None
    depth: int


class OverSpec(TypedDict):
    of: Expression
    """The aggregate."""
    duration: int | None
    events: int | None
    """With neither, the window is ALL."""
    key: list[Path] | None
    """If it is not the rule's."""


class RecallSpec(TypedDict):
    key: KeySpec | None
    """The rule's."""
    ignored: list[Expression]
    figures: list[OverSpec]
    """Each after those that it uses."""
    steps: list[list[list[Path] | None]]
    """Each way in which PREV goes back from an event, as the key of each step. None is the rule's."""
    is_whole: bool
    timezone: str


class KeepSpec(TypedDict):
    key: KeySpec
    within: int
    tests: list[Expression]
    """The parts of AMONG's IF that name only its own event."""
    timezone: str


class GatheredSpec(TypedDict):
    of: Expression
    group: int


class GroupSpec(TypedDict):
    """In its expressions the match's event has slot 0, and the group's has slot 1."""

    tests: list[Expression]
    linked: float | None
    figures: list[GatheredSpec]


class GatherSpec(TypedDict):
    groups: list[GroupSpec]
    """The `keep` of each is at the arc after that of the one before. The first arc brings the matches' events."""
    tests: list[Expression]
    """An event that fails one is no match, and so needs no group."""
    timezone: str


class DrawSpec(TypedDict):
    """Which events, other than its own, a report may show something of. It is for `forget`."""

    type: str
    paths: list[Path]
    """They have these attributes in common with one of its own events,"""
    duration: int | None
    events: int | None
    """and are at most so long, and so many events, before that. None is no limit."""


class LocateSpec(TypedDict):
    relation: str
    distance: float | Expression | None
    """An expression names only the zone."""


_Filtered = TypedDict("_Filtered", {"if": Expression | None})


class TrackSpec(_Filtered):
    key: KeySpec | None
    condition: Expression | None
    margin: float | Expression
    timezone: str
    radius: NotRequired[float | Expression]
    gap: NotRequired[int | Expression]
    dwell: NotRequired[Expression]
    """With either of the last two it serves only DWELL. An expression gives seconds."""
    crossings: NotRequired[bool]
    """Whether each of its events is linked to its CROSSING."""


class FenceSpec(TypedDict):
    fence: str
    dwell: int
    """It is 0 if the track computes the length."""


class LatestSpec(TypedDict):
    key: list[Path]
    zoned: bool
    spare: int
    """How many later events of its type may belong to a token's own match."""


class PlaceSpec(TypedDict, total=False):
    """Empty for a place that only holds tokens, and never changes them."""

    latest: LatestSpec
    most: int
    resets: str
    owner: str
    """Digests that keep apart the places whose tokens are closed or consumed differently."""


class ResetSpec(TypedDict):
    tests: list[Expression]
    timezone: str


class MemberSpec(TypedDict):
    slot: int
    input: int
    """The position of the arc from its place."""
    held: NotRequired[bool]
    repeat: NotRequired[list[Any] | None]
    followers: NotRequired[list[int]]
    """A blocker's members have none of these three."""


class ZoneSearchSpec(LocateSpec):
    slot: int
    operand: Expression


class AbsenceSpec(TypedDict):
    after: list[int]
    before: list[int]
    strict: bool
    blockers: list["PatternSpec"]


class PatternSpec(TypedDict):
    members: list[MemberSpec]
    order: list[list[int]]
    tests: list[Expression]
    zones: list[ZoneSearchSpec]
    absences: list[AbsenceSpec]


class JoinSpec(PatternSpec, TimeSpec):
    deadline: bool
    mirrored: list[int]
    """The slots in which a new event need not be tried, since another gives the same sets of events."""


class WaitSpec(JoinSpec):
    """A join's whose last absence has a FOR."""

    lasts: Expression


class PolicySpec(TypedDict):
    policy: str
    consumes: bool


TermSpec = list[Any]
"""`[kind, value, *terms]`: see `cepdb.cdl.rows`. A label's value is its number, and a repetition's is `[least, most,
is_greedy]`."""


class RecognizeSpec(TypedDict):
    labels: list[str]
    term: TermSpec
    definitions: list[Expression | None]
    """One for each label."""
    skip: str
    skip_label: int
    gap: int | None
    within: int | None
    depth: int
    """How far back PREV looks from a row of a match."""
    timezone: str


QuietSpec = TypedDict("QuietSpec", {"for": int, "by": list[Expression] | None, "within_key": bool})

Views = dict[str, list[list[int | None]]]
"""For each join, the ways in which its slots are the rule's variables."""


class OutputSpec(TypedDict):
    """The final transition's."""

    name: str
    variables: list[str]
    zones: list[str]
    views: dict[str, Views]
    """For each policy and silence."""
    per: list[Path]
    quiet: QuietSpec | None
    returns: list[tuple[str, Expression]]
    actions: list[tuple[str, list[Expression]]]
    hidden: bool
    reads: list[tuple[str, str]]
    """Each type with each attribute that the rule reads from it."""
    counts_from_definition: bool
    timezone: str
    shape: NotRequired[Expression]
    lookups: NotRequired[dict[str, list[str]]]
    """The columns that it reads of each."""
    draws: NotRequired[list[DrawSpec]]


class MeasureSpec(OutputSpec):
    """The final transition's, in a rule with PATTERN."""

    labels: list[str]


class EpisodeSpec(OutputSpec):
    """The final transition's, in a rule with EPISODE. The ending event has the slot after those of the zones."""

    by: list[Expression] | None
    within_key: bool
    gap: Expression | None
    every: int | None
    ending: str | None
    """UNTIL's variable."""
    until: list[Expression]
    """The parts of its IF that name more than the ending event. Its `select` has the others."""
    or_until: NotRequired[list[list[Expression]]]
    """The same for each further side of UNTIL."""
    lasting: int | None
    once: Expression | None
    having: Expression | None
    phases: list[str]
    action_phases: list[str | None]
    gathers: str
    """A digest of its key and of what it keeps of its matches. A next version with the same keeps its episodes."""
