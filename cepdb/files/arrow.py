"""Arrow tables, and Parquet files. GeoParquet and GeoArrow say which column is the geometry, and how to read it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import shapely

from cepdb import extras
from cepdb.files import columns, geometry
from cepdb.files.source import Origin, Record, Source
from cepdb.files.tables import Column, Table, from_arrow
from cepdb.space import redraw, wkb
from cepdb.space.arrays import Shapes

_BATCH = 20_000
_PARTITION = re.compile(r"([^/=]*)=(?!__HIVE_DEFAULT_PARTITION__/)([^/]+)/")
_WHOLE = re.compile(r"0|-?[1-9]\d{0,17}")
_HIDDEN = re.compile(r"(^|/)[._]([^/=]*/|[^/]*$)")
_EDGES = {"Geometry": "planar", "Geography": "spherical"}
_BAD_DESCRIPTION = (ValueError, TypeError, AttributeError, LookupError)


def records(source: Source) -> Iterator[Record]:
    """Each row of a Parquet file, or of those in a folder. A folder in it such as `van=7` gives its rows a column."""
    parquet, arrow = (extras.library(name, "reading Parquet") for name in ("pyarrow.parquet", "pyarrow"))
    source.unit, done = "row", 0
    paths = {path: path.relative_to(source.path).as_posix() for path in filter(Path.is_file, source.path.rglob("*"))}
    parts = {path: dict(_PARTITION.findall(name)) for path, name in sorted(paths.items()) if not _HIDDEN.search(name)}
    # Arrow's own reader of such folders would make 7 of the id 007.
    texts = {name for keys in parts.values() for name, text in keys.items() if not _WHOLE.fullmatch(text)}
    with source.refusing(None, "it cannot be read as Parquet: ", (arrow.ArrowException, OSError)):
        for path, keys in parts.items() or [(source.path, {})]:
            with path.open("rb") if parts else source.binary() as opened:
                file = parquet.ParquetFile(opened)
                metadata = {**(file.metadata.metadata or {}), **(file.schema_arrow.metadata or {})}
                for batch in file.iter_batches(_BATCH):
                    table = arrow.Table.from_batches([batch]).replace_schema_metadata(metadata)
                    for name in sorted(keys.keys() - table.column_names):
                        value = unquote(keys[name]) if name in texts else int(keys[name])
                        table = table.append_column(name, [[value] * len(batch)])
                    yield from ArrowTable(source, table, _logical_types(file)).records(done + 1)
                    done += len(batch)


def _logical_types(file: Any) -> dict[str, dict[str, Any]]:
    """Parquet's own types GEOMETRY and GEOGRAPHY, described as GeoParquet would describe them."""
    kinds = {column.path: json.loads(column.logical_type.to_json()) for column in file.schema}
    spatial = ((name, kind) for name, kind in kinds.items() if kind["Type"] in _EDGES)
    return {name: {"encoding": "WKB", "crs": kind.get("crs"), "edges": _EDGES[kind["Type"]]} for name, kind in spatial}


