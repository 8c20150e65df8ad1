"""The transition behind IGNORE and OVER, and behind PREV in a rule that has those or gives PREV another key.

They are one transition because each needs the others: IGNORE may test PREV and OVER, and those must never see what it
drops. So an event is first added to the windows that IGNORE reads, and is taken out of them again if it is dropped.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.expressions.closures import strict
from cepdb.engine.expressions.evaluator import Value
from cepdb.engine.model.tokens import Token, copy
from cepdb.engine.model.values import FOREVER, Key, as_key
from cepdb.engine.operator import Builder, Operator, Reach, Saved, Taker
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.context.windows import Window, is_running, window_maker
from cepdb.engine.operators.source import Source
from cepdb.engine.state.packing import pack_value, unpack_value
from cepdb.engine.state.partition import CONTEXT, CONTEXT_KEY, Partition
from cepdb.net import Json, Node
from cepdb.net.canonical import walk
from cepdb.net.context import lineage
from cepdb.net.graph import Graph
from cepdb.net.model import digest, spelling
from cepdb.net.specs import RecallSpec

_Links: TypeAlias = "dict[str | None, _Links]"
"""The links that an event must keep, each with those that the event at its other end must. None is plain PREV."""


class Past(Struct, gc=False):
    """What is kept for one value of one key."""

    windows: list[Window]
    last: Token | None = None


Pasts = dict[tuple[int, Key], Past]
"""A partition's, by the number of a keying and the key."""


class _Keying(NamedTuple):
    """One of the keys by which the past is kept."""

    key_of: Callable[[Token], Key]
    makers: list[Callable[[], Window]]
    links: list[str | None]
    """The names under which an event is linked to the last one of its key."""
    kept: _Links


class _Figure(NamedTuple):
    name: str
    keying: int
    window: int
    read: Value


