"""What the map shows, as the plain data that `static/page.js` draws."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.cdl import Rule
from cepdb.engine.model.values import find, to_datetime
from cepdb.files.zones import Shaped
from cepdb.offline.spool import Spool
from cepdb.report.formats import as_text, short_time
from cepdb.space import space_for
from cepdb.store.public.records import Match

# Past these, a browser is slow to open the file. The map says what it leaves out.
_MAX_POSITIONS = 250_000
_MAX_MATCHES = 10_000
_MAX_EVENTS_OF_A_MATCH = 6
_MAX_TEXT = 200
_DECIMALS = 6
# A pause this many times a track's usual interval is a gap in the record, not a straight run.
_GAP = 20
_USUAL_TRACK_KEYS = ("mmsi", "track", "individual-local-identifier", "vehicle_id", "device_id", "track_id", "trip_id")


class Scene:
    """Gathers a run's matches as they go by, since all of them might not fit in memory."""

    def __init__(self, rules: Sequence[Rule], plane: bool) -> None:
        self._rules, self._plane = rules, plane
        self._counts: Counter[str] = Counter()
        self._matches: list[tuple[int, dict[str, Any]]] = []
        """Each after its number among those of its rule."""
        self._open: list[Match] = []

    def add(self, match: Match) -> None:
        if match.phase == "open":
            self._open.append(match)
            return
        self._counts[match.rule] += 1
        if (number := self._counts[match.rule]) <= self._share():
            self._matches.append((number, _match(match)))

    def build(self, events: Spool, zones: Sequence[Shaped]) -> dict[str, Any]:
        count, located = events.counts()
        step, each = math.ceil(located / _MAX_POSITIONS) or 1, self._share()
        summary = f"{count:,} events"
        if span := events.span():
            summary += "\n{} to {} UTC".format(*(short_time(to_datetime(time))[:16] for time in span))
        notes = [f"Tracks show one position in {step}."] if step > 1 else []
        for rule in (rule for rule, total in self._counts.items() if total > each):
            notes.append(f"Only the first {each:,} matches of {rule} are shown.")
        if len(self._open) > _MAX_MATCHES:
            notes.append(f"Only the first {_MAX_MATCHES:,} open episodes are shown.")
        if not located:
            notes.append("No event has a position.")
        shown = [match for number, match in self._matches if number <= each]
        unended = Counter(match.rule for match in self._open)
        return {
            "plane": self._plane,
            "summary": summary,
            "notes": notes,
            "rules": [
                {"name": rule.name, "source": rule.source, "count": self._counts[rule.name], "open": unended[rule.name]}
                for rule in self._rules
                if not rule.hidden
            ],
            "zones": [
                {"name": name, "geom": _geojson(shape), "attrs": _pairs(attrs)}
                for name, shape, attrs in sorted(zones, key=lambda zone: zone[0])
            ],
            "tracks": list(self._tracks(events, step)),
            "matches": [*shown, *map(_match, self._open[:_MAX_MATCHES])],
        }

    def _share(self) -> int:
        """How many matches of each rule are shown. It shrinks as more rules have any."""
        return _MAX_MATCHES // max(len(self._counts), 1) or 1

    def _tracks(self, events: Spool, step: int) -> Iterator[dict[str, Any]]:
        """Runs of every `step`th position as flat x, y lists. Events of no track are not joined."""
        candidates = [[path[0] for path in rule.per] for rule in self._rules if rule.per]
        candidates += [[name] for name in _USUAL_TRACK_KEYS]
        keys = {kind: _track_key(names, candidates) for kind, names in events.attributes_by_type(()).items()}
        centroid, seen = space_for(self._plane).centroid, Counter[str]()
        tracks: defaultdict[str, list[tuple[float, ...]]] = defaultdict(list)
        for piece in events.pieces(()):
            for time, _, _, kind, attrs, geom in piece.whole():
                if geom is not None:
                    track = ", ".join([as_text(find(attrs, name)) for name in keys[kind]]).strip(", ")
                    if seen[track] % step == 0:
                        tracks[track].append((time, *centroid(geom)))
                    seen[track] += 1
        for track, positions in sorted(tracks.items()):
            times, xy = np.hsplit(np.array(positions), [1])
            pauses = np.diff(times.ravel())
            usual = np.median(pauses[pauses > 0]) if track and pauses.any() else np.inf
            for run in np.split(xy.round(_DECIMALS), np.flatnonzero(pauses > usual * _GAP) + 1):
                yield {"joined": bool(track), "xy": run.ravel().tolist()}


def _track_key(attributes: Iterable[str], candidates: Sequence[Sequence[str]]) -> Sequence[str]:
    folded = {name.casefold() for name in attributes}
    return next((key for key in candidates if all(name.casefold() in folded for name in key)), [])


def _match(match: Match) -> dict[str, Any]:
    return {
        "rule": match.rule,
        "started": short_time(match.started_at),
        "ended": short_time(match.ended_at),
        "geom": None if match.geom is None else _geojson(match.geom),
        "attrs": _pairs(match.attrs),
        "zones": match.zones,
        "eventCount": len(match.events),
        "events": [
            {"type": event.type, "time": short_time(event.occurred_at), "attrs": _pairs(event.attrs)}
            for event in match.events[:_MAX_EVENTS_OF_A_MATCH]
        ],
    } | ({"phase": match.phase} if match.phase else {})


def _pairs(attrs: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Values as text, because JavaScript would round a long integer."""
    texts = ((name, as_text(value)) for name, value in attrs.items() if value is not None)
    return [(name, text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…") for name, text in texts]


def _geojson(shape: BaseGeometry) -> dict[str, Any]:
    return shapely.transform(shape, lambda xy: xy.round(_DECIMALS)).__geo_interface__
