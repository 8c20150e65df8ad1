"""The transition that forms AMONG's groups for an event, and passes it on with their aggregates."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.tokens import Token, copy
from cepdb.engine.model.values import Key
from cepdb.engine.operator import Builder, Taker
from cepdb.engine.operators.arcs import Enabled
from cepdb.engine.operators.context.keep import Keep, Latest
from cepdb.engine.operators.context.occupants import Occupants
from cepdb.engine.operators.probes import nearness, probe_for
from cepdb.engine.operators.source import Source
from cepdb.engine.state.partition import CONTEXT, CONTEXT_KEY
from cepdb.engine.state.shelf import GONE, GridIndex
from cepdb.net import Node
from cepdb.net.model import digest
from cepdb.net.specs import GatherSpec, GroupSpec

_MATCH, _MEMBER = 0, 1
_INSIDE_THE_ZONE = ["INSIDE", None, ["var", _MEMBER], ["zone", _MATCH]]


class Gather(Taker):
    output: Source

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: GatherSpec = node.spec
        source, *keeps = build.inputs(node)
        source.subscribe(self)  # After those, so an event that is of their type is among them by now.
        self._context = build.keyspaces[CONTEXT]
        evaluator = build.evaluator(spec["timezone"])
        self.tests, self.time = spec["tests"], evaluator.time
        self._groups = [
            _Group(group, keep, evaluator, build) for group, keep in zip(spec["groups"], keeps, strict=True)
        ]
        # `why` tells of the first test that fails, which must not be one that merely lacks its group.
        self._may_match = None if build.trace else source.evaluator(build, spec["timezone"]).uncounted(spec["tests"])

    def fire(self, token: Token, enabled: Enabled) -> None:
        if self._may_match is not None and self._may_match([token]) is not True:
            return self.output.pass_on(token, enabled)  # Its select turns it away, and counts it.
        # A late event may fail its tests only because its group is wrong, so no later operator might notice it.
        if (partition := self._context.admit(CONTEXT_KEY, token.time)) is None:
            return
        told = copy(token)
        told.context = context = dict(token.context) if token.context else {}
        for position, group in enumerate(self._groups):
            latest = partition.get(group.keep)
            members = group.members(latest, token) if latest else []
            if self._trace:
                self.note("grouped", CONTEXT_KEY, [token, *group.in_order(members)], position)
            for name, aggregate, read in group.figures:
                context[name] = aggregate.over([read([token, member]) for member in members]) if read else len(members)
        self.output.pass_on(told, enabled)


class _Group:
    def __init__(self, spec: GroupSpec, keep: Keep, evaluator: Evaluator, build: Builder) -> None:
        self.keep, self._test, self._linked = keep, evaluator.test(spec["tests"]), spec["linked"]
        self._near, self._links = evaluator.space.near, partial(GridIndex, evaluator.space, spec["linked"] or 0)
        # Whatever is near is mostly fewer than whatever has an equal attribute.
        spatial = [test for test in spec["tests"] if nearness(test)[0]]
        probes = (probe_for(_MEMBER, {_MATCH}, tests, None, evaluator) for tests in (spatial, spec["tests"]))
        self._probe = next(filter(None, probes), None)
        self._occupants = None
        of_type = keep.source.of_type
        if _INSIDE_THE_ZONE in spec["tests"] and of_type.name not in build.depths:  # Composite events share ids.
            self._occupants = partial(Occupants, of_type.finder(build, "INSIDE", None))
        self.figures = []
        """Each with its name, and with what it takes from a member unless it only counts them."""
        for figure in spec["figures"]:
            aggregate, read = evaluator.fold(figure["of"])
            is_size = figure["of"] == ["COUNT", None, ["var", _MEMBER]]
            self.figures.append((digest(figure), aggregate, None if is_size else read))
        self._needs_order = any(figure["of"][0] not in ("COUNT", "COUNT_DISTINCT") for figure in spec["figures"])

    def members(self, latest: Latest, match: Token) -> list[Token]:
        if self._linked is not None:
            found = self._chained(latest, match, self._linked)
        else:
            found = self._passing(self._candidates(latest, match), match)
        return self.in_order(found) if self._needs_order else found

    def in_order(self, members: list[Token]) -> list[Token]:
        return sorted(members, key=lambda member: _rank(self.keep.key_of(member)))

    def _candidates(self, latest: Latest, match: Token) -> Iterable[Token]:
        if self._occupants and match.zone:
            found = latest.shelf.find(self._occupants, match.zone)
            index = (latest.shelf.indexes or {}).get(self._occupants)
            if not isinstance(index, Occupants) or index.knows(match.zone):
                return found
        return self._probe.find(latest.shelf, [match]) if self._probe else latest.by_key.values()

    def _passing(self, tokens: Iterable[Token], match: Token) -> list[Token]:
        oldest, test = match.time - self.keep.keep, self._test
        return [
            token
            for token in tokens
            if token.closed != GONE and token.time >= oldest and (test is None or test([match, token]) is True)
        ]

    def _chained(self, latest: Latest, match: Token, metres: float) -> list[Token]:
        found: list[Token] = []
        reached: set[Token] = set()
        places = [] if match.geom is None else [match.geom]
        for place in places:  # It grows on the way.
            near = [
                token
                for token in latest.shelf.find(self._links, place)
                if token.closed != GONE
                and token not in reached
                and token.geom
                and self._near(place, token.geom, metres)
            ]
            reached.update(near)
            found += (passing := self._passing(near, match))
            places += [token.geom for token in passing if token.geom]
        return found


def _rank(key: Key) -> tuple[int, Any]:
    """Numbers come before text."""
    if type(key) is tuple:
        return 2, list(map(_rank, key))
    return int(type(key) is str), key
