"""The specs of the transitions behind OVER, IGNORE and AMONG."""

from collections import defaultdict
from collections.abc import Iterator

from cepdb.cdl import Rule
from cepdb.cdl.expression import Expr, Path, find, unfolded
from cepdb.cdl.rule import Among, Context
from cepdb.net.canonical import as_set, encode, figure_spec, walk
from cepdb.net.model import Json, digest, spelling
from cepdb.net.specs import DrawSpec, Expression, GatherSpec, GroupSpec, KeepSpec, KeySpec, OverSpec, RecallSpec

_COUNTS = ("COUNT", "COUNT_DISTINCT")


def recall_spec(rule: Rule, context: Context) -> RecallSpec:
    figures = {spelling(spec): spec for spec in (figure_spec(figure.value) for figure in context.figures)}
    return {
        "key": _key(rule.per) if rule.per else None,
        "ignored": as_set([encode(condition, defaultdict(int)) for condition in context.ignored]),
        # One that uses another has that one's text in its own.
        "figures": [figures[text] for text in sorted(figures, key=lambda text: (len(text), text))],
        "steps": [[list(map(list, key)) if key else None for key in way] for way in context.steps],
        "is_whole": context.is_whole,
        "timezone": rule.timezone,
    }


def lineage(kind: str, spec: RecallSpec, over: OverSpec) -> str:
    """What an OVER ALL has in common with those of other versions that can go on from it."""
    key = over["key"] or (spec["key"]["paths"] if spec["key"] else [])
    return digest(kind, over["of"], key, spec["ignored"], spec["timezone"])


def lineages(rule: Rule) -> dict[str, Expr]:
    """Each OVER ALL of a rule, by its lineage."""
    return {
        lineage(kind, recall_spec(rule, context), figure_spec(figure.value)): figure
        for kind, context in rule.contexts.items()
        for figure in context.figures
        if figure.value.span.is_all
    }


def keep_spec(rule: Rule, among: Among) -> KeepSpec:
    alone = [encode(part, {among.variable: 0}) for part in _parts(among) if part.names() == {among.variable}]
    return {"key": _key(among.per), "within": among.within, "tests": as_set(alone), "timezone": rule.timezone}


def gather_spec(rule: Rule, tests: list[Expression]) -> GatherSpec:
    """`tests` are all those of the match's event."""
    figures = [figure.value for figure in find([*_tests(rule), *rule.outputs, *rule.definitions], "among")]
    groups: list[GroupSpec] = []
    for position, among in enumerate(rule.amongs):
        slots = defaultdict(int, {among.variable: 1})
        joint = [encode(part, slots) for part in _parts(among) if part.names() != {among.variable}]
        its_own = [figure_spec(figure) for figure in figures if figure.group == position]
        groups.append({"tests": as_set(joint), "linked": among.linked, "figures": as_set(its_own)})
    without_group = [test for test in tests if all(node[0] != "among" for node in walk(test))]
    return {"groups": groups, "tests": without_group, "timezone": rule.timezone}


def identity(rule: Rule) -> list[Json]:
    """What sets its events apart from those that another rule selects alike. Empty if there is nothing."""
    recalls = [[kind, recall_spec(rule, context)] for kind, context in rule.contexts.items()]
    keeps = [[among.type, keep_spec(rule, among)] for among in rule.amongs]
    return [
        *recalls,
        *keeps,
        *([gather_spec(rule, [])] if keeps else []),
        *(["CROSSING"] if rule.has_crossings else []),
    ]


def draws(rule: Rule) -> list[DrawSpec]:
    """A bare count shows nothing of any one event."""
    arguments = (argument for action in rule.actions for argument in action.arguments)
    shown = [*(value for _, value in rule.returns), *arguments, *filter(None, [rule.shape])]
    shown += (rule.episode and rule.episode.by) or ()
    figures = [figure for figure in find(shown, "over", "among") if figure.value.aggregate.op not in _COUNTS]
    found: list[DrawSpec] = []
    for among in (rule.amongs[figure.value.group] for figure in figures if figure.op == "among"):
        found.append(_draw(among.type, (), among.within, None))
    inner = list(unfolded(figure.value.aggregate for figure in figures))
    if any(find([*shown, *inner], "CROSSING")):  # The track's last report may be any number of events back.
        found += (
            _draw(member.type, rule.per, None, None) for top in rule.tops for member in top.members if member.zone
        )
    for kind, context in rule.contexts.items():
        looks = [*find([*shown, *inner], "PREV"), *figures, *find(inner, "over")]
        found += (draw for look in looks if look.op != "among" for draw in _draws_of(look, kind, context, rule))
    return as_set(found)


def _draws_of(look: Expr, kind: str, context: Context, rule: Rule) -> Iterator[DrawSpec]:
    """For one PREV or OVER. Where one is inside another, or IGNORE skips events, it gives more than it need."""
    steps = list(find(unfolded([look]), "PREV", "over"))
    keys = {(step.value.span.key if step.op == "over" else step.value) or rule.per for step in steps}
    is_relayed = any(among.type == kind for among in rule.amongs) and look.events() <= {a.variable for a in rule.amongs}
    if (look.op == "over" and look not in context.figures) or (look.op == "PREV" and not context.steps):
        return
    if is_relayed or len(keys) > 1:
        yield _draw(kind, (), None, None)
        return
    spans = [step.value.span for step in steps if step.op == "over"]
    is_timed = len(spans) == len(steps) and all(span.duration is not None for span in spans)
    is_counted = not context.ignored and all(span.events for span in spans)
    duration = sum(span.duration for span in spans) if is_timed else None
    events = len(steps) - len(spans) + sum(span.events - 1 for span in spans) if is_counted else None
    yield _draw(kind, keys.pop(), duration, events)


def _draw(kind: str, key: tuple[Path, ...], duration: int | None, events: int | None) -> DrawSpec:
    return {"type": kind, "paths": list(map(list, key)), "duration": duration, "events": events}


def _tests(rule: Rule) -> Iterator[Expr]:
    for branch in rule.branches:
        yield from branch.tests
        yield from (test for member in branch.members for test in member.tests)


def _parts(among: Among) -> list[Expr]:
    return list(among.only_if.parts()) if among.only_if else []


def _key(paths: tuple[Path, ...]) -> KeySpec:
    return {"paths": list(map(list, paths)), "per": True}
