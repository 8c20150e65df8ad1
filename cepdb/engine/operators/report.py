"""The final transition of a rule that reports each of its matches, unless QUIET drops it."""

from collections.abc import Iterator, Sequence
from typing import Any

from cepdb.engine.model.tokens import Binding, Token, by_seq, members
from cepdb.engine.model.values import FOREVER, Key, as_key, exact_key
from cepdb.engine.operator import Builder, Reach, Saved
from cepdb.engine.operators.output import Output
from cepdb.engine.past import Past
from cepdb.engine.state.partition import WHOLE, Partition
from cepdb.net import Node
from cepdb.net.specs import OutputSpec


class Report(Output):
    """Its state is when it last reported, for each of QUIET's keys."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        quiet = build.graph.output(node.id)["quiet"]
        self.node = f"quiet {self.version.id}"
        self.holds, self.keep = quiet is not None, self.reach.recalls
        self._quiet_by = list(map(self.evaluator.value, (quiet and quiet["by"]) or ()))
        self._reports_all = not (
            quiet or self.version.until or self.version.after or self.version.pauses or build.trace
        )
        if self.reach.crosses_keys:
            self.keyspace = build.keyspaces[WHOLE]

    @classmethod
    def reach_of(cls, spec: OutputSpec) -> Reach:
        quiet = spec["quiet"]
        return Reach(remembers=True, recalls=quiet["for"], crosses_keys=not quiet["within_key"]) if quiet else Reach()

    def take(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        moment = self.moment
        if moment.stopped and self.version.id in moment.stopped:
            return
        memory: dict[str, Any] = {"spent": [event.identity() for event in spent]} if spent else {}
        counts = self._reports_all or self._counts(partition, events, binding, memory)
        if counts or (memory and counts is not None):
            match = self.match(partition.key, events, binding, started, counts)
            if memory:
                match.memory = memory
            if self.actions and match.listed:
                match.calls = self.calls(events, binding, self.actions)
            if memory or match.listed:
                moment.matches.append(match)
            if counts and self.place:
                self.feed_others(match, events, list(map(by_seq, events)))

    def evict(self, partition: Partition, horizon: int) -> int | None:
        reported = partition[self]
        over = [key for key, time in reported.items() if time + self.keep < horizon]
        needed_until: int | None = max((reported.pop(key) + self.keep for key in over), default=None)
        if not reported:
            del partition[self]
        return needed_until

    def count(self, partition: Partition) -> int:
        return len(partition[self])

    def save(self, partition: Partition) -> Iterator[Saved]:
        yield Saved(own=list(partition[self].items()))

    def load(self, partition: Partition, saved: Saved) -> None:
        partition.setdefault(self, {}).update({as_key(key): time for key, time in saved.own})

    def resume(self, past: Past) -> None:
        """Take up the QUIETs that began before the start."""
        super().resume(past)
        for time, key, kept in self.memories(past, self.deciding_from - self.keep) if self.holds else ():
            if "quiet" in kept and self.keyspace.has(key := () if self.reach.crosses_keys else key):
                self.keyspace.partition(key, time).setdefault(self, {})[as_key(kept["quiet"])] = time

    def _counts(
        self, partition: Partition, events: list[Token], binding: Binding, memory: dict[str, Any]
    ) -> bool | None:
        """None if the match is another version's."""
        version, ended = self.version, self.moment.time
        if (version.until and version.until.precedes_match(events, ended)) or self.is_muted(partition.key):
            return None
        counts = not (version.pauses and version.is_paused(events, ended))
        if counts and self.holds and (counts := self._begin_quiet(partition, key := self._quiet_key(binding), ended)):
            memory["quiet"] = key
        self.note("matched" if counts else "silenced", partition.key, events)
        return None if version.after and not version.after.precedes_match(events, ended) else counts

    def _quiet_key(self, binding: Binding) -> Key:
        if self._quiet_by:
            return tuple([exact_key(self.plain(value(binding))) for value in self._quiet_by])
        return tuple(sorted({token.zone.id for bound in binding for token in members(bound) if token.zone}))

    def _begin_quiet(self, partition: Partition, key: Key, now: int) -> bool:
        home = self.keyspace.admit((), now) if self.reach.crosses_keys else partition
        if home is None or now - home.get(self, {}).get(key, -FOREVER) < self.keep:
            return False
        home.setdefault(self, {})[key] = now
        return True
