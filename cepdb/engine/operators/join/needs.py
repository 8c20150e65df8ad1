"""What an event needs of the events before it, if it is to end a match. A sieve checks that on columns.

These conditions are necessary and not sufficient, so leaving one out is always safe.
"""

from typing import NamedTuple

from cepdb.engine.operators.join.join import Join
from cepdb.engine.operators.join.pairing import unequal_attributes
from cepdb.engine.operators.place import Place, Reset
from cepdb.engine.operators.probes import nearness
from cepdb.engine.operators.select import Select


class Ending(NamedTuple):
    select: Select
    """The one that the last event passes."""
    earlier: list[tuple[Select, list[Select]]]
    """For each other member that no match can lack: its select, and those whose events block all before them."""
    span: int


class Nearness(NamedTuple):
    selects: tuple[Select, Select]
    """Those of the last event and of its partner."""
    metres: float
    span: int
    unequal: list[tuple[str, str]]
    """The attributes in which the two must differ."""


def endings_of(join: Join) -> list[Ending]:
    """Of a join that has no deadline."""
    required = [member["slot"] for member in join.spec["members"] if (member["repeat"] or [1])[0]]
    members = [(place.select, _blockers(place)) for place in join.places[: join.size]]
    return [
        Ending(members[anchor][0], [members[slot] for slot in required if slot != anchor], join.reach.window)
        for anchor in join.anchors
    ]


def nearness_of(join: Join) -> list[Nearness]:
    """Nothing, unless it joins two events by their distance alone. Only then can no third event undo a match."""
    spec, places = join.spec, join.places
    is_pair = len(places) == join.size == 2 and not any(member["repeat"] for member in spec["members"])
    if is_pair and not any(place.private or place.select.key for place in places):
        for shapes, metres in map(nearness, spec["tests"]):
            if shapes in ([["var", 0], ["var", 1]], [["var", 1], ["var", 0]]):
                return [
                    Nearness(
                        (places[last].select, places[1 - last].select),
                        metres,
                        join.reach.window,
                        [(own, other) for own, other, _ in unequal_attributes(spec["tests"], last, 1 - last)],
                    )
                    for last in join.anchors
                ]
    return []


def _blockers(place: Place) -> list[Select]:
    resets = (source for source in place.inputs if isinstance(source, Reset))
    return [reset.blockers.select for reset in resets if reset.closes_all]
