"""A GeoJSON line with a time for each point, as OGC Moving Features and converters of GPX write it."""

from itertools import chain
from typing import Any

from cepdb.files import columns
from cepdb.files.source import Origin

_LINES = ("LineString", "MultiLineString", "MultiPoint", "MovingPoint")
_TIMES = ("datetimes", "coordtimes", "times", "timestamps", "time", "timestamp")


def points(origin: Origin, feature: dict[str, Any], attrs: dict[str, Any]) -> list[tuple[dict[str, Any], Any]]:
    """Each point's attributes and its shape, if the feature is such a line. Raises ValueError if it is torn."""
    line = feature.get("temporalGeometry") or feature.get("geometry")
    if type(line) is not dict or line.get("type") not in _LINES:
        return []
    nested = attrs.get("coordinateProperties") or {}
    members = attrs | nested | {"datetimes": line.get("datetimes") or attrs.get("datetimes")}
    lists, places = {name: cells for name, cells in members.items() if type(cells) is list}, line["coordinates"]
    if (time := columns.usual(list(lists), _TIMES)) is None:
        return []
    if line["type"] == "MultiLineString":
        places = list(chain(*places))
        lists = {name: list(chain(*v)) if {*map(type, v)} == {list} else v for name, v in lists.items()}
    if len(times := lists[time]) != len(places):
        raise ValueError(f"the line has {len(places):,} points but {len(times):,} times")
    # A list that is one short has a value for each stretch, which goes to the point where that starts.
    by_place = {name: cells for name, cells in lists.items() if len(places) - len(cells) in (0, 1)} | {"time": times}
    found = [{name: cells[n] for name, cells in by_place.items() if n < len(cells)} for n in range(len(places))]
    by_time = dict(zip(times, found, strict=True))
    for series in feature.get("temporalProperties") or ():
        for name in (name for name in series if name != "datetimes"):
            for at, value in zip(series["datetimes"], series[name]["values"], strict=False):
                by_time.get(at, {})[name] = value
    shared = {name: value for name, value in attrs.items() if name not in by_place and value is not nested}
    origin.inherited.update(shared)
    return [(shared | own, {"type": "Point", "coordinates": place}) for own, place in zip(found, places, strict=True)]
