"""Turn the pattern into branches: one for each way to choose a side of every `||`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise, product

from cepdb.cdl.expression import Expr
from cepdb.cdl.rule import Absence, Branch, Member, Rule, ZoneRelation, ZoneSearch
from cepdb.cdl.syntax import Event, Operator, Pattern, Statement, events, operands, sides


def expand_alternatives(rule: Rule, statement: Statement) -> Rule:
    branches: list[Branch] = []
    silences = []
    # One depth for each type, or two variables of one fence would each get an event of their own from one report.
    previous: dict[str, int] = {}
    for event in events(statement.pattern):
        previous[event.type] = max(previous.get(event.type, 0), statement.previous.get(event.name, 0))
    for side in sides(statement.pattern):
        if silent := operands(side, "NOT"):
            silences.append(_branches(silent[0], previous))
        else:
            branches += _branches(side, previous)
    variables = tuple(name for name, homes in statement.homes.items() if () in homes and name not in statement.zones)
    return replace(rule, branches=tuple(branches), silences=tuple(silences), variables=variables)


def _branches(pattern: Pattern, previous: Mapping[str, int]) -> tuple[Branch, ...]:
    if isinstance(pattern, Event):
        zone = pattern.zone.text if pattern.zone else None
        member = Member(pattern.name, pattern.type, pattern.fence, zone, repeat=pattern.repeat)
        return (Branch((replace(member, previous=previous[pattern.type]),)),)
    choices = [_branches(operand, previous) for operand in pattern.operands]
    if pattern.op == "NOT":
        return (Branch((), absences=(Absence((), (), choices[0], lasts=pattern.lasts),)),)
    if pattern.op == "OR":
        return tuple(branch for side in choices for branch in side)
    if join := {"AND": _together, "ORDER": _in_order, "NEXT": _adjacent}.get(pattern.op):
        return tuple(map(join, product(*choices)))
    return tuple(_related(pattern, chosen) for chosen in product(*choices))


def _together(pieces: Sequence[Branch]) -> Branch:
    return Branch(
        members=tuple(member for piece in pieces for member in piece.members),
        order=frozenset(pair for piece in pieces for pair in piece.order),
        tests=tuple(test for piece in pieces for test in piece.tests),
        absences=tuple(absence for piece in pieces for absence in piece.absences),
        zone_searches=tuple(search for piece in pieces for search in piece.zone_searches),
    )


def _in_order(pieces: Sequence[Branch]) -> Branch:
    """Inner ORDERs were joined first, so filling in only what is still open is the walk outward."""
    names = [_variables(piece) for piece in pieces]
    placed = []
    for index, piece in enumerate(pieces):
        earlier = next(filter(None, reversed(names[:index])), ())
        later = _following(pieces[index + 1 :])
        members = tuple(replace(member, followers=member.followers or later) for member in piece.members)
        absences = tuple(replace(gap, after=gap.after or earlier, before=gap.before or later) for gap in piece.absences)
        placed.append(replace(piece, members=members, absences=absences))
    joined = _together(placed)
    pairs = {pair for first, second in combinations(names, 2) for pair in product(first, second)}
    return replace(joined, order=joined.order | pairs)


def _following(pieces: Sequence[Branch]) -> tuple[str, ...]:
    """The variables of the first that binds an event. An optional one may not, and so the next is among them."""
    names: tuple[str, ...] = ()
    for piece in pieces:
        names += _variables(piece)
        if any(not member.repeat or member.repeat[0] for member in piece.members):
            break
    return names


def _adjacent(pieces: Sequence[Branch]) -> Branch:
    joined = _in_order(pieces)
    types = sorted({member.type for member in joined.members})
    blockers = tuple(Branch((Member("#between", kind),)) for kind in types)
    gaps = (Absence((first,), (second,), blockers, strict=True) for first, second in pairwise(_variables(joined)))
    return replace(joined, absences=tuple(gaps))


def _related(relation: Operator, pieces: Sequence[Branch]) -> Branch:
    joined = _together(pieces)
    if relation.zone is None:
        given = relation.distance
        distance = () if given is None else (given if isinstance(given, Expr) else Expr("const", given),)
        test = Expr(relation.op, None, (*map(_geometry, pieces), *distance), relation.at)
        return replace(joined, tests=(*joined.tests, test))
    related = ZoneRelation(relation.op, relation.distance)
    if len(joined.members) == 1 and joined.members[0].via is None:
        return replace(joined, members=(replace(joined.members[0], via=related, zone=relation.zone.text),))
    search = ZoneSearch(relation.zone.text, _variables(joined), related)
    return replace(joined, zone_searches=(*joined.zone_searches, search))


def _geometry(piece: Branch) -> Expr:
    variables = tuple(Expr("var", name) for name in _variables(piece))
    return variables[0] if len(variables) == 1 else Expr("COLLECT", None, variables)


def _variables(piece: Branch) -> tuple[str, ...]:
    return tuple(member.variable for member in piece.members)
