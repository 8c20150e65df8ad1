"""The same engine without a database, for testing rules."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec
from shapely.geometry.base import BaseGeometry

from cepdb import engine
from cepdb.cdl import compile_file
from cepdb.engine.model.values import to_datetime, to_micros
from cepdb.errors import CepdbError
from cepdb.net import Net, build
from cepdb.space import Geom, Space, space_for

Shape = BaseGeometry | str
"""A Shapely geometry, or WKT."""


@dataclass(frozen=True)
class Event:
    """A primitive event. A time without a zone is read as UTC."""

    type: str
    occurred_at: datetime
    attrs: Mapping[str, Any] = field(default_factory=dict)
    geom: Shape | None = None


@dataclass(frozen=True)
class Match:
    """A composite event. An event's id is its position in the input, from 1."""

    rule: str
    started_at: datetime
    ended_at: datetime
    attrs: dict[str, Any]
    geom: BaseGeometry | None
    events: list[Event]
    event_ids: list[int]
    parts: list[tuple[str | None, int, str | None]]
    """Each variable, with the id of its event and the name of its zone."""
    calls: list[tuple[str, list[Any]]]
    """The actions that TODO would call, with their arguments."""


def detect(
    rules: str,
    events: Iterable[Event | Mapping[str, Any] | Sequence[Any]],
    *,
    zones: Mapping[str, Shape] | Iterable[tuple[str, Shape, Mapping[str, Any]]] = (),
    until: datetime | None = None,
    timezone: str = "UTC",
    plane: bool = False,
    batch_size: int = 10_000,
) -> list[Match]:
    """Run CDL text over events in any order, and return the matches in the order they are decided.

    The clock ends at the last event, or at `until`. An unnamed rule is called `rule`.
    """
    compiled = compile_file(rules, "rule", timezone)
    nets = [build(rule) for rule in compiled]
    versions = [engine.Version(number, net.final().id) for number, net in enumerate(nets)]
    space = space_for(plane)
    running = engine.Engine(Net.union(nets), versions, engine.Zones(space, _zones(zones, space)))

    given = [e if isinstance(e, Event) else Event(**e) if isinstance(e, Mapping) else Event(*e) for e in events]
    stored = sorted(_stored(event, number, space) for number, event in enumerate(given, 1))
    running.begin(stored[0][0] if stored else None)
    found = [
        match
        for start in range(0, len(stored), batch_size)
        for matches in running.feed(engine.Events.of(stored[start : start + batch_size]))
        for match in matches
    ]
    ends = [_micros(until)] if until else [event[0] for event in stored[-1:]]
    found += [match for end in ends for matches in running.advance(end) for match in matches]
    for version, reason in running.stopped.items():
        raise CepdbError(f'rule "{compiled[version].name}" {reason}')
    return [
        Match(
            compiled[match.version].name,
            to_datetime(match.started),
            to_datetime(match.ended),
            match.attrs,
            None if match.geom is None else space.to_shapely(match.geom),
            [given[event_id - 1] for event_id in match.event_ids],
            match.event_ids,
            match.parts,
            match.calls,
        )
        for match in found
        if match.listed
    ]


def _stored(event: Event, number: int, space: Space) -> engine.Event:
    return _micros(event.occurred_at), number, 0, event.type, _as_json(event.attrs), _geom(event.geom, space)


def _zones(zones: Any, space: Space) -> Iterable[engine.Zone]:
    for number, (name, shape, *attrs) in enumerate(zones.items() if isinstance(zones, Mapping) else zones, 1):
        geom = _geom(shape, space)
        if geom is None or not space.to_shapely(geom).is_valid:
            raise CepdbError(f'the shape of zone "{name}" is empty, invalid or out of range')
        yield engine.Zone(number, number, name, geom, _as_json(attrs[0] if attrs else {}))


def _micros(at: datetime) -> int:
    if not isinstance(at, datetime):
        raise CepdbError(f"a time must be a datetime, not {at!r}")
    return to_micros(at if at.tzinfo else at.replace(tzinfo=UTC))


def _geom(shape: Shape | None, space: Space) -> Geom | None:
    return space.from_wkt(shape) if isinstance(shape, str) else space.from_shapely(shape)


def _as_json(attrs: Mapping[str, Any]) -> Any:
    """The attributes as a database would give them back."""
    return msgspec.json.decode(_ENCODER.encode(dict(attrs)))


_ENCODER = msgspec.json.Encoder(decimal_format="number")
