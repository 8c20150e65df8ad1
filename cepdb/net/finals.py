"""The spec of a rule's final transition."""

from collections.abc import Iterator, Mapping, Sequence

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.expression import AGGREGATES, Expr
from cepdb.cdl.rule import Ending, Episode, Member
from cepdb.cdl.vocabulary import OF_AN_EPISODE
from cepdb.net.canonical import Slots, as_shape, encode, is_event
from cepdb.net.context import draws, identity
from cepdb.net.model import digest, spelling
from cepdb.net.rows import row_slots
from cepdb.net.specs import EpisodeSpec, Expression, OutputSpec, QuietSpec

_RUNNING = {("LENGTH", "PATH"), ("CENTROID", "POINTS")}
"""What is worked out as the points come, so that they need not be kept."""


def output_spec(rule: Rule, views: Mapping[str, Mapping[str, list[dict[str, int]]]]) -> OutputSpec:
    """`views` has, for each policy or silence and each of its joins, the ways to name that join's slots."""
    every_view = [view for joins in views.values() for ways in joins.values() for view in ways]
    zones = sorted({name for view in every_view for name in view} - {*rule.variables})
    names = [*rule.variables, *zones]
    slots = _slots(rule, names)
    quiet: QuietSpec | None = None
    if rule.quiet is not None:
        quiet = {
            "for": rule.quiet,
            "by": _by(rule.quiet_by, slots),
            "within_key": _stays_within_key(rule, rule.quiet_by),
        }
    spec: OutputSpec = {
        "name": canonical_name(rule.name),
        "variables": list(rule.variables),
        "zones": zones,
        "views": {
            transition: {join: [list(map(view.get, names)) for view in ways] for join, ways in joins.items()}
            for transition, joins in views.items()
        },
        "per": list(map(list, rule.per)),
        "quiet": quiet,
        "returns": [(name, encode(value, slots)) for name, value in rule.returns],
        "actions": [(action.name, [encode(value, slots) for value in action.arguments]) for action in rule.actions],
        "hidden": rule.hidden,
        "reads": sorted(needs(rule).attributes),
        "counts_from_definition": bool(rule.silences and not rule.per),
        "timezone": rule.timezone,
    }
    if rule.shape:
        spec["shape"] = as_shape(encode(rule.shape, slots))
    if drawn := draws(rule):
        spec["draws"] = drawn
    if (wanted := needs(rule)).lookups:
        columns = sorted(wanted.columns)
        spec["lookups"] = {name: [c for lookup, c in columns if lookup == name] for name in sorted(wanted.lookups)}
    return spec


def episode_spec(rule: Rule, episode: Episode, output: OutputSpec) -> EpisodeSpec:
    slots = _slots(rule, [*output["variables"], *output["zones"]])
    gap, once, having = (encode(part, slots) if part else None for part in (episode.gap, episode.once, episode.having))
    by = _by(episode.by, slots)
    until, *or_until = [
        [encode(part, slots) for part in _until_parts(side) if part not in member.tests]
        for side, member in zip(episode.endings, ending_members(episode), strict=True)
    ] or [[]]
    kept = sorted({spelling(found) for value in rule.outputs for found in gathered(encode(value, slots))})
    # A variable that some matches lack gives them all one key, NULL.
    always = set.intersection(*({member.variable for member in branch.members} for branch in rule.tops))
    named = episode.by and [value for value in episode.by if value.variable in always]
    previous = sorted({(slots[m.variable], m.previous) for top in rule.tops for m in top.members if m.previous})
    within_key = _stays_within_key(rule, named)
    gathers = output["per"], by, within_key, len(output["variables"]), len(output["zones"]), kept, previous
    spec: EpisodeSpec = {
        **output,  # type: ignore[typeddict-item]
        "per": [list(path) for path in rule.per if episode.by is None or path in _attributes(episode.by)],
        "by": by,
        "within_key": within_key,
        "gap": gap,
        "every": episode.every,
        "ending": episode.until.variable if episode.until else None,
        "until": until,
        "lasting": episode.lasting,
        "once": once,
        "having": having,
        "phases": list(episode.phases),
        "action_phases": [action.phase for action in rule.actions],
        "gathers": digest(*gathers, *identity(rule)),
    }
    if or_until:
        spec["or_until"] = or_until
    return spec


def ending_members(episode: Episode) -> Iterator[Member]:
    """The event of each side of UNTIL, with the tests that need no episode."""
    for side in episode.endings:
        alone = (part for part in _until_parts(side) if part.names() == {side.variable} and not _is_gathered(part))
        yield Member(side.variable, side.type, tests=tuple(alone), previous=side.previous)


def gathered(value: Expression) -> Iterator[Expression]:
    """The aggregates in a value for which an episode keeps a figure. It has its count and its two ends anyway."""
    if is_gathered(value):
        yield value
    else:
        for argument in value[2:]:
            yield from gathered(argument)


def is_gathered(value: Expression) -> bool:
    op, _, *arguments = value
    if op in ("FIRST", "LAST"):
        return not is_event(value)
    return bool(arguments) and (op in AGGREGATES or (op, arguments[0][0]) in _RUNNING)


def _slots(rule: Rule, names: Sequence[str]) -> Slots:
    if rule.row_pattern:
        return row_slots(rule)
    ending = [rule.until.variable] if rule.until else []
    return {name: slot for slot, name in enumerate([*names, *ending])}


def _by(values: Sequence[Expr] | None, slots: Slots) -> list[Expression] | None:
    return [encode(value, slots) for value in values] if values else None


def _stays_within_key(rule: Rule, by: Sequence[Expr] | None) -> bool:
    """Whether matches that have the same values under BY also have the same key."""
    return not rule.equal_key and (by is None or set(rule.per) <= _attributes(by))


def _attributes(values: Sequence[Expr]) -> set[tuple[str, ...]]:
    return {value.value for value in values if value.op == "attr" and value.args[0].op == "var"}


def _until_parts(side: Ending) -> list[Expr]:
    return list(side.only_if.parts()) if side.only_if else []


def _is_gathered(part: Expr) -> bool:
    return any(node.op in AGGREGATES | OF_AN_EPISODE or (node.op == "PHASE" and not node.args) for node in part.walk())
