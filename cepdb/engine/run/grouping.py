"""Which rule versions share tokens, which must be replayed together, and which shard has each of their keys."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cepdb.engine.model.values import Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Reach
from cepdb.engine.operators import KINDS
from cepdb.engine.state.partition import CONTEXT, WHOLE, keyspace_name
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
class Members:
    """The versions of one family: they share tokens, or one uses another or has replaced it."""

    running: list[Version]
    retired: list[Version]
    """Those that run no longer. A replay of their time runs them again."""
    sharing: dict[int, int]
    """For each, a number that it has in common with the versions whose tokens it shares."""
    keyspaces: list[str]
    pinned_by: str | None
    """The name whose hash says which shard has all its keys. None if they are split among the shards."""
    needs: dict[int, list[int]]
    """For each retired version, those without which it cannot be replayed."""

    @property
    def by_key(self) -> bool:
        """Whether each key can be replayed by itself."""
        return len(self.keyspaces) == 1

    @property
    def splits(self) -> bool:
        return self.pinned_by is None

    @cached_property
    def tag(self) -> int:
        """What its state is saved under. A change of rules saves anew the families whose tags it changes."""
        spelled = repr(([version.id for version in self.running], self.keyspaces)).encode()
        return int.from_bytes(hashlib.blake2b(spelled, digest_size=8).digest(), signed=True)

    def bucket_of(self, key: Key) -> int:
        """A stable hash, which `cepdb._bucket` computes too."""
        part = (key[0] if type(key) is tuple and key else key) if self.splits else self.pinned_by
        text = str(part) if type(part) in (int, str) else ""
        return hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).digest()[0]


def reach_of(graph: Graph, version: Version) -> Reach:
    """The farthest of its transitions."""
    return Reach._make(map(max, zip(*_reaches(graph, version), strict=True)))


def _reaches(graph: Graph, version: Version) -> list[Reach]:
    return [KINDS[node.kind].reach_of(node, graph) for node in graph.transitions(version.final)]


def _with_snapshots(graph: Graph, version: Version) -> frozenset[tuple[bool, bool]]:
    """Which of its stages need them. Whether a stage has any must not depend on the versions that share it."""
    return frozenset((reach.crosses_keys, reach.spans_keys) for reach in _reaches(graph, version) if reach.is_unbounded)


def depths_of(graph: Graph, versions: Sequence[Version]) -> dict[str, int]:
    """How many rules deep each rule is. Versions that overlap may even form a cycle, so this gives up in the end."""
    uses = [(graph.output(version.final)["name"], graph.types(version.final)) for version in versions]
    depths: dict[str, int] = {}
    for _ in uses:
        before = dict(depths)
        for name, types in uses:
            depths[name] = max(depths.get(name, 0), 1 + max(depths.get(used, 0) for used in types))
        if depths == before:
            break
    return depths


def group(
    graph: Graph, running: Sequence[Version], retired: Sequence[Version], depths: Mapping[str, int]
) -> list[Members]:
    versions, retired_ids = [*retired, *running], {version.id for version in retired}
    names = {version.id: graph.output(version.final)["name"] for version in versions}
    used = {*names.values()} & {name for version in versions for name in graph.types(version.final)}
    reaches = {version.id: reach_of(graph, version) for version in versions}

    def nodes(version: Version) -> list[Hashable]:
        """Versions share the tokens of their common nodes if they see the same events and are repaired alike."""
        likeness = version.view.name, _with_snapshots(graph, version), depths[names[version.id]]
        return [(likeness, node.id) for node in graph.transitions(version.final)]

    sharing = {version.id: sharers[0].id for sharers in _connected(versions, nodes) for version in sharers}

    def ties(version: Version) -> list[Hashable]:
        return [sharing[version.id], names[version.id], *used & graph.types(version.final)]

    def keyspaces(family: list[Version]) -> list[str]:
        found = set()
        for version in family:
            found.add(name := keyspace_name(graph.key(version.final)))
            # A composite event carries the PER key of its rule, but not a key made from equalities.
            if reaches[version.id].crosses_keys or (name.startswith("=") and names[version.id] in used):
                found.add(WHOLE)
            if reaches[version.id].spans_keys:
                found.add(CONTEXT)
        return sorted(found | {WHOLE} if len(found) > 1 else found)

    def is_needed(other: Version, retired: Version) -> bool:
        """It used the other's matches, or handed its episodes to one with `since`."""
        hands_over = retired.is_reread and other.previous == retired and "gathers" in graph.output(retired.final)
        return hands_over or names[other.id] in graph.types(retired.final)

    families = []
    for family in _connected(versions, ties):
        if live := [version for version in family if version.id not in retired_ids]:
            past = [version for version in family if version.id in retired_ids]
            pinned_by = min(names[version.id] for version in live) if WHOLE in keyspaces(live) else None
            needs = {v.id: [other.id for other in family if is_needed(other, v)] for v in past}
            shared = {v.id: sharing[v.id] for v in family}
            families.append(Members(live, past, shared, keyspaces(live), pinned_by, needs))
    return families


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