class ArrowTable(Table):
    def __init__(self, origin: Origin, table: Any, described: dict[str, dict[str, Any]] | None = None) -> None:
        super().__init__(origin)
        self._arrow, self._table, self.length = extras.library("pyarrow", "reading Arrow data"), table, table.num_rows
        names = self._unique(table.column_names)
        with origin.refusing(None, "its geometry is not described as in GeoParquet or GeoArrow: ", _BAD_DESCRIPTION):
            geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
            described = {**(described or {}), **_extensions(table.schema), **geo.get("columns", {})}
            wanted = columns.named(names, origin.options.geometry_column or ""), geo.get("primary_column"), *described
            self._shaped = next((name for name in wanted if name in described and name in names), None)
            self._description = described.get(self._shaped or "", {})
            boxes = {path[0] for path in self._description.get("covering", {}).get("bbox", {}).values()}
        origin.options.found.add(self._shaped or "")
        self.names = tuple(name for name in names if name != self._shaped and name not in boxes)

    def _read(self, name: str) -> Column:
        kind, types = (array := self._array(name)).type, self._arrow.types
        is_timed = types.is_timestamp(kind) or types.is_duration(kind)
        is_text = types.is_string(kind) or types.is_large_string(kind)
        if is_timed or is_text or types.is_floating(kind) or (types.is_integer(kind) and not array.null_count):
            return Column(array.to_numpy(zero_copy_only=False), bool(getattr(kind, "tz", None)))
        return from_arrow(array)

    def shapes(self) -> Shapes | None:
        if self._shaped is None:
            return None
        array, encoding = self._array(self._shaped), str(self._description.get("encoding")).lower()
        if encoding == "wkb":
            shapes = np.array(wkb.read_any(array.to_pylist()), dtype=object)
        elif encoding == "wkt":
            shapes = shapely.from_wkt(array.to_numpy(zero_copy_only=False), on_invalid="ignore")
        else:
            with self.origin.refusing(None, f"geometries encoded as {encoding!r} are not read: ", _BAD_DESCRIPTION):
                shapes = self._native(array, shapely.GeometryType[encoding.upper()])
        if shapely.is_missing(shapes).sum() > array.null_count:
            self.origin.note(f"some values in {self._shaped!r} are not geometries that can be read, and are left out")
        crs = self._description.get("crs")
        crs = json.dumps(crs) if isinstance(crs, dict) else re.sub("^srid:", "EPSG:", str(crs or ""))
        if crs.startswith("projjson:"):
            crs = (self._table.schema.metadata or {}).get(crs.partition(":")[2].encode(), b"").decode() or crs
        shapes = geometry.transformed(self.origin, shapes, crs)
        if self._description.get("edges", "planar") != "planar" and not self.origin.options.plane:
            lines = np.flatnonzero(shapely.length(shapes) > 0)
            shapes[lines] = np.fromiter(map(redraw.spherical, shapes[lines]), object, len(lines))
        return shapes

    def _array(self, name: str) -> Any:
        array = self._table.column(name).combine_chunks()
        return self._unpacked(getattr(array, "storage", array) if name == self._shaped else array)

    def _unpacked(self, array: Any) -> Any:
        """Few of Arrow's functions take dictionaries, or the views of text that Polars gives."""
        if self._arrow.types.is_dictionary(array.type):
            return self._unpacked(array.dictionary).take(array.indices)
        return array.cast(self._arrow.large_string()) if self._arrow.types.is_string_view(array.type) else array

    def _native(self, array: Any, kind: shapely.GeometryType) -> Shapes:
        """Lists of lists that end in coordinates, which are either records or lists of their own."""
        types, present = self._arrow.types, array.is_valid().to_numpy(zero_copy_only=False)
        inner, offsets = array.drop_null(), []
        while types.is_list(inner.type) or types.is_large_list(inner.type):
            offsets.append(np.append(0, np.cumsum(inner.value_lengths().to_numpy())).astype(np.int64))
            inner = inner.flatten()
        if types.is_struct(inner.type):
            xy = np.column_stack([axis.to_numpy(zero_copy_only=False) for axis in inner.flatten()[:2]])
        else:
            xy = inner.flatten().to_numpy(zero_copy_only=False).reshape(-1, inner.type.list_size)[:, :2]
        shapes = np.full(len(array), None, dtype=object)
        shapes[present] = shapely.from_ragged_array(kind, np.array(xy), tuple(reversed(offsets)) or None)
        return shapes


def _extensions(schema: Any) -> dict[str, dict[str, Any]]:
    """GeoArrow's columns, whether or not a library has registered their types."""
    described = {}
    for field in schema:
        metadata = field.metadata or {}
        name = getattr(field.type, "extension_name", None) or metadata.get(b"ARROW:extension:name", b"").decode()
        if name.startswith("geoarrow."):
            serialise = getattr(field.type, "__arrow_ext_serialize__", None)
            details = serialise() if serialise else metadata.get(b"ARROW:extension:metadata")
            described[field.name] = {**json.loads(details or "{}"), "encoding": name.removeprefix("geoarrow.")}
    return described
