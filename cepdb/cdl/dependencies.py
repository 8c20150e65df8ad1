"""What a rule takes from outside: event types, attributes, zones and other rules."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import Expr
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
    outputs, until = rule.outputs, rule.episode and rule.episode.until
    ending = {until.variable: until.type} if until else {}
    types = _types(rule)
    attributes = {(kind, path[0]) for kind in types for path in rule.per}
    zones: set[str] = set()
    zone_attributes: set[str] = set()
    compared: set[tuple[str | None, str]] = {*attributes}
    lookups: set[str] = set()
    columns: set[tuple[str, str]] = set()
    uses_zones = False
    for top in _top_branches(rule):
        for inner in top.walk():
            uses_zones |= bool(inner.zone_searches) or any(member.zone for member in inner.members)
            attributes |= {(member.type, path[0]) for member in inner.members for path in member.recent_key}
        for expr, type_of in _expressions(top, ending, outputs):
            for node in expr.walk():
                if node.op == "attr" and node.args[0].is_event:
                    attributes |= {(type_of[name], node.value[0]) for name in node.names() & type_of.keys()}
                elif node.op == "attr" and node.args[0].op in ("zone", "any"):
                    zone_attributes.add(node.value[0])
                elif node.op == "attr" and node.args[0].op == "LOOKUP":
                    columns.add((node.args[0].args[0].value, node.value[0]))
                elif node.op == "LOOKUP":
                    lookups.add(node.args[0].value)
                elif node.op in ("ZONE", "EXISTS"):
                    uses_zones = True
                    zones |= {name.value for name in node.args if name.op == "const" and isinstance(name.value, str)}
                elif node.op in ("=", "!=", "in") and any(map(_is_a_zones_name, node.args[:2])):
                    zones |= {name.value for name in node.args if name.op == "const" and isinstance(name.value, str)}
        for test, type_of in _expressions(top, ending, rule.episode.conditions if rule.episode else ()):
            for node in _decisive(test):
                if node.args[0].op in ("zone", "any"):
                    compared.add((None, node.value[0]))
                elif node.args[0].is_event:
                    compared |= {(type_of[name], node.value[0]) for name in node.names() & type_of.keys()}
    return Needs(
        types,
        frozenset(attributes),
        frozenset(zones),
        uses_zones,
        frozenset(zone_attributes),
        frozenset(compared),
        frozenset(lookups),
        frozenset(columns),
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


def _top_branches(rule: Rule) -> list[Branch]:
    return [*rule.branches, *(branch for silence in rule.silences for branch in silence)]


def _types(rule: Rule) -> frozenset[str]:
    ending = [rule.episode.until.type] if rule.episode and rule.episode.until else []
    return frozenset([*(m.type for top in _top_branches(rule) for inner in top.walk() for m in inner.members), *ending])


def _is_a_zones_name(value: Expr) -> bool:
    return value.op == "attr" and value.args[0].op in ("zone", "any") and value.value == ("name",)


def _decisive(test: Expr) -> Iterator[Expr]:
    """The attributes in it that nothing stands in for when they are NULL."""
    if test.op == "attr":
        yield test
    elif test.op not in _ALLOWING_NULL:
        for arg in test.args:
            yield from _decisive(arg)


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
