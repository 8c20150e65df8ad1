"""Which open episodes an event ends."""

from typing import Any

from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.tokens import NOTHING, Binding, Token
from cepdb.engine.model.values import Key, loose_key
from cepdb.engine.operators.episode.episode import Episode, OpenEpisodes
from cepdb.net.canonical import slots_in
from cepdb.net.specs import Expression


class Until:
    """Where one partition has the episodes of many things, they are filed by what an event must share with them."""

    def __init__(self, sides: list[list[Expression]], slot: int, evaluator: Evaluator, crosses_keys: bool) -> None:
        self._tests, self._blank = list(map(evaluator.test, sides)), [NOTHING] * slot
        tests = [test for test in sides[0] if all(test in side for side in sides)]
        self._time = evaluator.time
        equal = [
            (of_event, of_episode)
            for op, _, *pair in tests
            if op == "=" and all(value[0] == "attr" and value[2][0] in ("var", "zone") for value in pair)
            for of_event, of_episode in (pair, pair[::-1])
            if slots_in(of_event) == {slot} and slot not in slots_in(of_episode)
        ]
        self._of_event = [evaluator.value(of_event) for of_event, _ in equal]
        self._of_episode = [evaluator.value(of_episode) for _, of_episode in equal]
        self.is_indexed = crosses_keys or bool(equal)

    def file(self, state: OpenEpisodes, episode: Episode, whole: Binding) -> None:
        """Under the PER key of its latest match, and that match's values."""
        self.remove(state, episode)
        episode.filed_under = (episode.per, *[loose_key(value(whole), self._time) for value in self._of_episode])
        state.by_ending.setdefault(episode.filed_under, {})[episode.key] = episode

    def remove(self, state: OpenEpisodes, episode: Episode) -> None:
        if (filed := state.by_ending.get(episode.filed_under)) and filed.pop(episode.key, None) and not filed:
            del state.by_ending[episode.filed_under]

    def ended_by(self, side: int, state: OpenEpisodes, key: Key, token: Token) -> list[Episode]:
        episodes, test = state.episodes, self._tests[side]
        if self.is_indexed:
            shared = [loose_key(value([*self._blank, token]), self._time) for value in self._of_event]
            episodes = state.by_ending.get((key, *shared), {})
        ended = []
        for episode in episodes.values():
            whole: Any = [*episode.latest, token, None, episode]
            if test is None or test(whole) is True:
                ended.append(episode)
        return ended


def needs_leaving(tests: list[Expression]) -> bool:
    """Whether the tests of an UNTIL fail for any event inside the zone of a stay, which has one event and one zone."""
    pairs = [["var", 2], ["zone", 1]], [["zone", 1], ["var", 2]]
    for test in tests:
        op, _, *args = test[2] if (is_denied := test[0] == "not") else test
        if op in (("NEAR", "INTERSECTS") if is_denied else ("FAR", "DISJOINT")) and args[:2] in pairs:
            if all(limit[0] == "const" and type(limit[1]) in (int, float) and limit[1] >= 0 for limit in args[2:]):
                return True
        elif is_denied and op == "INSIDE" and args == pairs[0]:
            return True
    return False
