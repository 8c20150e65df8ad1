"""The transition behind PREV. It passes each event on as the same event, linked to those before it."""

from collections.abc import Iterator

from cepdb.engine.expressions.attributes import key_reader, sole_attribute
from cepdb.engine.model.tokens import Token, copy
from cepdb.engine.operator import Builder, Reach, Saved, Taker
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.source import Source
from cepdb.engine.state.partition import Partition
from cepdb.net import Node
from cepdb.net.graph import Graph
from cepdb.net.specs import PreviousSpec


class Precede(Taker):
    """Its state is a key's last event, linked to as many more as are needed."""

    holds = True
    output: Source

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: PreviousSpec = node.spec
        self.keyspace, self._depth = build.keyspace(node), spec["depth"]
        self._key_of, self._key_name = key_reader(spec["key"]), sole_attribute(spec["key"])
        build.inputs(node)[0].subscribe(self)

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        return Reach(is_unbounded=True)

    def fire(self, token: Token, enabled: Enabled) -> None:
        key = token.attrs.get(self._key_name)
        if type(key) is not int and (key := self._key_of(token)) is None:
            return
        if (partition := self.keyspace.admit(key, token.time)) is None:
            return
        linked = copy(token)
        linked.previous = partition.get(self)
        partition[self] = token if self._depth == 1 else _cut(linked, self._depth)
        self.output.pass_on(linked, enabled)

    def save(self, partition: Partition) -> Iterator[Saved]:
        yield Saved([partition[self]])

    def load(self, partition: Partition, saved: Saved) -> None:
        (partition[self],) = saved.tokens


def _cut(token: Token, length: int) -> Token:
    token = copy(token)
    token.previous = _cut(token.previous, length - 1) if token.previous and length > 1 else None
    return token
