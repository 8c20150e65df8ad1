"""What fences and PREV have in common: their state for a key comes of its latest reports, however old those are.

A replay starts with none. What it cannot know yet are its *doubts*, and an anchor holds once some reports have left
none of those.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.model.tokens import Token
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Builder, Reach, Saved, Taker
from cepdb.engine.operators.source import Source
from cepdb.engine.past import EVERY_KEY, Anchor, Past, Question
from cepdb.net import Node


class Follower(Taker, ABC):
    """The first token that it saves for a key is the key's last report."""

    holds = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        self.source: Source = build.inputs(node)[0]
        self.keyspace, self.heritage = build.keyspace(node), self.node
        self.watching: dict[Key, list[Watch]] = {}
        self._key_of, self._key_name = key_reader(node.spec["key"]), sole_attribute(node.spec["key"])
        self._is_observed = build.trace is not None
        self._reads_matches = self.source.of_type.name in build.depths
        self.source.subscribe(self)

    @classmethod
    def reach_of(cls, spec: Any) -> Reach:
        return Reach(anchored=True, keeps_keys=True)

    @abstractmethod
    def doubts_after(self, doubts: Any, report: Token, seen: Any) -> Any:
        """From those before a report, or from None if nothing is known. It is false if none are left."""

    def observe(self, key: Key, report: Token, seen: Any = None) -> None:
        for watch in self.watching.get(key) or self.watching.get(EVERY_KEY, []):
            watch.see(key, report, seen)

    def look_back(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        return [self._look_back(past, question) for question in questions]

    def look_ahead(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        # A match that is retracted shows in no report, so it cannot be seen which keys it concerns.
        return [
            Anchor(FOREVER) if asked.key is EVERY_KEY and self._reads_matches else Watch.ahead(self, asked)
            for asked in questions
        ]

    def resume(self, past: Past) -> None:
        super().resume(past)
        self._is_observed = True

    def _look_back(self, past: Past, question: Question) -> Anchor:
        since, beginnings = question.time - question.distance, past.beginnings(self, question.key)
        # Retention keeps each key's last report, however old.
        is_pruned = since <= question.limit
        if beginnings is None:
            return Anchor(-FOREVER, needs_from=question.time)
        read_from = -FOREVER if is_pruned else since
        watch = Watch(self, question.key, read_from, read_from, question.time - 1, is_pruned)
        watch.needs_from = question.time if is_pruned else since
        begun_by = question.limit + 1 if is_pruned else since
        if is_pruned or since > (past.history.earliest or -FOREVER):
            watch.unsure = {key for key, first in beginnings.items() if first < begun_by}
        # A key that has been silent since then stands now as it stood.
        silent = {
            key: saved for key in watch.unsure for saved in past.live(self, key) if saved.tokens[0].time < question.time
        }
        watch.unsure -= silent.keys()
        if silent:
            watch.on_watch = partial(self.moment.before, question.time, partial(self._take_up, silent))
        return watch

    def _take_up(self, standings: dict[Key, Saved]) -> None:
        for key, saved in standings.items():
            self.load(self.keyspace.partition(key, saved.tokens[0].time), saved)


class Watch(Anchor):
    """An anchor that holds for a key once the reports from `since` to `until` leave no doubts."""

    def __init__(self, follower: Follower, key: Key, time: int, since: int, until: int, is_last: bool) -> None:
        super().__init__(time, is_last)
        self.concerns_from = FOREVER
        """A key that reports from here until `since` is unsure too."""
        self.on_watch: Callable[[], None] | None = None
        self._follower, self._key, self._since, self._until = follower, key, since, until
        self._doubts: dict[Key, Any] = {}

    @classmethod
    def ahead(cls, follower: Follower, question: Question) -> Watch:
        until = min(question.time + question.distance, question.limit)
        watch = cls(follower, question.key, until, question.time + 1, until, until == question.limit)
        if question.key is EVERY_KEY:
            watch.concerns_from = question.late_from
        else:
            watch.unsure.add(question.key)
        return watch

    def watch(self) -> None:
        if self.unsure or self.concerns_from < FOREVER:
            self._follower.watching.setdefault(self._key, []).append(self)
        if self.on_watch:
            self.on_watch()

    def see(self, key: Key, report: Token, seen: Any) -> None:
        if report.time < self._since:
            if report.time >= self.concerns_from:
                self.unsure.add(key)
        elif report.time <= self._until and key in self.unsure:
            self._doubts[key] = self._follower.doubts_after(self._doubts.get(key), report, seen)
            if not self._doubts[key]:
                self.unsure.remove(key)
