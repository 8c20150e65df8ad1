"""A toy operator, to show all that one with unbounded state has to write. Nothing else knows of it, in Python or SQL.

It stands in for PREV's transition, and gives each event a made-up PREV: `n` is how many its key has had before it, and
`names` has all their names.
"""

from cepdb.engine.expressions.attributes import key_reader
from cepdb.engine.model.tokens import copy
from cepdb.engine.operator import Reach, Saved, Taker


class Counting(Taker):
    holds = True

    def __init__(self, node, build):
        super().__init__(node, build)
        self.keyspace, self._key_of = build.keyspace(node), key_reader(node.spec["key"])
        self.inputs[0].subscribe(self)

    @classmethod
    def reach_of(cls, node, graph):
        return Reach(is_unbounded=True)

    def fire(self, token, enabled):
        if (partition := self.keyspace.admit(self._key_of(token), token.time)) is None:
            return
        count, names = partition.get(self, (0, []))
        partition[self] = count + 1, sorted({*names, token.attrs["name"]})
        counted = copy(token)
        counted.previous = copy(token)
        counted.previous.attrs = {"n": count, "names": names}
        for taker in self.output.takers:
            taker.fire(counted, enabled)

    def save(self, partition):
        yield Saved(data=partition[self])

    def load(self, partition, saved):
        partition[self] = tuple(saved.data)
