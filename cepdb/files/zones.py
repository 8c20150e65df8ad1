"""Records as zones."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.files import attributes, columns, formats, geometry, zoneshapes
from cepdb.files.options import ReadOptions
from cepdb.files.positions import usual_place
from cepdb.files.source import Origin, Record, Source, batches, counted

Shaped = tuple[str, BaseGeometry, dict[str, Any]]  # A zone's name, shape and attributes.


class Zone(NamedTuple):
    """A zone, with its geometry as EWKB and its attributes as JSON."""

    name: str
    geom: bytes
    attrs: bytes

    def shaped(self) -> Shaped:
        """As a database would give it back."""
        return self.name, shapely.from_wkb(self.geom), json.loads(self.attrs)


def read_zones(paths: Sequence[Path], options: ReadOptions, notes: list[str]) -> Iterator[Zone]:
    """The zones of these files, each under a name of its own. Adds to `notes` what the user should know."""
    taken: dict[str, int] = {}
    for path in paths:
        source, count = Source(path, options), 0
        for name, shape, attrs in zones(source, records(source), taken):
            count += 1
            with source.refusing(None, f"zone {name!r}: "):
                yield Zone(name, geometry.with_srid(shape, options.plane), *attributes.to_json([attrs]))
        notes.extend([f"{path}: {counted(count, 'zone')}", *source.notes])


def records(source: Source) -> Iterator[Record]:
    source.is_key_column, source.layer = _may_hold_shape, source.options.zone_layer
    return formats.records(source)


def zones(origin: Origin, found: Iterable[Record], taken: dict[str, int]) -> Iterator[Shaped]:
    """The zones that records describe. `taken` counts the uses of each name so far."""
    renamed = []
    named = ((_name(origin, record) or f"{origin.stem} {number}", record) for number, record in enumerate(found, 1))
    for wanted, shape, attrs in checked(origin, named):
        name = wanted
        while name in taken:  # Defining the name again would replace the earlier zone.
            taken[wanted] += 1
            name = f"{wanted} ({taken[wanted]})"
        if name != wanted:
            renamed.append(name)
        taken[name] = 1
        yield name, shape, attrs
    if renamed:
        advice = "To name zones by another column, use --zone-name-column"
        origin.note(f"zones with a duplicate name are numbered: {columns.listed(renamed)}. {advice}")


def checked(origin: Origin, named: Iterator[tuple[str, Record]]) -> Iterator[Shaped]:
    """The zones of records that have their names. An invalid one is refused or skipped, as the user chose."""
    for batch in batches(named):
        plain = zoneshapes.are_plain(origin, [record[3] for _, record in batch])
        for (name, (line, names, attrs, shape)), is_plain in zip(batch, plain, strict=True):
            try:
                if not is_plain:
                    shape = zoneshapes.checked(origin, name, shape or usual_place(origin, names, attrs), attrs)
            except ValueError as error:
                if origin.options.invalid_zones != "skip":
                    advice = "Leave it out with --invalid-zones skip"
                    raise origin.error(line, f"zone {name!r} is invalid: {error}. {advice}") from None
                origin.note(f"skipped zone {name!r}: {error}")
            else:
                yield name, shape, attrs


def _may_hold_shape(name: str) -> bool:
    return bool(columns.usual([name], columns.GEOMETRY_NAMES) or columns.LAT_WORDS & set(columns.words(name)))


def _name(origin: Origin, record: Record) -> str:
    line, names, attrs, _ = record
    with origin.refusing(line):
        value = attrs.get(columns.chosen(names, columns.ZONE_NAMES, origin.options.zone_name_column, "zone-name") or "")
    if not (name := "" if value is None else attributes.storable(str(value).strip())):
        origin.note(f"zones without a name are called {origin.stem!r} and a number. Choose with --zone-name-column")
    return unicodedata.normalize("NFC", name.replace("\u00a0", " "))  # As it is typed in a rule.
