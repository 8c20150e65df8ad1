"""Arrow tables, and Parquet files. GeoParquet and GeoArrow say which column is the geometry, and how to read it."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from cepdb import extras
from cepdb.files import columns
from cepdb.files.source import Origin, Record, Source
from cepdb.files.tables import Column, Table
from cepdb.space import redraw, wkb
from cepdb.space.arrays import Shapes

_BATCH = 20_000
_NATIVE = ("point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon")


def records(source: Source) -> Iterator[Record]:
    """Each row of a Parquet file."""
    parquet = extras.library("pyarrow.parquet", "reading Parquet")
    arrow = extras.library("pyarrow", "reading Parquet")
    source.unit = "row"
    done = 0
    try:
        with source.binary() as opened:
            file = parquet.ParquetFile(opened)
            metadata = {**(file.metadata.metadata or {}), **(file.schema_arrow.metadata or {})}
            for batch in file.iter_batches(_BATCH):
                table = arrow.Table.from_batches([batch]).replace_schema_metadata(metadata)
                yield from ArrowTable(source, table, _logical_types(file)).records(done + 1)
                done += len(batch)
    except (arrow.ArrowException, OSError) as error:
        raise source.error(None, f"it cannot be read as Parquet: {error}") from None


def _logical_types(file: Any) -> dict[str, dict[str, Any]]:
    """Parquet's own types GEOMETRY and GEOGRAPHY, described as GeoParquet would describe them."""
    described = {}
    for column in file.schema:
        kind = json.loads(column.logical_type.to_json())
        if kind["Type"] in ("Geometry", "Geography"):
            crs = None if kind.get("crs") in (None, "", "srid:0") else str(kind["crs"]).replace("srid:", "EPSG:")
            if crs and crs.startswith("projjson:"):
                crs = (file.metadata.metadata or {}).get(crs.partition(":")[2].encode(), b"").decode() or crs
            edges = "spherical" if kind["Type"] == "Geography" else "planar"
            described[column.path] = {"encoding": "WKB", "crs": crs, "edges": edges}
    return described


class ArrowTable(Table):
    def __init__(self, origin: Origin, table: Any, described: dict[str, dict[str, Any]] | None = None) -> None:
        super().__init__(origin)
        self._arrow = extras.library("pyarrow", "reading Arrow data")
        self._table = table
        self.length = table.num_rows
        names = self._unique(table.column_names)
        try:
            geo = json.loads((table.schema.metadata or {}).get(b"geo", "{}"))
            described = {**(described or {}), **_extensions(table.schema), **geo.get("columns", {})}
            wanted = columns.named(names, origin.options.geometry_column or ""), geo.get("primary_column"), *described
            self._shaped = next((name for name in wanted if name in described and name in names), None)
            self._description = described.get(self._shaped or "", {})
            boxes = {path[0] for path in self._description.get("covering", {}).get("bbox", {}).values()}
        except (ValueError, TypeError, AttributeError, LookupError):
            raise origin.error(None, "its description of the geometry is not that of GeoParquet or GeoArrow") from None
        self.names = tuple(name for name in names if name != self._shaped and name not in boxes)

    def _read(self, name: str) -> Column:
        array, types = self._array(name), self._arrow.types
        kind = array.type
        if types.is_floating(kind) or (
            types.is_temporal(kind) and not (types.is_date(kind) or types.is_time(kind) or types.is_interval(kind))
        ):
            return Column(array.to_numpy(zero_copy_only=False), bool(getattr(kind, "tz", None)))
        if types.is_string(kind) or types.is_large_string(kind) or (types.is_integer(kind) and not array.null_count):
            return Column(array.to_numpy(zero_copy_only=False))
        return Column(np.fromiter(array.to_pylist(maps_as_pydicts="lossy"), object, len(array)))

    def shapes(self) -> Shapes | None:
        if self._shaped is None:
            return None
        array, encoding = self._array(self._shaped), str(self._description.get("encoding")).lower()
        if encoding == "wkb":
            shapes = np.array(wkb.read_any(array.to_pylist()), dtype=object)
        elif encoding == "wkt":
            shapes = shapely.from_wkt(array.to_numpy(zero_copy_only=False), on_invalid="ignore")
        elif encoding in _NATIVE:
            shapes = self._native(array, encoding)
        else:
            raise self.origin.error(None, f"geometries in the encoding {encoding!r} are not read")
        if shapely.is_missing(shapes).sum() > array.null_count:
            self.origin.note(f"some values in {self._shaped!r} are not geometries that can be read, and are left out")
        crs = self._description.get("crs")
        shapes = self._in_lon_lat(shapes, json.dumps(crs) if isinstance(crs, dict) else crs)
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

    def _native(self, array: Any, encoding: str) -> Shapes:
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
        kind = shapely.GeometryType[encoding.upper()]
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
