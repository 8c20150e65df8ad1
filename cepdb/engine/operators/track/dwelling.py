"""When a stay has lasted long enough for a DWELL."""

from collections.abc import Iterator
from typing import Protocol

from msgspec import Struct

from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import Token, Zone, copy
from cepdb.engine.model.values import SECOND, duration
from cepdb.net.specs import TrackSpec


class Position(Struct, gc=False):
    """Where one track stands."""

    last: Token
    stays: dict[int, int]
    """For each zone that it is in, since when."""
    dwelt: frozenset[int] = frozenset()
    """Those in which it has stayed for a computed length."""


class Timed(Protocol):
    dwell: int


class Dwelling:
    def __init__(self, spec: TrackSpec, evaluator: Evaluator) -> None:
        gap = spec.get("gap")
        self._length = evaluator.value(spec["dwell"]) if "dwell" in spec else None
        self._gap = None if gap is None else evaluator.value(gap if isinstance(gap, list) else ["const", gap / SECOND])

    def is_broken(self, position: Position, report: Token, zone: Zone | None) -> bool:
        """Whether a silence starts the stay anew."""
        gap = self._gap and _duration(self._gap, report, zone)
        return gap is not None and report.time - position.last.time > gap

    def reached(
        self, fences: list[Timed], position: Position, report: Token, zone: Zone | None, zone_id: int, is_new: bool
    ) -> Iterator[Timed]:
        """The fences to whose length a report first brings a stay."""
        since = position.stays[zone_id]
        if self._length is None:
            before = -1 if is_new else position.last.time - since
            yield from (fence for fence in fences if before < fence.dwell <= report.time - since)
        elif is_new or zone_id not in position.dwelt:
            position.dwelt = (position.dwelt & position.stays.keys()) - {zone_id}
            if (length := _duration(self._length, report, zone)) is not None and length <= report.time - since:
                position.dwelt = frozenset({*position.dwelt, zone_id})
                yield from fences


def _duration(value: Value, report: Token, zone: Zone | None) -> int | None:
    zoned = copy(report)
    zoned.zone = zone
    return duration(value([zoned]))
