"""What tells repair that two reports are one alarm. `cepdb.engine.repair.identity` pairs them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from cepdb.engine.model.match import Match, Part
from cepdb.engine.model.values import FOREVER, Key


def alarm_of(kind: str, since: int | None = None) -> str:
    """The `Match.alarm` of a report that is no episode's: what kind of thing it tells of, and where that began.

    With no time, all reports of the kind are one alarm.
    """
    return f"{kind}:{'' if since is None else since}"


def kind_and_since(alarm: str) -> tuple[str, int]:
    kind, _, since = alarm.rpartition(":")
    return kind, int(since) if since else -FOREVER


def zones_of(parts: Iterable[Part]) -> frozenset[str]:
    return frozenset(zone for _, _, zone in parts if zone is not None)


def events_of(parts: Iterable[Part]) -> frozenset[tuple[int, str | None]]:
    """Without the variables, which the versions of a rule may name differently."""
    return frozenset((event_id, zone) for _, event_id, zone in parts)


def made_of(rule: str, key: Key, time: int, parts: Iterable[Part]) -> object:
    """What tells that a match's own events still match, though one may have been moved in time."""
    return rule, key, events_of(parts) or time


@dataclass
class Trail:
    """What a replay notes beside its matches, since those do not show it."""

    stays: dict[tuple[object, ...], int] = field(default_factory=dict)
    """When each ended, by the alarm, the key and the zones of a report of it."""
    episodes: list[Match] = field(default_factory=list)
    """An end for each that counted, whether or not its rule reports ends. It has no attributes."""
    quiets: dict[object, tuple[Key, int]] = field(default_factory=dict)
    """QUIET's key and length for each match, silenced or not, by `made_of`."""
