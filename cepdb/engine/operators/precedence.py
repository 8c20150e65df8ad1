"""The order of the events that different fences, or zone relations, make of one report in one zone.

The order in which a rule writes them cannot serve, since rules share these events. So it goes by what defines them:
`ENTER(T a, a.celsius > 5)` has the numbers [5] and the names ["celsius"], and comes before `ENTER(T b, b.celsius > 8)`.
"""

from cepdb.engine.model.values import SECOND
from cepdb.net import Json
from cepdb.net.canonical import walk
from cepdb.net.specs import LocateSpec, TrackSpec

Terms = tuple[list[float], list[str]]
"""The numbers and the names in one part of a definition, each sorted."""


def of_track(spec: TrackSpec) -> list[Terms]:
    gap = spec.get("gap")
    lengths = spec.get("dwell"), gap / SECOND if isinstance(gap, int) else gap
    return list(map(_terms, (*lengths, spec.get("radius"), spec["margin"] or None, spec["condition"], spec["if"])))


def of_relation(spec: LocateSpec) -> tuple[str, Terms]:
    return spec["relation"], _terms(spec["distance"])


def _terms(part: Json) -> Terms:
    numbers, names = set[float](), set[str]()
    for op, value, *_ in walk(part if isinstance(part, list) else ["const", part]):
        if op == "const" and type(value) in (int, float):
            numbers.add(value)
        elif op == "const" and type(value) is str:
            names.add(value)
        elif op == "over":
            inner = _terms(value["of"])
            numbers.update(inner[0])
            names.update(["OVER", *inner[1]])
        elif op == "attr":
            names.update(value)
        elif op.isupper() or op == "zone":
            names.add(op.upper())
    return sorted(numbers), sorted(names)
