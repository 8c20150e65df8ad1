"""One open episode, and the values that are worked out from it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from msgspec import Struct

from cepdb.engine.expressions.aggregates import Aggregate, aggregates_in
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.expressions.paths import aggregates_of_places
from cepdb.engine.model.tokens import NOTHING, Binding, Token
from cepdb.engine.model.values import FOREVER, SECOND, Key, as_key
from cepdb.engine.state.packing import pack_value, unpack_value
from cepdb.net import Json
from cepdb.net.finals import is_gathered
from cepdb.net.model import spelling
from cepdb.net.specs import Expression


class Episode(Struct, gc=False):
    key: Key
    """Its zones or its BY values, within its partition."""
    first: Binding
    latest: Binding
    started: int
    opened: int
    last_at: int
    """When its first and its latest match were decided."""
    figures: list[Any]
    """The state of each aggregate."""
    count: int = 0
    counts: bool = False
    is_owed_end: bool = False
    """Whether its start was reported by a rule that reports ends."""
    due: int = FOREVER
    per: Key = ()
    """The PER key of its latest match."""
    filed_under: Key = None
    """The values that an event must have to end it."""

    def events(self, ending: Token) -> list[Token]:
        """Those that a report lists."""
        # Its first match may have come from a landmark, and a replay numbers the same events anew.
        tokens = {token.identity(): token for token in (*self.first, *self.latest, ending) if token.seq}
        return sorted(tokens.values(), key=attrgetter("time", "id", "seq"))

    def name(self, rule: str, key: Key) -> str:
        """The same for its start and its end, and whenever it is worked out again."""
        first = [(token.id, token.zone and token.zone.id) for token in self.first]
        return hashlib.blake2b(spelling([rule, key, self.key, self.opened, first]).encode(), digest_size=12).hexdigest()


class EpisodeEvaluator(Evaluator):
    """Its bindings are the latest match's, then the ending event, the phase and the episode."""

    def __init__(self, of_one_match: Evaluator, period_start: Callable[[int], int]) -> None:
        vars(self).update(vars(of_one_match))
        self._of_one_match, self._period_start = of_one_match, period_start
        self._aggregates = aggregates_in(self.time) | aggregates_of_places(self.space)  # type: ignore[arg-type]
        self.gathering: list[tuple[Aggregate, Value]] = []
        """Each of an episode's figures, with what it takes from a match."""
        self._figures: dict[str, int] = {}

    def gather(self, values: list[Expression]) -> None:
        """Name all the aggregates at once, so that their order is the same in every version that has them."""
        for text, value in sorted({spelling(value): value for value in values}.items()):
            op, taken = value[0], value[2][2] if value[0] in ("LENGTH", "CENTROID") else value[2]
            read = self._of_one_match.of_one if op == "COUNT" else self._of_one_match.value
            self._figures[text] = len(self.gathering)
            self.gathering.append((self._aggregates[op], read(taken)))

    def value(self, expr: Expression) -> Callable[[Any], Any]:
        if is_gathered(expr):
            position = self._figures[spelling(expr)]
            result = self.gathering[position][0].result
            return lambda binding: result(binding[-1].figures[position])
        match expr:
            case ["COUNT", _]:
                return lambda binding: binding[-1].count
            case ["DURATION", _]:
                return lambda binding: (binding[-1].last_at - binding[-1].started) / SECOND
            case ["PERIOD", _]:
                return lambda binding: self.time(self._period_start(binding[-1].opened))
            case ["PHASE", _]:
                return lambda binding: binding[-2]
        return super().value(expr)

    def event(self, expr: Expression) -> Callable[[Any], Token]:
        if expr[0] not in ("FIRST", "LAST"):
            return super().event(expr)
        event = self._of_one_match.event(expr[2])
        return event if expr[0] == "LAST" else lambda binding: event(binding[-1].first)

    def pack(self, episode: Episode) -> tuple[list[Token], Json]:
        tokens = list(
            {id(token): token for token in (*episode.first, *episode.latest) if token is not NOTHING}.values()
        )
        first, latest = (
            [None if t is NOTHING else tokens.index(t) for t in own] for own in (episode.first, episode.latest)
        )
        times = [episode.started, episode.opened, episode.last_at]
        rest = [episode.count, episode.counts, episode.is_owed_end, episode.due, episode.per]
        return tokens, [episode.key, first, latest, *times, pack_value(episode.figures, self.space), *rest]

    def unpack(self, tokens: list[Token], packed: Json) -> Episode:
        key, first, latest, started, opened, last_at, figures, count, counts, is_owed_end, due, per = packed
        first, latest = ([NOTHING if k is None else tokens[k] for k in own] for own in (first, latest))
        figures = unpack_value(figures, self.space, self.time)
        return Episode(
            as_key(key), first, latest, started, opened, last_at, figures, count, counts, is_owed_end, due, as_key(per)
        )
