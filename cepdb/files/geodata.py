"""Shapefile, GeoPackage and the like, through pyogrio."""

import re
import warnings
from collections.abc import Iterator
from itertools import count, repeat
from posixpath import commonpath, dirname
from typing import Any
from zipfile import ZipFile

import numpy as np
import shapely

from cepdb import extras
from cepdb.files import attributes, geometry
from cepdb.files.source import Record, Source
from cepdb.files.tables import Column

_BATCH = 20_000
_SHAPEFILE = re.compile(r"(?!__MACOSX/).*\.shp", re.IGNORECASE)
_EXACT_IN_A_FLOAT = 2**53


def records(source: Source) -> Iterator[Record]:
    """Each feature of one layer, in longitude and latitude."""
    pyogrio = extras.library("pyogrio", f"reading {source.name}")
    source.unit, source.tolerates_gaps = "feature", True
    undecodable = source.refusing(None, "name the encoding of its text with --encoding: ", (UnicodeError,))
    with undecodable, source.refusing(None, "", (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)):
        yield from _features(pyogrio, source)


def _features(pyogrio: Any, source: Source) -> Iterator[Record]:
    path = str(source.path.resolve())
    if source.suffix == ".zip":  # Windows and macOS zip a folder with its name, and GDAL looks only at the top.
        with source.binary() as file:
            folders = list(map(dirname, filter(_SHAPEFILE.fullmatch, ZipFile(file).namelist())))
        path = f"/vsizip/{path}/{commonpath(folders or [''])}".rstrip("/")
    layers = [str(name) for name, _ in pyogrio.list_layers(path)]
    if len(layers) > 1 and source.layer not in layers:
        raise source.error(None, f"choose one of its layers with --layer or --zone-layer: {', '.join(layers)}")
    where = {"layer": source.layer if len(layers) > 1 else None}
    if source.suffix in (".shp", ".zip", ".tab", ".mif"):  # The other formats fix their encoding.
        is_declared = pyogrio.read_info(path, **where)["encoding"] == "UTF-8"  # GDAL recodes what is declared.
        where["encoding"] = source.options.encoding or (None if is_declared else "UTF-8")
    info = pyogrio.read_info(path, **where)
    names = tuple(map(str, info["fields"]))

    def read(**which: Any) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return pyogrio.raw.read(path, force_2d=True, datetime_as_string=True, return_fids=True, **where, **which)

    for done in count(0, _BATCH):
        _, fids, wkb, fields = read(skip_features=done, max_features=_BATCH)
        shapes = [None] * len(fids) if wkb is None else shapely.from_wkb(wkb, on_invalid="fix")
        columns = []
        for name, dtype, field in zip(names, info["dtypes"], fields, strict=True):
            plain = Column(field.astype(object) if field.dtype.kind == "M" else field).values()  # A date stays one.
            values = [None if value == "" else value for value in plain]
            if field.dtype.kind == "f" and not str(dtype).startswith("float"):
                # pyogrio turns integers and booleans into floats when some are null. Without those rows they are exact.
                filled = np.flatnonzero(~np.isnan(field))
                if (abs(exact := field[filled]) >= _EXACT_IN_A_FLOAT).any():
                    exact = read(fids=fids[filled], columns=[name], read_geometry=False)[3][0]
                for index, value in zip(filled.tolist(), exact.astype(dtype).tolist(), strict=True):
                    values[index] = value
            columns.append(values)
        rows = attributes.rows(names, columns, len(fids))
        yield from zip(count(done + 1), repeat(names), rows, geometry.transformed(source, shapes, info["crs"]))
        if len(fids) < _BATCH:
            return
