"""What a JSON value holds: a record, a feature, or lists of them under a wrapper.

A list whose objects have a time or a place is a list of events, and each gets its wrapper's other members. So
`{"at": 9, "vans": [{"lat": 1}, {"lat": 2}]}` is `{"at": 9, "lat": 1}` and `{"at": 9, "lat": 2}`.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache, partial, reduce
from itertools import chain
from typing import Any

from cepdb.files import columns, epcis, geometry, timecolumns, tracks
from cepdb.files.positions import place_in
from cepdb.files.source import Origin, Record, quoted

Path = tuple[str, ...]
Members = dict[str, Any]
Reader = Callable[[int, Any], Iterator[Record]]  # From the line and the value of one element of a list.

DEEPEST = 30  # How many objects deep a list may be.
OBJECTS_THAT_DECIDE = 20
_WHOLE = "."  # The layer that is the object itself.
_RECEIVERS = ("rx_metadata", "rxInfo")  # A LoRaWAN message lists the gateways that heard it, with times and places.
_MINUTES = "durationMinutesOffsetFromStartTime"  # An iPhone's Timeline counts from the start of a path.
_HOLDERS = frozenset({dict, list})
_BAD_FEATURE = (ValueError, LookupError, TypeError, AttributeError)
_EPCIS = ("EPCISDocument", "EPCISQueryDocument")
_SHAPES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection")


class Documents:
    """A record is an object with a name that is a key column of the origin."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self._is_key_column = origin, lru_cache(maxsize=4096)(origin.is_key_column)
        self._has_layer = False  # One that no object has may be meant for another file.
        self._read: set[Path] = set()  # The lists that have held records, and so hold none when they are empty.

    def records(self, layer: str | None, crs: str | None, shared: Members, line: int, value: Any) -> Iterator[Record]:
        """Those in an object, or in lists of them, that is all in memory. Its wrapper gives them what is `shared`."""
        if type(value) is list:
            return chain.from_iterable(map(partial(self.records, layer, crs, shared, line), _flat(value)))
        if type(value) is not dict:
            raise self._origin.error(line, f"expected a JSON object, but found {quoted(json.dumps(value))}")
        if _is_feature(value):
            return self._feature(geometry.crs_of(value) or crs, shared, line, value)
        return self._object(layer, line, shared | value)

    def _object(self, layer: str | None, line: int, value: Members) -> Iterator[Record]:
        if _MINUTES in value:
            with suppress(LookupError, TypeError, ValueError, OverflowError):
                start, minutes = datetime.fromisoformat(value["startTime"]), float(value[_MINUTES])
                value["time"] = (start + timedelta(minutes=minutes)).isoformat()
        # Many programs write an empty list as null.
        value |= {name: [] for name, *inner in self._read if not inner and value.get(name, ()) is None}
        if (kind := value.get("type")) in epcis.KINDS:
            yield from epcis.events(self._origin, line, value)
        elif not layer and _HOLDERS.isdisjoint(map(type, value.values())) and kind not in _EPCIS:
            yield line, tuple(value), value, None
        elif kind in _SHAPES and columns.is_geojson(value) and not self._keys(columns.flattened(value)):
            yield line, (), {}, value
        elif (lists := self.lists(value, layer, is_whole_file=False)) is not None:
            for path, read in lists.items():
                for element in _at(value, path):
                    yield from read(line, element)
        elif self._is_keyed_by_id(value):
            for key, record in value.items():
                yield from self.records(None, None, {"key": key}, line, record)
        else:
            yield line, tuple(value), value, None

    def lists(self, value: Members, layer: str | None, is_whole_file: bool) -> dict[Path, Reader] | None:
        """Where an object keeps its records, or None if it is one itself. Only each list's first elements are read."""
        origin = self._origin
        if value.get("type") == "FeatureCollection" and type(value.get("features")) is list:
            times = {name: value[name] for name in value if origin.holds_events and self._is_key_column(name)}
            origin.inherited.update(times)
            return {("features",): partial(self.records, None, geometry.crs_of(value), times)}
        if value.get("type") in _EPCIS:
            if not (paths := [path for path, _ in _lists(value) if path[-1] == "eventList"]):
                raise origin.error(None, 'the EPCIS document has no "eventList"')
            return dict.fromkeys(paths, partial(epcis.events, origin))
        fields = columns.flattened(value)
        has_key, is_placed = bool(self._keys(fields)), not origin.holds_events or bool(place_in(fields))
        # Among other objects, one with a time and a place of its own is an event, whatever lists it holds.
        is_whole = has_key and (layer == _WHOLE or (is_placed and not is_whole_file))
        if (is_whole and layer in (None, _WHOLE)) or _is_feature(value) or value.get("type") in epcis.KINDS:
            return None
        found = dict(_lists(value))
        if paths := [path for path in found if layer and f"{layer}.".startswith(".".join([*path, ""]))]:
            self._has_layer, layer = True, str(layer)[len(".".join(paths[0])) + 1 :] or _WHOLE
        elif layer and layer != _WHOLE and self._has_layer:
            return None if layer in value else {}
        elif is_whole or not found or (chosen := self._chosen(found, has_key, is_placed, is_whole_file)) is None:
            return None
        else:
            paths, layer = chosen, None
        readers: dict[Path, Reader] = {}
        # Every event would get a copy of a list, so those of records stay out, and any that may be as big as the file.
        apart = [it for it in found if it in paths or it in self._read or self._signs(found[it], False, False)]
        apart += [*found, *((name,) for name in value if type(value[name]) is list)] if is_whole_file else []
        for path in paths:
            if path not in self._read:
                self._read.add(path)
                self.learn(found[path], layer)
            shared = _shared(value, path, apart) if origin.holds_events or not is_whole_file else {}
            origin.inherited.update(shared.keys() - set().union(*found[path]))
            names = columns.listed(list(map(".".join, paths)))
            origin.note(f"the records are those under {names}. Choose with --layer", f"list {len(paths)}")
            shared |= {"layer": ".".join(path)} if paths[1:] else {}
            readers[path] = partial(self.records, layer, geometry.crs_of(_at(value, path[:-1])), shared)
        return readers

    def learn(self, values: list[Any], layer: str | None) -> None:
        """Find the lists of the first few values before any is read, since the very first may be empty."""
        for value in _objects(values):
            self.lists(value, layer, is_whole_file=False)

    def _chosen(self, found: dict[Path, Any], has_key: bool, is_placed: bool, is_file: bool) -> list[Path] | None:
        signs = {path: self._signs(objects, has_key and not is_file, is_placed) for path, objects in found.items()}
        paths = [path for path in found if signs[path] and path[-1] not in _RECEIVERS]
        if not paths and has_key:
            return [] if any(path in self._read and not found[path] for path in found) else None
        paths = paths or [path for path in found if found[path]]
        if paths[1:] and not set.intersection(*map(signs.__getitem__, paths)):
            inner = [(*path, *more) for path in paths for each in found[path] for more, _ in _lists(each)]
            names = columns.listed(list(dict.fromkeys(map(".".join, paths + inner))))
            raise self._origin.error(None, f"choose one of its lists with --layer or --zone-layer: {names}")
        return paths

    def _signs(self, objects: list[Any], has_key: bool, is_placed: bool) -> set[str]:
        """The names that show these objects to be records. In what may be an event, a mere date does not."""
        signs: set[str] = set()
        for each in objects:
            fields = columns.flattened(each)
            signs.update(self._keys(fields, has_key), () if is_placed else place_in(fields))
            signs.update(["geometry"] if _is_feature(each) else ())
            signs.update(*(self._signs(inner, has_key, is_placed) for _, inner in _lists(each) if not signs))
        return signs

    def _keys(self, fields: Members, only_instants: bool = False) -> list[str]:
        keys = [name for name in filter(self._is_key_column, fields) if type(fields[name]) is not list]
        return [name for name in keys if timecolumns.is_instant(str(fields[name]))] if only_instants else keys

    def _is_keyed_by_id(self, value: Members) -> bool:
        is_alike = {*map(type, value.values())} == {dict} and len({*map(frozenset, value.values())}) == 1
        return is_alike and len(value) > 1 and bool(self._keys(columns.flattened(next(iter(value.values())))))

    def _feature(self, crs: str | None, shared: Members, line: int, value: Any) -> Iterator[Record]:
        self._origin.tolerates_gaps = True
        with self._origin.refusing(line, "the feature cannot be read: ", _BAD_FEATURE):
            attrs = {**shared, **(value.get("properties") or {})}
            attrs |= {"id": value["id"]} if "id" in value and "id" not in attrs else {}
            points = tracks.geojson(self._origin, value, attrs) if self._origin.holds_events else []
            for record, shape in points or [(attrs, value.get("geometry"))]:
                if crs and type(shape) is dict and "crs" not in shape:
                    shape = geometry.transformed(self._origin, geometry.parse(self._origin, shape), crs)
                yield line, tuple(record), record, shape


