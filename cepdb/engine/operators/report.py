"""The final transition of a rule that reports each of its matches, unless QUIET drops it."""

from collections.abc import Collection, Iterator, Sequence

from cepdb.engine.model.alarms import made_of
from cepdb.engine.model.tokens import Binding, Token, by_seq, members
from cepdb.engine.model.values import FOREVER, Key, as_key, exact_key
from cepdb.engine.operator import Builder, Operator, Reach, Saved
from cepdb.engine.operators.output import Output
from cepdb.engine.state.partition import WHOLE, Partition
from cepdb.net import Node
from cepdb.net.graph import Graph


class Report(Output):
    """Its state is when it last reported, for each of QUIET's keys."""

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        quiet = build.graph.output(node.id)["quiet"]
        self.holds, self.keep = quiet is not None, quiet["for"] if quiet else 0
        self._quiet_by = list(map(self.compiled, (quiet and quiet["by"]) or ()))
        version = self.version
        self._reports_all = not (quiet or version.until or version.after or version.pauses or build.trace)
        joins = [other.spec for other in build.graph.transitions(node.id) if "members" in other.spec]
        self.has_alarms = not any(spec["members"][1:] or spec["absences"] for spec in joins)
        if self.reach.crosses_keys:
            self.keyspace = build.keyspaces[WHOLE]

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        """One report silences the next, which then silences none, and so on without end."""
        quiet = node.spec["quiet"]
        return Reach(is_unbounded=True, crosses_keys=not quiet["within_key"]) if quiet else Reach()

    def take(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        moment = self.moment
        if moment.muted and self.version.id in moment.muted:
            return
        if spent and self.successors:
            self.tell_successors(events, spent)
        if self._reports_all or self._counts(partition, events, binding):
            match = self.match(partition.key, events, binding, started)
            self.reported += 1
            if self.has_alarms:
                match.alarm = self.alarm(events, started)
            if not self.is_hidden:
                if self.actions:
                    match.calls = self.calls(events, binding, self.actions)
                moment.matches.append(match)
            if self.place:
                self.feed_others(match, events, list(map(by_seq, events)))

    def bound(self, binding: Binding) -> list[Token]:
        """The tokens that carry a match's zones."""
        return [token for bound in binding for token in members(bound)]

    def evict(self, partition: Partition, horizon: int) -> int | None:
        reported = partition[self]
        over = [key for key, time in reported.items() if time + self.keep < horizon]
        needed_until: int | None = max((reported.pop(key) + self.keep for key in over), default=None)
        if not reported:
            del partition[self]
        return needed_until

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        return FOREVER

    def count(self, partition: Partition) -> int:
        return len(partition[self])

    def save(self, partition: Partition) -> Iterator[Saved]:
        reported = partition[self]
        in_order = sorted(reported.items(), key=lambda item: (item[1], repr(item[0])))
        quiets = [{"key": key, "since": time} for key, time in in_order]
        yield Saved(data=quiets, draws_from=min(reported.values()))

    def load(self, partition: Partition, saved: Saved) -> None:
        reported = partition.setdefault(self, {})
        for key, since in ((as_key(quiet["key"]), quiet["since"]) for quiet in saved.data):
            reported[key] = max(since, reported.get(key, since))

    def take_over(self, source: Operator, keys: Collection[Key], time: int) -> None:
        if isinstance(source, Report) and source.keyspace.name == self.keyspace.name:
            for partition in map(source.keyspace.get, keys):
                if partition and source in partition:  # Else chance would decide which of those that are over remain.
                    source.evict(partition, time + 1)
            self.copy(source, keys, time)

    def alarm(self, events: Sequence[Token], started: int) -> str | None:
        """What repair knows a match by. For a lone fence event that is reported at once, that is its stay."""
        origin = events[0].origin if len(events) == 1 and started == self.moment.time else None
        return origin.alarm if origin else None

    def is_for_another_version(self, events: Sequence[Token], ended: int) -> bool:
        return self.version.has_ended(events, ended) or not self.version.has_begun(events, ended)

    def _counts(self, partition: Partition, events: list[Token], binding: Binding) -> bool:
        version, ended = self.version, self.moment.time
        if self.is_for_another_version(events, ended):
            return False
        counts = not (version.pauses and version.is_paused(events, ended))
        if counts and self.holds:
            counts = self._begin_quiet(partition, key := self._quiet_key(binding), ended)
            if trail := self.moment.trail:
                trail.quiets[made_of(self.name, partition.key, ended, self.parts(binding))] = key, self.keep
            if counts and (self.successors or self.predecessors):
                self._share_quiet(partition, key, ended)
        self.note("matched" if counts else "silenced", partition.key, events)
        return counts

    def _share_quiet(self, partition: Partition, key: Key, now: int) -> None:
        """In the very instant of a takeover, the other version may decide after this one."""
        others = [heir for heir in self.successors if heir.version.takes_over_at == now]
        others += self.predecessors if self.version.takes_over_at == now else []
        for other in others:
            if isinstance(other, Report) and other.holds and other.keyspace is self.keyspace:
                other._begin_quiet(partition, key, now)

    def _quiet_key(self, binding: Binding) -> Key:
        if self._quiet_by:
            return tuple([exact_key(self.plain(value(binding))) for value in self._quiet_by])
        return tuple(sorted({token.zone.id for token in self.bound(binding) if token.zone}))

    def _begin_quiet(self, partition: Partition, key: Key, now: int) -> bool:
        home = self.keyspace.admit((), now) if self.reach.crosses_keys else partition
        if home is None or now - home.get(self, {}).get(key, -FOREVER) < self.keep:
            return False
        home.setdefault(self, {})[key] = now
        return True
