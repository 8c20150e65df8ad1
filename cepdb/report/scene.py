"""What the map shows, as the plain data that `static/page.js` draws."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.report.formats import as_text, short_time
from cepdb.store.public import results

# Past these, a browser is slow to open the file. The map says what it leaves out.
_MAX_POSITIONS = 250_000
_MAX_MATCHES = 10_000
_MAX_EVENTS_OF_A_MATCH = 6
_MAX_TEXT = 200
_DECIMALS = 6
# A pause this many times a track's usual interval is a gap in the record, not a straight run.
_GAP = 20
_USUAL_TRACK_KEYS = ("mmsi", "track", "individual-local-identifier", "vehicle_id", "device_id", "track_id", "trip_id")


def build(
    connection: results.Connection,
    rules: Mapping[str, str],
    keys: Sequence[Sequence[str]],
    plane: bool,
    unended: Sequence[results.Match],
) -> dict[str, Any]:
    """The zones, tracks and matches of a database, and some open episodes.

    `rules` gives the text of each rule to list, and `keys` the sets of attributes that may tell tracks apart.
    """
    stored, counts = results.stored(connection), results.match_counts(connection)
    step = math.ceil(stored.located / _MAX_POSITIONS) or 1
    each = _MAX_MATCHES // max(len(counts), 1) or 1
    summary = f"{stored.events:,} events"
    if stored.first and stored.last:
        summary += f"\n{short_time(stored.first)[:16]} to {short_time(stored.last)[:16]} UTC"
    notes = [f"Tracks show one position in {step}."] * (step > 1)
    notes += [f"Only the first {each:,} matches of {rule} are shown." for rule, n in counts.items() if n > each]
    notes += [f"Only the first {_MAX_MATCHES:,} open episodes are shown."] * (len(unended) > _MAX_MATCHES)
    notes += ["No event has a position."] * (stored.located == 0)
    return {
        "plane": plane,
        "summary": summary,
        "notes": notes,
        "rules": [{"name": name, "source": source, "count": counts.get(name, 0)} for name, source in rules.items()],
        "zones": [
            {"name": name, "geom": _geojson(shape), "attrs": _pairs(attrs)}
            for name, shape, attrs in results.zones(connection)
        ],
        "tracks": list(_tracks(connection, keys, step)),
        "matches": [_match(match) for match in (*results.matches(connection, each), *unended[:_MAX_MATCHES])],
    }


def _tracks(connection: results.Connection, keys: Sequence[Sequence[str]], step: int) -> Iterator[dict[str, Any]]:
    """Runs of positions as flat x, y lists. Events of no track are not joined."""
    candidates = [*filter(None, keys), *([name] for name in _USUAL_TRACK_KEYS)]
    by_type = {kind: _track_key(names, candidates) for kind, names in results.attributes_by_type(connection).items()}
    for track, group in groupby(results.positions(connection, by_type, step), key=itemgetter(0)):
        _, times, wkb = zip(*group, strict=True)
        centres = shapely.centroid(shapely.from_wkb(wkb))
        filled = ~shapely.is_empty(centres)
        xy = shapely.get_coordinates(centres[filled]).round(_DECIMALS)
        pauses = np.diff(np.array(times)[filled])
        usual = np.median(pauses[pauses > 0]) if track is not None and pauses.any() else np.inf
        for run in np.split(xy, np.flatnonzero(pauses > usual * _GAP) + 1):
            yield {"joined": track is not None, "xy": run.ravel().tolist()}


def _track_key(attributes: set[str], candidates: Sequence[Sequence[str]]) -> Sequence[str]:
    spelled = {name.casefold(): name for name in attributes}
    for key in candidates:
        if all(name.casefold() in spelled for name in key):
            return [name if name in attributes else spelled[name.casefold()] for name in key]
    return []


def _match(match: results.Match) -> dict[str, Any]:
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


def _pairs(attrs: dict[str, Any]) -> list[tuple[str, str]]:
    """Values as text, because JavaScript would round a long integer."""
    texts = ((name, as_text(value)) for name, value in attrs.items() if value is not None)
    return [(name, text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "…") for name, text in texts]


def _geojson(shape: BaseGeometry) -> dict[str, Any]:
    return shapely.transform(shape, lambda xy: xy.round(_DECIMALS)).__geo_interface__
