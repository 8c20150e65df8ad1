"""What a rule takes from outside: event types, attributes, zones and other rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import Expr, find, unfolded
from cepdb.cdl.rule import Branch, Fence, Rule
from cepdb.cdl.vocabulary import canonical_name

_ALLOWING_NULL = frozenset({"is null", "case", "COALESCE", "CONCAT", "LEAST", "GREATEST", "COUNT", "COUNT_DISTINCT"})


@dataclass(frozen=True)
class Needs:
    types: frozenset[str]
    attributes: frozenset[tuple[str, str]]
    """Each type with the first name of each path that is read from it, PER included."""
    zones: frozenset[str]
    """The names given as constants to `ZONE(…)`, or compared with a zone's name."""
    uses_zones: bool
    zone_attributes: frozenset[str]
    """The first name of each path that is read from a zone variable."""
    compared: frozenset[tuple[str | None, str]]
    """The attributes whose NULL fails a test or PER, each after its type, or after None if it is a zone's."""
    lookups: frozenset[str]
    columns: frozenset[tuple[str, str]]
    """Each lookup with each column that is read from it."""


def needs(rule: Rule) -> Needs:
    types = _types(rule)
    branches = [inner for top in rule.tops for inner in top.walk()]
    members = [member for branch in branches for member in branch.members]
    per = {(kind, path[0]) for kind in _keyed_types(rule) for path in rule.per}
    per |= {(among.type, path[0]) for among in rule.amongs for path in among.per}
    recent_keys = {(member.type, path[0]) for member in members for path in member.recent_key}

    values = _evaluated(rule, (*rule.outputs, *rule.definitions))
    read = {pair for value, type_of in values for pair in _attributes(find([value], "attr"), type_of)}
    tests = _evaluated(rule, rule.episode.conditions if rule.episode else rule.definitions)
    compared = {pair for test, type_of in tests for pair in _attributes(_decisive(test), type_of)}

    nodes = list(find(value for value, _ in values))
    searches = [node for node in nodes if node.op in ("ZONE", "EXISTS")]
    naming = [node for node in nodes if node.op in ("=", "!=", "in") and any(map(_is_a_zones_name, node.args[:2]))]
    constants = [arg.value for node in (*searches, *naming) for arg in node.args if arg.op == "const"]
    return Needs(
        types=types,
        attributes=frozenset(
            per | recent_keys | _context_keys(rule) | {(kind, name) for kind, name in read if kind is not None}
        ),
        zones=frozenset(name for name in constants if isinstance(name, str)),
        uses_zones=bool(searches) or any(b.zone_searches for b in branches) or any(m.zone for m in members),
        zone_attributes=frozenset(name for kind, name in read if kind is None),
        compared=frozenset(per | compared),
        lookups=frozenset(node.args[0].value for node in nodes if node.op == "LOOKUP"),
        columns=frozenset((node.args[0].args[0].value, node.value[0]) for node in nodes if node.is_column),
    )


def in_dependency_order(rules: Iterable[Rule], places: Mapping[str, int] | None = None) -> list[Rule]:
    """The rules by depth of composition, and otherwise as given. `places` are their offsets, for the error."""
    named = {canonical_name(rule.name): rule for rule in rules}
    uses = {name: sorted(named.keys() & _types(rule)) for name, rule in named.items()}
    depths: dict[str, int] = {}
    try:
        for name in TopologicalSorter(uses).static_order():
            depths[name] = max((depths[used] + 1 for used in uses[name]), default=0)
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"rules cannot form a cycle: {' uses '.join(named[name].name for name in cycle)}"
        hint = "a rule's name is an event type; rename a rule, or take one of these uses out"
        raise CdlError(message, (places or {}).get(cycle[0]), hint) from None
    return [named[name] for name in sorted(named, key=depths.__getitem__)]


def _types(rule: Rule) -> frozenset[str]:
    return _keyed_types(rule) | {among.type for among in rule.amongs}


def _keyed_types(rule: Rule) -> frozenset[str]:
    """Those that PER narrows."""
    members = (member for top in rule.tops for inner in top.walk() for member in inner.members)
    return frozenset([*(member.type for member in members), *(ending.type for ending in rule.endings)])


def _context_keys(rule: Rule) -> set[tuple[str, str]]:
    return {
        (kind, path[0])
        for kind, context in rule.contexts.items()
        for key in (*(figure.value.span.key for figure in context.figures), *chain(*context.steps))
        for path in key or rule.per
    }


def _attributes(nodes: Iterable[Expr], type_of: Mapping[str, str]) -> Iterator[tuple[str | None, str]]:
    """The first name of each attribute's path, after its event's type, or after None if it is a zone's."""
    for node in nodes:
        if node.args[0].op in ("zone", "any", "ZONE"):
            yield None, node.value[0]
        elif node.args[0].is_event:
            yield from ((type_of[name], node.value[0]) for name in node.names() & type_of.keys())


def _is_a_zones_name(value: Expr) -> bool:
    return value.op == "attr" and value.args[0].op in ("zone", "any", "ZONE") and value.value == ("name",)


def _decisive(test: Expr) -> Iterator[Expr]:
    """The attributes in it that nothing stands in for when they are NULL."""
    if test.op == "attr":
        yield test
    elif test.op not in _ALLOWING_NULL:
        for arg in test.args:
            yield from _decisive(arg)


def _evaluated(rule: Rule, outputs: Iterable[Expr]) -> list[tuple[Expr, Mapping[str, str]]]:
    groups = {among.variable: among.type for among in rule.amongs}
    outputs = [*outputs, *(among.only_if for among in rule.amongs if among.only_if)]
    conditions = {side.only_if for side in rule.endings}
    pairs: list[tuple[Expr, Mapping[str, str]]] = []
    for top in rule.tops:
        known = groups | dict.fromkeys(rule.labels, top.members[0].type)
        for side in rule.endings:  # The IF of one side of UNTIL reads nothing of another side's type.
            its_own = [value for value in outputs if value == side.only_if or value not in conditions]
            pairs += _expressions(top, known | {side.variable: side.type}, its_own)
        if not rule.endings:
            pairs += _expressions(top, known, outputs)
    for kind, context in rule.contexts.items():
        pairs += [(condition, dict.fromkeys(condition.names(), kind)) for condition in context.ignored]
    return [(inner, type_of) for value, type_of in pairs for inner in unfolded([value])]


def _expressions(
    branch: Branch, outer: Mapping[str, str], outputs: Iterable[Expr]
) -> Iterator[tuple[Expr, Mapping[str, str]]]:
    """Each expression evaluated in this branch or its blockers, with the types of the variables that it sees."""
    type_of = {**outer, **{member.variable: member.type for member in branch.members}}
    found = [*outputs, *branch.tests, *filter(None, [branch.lasts])]
    distances = [search.relation.distance for search in branch.zone_searches]
    for member in branch.members:
        found += member.tests
        if isinstance(member.via, Fence):
            found += member.via.values
        elif member.via:
            distances.append(member.via.distance)
    found += (distance for distance in distances if isinstance(distance, Expr))
    yield from ((expr, type_of) for expr in found)
    for absence in branch.absences:
        for blocker in absence.blockers:
            yield from _expressions(blocker, type_of, ())
