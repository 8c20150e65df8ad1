"""What a JSON value holds: a record, a feature, or lists of them under a wrapper."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

from cepdb.files import columns, epcis, geometry
from cepdb.files.source import Origin, Record, quoted

Path = tuple[str, ...]
Reader = Callable[[int, Any], Iterator[Record]]
"""Gives the records of one element of a list, from its line and its value."""

DEEPEST = 6
"""How many objects deep a list may be."""

_HOLDERS = frozenset({dict, list})
_EPCIS = ("EPCISDocument", "EPCISQueryDocument")
_SHAPES = ("Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", "GeometryCollection")


class Documents:
    """A record is an object with a name that `is_key_column`."""

    def __init__(self, origin: Origin, is_key_column: Callable[[str], bool], layer: str | None) -> None:
        self._origin = origin
        self._is_key_column = lru_cache(maxsize=4096)(is_key_column)
        self._layer = layer

    def records(self, line: int, value: Any) -> Iterator[Record]:
        """Those in a value that is all in memory."""
        if type(value) is not dict:
            raise self._origin.error(line, f"expected a JSON object, but found {quoted(json.dumps(value))}")
        if _is_feature(value):
            yield from self._feature(geometry.crs_of(value), line, value)
        elif _HOLDERS.isdisjoint(map(type, value.values())) and value.get("type") not in _EPCIS:
            yield line, tuple(value), value, None
        elif value.get("type") in _SHAPES and columns.is_geojson(value) and not self._keys(value):
            yield line, (), {}, value
        elif (lists := self.lists(value, is_whole_file=False)) is not None:
            for path, read in lists.items():
                for element in _at(value, path):
                    yield from read(line, element)
        elif self._is_keyed_by_id(value):
            for key, record in value.items():
                yield from self._element({"key": key}, line, record)
        else:
            yield line, tuple(value), value, None

    def lists(self, value: dict[str, Any], is_whole_file: bool) -> dict[Path, Reader] | None:
        """Where an object keeps its records, or None if it is one itself. Only each list's first element is read."""
        if value.get("type") == "FeatureCollection" and type(value.get("features")) is list:
            return {("features",): partial(self._feature, geometry.crs_of(value))}
        if value.get("type") in _EPCIS:
            if not (paths := [path for path, _ in _lists(value) if path[-1] == "eventList"]):
                raise self._origin.error(None, 'the EPCIS document has no "eventList"')
            return dict.fromkeys(paths, partial(epcis.events, self._origin))
        # A wrapper may say when it was made. Among other objects, one with a time is an event that holds a list.
        if _is_feature(value) or (not is_whole_file and self._keys(value)):
            return None
        found = {path: elements[0] for path, elements in _lists(value) if elements and type(elements[0]) is dict}
        paths = [path for path, first in found.items() if _is_feature(first) or self._keys(first)]
        if not paths and (self._keys(value) or not any(_lists(value))):
            return None
        paths = self._chosen(paths or list(found), found)
        if not paths and any(elements for _, elements in _lists(value)):
            return None
        # Where there are several wrappers, such as one for each vehicle, their members tell the records apart.
        shared = {} if is_whole_file else {k: v for k, v in value.items() if not isinstance(v, dict | list)}
        if is_whole_file and paths:
            self._origin.note(f"the records are those under {columns.listed(['.'.join(path) for path in paths])}")
        return {
            path: partial(self._feature, geometry.crs_of(_at(value, path[:-1])))
            if _is_feature(found[path])
            else partial(self._element, shared | ({"layer": ".".join(path)} if paths[1:] else {}))
            for path in paths
        }

    def _chosen(self, paths: list[Path], firsts: dict[Path, Any]) -> list[Path]:
        """Several lists are all read if their records are alike."""
        chosen = [path for path in firsts if ".".join(path) == self._layer]
        if chosen or len(paths) < 2:
            return chosen or paths
        keys = [set(self._keys(firsts[path])) for path in paths]
        if self._layer is None and set.intersection(*keys):
            return paths
        names = columns.listed([".".join(path) for path in paths])
        raise self._origin.error(None, f"choose one of its lists with --layer or --zone-layer: {names}")

    def _keys(self, value: dict[str, Any]) -> list[str]:
        fields = columns.flattened(value)
        return [name for name in filter(self._is_key_column, fields) if type(fields[name]) is not list]

    def _is_keyed_by_id(self, value: dict[str, Any]) -> bool:
        if len(value) < 2 or any(type(member) is not dict for member in value.values()):
            return False
        first, *others = value.values()
        return bool(self._keys(first)) and all(other.keys() == first.keys() for other in others)

    def _element(self, shared: dict[str, Any], line: int, value: Any) -> Iterator[Record]:
        return self.records(line, shared | value if shared and type(value) is dict else value)

    def _feature(self, crs: str | None, line: int, value: Any) -> Iterator[Record]:
        if type(value) is not dict or not (_is_feature(value) or value.get("type") == "Feature"):
            yield from self.records(line, value)
            return
        self._origin.tolerates_gaps = True
        attrs = value.get("properties") or {}
        if type(attrs) is not dict:
            raise self._origin.error(line, 'a feature\'s "properties" must be an object')
        if "id" in value:
            attrs.setdefault("id", value["id"])
        shape = value.get("geometry")
        if type(shape) is dict and "crs" not in shape and (transform := geometry.to_lon_lat(self._origin, crs)):
            try:
                shape = transform(geometry.parse(shape, plane=True))
            except ValueError as error:
                raise self._origin.error(line, str(error)) from None
        yield line, tuple(attrs), attrs, shape


def _is_feature(value: dict[str, Any]) -> bool:
    return (value.get("type") == "Feature") + ("geometry" in value) + ("properties" in value) >= 2


def _lists(value: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    for name, member in value.items():
        if type(member) is list:
            yield (*path, name), member
        elif type(member) is dict and len(path) + 1 < DEEPEST:
            yield from _lists(member, (*path, name))


def _at(value: Any, path: Path) -> Any:
    for name in path:
        value = value[name]
    return value
