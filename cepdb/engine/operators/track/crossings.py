"""The zones that the line between two reports meets, found for a whole batch at once."""

from collections.abc import Callable, Sequence

from cepdb.engine.expressions.zones import Distance, Found, Narrowing, ZoneFinder, Zones
from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.model.values import Key
from cepdb.engine.model.versions import View


class Crossings:
    def __init__(self, zones: Zones, radius: Distance, view: View, narrowing: Narrowing | None) -> None:
        self._finder = ZoneFinder(zones, "INTERSECTS" if radius is None else "NEAR", radius, view, narrowing)
        self._line = zones.space.line
        self._before: dict[int, int] = {}
        """The ids of the reports whose lines were looked for, each with that of the one before."""
        self._found: Found = {}

    def prepare(self, batch: list[Token], keys: list[Key], last_report: Callable[[Key], Token | None]) -> None:
        """Guess that each report will follow the one before it of its key, as it does unless one is skipped."""
        lasts: dict[Key, Token | None] = {key: last_report(key) for key in set(keys)}
        pairs = []
        for key, token in zip(keys, batch, strict=True):
            if token.geom is not None:
                if (last := lasts[key]) is not None and last.origin is None:
                    pairs.append((last, token))
                lasts[key] = token
        self._before = {token.id: last.id for last, token in pairs}
        lines = [self._line(last.geom, token.geom) for last, token in pairs]  # type: ignore[arg-type]
        self._found = self._finder.find([token for _, token in pairs], lines)

    def between(self, last: Token, report: Token) -> Sequence[Zone]:
        if self._before.get(report.id) == last.id and report.origin is last.origin:
            return self._found.get(report.id, ())
        if last is report or last.geom is None or report.geom is None:
            return ()
        return self._finder.find([report], [self._line(last.geom, report.geom)]).get(report.id, ())
