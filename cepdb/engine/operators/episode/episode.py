"""One open episode, and the values that are worked out from it."""

import hashlib
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct, field
from msgspec.structs import asdict

from cepdb.engine.expressions.aggregates import Aggregate
from cepdb.engine.expressions.evaluator import Evaluator, Value
from cepdb.engine.model.tokens import NOTHING, Binding, Token
from cepdb.engine.model.values import FOREVER, SECOND, Key, as_key
from cepdb.engine.state.packing import pack_value, unpack_value
from cepdb.net import Json
from cepdb.net.finals import is_gathered
from cepdb.net.model import spelling
from cepdb.net.specs import Expression

_IN_ORDER = attrgetter("time", "id", "seq")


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
    names: tuple[str, ...] = ()
    """Those under which its start was reported, if an earlier version did that. The last one made the calls."""

    def events(self, ending: Token) -> list[Token]:
        """Those that a report lists."""
        # Its first match may have come from a snapshot, and a replay numbers the same events anew.
        tokens = {token.identity(): token for token in (*self.first, *self.latest, ending) if token.seq}
        return sorted(tokens.values(), key=_IN_ORDER)

    def name(self, rule: str, key: Key) -> str:
        """The same for its start and its end, and whenever it is worked out again."""
        if self.names:
            return self.names[-1]
        first = [(token.id, token.zone and token.zone.id) for token in self.first]
        return digest([rule, key, self.key, self.opened, first])


def digest(value: Json) -> str:
    return hashlib.blake2b(spelling(value).encode(), digest_size=12).hexdigest()


class OpenEpisodes(Struct, gc=False):
    """Those of one partition."""

    episodes: dict[Key, Episode] = field(default_factory=dict)
    by_ending: dict[Key, dict[Key, Episode]] = field(default_factory=dict)


class EpisodeEvaluator(Evaluator):
    """Its bindings are the latest match's, then the ending event, the phase and the episode."""

    def __init__(self, of_one_match: Evaluator, period_start: Callable[[int], int]) -> None:
        vars(self).update(vars(of_one_match))
        self._of_one_match, self._period_start = of_one_match, period_start
        self.gathering: list[tuple[Aggregate, Value]] = []
        """Each of an episode's figures, with what it takes from a match."""
        self._figures: dict[str, int] = {}

    def gather(self, values: list[Expression]) -> None:
        """Name all the aggregates at once, so that their order is the same in every version that has them."""
        for text, value in sorted({spelling(value): value for value in values}.items()):
            self._figures[text] = len(self.gathering)
            self.gathering.append(self._of_one_match.fold(value))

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
            case ["FIRST", _, ["var", slot]]:
                return lambda binding: binding[-1].first[slot].geom
            case ["PHASE", _]:
                return lambda binding: binding[-2]
        return super().value(expr)

    def event(self, expr: Expression) -> Callable[[Any], Token]:
        if expr[0] not in ("FIRST", "LAST"):
            return super().event(expr)
        event = self._of_one_match.event(expr[2])
        return event if expr[0] == "LAST" else lambda binding: event(binding[-1].first)

    def pack(self, episode: Episode) -> tuple[list[Token], Json]:
        """Its tokens, and its fields, in which a token is its position among those."""
        bound = (*episode.first, *episode.latest)
        tokens = list({id(token): token for token in bound if token is not NOTHING}.values())
        packed: Json = asdict(episode) | {"figures": pack_value(episode.figures, self.space), "filed_under": None}
        for name in ("first", "latest"):
            packed[name] = [None if token is NOTHING else tokens.index(token) for token in packed[name]]
        return tokens, packed

    def unpack(self, tokens: Sequence[Token], packed: Json) -> Episode:
        episode = Episode(**packed)
        episode.first = [NOTHING if position is None else tokens[position] for position in packed["first"]]
        episode.latest = [NOTHING if position is None else tokens[position] for position in packed["latest"]]
        episode.key, episode.per, episode.names = as_key(episode.key), as_key(episode.per), tuple(episode.names)
        episode.figures = unpack_value(episode.figures, self.space, self.time)
        return episode
