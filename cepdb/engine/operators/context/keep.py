"""The transition that holds each key's latest event, for AMONG."""

from bisect import bisect_left
from collections.abc import Iterator

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.model.tokens import Token, by_seq, by_time, copy
from cepdb.engine.model.values import Key
from cepdb.engine.operator import Builder, Reach, Saved, Taker
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.context.occupants import Occupants
from cepdb.engine.operators.source import Source
from cepdb.engine.state.partition import CONTEXT, CONTEXT_KEY, Partition
from cepdb.engine.state.shelf import GONE, SMALL, Shelf
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import KeepSpec

_TOKENS_A_PIECE = 20_000


class Latest:
    """An event that has been replaced stays on the shelf, marked GONE, since an index cannot let go of one."""

    def __init__(self) -> None:
        self.by_key: dict[Key, Token] = {}
        """Oldest first."""
        self.shelf = Shelf()

    def tidy(self, oldest: int) -> int | None:
        """Let go of all that is replaced, or is before a time. Returns the time of the last of the latter."""
        tokens = list(self.by_key.values())
        expired = bisect_left(tokens, oldest, key=by_time)
        if expired:
            self.by_key = dict(list(self.by_key.items())[expired:])
        indexes, self.shelf = self.shelf.indexes or {}, Shelf(tokens[expired:])
        # Building one of these again would look up every token's zones.
        self.shelf.indexes = {
            make: index for make, index in indexes.items() if isinstance(index, Occupants) and index.tidy(self.shelf)
        }
        return tokens[expired - 1].time if expired else None


class Keep(Taker):
    holds = True

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: KeepSpec = node.spec
        self.source: Source = build.inputs(node)[0]
        self.source.subscribe(self)
        self.keyspace, self.keep = build.keyspaces[CONTEXT], spec["within"]
        self.key_of, self._key_name = key_reader(spec["key"]), sole_attribute(spec["key"])
        self._test = self.source.evaluator(build, spec["timezone"]).test(spec["tests"])

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        return Reach(node.spec["within"], spans_keys=True)

    def fire(self, token: Token, enabled: Enabled) -> None:
        key = token.attrs.get(self._key_name)
        if type(key) is not int and (key := self.key_of(token)) is None:
            return
        if (partition := self.keyspace.admit(CONTEXT_KEY, token.time)) is None:
            return
        latest: Latest = partition.get(self) or partition.setdefault(self, Latest())
        by_key, shelf = latest.by_key, latest.shelf
        if (replaced := by_key.pop(key, None)) is not None:
            replaced.closed = GONE
        if self._test is None or self._test([token]) is True:
            by_key[key] = kept = copy(token)
            shelf.append(kept)
            if shelf.indexes:
                for index in shelf.indexes.values():
                    index.add(kept)
            size = len(shelf)  # Tidying only when most of it can go keeps the cost even.
            if size > 3 * len(by_key) + SMALL or shelf[size >> 1].time < token.time - self.keep:
                latest.tidy(token.time - self.keep)
        elif not by_key:
            del partition[self]

    def evict(self, partition: Partition, horizon: int) -> int | None:
        latest: Latest = partition[self]
        if next(iter(latest.by_key.values())).time >= horizon - self.keep:
            return None
        last = latest.tidy(horizon - self.keep)
        if not latest.by_key:
            del partition[self]
        return None if last is None else last + self.keep

    def count(self, partition: Partition) -> int:
        return len(partition[self].by_key)

    def save(self, partition: Partition) -> Iterator[Saved]:
        tokens = list(partition[self].by_key.values())
        for start in range(0, len(tokens), _TOKENS_A_PIECE):
            yield Saved(tokens[start : start + _TOKENS_A_PIECE])

    def load(self, partition: Partition, saved: Saved) -> None:
        latest: Latest = partition.setdefault(self, Latest())
        latest.shelf = Shelf(sorted([*latest.by_key.values(), *saved.tokens], key=by_seq))
        latest.by_key = {self.key_of(token): token for token in latest.shelf}
