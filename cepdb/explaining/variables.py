"""From a net's nodes and slots back to the variables and tests as a rule wrote them."""

from collections.abc import Mapping

from cepdb.cdl import Rule, show
from cepdb.cdl.errors import listed
from cepdb.cdl.expression import Expr
from cepdb.net import Json, labels
from cepdb.net.canonical import encode, leaf_of
from cepdb.net.finals import ending_members
from cepdb.net.graph import Graph
from cepdb.net.model import spelling


class Variables:
    def __init__(self, rule: Rule, graph: Graph, final: str) -> None:
        self._graph = graph
        self._branches = [inner for top in rule.tops for inner in top.walk()]
        self._members = [member for branch in self._branches for member in branch.members]
        self._members += ending_members(rule.episode) if rule.episode else ()
        spec = graph.output(final)
        names = [*spec["variables"], *spec["zones"]]
        self._views: dict[str, list[dict[str, int]]] = {
            join: [{name: slot for name, slot in zip(names, view, strict=True) if slot is not None} for view in views]
            for by_join in spec["views"].values()
            for join, views in by_join.items()
        }
        self._types = {member.variable: member.type for member in self._members}

    def in_slot(self, join: str, slot: int) -> str:
        return self._spoken(self._in_slot(join, slot))

    def in_place(self, place: str) -> str:
        """The variables whose events a place takes: those of a match, else those of its blockers."""
        names = [
            name
            for join in self._views
            for arc in self._graph.inputs[join]
            if arc.place == place and arc.kind != "inhibit"
            for name in self._in_slot(join, arc.position)
        ]
        return self._spoken(names or self._selected_by(self._graph.makers[place]))

    def written(self, node: str, test: Json) -> tuple[Expr, Mapping[str, int]] | None:
        """A stored test of a select or a join as the rule has it, with the slot of each variable."""
        if node in self._views:
            options = [(expr, view) for view in self._views[node] for b in self._branches for expr in b.tests]
        else:
            names = self._selected_by(node)
            members = (member for member in self._members if member.variable in names)
            options = [(expr, {m.variable: 0, m.zone or m.variable: 0}) for m in members for expr in m.tests]
        possible = ((expr, slots) for expr, slots in options if expr.names() <= slots.keys())
        return next(((expr, slots) for expr, slots in possible if encode(expr, slots) == test), None)

    def show(self, expr: Expr) -> str:
        return show(self._renamed(expr))

    def _renamed(self, expr: Expr) -> Expr:
        value = self._spoken([expr.value]) if expr.op == "var" else expr.value
        return Expr(expr.op, value, tuple(map(self._renamed, expr.args)))

    def _in_slot(self, join: str, slot: int) -> list[str]:
        return [name for view in self._views[join] for name in self._types if view.get(name) == slot]

    def _selected_by(self, select: str) -> list[str]:
        graph = self._graph
        source = graph.net.places[graph.inputs[select][0].place].label
        tests = spelling(graph.nodes[select].spec["tests"])
        leaves = ((member.variable, leaf_of(member)) for member in self._members)
        return [name for name, leaf in leaves if labels.source(leaf) == source and spelling(leaf["tests"]) == tests]

    def _spoken(self, names: list[str]) -> str:
        """An unnamed event goes by its type."""
        spoken = [self._types[name] if name.startswith("#") else name for name in names]
        return listed(dict.fromkeys(spoken or ["an event"]), "or")
