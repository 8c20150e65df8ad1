"""Which rule versions share tokens, which must be replayed together, and which shard has each of their keys."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Reach
from cepdb.engine.operators import KINDS
from cepdb.engine.run.levels import farthest
from cepdb.engine.state.partition import WHOLE, keyspace_name
from cepdb.net.graph import Graph

BUCKETS = 256


@dataclass(frozen=True)
class Share:
    """The part of the work that one shard does."""

    shard: int = 0
    shards: int = 1

    def has(self, bucket: int) -> bool:
        return bucket % self.shards == self.shard


@dataclass(frozen=True)
class Kin:
    """The versions of one family: they share running nodes, or one uses another."""

    versions: list[Version]
    keyspaces: list[str]
    lodging: str | None
    """The name whose hash says which shard has all its keys. None if they are split among the shards."""

    @property
    def by_key(self) -> bool:
        """Whether each key can be replayed by itself."""
        return len(self.keyspaces) == 1

    @property
    def splits(self) -> bool:
        return self.lodging is None

    def bucket_of(self, key: Key) -> int:
        """A stable hash, which `cepdb._bucket` computes too."""
        part = (key[0] if type(key) is tuple else key) if self.splits else self.lodging
        text = str(part) if type(part) in (int, str) else ""
        return hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).digest()[0]


def reach_of(graph: Graph, version: Version) -> Reach:
    return farthest(KINDS[node.kind].reach_of(node.spec) for node in graph.transitions(version.final))


def circle_of(graph: Graph, version: Version) -> Hashable:
    """Versions share tokens if this is the same for them, and they have nodes in common.

    They must see the same events. And a rule that may need all of a key's past must not make others need it, or
    retention would end their repair too.
    """
    return _clan_of(graph, version), reach_of(graph, version).window == FOREVER


def group(graph: Graph, versions: Sequence[Version]) -> list[Kin]:
    names = {version.id: graph.output(version.final)["name"] for version in versions}
    composed = {*names.values()} & {name for version in versions for name in graph.types(version.final)}

    def tied(some: Sequence[Version], likeness: Callable[[Version], Hashable]) -> list[list[Version]]:
        def ties(version: Version) -> list[Hashable]:
            own = likeness(version)
            nodes = ((own, node.id) for node in graph.transitions(version.final))
            return [*nodes, *composed & {names[version.id], *graph.types(version.final)}]

        return _connected(some, ties) if len(some) > 1 else [list(some)] * len(some)

    def keyspaces(family: list[Version]) -> list[str]:
        found = set()
        for version in family:
            found.add(name := keyspace_name(graph.key(version.final)))
            # A composite event carries the PER key of its rule, but not a key made from equalities.
            if reach_of(graph, version).crosses_keys or (name.startswith("=") and names[version.id] in composed):
                found.add(WHOLE)
        return sorted(found | {WHOLE} if len(found) > 1 else found)

    kins = []
    for clan in tied(versions, partial(_clan_of, graph)):
        lodging = min(names[version.id] for version in clan) if WHOLE in keyspaces(clan) else None
        kins += [Kin(own, keyspaces(own), lodging) for own in tied(clan, partial(circle_of, graph))]
    return kins


def _clan_of(graph: Graph, version: Version) -> Hashable:
    """Families that only their windows keep apart have the same buckets. Pages of format 1 were saved that way."""
    reach = reach_of(graph, version)
    return version.view.name, reach.anchored and not reach.keeps_keys


def _connected(versions: Sequence[Version], ties: Callable[[Version], list[Hashable]]) -> list[list[Version]]:
    leaders = {version.id: version.id for version in versions}

    def leader(version: int) -> int:
        while leaders[version] != version:
            leaders[version] = leaders[leaders[version]]
            version = leaders[version]
        return version

    first_users: dict[Hashable, int] = {}
    for version in versions:
        for tie in ties(version):
            leaders[leader(version.id)] = leader(first_users.setdefault(tie, version.id))
    members: dict[int, list[Version]] = {}
    for version in versions:
        members.setdefault(leader(version.id), []).append(version)
    return list(members.values())
