"""A key's state in the form in which it is stored: as part of the marking, or as a snapshot.

    Stored(versions=[7], key=42, started=…, ended=…,
           tokens=b'[{"place": "9f…", "keep": 600000000, "tokens": [{"time": …, "id": 3, "attrs": {"v": 1}, …}]}]',
           state=b'{"data": [null], "seq": 18, …}', event_ids=[3], …)

Only this module reads `state`. The other fields say what SQL needs to know for views, retention and `forget`.
Databases keep this form, so a change to it needs a migration.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.faults import blame
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.run.stages import Stage
from cepdb.engine.state.packing import PackedToken, pack_geom, pack_token, unpack_token
from cepdb.engine.state.partition import Partition
from cepdb.net import Json
from cepdb.space import Space

_TOKENS_A_PART = 20_000


class Stored(Struct, gc=False):
    """What some versions' operators hold for a key after the time `ended`. A large state has several parts."""

    versions: list[int]
    key: Key
    started: int
    """From the snapshot before until this time, the state stayed as it was."""
    ended: int
    tokens: bytes
    state: bytes
    event_ids: Sequence[int] = ()
    zone_versions: Sequence[int] = ()
    zone_ids: Sequence[int] = ()
    draws_from: int = FOREVER
    deadlines: Json = None
    episodes: Json = None

    @property
    def is_empty(self) -> bool:
        return self.tokens == b"[]"


class _Place(Struct, gc=False):
    place: str
    keep: int
    tokens: list[PackedToken]


class State(Struct, gc=False):
    data: list[Any]
    """For each piece in `Stored.tokens`."""
    part: int
    seq: int
    """That of the engine that wrote it. Its tokens have none that is higher."""
    seen_id: int
    first: int
    watermark: int
    until_snapshot: int = 0


_data_of = attrgetter("data")
_encode = msgspec.json.encode
_decode_places = msgspec.json.Decoder(list[_Place]).decode
decode_state = msgspec.json.Decoder(State).decode


def stored_state(stage: Stage, partition: Partition, seq: int, space: Space, shows: bool = False) -> list[Stored]:
    """What a stage holds for a key, in at least one part. `shows` adds what only the views need."""
    rows: list[Stored] = []
    places: list[_Place] = []
    pieces: list[Saved] = []
    size, episodes, withheld = 0, [], []
    for holder in stage.holders_in(partition):
        try:
            for saved in holder.save(partition):
                if size >= _TOKENS_A_PART:
                    rows.append(_part(stage, partition, len(rows), seq, places, pieces, shows))
                    places, pieces, size = [], [], 0
                places.append(_Place(holder.node, holder.keep, list(map(pack_token, saved.tokens, repeat(space)))))
                pieces.append(saved)
                size += len(saved.tokens) or 1
            if shows:
                episodes += _episodes(holder, partition, space)
                if stuck := holder.undecided(partition, only_stuck=True):
                    withheld.append({"versions": [version.id for version in holder.versions], "withheld": stuck[0]})
        except Exception as error:
            blame(error, holder.versions)
            raise
    rows.append(_part(stage, partition, len(rows), seq, places, pieces, shows))
    rows[0].episodes = episodes or None
    if withheld:  # They wait too, but for no deadline.
        rows[0].deadlines = [*(rows[0].deadlines or ()), *withheld]
    return rows


def _part(
    stage: Stage, partition: Partition, number: int, seq: int, places: list[_Place], pieces: list[Saved], shows: bool
) -> Stored:
    life = partition.seen_id, partition.first, partition.watermark, partition.until_snapshot
    state = _encode(State(list(map(_data_of, pieces)), number, seq, *life))
    started = partition.changing_since if partition.needs_snapshot else FOREVER
    row = Stored(stage.stored_ids, partition.key, started, partition.seen, _encode(places), state)
    _describe(row, pieces, shows)
    return row


def pieces_of(rows: Sequence[Stored], zones: Zones) -> Iterator[tuple[str, Saved]]:
    """Each piece in the rows of one key and time, with the node of its operator."""
    for node, tokens, data in _packed_pieces(rows):
        yield node, Saved([unpack_token(token, zones) for token in tokens], data)


def essence(rows: Sequence[Stored], nodes: Collection[str], attributes: Collection[str]) -> list[bytes]:
    """What is the same for the states of some nodes if, and only if, they will go on alike.

    Runs number their events differently, so only the order of those numbers is kept. And a token may carry attributes
    that only other rules read.
    """
    pieces = [piece for piece in _packed_pieces(rows) if piece[0] in nodes]
    tokens = [link for _, held, _ in pieces for token in held for link in _chain(token)]
    numbers = {0, FOREVER}
    for token in tokens:
        numbers.update((token.seq, token.closed, token.origin.report if token.origin else 0, *(token.rivals or ())))
    rank = {seq: position for position, seq in enumerate(sorted(numbers))}
    for token in tokens:
        token.seq, token.closed = rank[token.seq], rank[token.closed]
        token.rivals = token.rivals and [rank[seq] for seq in token.rivals]
        token.attrs = {name: value for name, value in token.attrs.items() if name in attributes and value is not None}
        if token.origin:
            token.origin.report = rank[token.origin.report]
    return sorted(_encode(piece, order="sorted") for piece in pieces)


def _packed_pieces(rows: Sequence[Stored]) -> Iterator[tuple[str, list[PackedToken], Json]]:
    """A run that is repeated after a crash stores a snapshot again. So each node is taken from one writing alone."""
    writings: dict[str, object] = {}
    parts = set()
    for row in rows:
        state = decode_state(row.state)
        writing = state.seq, *row.versions
        if (writing, state.part) in parts:
            continue
        parts.add((writing, state.part))
        for place, data in zip(_decode_places(row.tokens), state.data, strict=True):
            if writings.setdefault(place.place, writing) == writing:
                yield place.place, place.tokens, data


def _chain(token: PackedToken | None) -> Iterator[PackedToken]:
    while token:
        yield token
        for link in (token.links or {}).values():
            yield from _chain(link)
        token = token.previous


def _describe(row: Stored, pieces: Iterable[Saved], shows: bool) -> None:
    """Fill in the fields by which SQL knows what the state draws on."""
    event_ids: set[int] = set()
    zone_versions: set[int] = set()
    deadlines = []
    for saved in pieces:
        for last in saved.tokens:
            for token in last.chain() if last.previous or last.context else (last,):
                event_ids.add(token.id)
                if token.origin:
                    event_ids.update(event_id for _, event_id, _ in token.primitives())
                if token.zone:
                    zone_versions.add(token.zone.version)
        if saved.data is not None:
            row.draws_from = min(row.draws_from, saved.draws_from)
        if saved.zones:
            row.zone_ids = [*row.zone_ids, *saved.zones]
        if shows and saved.deadlines:
            deadlines += [
                {"versions": [version.id for version in waiter.versions], "dues": dues}
                for waiter, dues in saved.deadlines.items()
            ]
    row.event_ids, row.zone_versions, row.deadlines = list(event_ids), list(zone_versions), deadlines or None


def _episodes(holder: Operator, partition: Partition, space: Space) -> list[Json]:
    return [
        {
            "version": holder.versions[0].id,
            "episode": match.episode,
            "key": key,
            "zone": zone,
            "started": match.started,
            "last": match.ended,
            "geom": pack_geom(match.geom, space),
            "attrs": match.attrs,
            "event_ids": sorted(match.event_ids),
        }
        for key, zone, match in holder.show(partition)
    ]
