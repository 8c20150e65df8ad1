"""All that can be said of a rule without running it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cepdb.cdl import Rule, canonical_name, describe, growth, show_rule
from cepdb.cdl.errors import listed
from cepdb.cdl.show import show_path
from cepdb.engine import Version
from cepdb.engine.run.grouping import depths_of, group, reach_of
from cepdb.errors import printable
from cepdb.net import Net, build
from cepdb.net.drawing import to_dot, to_svg
from cepdb.net.graph import Graph
from cepdb.net.listing import to_lines
from cepdb.net.pattern_drawing import automaton
from cepdb.net.pnml import to_pnml

_MOST_NAMES = 10


@dataclass(frozen=True)
class Explanation:
    """What a rule means, what it costs, and its net."""

    name: str
    words: list[str]
    """The rule in plain sentences."""
    simplified: str
    warnings: list[str]
    growth: str
    """How its state grows."""
    shared: list[str]
    """A sentence for each set of other rules that it shares nodes with."""
    splitting: str
    """Whether it can be split among shards, and if not, why."""
    _net: Net = field(repr=False)
    _shared_nodes: frozenset[str] = field(repr=False)
    _automaton: Net = field(repr=False, default_factory=Net)
    """That of its PATTERN. It is drawn beside the net."""
    counts: list[str] = field(default_factory=list)
    """If it was asked to analyze, a sentence on each thing that the workers have counted."""

    def text(self) -> str:
        """All of it, as `cepdb explain` prints it."""
        sections = {
            f"Rule {self.name}": self.words,
            "Warnings": self.warnings,
            "Counts": self.counts,
            "Simplified": self.simplified.split("\n"),
            "State": [self.growth],
            "Sharing": self.shared or ["It shares nothing with another rule."],
            "Shards": [self.splitting],
            "Net of places (P) and transitions (T)": to_lines(self._net, self._shared_nodes),
            "Automaton of the PATTERN": to_lines(self._automaton),
        }
        blocks = ([title, *(f"  {line}" for line in lines)] for title, lines in sections.items() if lines)
        return "\n".join("".join(f"{printable(line)}\n" for line in block) for block in blocks)

    def svg(self, token_counts: Mapping[str, int] | None = None) -> str:
        """The net as an `<svg>` element that is safe inside HTML. `token_counts` is by the ids of `cepdb.places`."""
        return to_svg(self._drawn, self._shared_nodes, token_counts)

    def dot(self) -> str:
        """The net in Graphviz's language."""
        return to_dot(self._drawn, self._shared_nodes)

    def pnml(self) -> str:
        """The net in the Petri Net Markup Language."""
        return to_pnml(self._drawn, self.name)

    @property
    def _drawn(self) -> Net:
        return Net.union([self._net, self._automaton])


def explain(subjects: Sequence[Rule], beside: Iterable[Rule] = ()) -> list[Explanation]:
    """Explain rules as they would run beside others. Each takes the place of one with its name."""
    built = {canonical_name(rule.name): (rule, build(rule)) for rule in (*beside, *subjects)}
    firsts = (built[canonical_name(rule.name)] for rule in subjects)
    return [_explain(*first, [other for other in built.values() if other is not first]) for first in firsts]


def _explain(rule: Rule, net: Net, others: list[tuple[Rule, Net]]) -> Explanation:
    nodes = frozenset(net.node_ids())
    shared = {other.name: nodes.intersection(its_net.node_ids()) for other, its_net in others}
    return Explanation(
        rule.name,
        describe(rule),
        show_rule(rule),
        list(rule.warnings),
        growth(rule),
        _sharing(net, shared),
        _splitting([rule, *(other for other, _ in others)], [net, *(its_net for _, its_net in others)]),
        net,
        frozenset[str]().union(*shared.values()),
        automaton(rule.row_pattern) if rule.row_pattern else Net(),
    )


def _sharing(net: Net, nodes_by_rule: dict[str, frozenset[str]]) -> list[str]:
    rules_by_nodes: dict[frozenset[str], list[str]] = {}
    for name, nodes in sorted(nodes_by_rule.items(), key=lambda item: (-len(item[1]), item[0])):
        rules_by_nodes.setdefault(nodes, []).append(name)
    return [f"With {_some(names)} it shares {_part(net, nodes)}." for nodes, names in rules_by_nodes.items() if nodes]


def _part(net: Net, nodes: frozenset[str]) -> str:
    if len(nodes) == len(net.node_ids()) - 1:
        return "its whole net but the final transition"
    places = [net.places[node] for node in nodes if node in net.places]
    types = listed(sorted(place.label for place in places if place.kind == "type"))
    if not (transitions := len(nodes) - len(places)):
        return f"only the events of {types}"
    return (
        f"{len(places)} of its {len(net.places)} places and {transitions} of its {len(net.transitions)} transitions, "
        f"starting from the events of {types}"
    )


def _splitting(rules: list[Rule], nets: list[Net]) -> str:
    """Ask the engine's own grouping about the first rule, and then look for the reason."""
    versions = [Version(number, net.final().id) for number, net in enumerate(nets)]
    graph = Graph(Net.union(nets))
    families = group(graph, versions, [], depths_of(graph, versions))
    family = next(family for family in families if versions[0] in family.running)
    if family.splits:
        paths = rules[0].per[:1] or sorted({paths[0] for paths in rules[0].equal_key.values()})
        return f"It can be split among shards, by {listed(map(show_path, paths), 'or')}."
    for version in family.running:
        rule = rules[version.id]
        whose = f"it runs together with {rule.name}, which" if version.id else "it"
        if graph.key(version.final) is None:
            return f"It cannot be split among shards: {whose} has no key. PER would give it one."
        if reach_of(graph, version).spans_keys:
            return f"It cannot be split among shards: {whose} looks at other keys' events, with AMONG, OVER or PREV."
        if reach_of(graph, version).crosses_keys:
            cause = "has episodes that gather" if rule.episode else "has a QUIET that reaches"
            return f"It cannot be split among shards: {whose} {cause} across keys."
    others = _some([rules[version.id].name for version in family.running[1:]])
    return f"It cannot be split among shards: it runs together with {others}, and they do not all have the same PER."


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES
    return listed([*names[:_MOST_NAMES], f"{more:,} more"] if more > 0 else names)
