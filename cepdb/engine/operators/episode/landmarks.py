"""Where a replay of episodes can begin and end.

No window bounds an episode, and its events do not show where it began. So the transition leaves *landmarks* among the
stored matches: all that it held for one key after some instant. It leaves one whenever a key comes to have open
episodes or ceases to, and every so many matches in between. A replay loads the last one before a late event, and is
over once it holds what a later one says.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import msgspec

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.match import LANDMARK, Match
from cepdb.engine.model.moment import Moment
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operators.episode.episode import Episode
from cepdb.engine.past import EVERY_KEY, Anchor, Memory, Past, Question
from cepdb.engine.state.packing import pack_token, unpack_token
from cepdb.engine.state.partition import WHOLE, Keyspace, Partition
from cepdb.net import Json
from cepdb.net.model import spelling

_FEWEST_MATCHES, _BYTES_A_MATCH = 32, 40
"""Between landmarks. Large ones are further apart, so that they add only so much to what each match stores."""

Packed = tuple[Sequence[Token], Json]


@dataclass(eq=False, slots=True)
class Open:
    """One key's open episodes."""

    episodes: dict[Key, Episode] = field(default_factory=dict)
    by_ending: dict[Key, dict[Key, Episode]] = field(default_factory=dict)
    changed_at: int = -FOREVER
    landmark_at: int = -FOREVER
    was_open: bool = False
    """Whether there were any at its last landmark."""
    opened_at: int = -FOREVER
    """When there last came to be."""
    until_landmark: int = _FEWEST_MATCHES


class Holder(Protocol):
    version: Version
    keyspace: Keyspace
    moment: Moment

    def packed(self, state: Open) -> Iterable[Packed]: ...

    def restore(self, partition: Partition, tokens: Sequence[Token], packed: Json) -> Open: ...


class _Bound(Anchor):
    def __init__(self, time: int, is_last: bool = False) -> None:
        super().__init__(time, is_last)
        self.steps: list[Callable[[], None]] = []

    def watch(self) -> None:
        for step in self.steps:
            step()


