"""Records as the rows of a lookup."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from shapely.geometry.base import BaseGeometry

from cepdb.engine.model.values import Key, exact_key
from cepdb.files import attributes, columns, formats, geometry, positions
from cepdb.files.events import Tally
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin, Record, Source, counted, quoted

Row = tuple[Any, dict[str, Any], dict[str, bytes]]  # Its key, its attributes, and its geometry columns as EWKB.

_TOTAL = re.compile(
    r"((grand|sub).?)?(tota+l[es]?|sum(m[ae])?|somme|gesamt\w*|ergebnis|итого|合[計计])\W*", re.IGNORECASE
)


class LookupRows:
    """Streams a lookup's rows, once. Afterwards `columns` has their names."""

    def __init__(self, name: str, origin: Origin, records: Iterable[Record], key_column: str | None) -> None:
        self.name, self.origin, self._records = name, origin, records
        self.key_column = key_column  # If none is given, it is the first.
        self.columns: set[str] = set()
        self.count, self._unusable = 0, Tally(origin)

    def __iter__(self) -> Iterator[Row]:
        origin, keyless, keys = self.origin, Tally(self.origin), set[Key]()
        for line, names, attrs, shape in self._records:
            self.key_column = self.key_column or next(iter(names), None)
            column = columns.named(names, self.key_column or "")
            self.columns.update(names)
            if (key := attrs.get(column or "")) is None or isinstance(key, BaseGeometry):
                keyless.add(line, "")
                continue
            if (exact := exact_key(key)) in keys:
                cause = f"an earlier row has {quoted(key)} in {column!r} too. Name a key column that tells rows apart"
                raise origin.error(line, cause)
            keys.add(exact)
            if type(label := next(iter(attrs.values()))) is str and _TOTAL.fullmatch(label):  # It is a brand too.
                origin.note(f"{origin.unit} {line} is read as a row. If {label!r} sums up the others, delete it", "sum")
            self.count += 1
            shapes = self._shapes(line, names, attrs, shape)
            with origin.refusing(line):  # As a table would hold it, with NULL for NaN.
                stored = json.loads(attributes.to_json([{"key": key, "attrs": attrs}])[0])
            yield stored["key"], stored["attrs"], shapes
        if keyless.count and not columns.named(sorted(self.columns), self.key_column or ""):
            raise origin.error(None, columns.no_such_column(sorted(self.columns), self.key_column or "", "the key"))
        keyless.report("no key, and cannot be looked up")
        self._unusable.report("a geometry that cannot be used")

    def summary(self) -> str:
        rows = counted(self.count, "row")
        return f"{self.origin.name}: lookup {self.name!r}, {rows}" + (f" by {self.key_column!r}" if self.count else "")

    def _shapes(self, line: int, names: tuple[str, ...], attrs: dict[str, Any], shape: Any) -> dict[str, bytes]:
        """Takes the shapes out of the attributes. `geom` and `geometry` are its `shape`, or else its position."""
        usual = columns.usual(names, columns.GEOMETRY_NAMES)
        given = {k: attrs.pop(k) for k, it in list(attrs.items()) if k == usual or isinstance(it, BaseGeometry)}
        try:
            if shape is None and not given:
                shape = positions.usual_place(self.origin, names, attrs)
            if shape is not None:
                given |= {name: shape for name in ("geom", "geometry") if name not in names}
            self.columns.update(given)
            return {k: ewkb for k, it in given.items() if it is not None and (ewkb := geometry.ewkb(self.origin, it))}
        except ValueError as error:
            self._unusable.add(line, str(error))
            return {}


class LookupFile(LookupRows):
    def __init__(self, name: str, path: Path, key_column: str | None, options: ReadOptions) -> None:
        source = Source(path, options)
        source.is_key_column = lambda column: bool(key_column and columns.named([column], key_column))
        super().__init__(name, source, formats.records(source), key_column)

    @classmethod
    def at(cls, name: str, place: str, options: ReadOptions, folder: Path = Path()) -> Self:
        """From FILE or FILE:KEY."""
        path, _, key = place.rpartition(":")
        if (folder / place).exists() or not (path and (folder / path).exists()):
            path, key = place, ""
        return cls(name, folder / path, key or None, options)
