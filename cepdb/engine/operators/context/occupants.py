"""An index of events by the zones that they are inside. The zones of a whole batch have been looked up anyway."""

from collections.abc import Sequence

from cepdb.engine.expressions.zones import ZoneFinder
from cepdb.engine.model.tokens import Token, Zone, by_batch, by_id
from cepdb.engine.model.values import FOREVER
from cepdb.engine.state.shelf import GONE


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

    def tidy(self, left: Sequence[Token]) -> bool:
        """Let go of all but the tokens that are left, oldest first. Returns whether it is still of use."""
        if not left or self._earlier is not None:
            return False
        self._lowest_id, self._lowest_batch, oldest = min(map(by_id, left)), min(map(by_batch, left)), left[0].time
        self._inside = {
            zone: kept
            for zone, tokens in self._inside.items()
            if (kept := [token for token in tokens if token.closed != GONE and token.time >= oldest])
        }
        return True

    def knows(self, zone: Zone) -> bool:
        """Whether the zone had this shape when each of the events was stored."""
        return zone.retired is None and zone.existed(*self._finder.view.stored(self._lowest_id, self._lowest_batch))
