"""The transition that makes an event of its own for each zone that an event is related to."""

from cepdb.engine.model.tokens import Token
from cepdb.engine.operator import Builder, Taker
from cepdb.engine.operators import precedence
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.source import Source
from cepdb.net import Node
from cepdb.net.specs import LocateSpec


class Locate(Taker):
    output: Source

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: LocateSpec = node.spec
        source: Source = build.inputs(node)[0]
        self._finder = source.of_type.finder(build, spec["relation"], build.evaluator("UTC").distance(spec["distance"]))
        self._zones_of = build.traced(self._finder.of, self._tell)
        self._precedence = precedence.of_relation(spec)
        source.subscribe(self)

    def fire(self, token: Token, enabled: Enabled) -> None:
        for zone in self._zones_of(token):
            rank = (0, 4, zone.name, zone.id, self._precedence, self.node)
            self.moment.derived.append((rank, self.output, token.derive(self.node, zone), self.moment.event))

    def _tell(self, token: Token) -> None:
        if not self._finder.of(token):
            self.note("skipped", None, [token], f"it is not {self._finder.relation} any zone")