def _is_feature(value: Members) -> bool:
    has_shape, has_properties = "geometry" in value or "temporalGeometry" in value, "properties" in value
    return has_shape or has_properties if value.get("type") == "Feature" else has_shape and has_properties


def _flat(values: list[Any]) -> list[Any]:
    """The members of a list and of the lists in it."""
    while list in map(type, values):
        values = [member for each in values for member in (each if type(each) is list else [each])]
    return values


def _objects(values: list[Any]) -> list[Members]:
    return [each for each in _flat(values)[:OBJECTS_THAT_DECIDE] if type(each) is dict]


def holds_objects(value: Any) -> bool:
    """Whether it is an object, or lists that start with one or are empty."""
    while type(value) is list and value:
        value = value[0]
    return type(value) in _HOLDERS


def _lists(value: Members, path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    """Those that hold objects or nothing, each with its first objects."""
    for name, member in value.items():
        if type(member) is list and holds_objects(member):
            yield (*path, name), _objects(member[:OBJECTS_THAT_DECIDE])
        elif type(member) is dict and len(path) + 1 < DEEPEST:
            yield from _lists(member, (*path, name))


def _shared(value: Members, path: Path, apart: list[Path]) -> Members:
    """The members of the objects on the way to a list, less those that are or hold the lists that stay `apart`."""
    members = (((*path[:n], name), member) for n in range(len(path)) for name, member in _at(value, path[:n]).items())
    return {at[-1]: member for at, member in members if all(other[: len(at)] != at for other in apart)}


def _at(value: Any, path: Path) -> Any:
    return reduce(dict.__getitem__, path, value)
