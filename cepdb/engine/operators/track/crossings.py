"""The zones that the line between two reports meets, found for a whole batch at once."""

from collections.abc import Callable, Sequence

from cepdb.engine.expressions.zones import ZoneFinder, Zones
from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.model.values import Key
from cepdb.engine.model.versions import View


class Crossings:
    def __init__(self, zones: Zones, view: View) -> None:
        self._finder = ZoneFinder(zones, "INTERSECTS", None, view)
        self._line = zones.space.line
        self._before: dict[Token, Token] = {}
        self._found: dict[int, list[Zone]] = {}

    def prepare(self, batch: list[Token], keys: list[Key], last_report: Callable[[Key], Token | None]) -> None:
        """Guess that each report will follow the one before it of its key, as it does unless one is skipped."""
        lasts: dict[Key, Token | None] = {key: last_report(key) for key in set(keys)}
        self._before = {}
        for key, token in zip(keys, batch, strict=True):
            if token.geom is not None:
                if (last := lasts[key]) is not None:
                    self._before[token] = last
                lasts[key] = token
        lines = [self._line(last.geom, token.geom) for token, last in self._before.items()]  # type: ignore[arg-type]
        self._found = self._finder.find(list(self._before), lines)

    def between(self, last: Token, report: Token) -> Sequence[Zone]:
        if self._before.get(report) is last:
            return self._found.get(report.id, ())
        if last is report or last.geom is None or report.geom is None:
            return ()
        return self._finder.find([report], [self._line(last.geom, report.geom)]).get(report.id, ())
