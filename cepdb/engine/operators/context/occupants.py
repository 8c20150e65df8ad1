"""An index of events by the zones that they are inside. The zones of a whole batch have been looked up anyway."""

from cepdb.engine.expressions.zones import ZoneFinder
from cepdb.engine.model.tokens import Token, Zone
from cepdb.engine.model.values import FOREVER


class Occupants:
    def __init__(self, finder: ZoneFinder) -> None:
        self._finder = finder
        self._inside: dict[Zone, list[Token]] = {}
        self._earlier: list[Token] | None = []
        """Those that it is built from. They are of past batches, and are looked up together."""
        self._lowest_id = self._lowest_batch = FOREVER

    def add(self, token: Token) -> None:
        if token.id < self._lowest_id:
            self._lowest_id = token.id
        if token.batch < self._lowest_batch:
            self._lowest_batch = token.batch
        if self._earlier is not None:
            self._earlier.append(token)
        else:
            for zone in self._finder.of(token):
                self._inside.setdefault(zone, []).append(token)

    def find(self, zone: Zone) -> list[Token]:
        if (tokens := self._earlier) is not None:
            self._earlier, found = None, self._finder.find(tokens, [token.geom for token in tokens])
            for token in tokens:
                for its_zone in found.get(token.id, ()):
                    self._inside.setdefault(its_zone, []).append(token)
        return self._inside.get(zone, [])

    def knows(self, zone: Zone) -> bool:
        """Whether the zone had this shape when each of the events was stored."""
        return zone.retired is None and zone.existed(*self._finder.view.stored(self._lowest_id, self._lowest_batch))