class Landmarks:
    def __init__(self, holder: Holder, zones: Zones, attributes: set[str]) -> None:
        self._holder, self._moment, self._zones = holder, holder.moment, zones
        self._attributes = sorted(attributes)
        self.changed: dict[Key, Partition] = {}
        """Those that may need one for the instant of their last change."""
        after = holder.version.after
        self.known_after = -FOREVER - 1 if after is None or after.clock is None else after.clock - 1
        """The time of the landmark with what it took over. Nothing up to then is gathered again."""

    def leave(self, partition: Partition) -> None:
        """If one is due, now that its last change may be the last of that instant."""
        del self.changed[partition.key]
        if (state := partition.get(self._holder)) is None:
            return
        is_open, time, pruned = bool(state.episodes), state.changed_at, self._moment.pruned_until
        is_stale = state.until_landmark <= 0 or (pruned is not None and state.landmark_at <= pruned)
        if is_open != state.was_open or time == state.landmark_at or (is_open and is_stale):
            state.opened_at = time if is_open and not state.was_open else state.opened_at
            space = self._zones.space
            held = [[[pack_token(t, space) for t in tokens], own] for tokens, own in self._holder.packed(state)]
            spelled = msgspec.json.encode(held)
            memory = {"episodes": msgspec.Raw(spelled), "opened_at": state.opened_at}
            version = self._holder.version.id
            self._moment.matches.append(
                Match(version, time, time, None, {}, [], [], partition.key, False, memory, [], 0, LANDMARK)
            )
            state.was_open, state.landmark_at = is_open, time
            state.until_landmark = max(_FEWEST_MATCHES, len(spelled) // _BYTES_A_MATCH)
        if not is_open:
            del partition[self._holder]

    def behind(self, past: Past, questions: Sequence[Question]) -> list[Anchor]:
        questions = [question._replace(time=max(question.time, self.known_after + 1)) for question in questions]
        keys = [self._keys(past, question) for question in questions]
        asked = [(key, question.time) for question, own in zip(questions, keys, strict=True) for key in own]
        found = iter(past.history.landmarks(self._holder.version.id, asked))
        anchors: list[Anchor] = []
        for question, own in zip(questions, keys, strict=True):
            anchors.append(anchor := _Bound(question.time, is_last=True))
            loaded = {key for key in own if self._begin(anchor, past, question, key, *next(found))}
            # Whatever else the replay has gathered by then, it has from a past that it saw only in part.
            clear = partial(self._clear, None if question.key is EVERY_KEY else own, loaded)
            anchor.steps.append(partial(self._moment.before, question.time, clear))
            anchor.needs_from = anchor.time
        return anchors

    def ahead(self, past: Past, questions: Sequence[Question]) -> list[Anchor]:
        is_whole = self._holder.keyspace.name == WHOLE
        if not is_whole and any(question.key is EVERY_KEY for question in questions):
            return [Anchor(FOREVER) for _ in questions]
        asked = [(() if is_whole else q.key, min(q.time + q.distance, q.limit) + 1) for q in questions]
        anchors: list[Anchor] = []
        found = past.history.landmarks(self._holder.version.id, asked)
        for question, (key, beyond), (before, after) in zip(questions, asked, found, strict=True):
            held = before.kept["episodes"] if before else []
            if not held:
                anchor = _Bound(beyond - 1, is_last=beyond > question.limit)
            elif after and after.time <= question.limit:
                anchor, held = _Bound(after.time), after.kept["episodes"]
            else:
                anchor = _Bound(before.time if before and before.time >= question.time else FOREVER, is_last=True)
            anchor.unsure.add(key)
            anchor.steps.append(
                partial(self._moment.before, anchor.time + 1, partial(self._compare, anchor, key, held))
            )
            anchors.append(anchor)
        return anchors

    def _keys(self, past: Past, question: Question) -> list[Key]:
        if self._holder.keyspace.name == WHOLE:
            return [()]
        if question.key is not EVERY_KEY:
            return [question.key]
        live = past.beginnings(self._holder, EVERY_KEY) or {}
        keys = {*past.history.keys_with_landmarks(self._holder.version.id), *live}
        return list(filter(self._holder.keyspace.has, keys))

    def _begin(
        self, anchor: _Bound, past: Past, question: Question, key: Key, before: Memory | None, after: Memory | None
    ) -> bool:
        """Have a key's episodes loaded in time, if it had any."""
        live = past.live(self._holder, key)
        if live and live[0].own["changed_at"] < question.time:  # Nothing has happened to them since.
            since, held = question.time, [(saved.tokens, saved.own["episode"]) for saved in live]
        elif before and before.kept["episodes"]:
            since, held = before.time + 1, self._unpacked(before.kept["episodes"])
            if since <= question.limit or not held:
                anchor.unsure.add(key)
                return False
        else:
            opened_at = after.kept["opened_at"] if after else live[0].own["tally"][2] if live else FOREVER
            if before is None and opened_at <= question.limit:  # Retention has removed the landmark.
                anchor.unsure.add(key)
            return False
        anchor.time = min(anchor.time, since)
        anchor.steps.append(partial(self._moment.before, since, partial(self._load, key, since - 1, held)))
        return True

    def _unpacked(self, held: Json) -> list[Packed]:
        """Nothing, if retention has removed the shape of one of their zones."""
        tokens = [token for own, _ in held for token in own]
        if any(token[6] is not None and token[6] not in self._zones.versions for token in tokens):
            return []
        return [([unpack_token(token, self._zones) for token in own], packed) for own, packed in held]

    def _load(self, key: Key, time: int, held: list[Packed]) -> None:
        self._clear([key], set())
        partition = self._holder.keyspace.partition(key, time)
        for tokens, packed in held:
            state = self._holder.restore(partition, tokens, packed)
            state.was_open, state.changed_at, state.landmark_at = True, time, time

    def _clear(self, keys: Iterable[Key] | None, spared: set[Key]) -> None:
        keyspace = self._holder.keyspace
        for key in keyspace.keys() - spared if keys is None else (keyspace.keys() & keys) - spared:
            if key in self.changed:
                self.leave(keyspace[key])
            keyspace[key].pop(self._holder, None)

    def _compare(self, anchor: Anchor, key: Key, stored: Json) -> None:
        state = partition.get(self._holder) if (partition := self._holder.keyspace.get(key)) else None
        held = self._holder.packed(state) if state else ()
        if self._essence(held) == self._essence(self._unpacked(stored)) and len(stored) == len(
            state.episodes if state else ()
        ):
            anchor.unsure.clear()

    def _essence(self, held: Iterable[Packed]) -> list[str]:
        """Without what differs from one run to another: the numbers of events and batches, and the order of sets."""

        def essence(token: Token) -> Any:
            geom = pack_token(token, self._zones.space)[5]
            return token.identity(), token.zone and token.zone.version, geom, [*map(token.attrs.get, self._attributes)]

        return sorted(
            spelling([[essence(token) for last in tokens for token in last.chain()], _in_order(packed)])
            for tokens, packed in held
        )


def _in_order(packed: Json) -> Json:
    if isinstance(packed, dict):
        return {name: sorted(map(spelling, own)) if name == "set" else own for name, own in packed.items()}
    return list(map(_in_order, packed)) if isinstance(packed, list | tuple) else packed