class Recall(Taker):
    output: Source

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: RecallSpec = node.spec
        source: Source = build.inputs(node)[0]
        source.subscribe(self)
        evaluator = source.evaluator(build, spec["timezone"])
        self._space, self._time = evaluator.space, evaluator.time
        self._ignored = [(test, evaluator.counted(test)) for test in spec["ignored"]]
        self._key_of, self._is_whole = key_reader(spec["key"]), spec["is_whole"]
        self._key_name = sole_attribute(spec["key"])
        self._per = spec["key"]["paths"] if spec["key"] else []
        self._keyings: list[_Keying] = []
        self._numbers: dict[str, int] = {}
        for way in spec["steps"]:
            self._link(way)
        self._tested: list[_Figure] = []
        self._others: list[_Figure] = []
        self._running: dict[str, _Figure] = {}
        """Each OVER ALL, under a name that it has in every version that can go on with it."""
        for over in spec["figures"]:
            aggregate, read = evaluator.fold(over["of"])
            if over["of"][0] == "COUNT":  # It may be given an event, which a window could not save.
                read = strict(lambda _: True, [read])
            makers = self._keyings[number := self._keying(over["key"])].makers
            figure = _Figure(digest(over), number, len(makers), read)
            makers.append(window_maker(over, aggregate, evaluator.time))
            (self._tested if spelling(over) in spelling(spec["ignored"]) else self._others).append(figure)
            if is_running(over):
                self._running[lineage(source.of_type.name, spec, over)] = figure
        self._linking = [(number, keying) for number, keying in enumerate(self._keyings) if keying.links]
        self.holds, self.inherits = bool(self._keyings), bool(self._running)
        self.needs_history = bool(spec["steps"]) or not all(map(is_running, spec["figures"]))
        if self.holds:
            self.keyspace = build.keyspaces[CONTEXT] if self._is_whole else build.keyspace(node)
            self.keep = FOREVER if self.reach.is_unbounded else self.reach.window

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        """Whether one event is ignored can decide whether the next is, and so on without end."""
        spec: RecallSpec = node.spec
        figures, ignored = spec["figures"], spelling(spec["ignored"])
        if spec["steps"] or any(over["duration"] is None or spelling(over) in ignored for over in figures):
            return Reach(is_unbounded=True, spans_keys=spec["is_whole"])
        return Reach(max(map(_nested_duration, figures), default=0), spans_keys=spec["is_whole"])

    def fire(self, token: Token, enabled: Enabled) -> None:
        if not self.holds:
            if not self._is_ignored(token):
                self.output.pass_on(token, enabled)
            return
        key = CONTEXT_KEY if self._is_whole else token.attrs.get(self._key_name)
        if type(key) is not int and key is not CONTEXT_KEY and (key := self._key_of(token)) is None:
            return
        if (partition := self.keyspace.admit(key, token.time)) is None:
            return
        held: Pasts = partition.get(self) or {}
        told = copy(token)
        context: dict[str, Any] = {}
        told.context = context
        pasts: list[Any] = []
        new = []
        for number, (key_of, makers, links, _) in enumerate(self._keyings):
            slot = number, key_of(token) if self._is_whole else key
            if (past := held.get(slot)) is None and slot[1] is not None:
                new.append((slot, past := Past([make() for make in makers])))
            pasts.append(past)
            if past is not None and past.last is not None:
                for link in links:
                    _set_link(told, link, past.last)
        if self._ignored:
            _work_out(self._tested, pasts, told, context)
            if self._is_ignored(told):
                for figure in self._tested:
                    if pasts[figure.keying] is not None:
                        pasts[figure.keying].windows[figure.window].undo()
                return
        _work_out(self._others, pasts, told, context)
        for number, keying in self._linking:
            if pasts[number] is not None:
                pasts[number].last = _cut(told, keying.kept) if keying.kept else token
        if new:
            held.update(new)
            partition[self] = held
        self.output.pass_on(told, enabled)

    def evict(self, partition: Partition, horizon: int) -> int | None:
        held: Pasts = partition[self]
        ends = [window.evict(horizon) for past in held.values() for window in past.windows]
        _drop_empty(self, partition)
        return max((end for end in ends if end is not None), default=None)

    def count(self, partition: Partition) -> int:
        return sum((past.last is not None) + sum(map(len, past.windows)) for past in partition[self].values())

    def save(self, partition: Partition) -> Iterator[Saved]:
        for (number, key), past in partition[self].items():
            saved = [window.save() for window in past.windows]
            data = {"keying": number, "key": key, "windows": [pack_value(state, self._space) for _, state in saved]}
            yield Saved([past.last] if past.last else [], data, min((since for since, _ in saved), default=FOREVER))

    def load(self, partition: Partition, saved: Saved) -> None:
        number, key = saved.data["keying"], as_key(saved.data["key"])
        past = Past([make() for make in self._keyings[number].makers], *saved.tokens)
        for window, state in zip(past.windows, saved.data["windows"], strict=True):
            window.load(unpack_value(state, self._space, self._time))
        partition.setdefault(self, {})[number, key] = past

    def inherit(self, sources: Iterable[Operator], keys: Collection[Key] | None, time: int) -> None:
        """Each OVER ALL goes on from its like, or else starts again. Its other figures have read the history."""
        recalls = [source for source in sources if isinstance(source, Recall)]
        for name, figure in self._running.items():
            makers = self._keyings[figure.keying].makers
            for partition, _, past in self._pasts(figure, keys):
                past.windows[figure.window] = makers[figure.window]()
                self.keyspace.touch(partition, time)
            for source in (source for source in recalls if name in source._running):
                for old, key, past in source._pasts(like := source._running[name], keys):
                    partition = self.keyspace.partition(CONTEXT_KEY if self._is_whole else key, old.first)
                    partition.raise_seen(time)
                    self.keyspace.touch(partition, time)
                    heir = partition.setdefault(self, {}).setdefault((figure.keying, key), Past([m() for m in makers]))
                    state = pack_value(past.windows[like.window].save()[1], self._space)
                    heir.windows[figure.window].load(unpack_value(state, self._space, self._time))
        for partition in self.keyspace.values():
            if self in partition:
                _drop_empty(self, partition)

    def _pasts(self, figure: _Figure, keys: Collection[Key] | None) -> Iterator[tuple[Partition, Key, Past]]:
        for partition in self.keyspace.values():
            for (number, key), past in partition.get(self, {}).items():
                if number == figure.keying and (keys is None or partition.key in keys):
                    yield partition, key, past

    def _is_ignored(self, token: Token) -> bool:
        for test, holds in self._ignored:
            if holds([token]) is True:
                self.note("ignored", self._key_of(token), [token], test)
                return True
        return False

    def _keying(self, paths: Json) -> int:
        paths = paths or self._per
        number = self._numbers.setdefault(spelling(paths), len(self._keyings))
        if number == len(self._keyings):
            self._keyings.append(_Keying(key_reader({"paths": paths, "per": True} if paths else None), [], [], {}))
        return number

    def _link(self, way: Sequence[Json]) -> None:
        """An event that is kept for one step of a way must itself keep the rest of that way."""
        names = [digest(paths) if paths else None for paths in way]
        for position, paths in enumerate(way):
            keying = self._keyings[self._keying(paths)]
            if names[position] not in keying.links:
                keying.links.append(names[position])
            kept = keying.kept
            for name in names[position + 1 :]:
                kept = kept.setdefault(name, {})


def _work_out(figures: list[_Figure], pasts: list[Past | None], token: Token, context: dict[str, Any]) -> None:
    for name, keying, window, read in figures:
        if (past := pasts[keying]) is not None:
            context[name] = past.windows[window].add(token.time, read([token]))


def _drop_empty(recall: Recall, partition: Partition) -> None:
    held: Pasts = partition[recall]
    for slot in [slot for slot, past in held.items() if past.last is None and not any(past.windows)]:
        del held[slot]
    if not held:
        del partition[recall]


def _set_link(token: Token, name: str | None, earlier: Token) -> None:
    if name is None:
        token.previous = earlier
    elif token.context is None:
        token.context = {name: earlier}
    else:
        token.context[name] = earlier


def _cut(token: Token, links: _Links) -> Token:
    """A copy with only some links. With all of them it would hold on to every event before it."""
    bare = copy(token)
    bare.previous = bare.context = None
    for name, further in links.items():
        if (earlier := token.previous if name is None else (token.context or {}).get(name)) is not None:
            _set_link(bare, name, _cut(earlier, further))
    return bare


def _nested_duration(over: Json) -> int:
    inner = (node[1] for node in walk(over["of"]) if node[0] == "over")
    return int(over["duration"] + max(map(_nested_duration, inner), default=0))
