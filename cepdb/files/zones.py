"""Files' records as zones."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.files import attributes, columns, formats, geometry
from cepdb.files.options import ReadOptions
from cepdb.files.source import Source


class Zone(NamedTuple):
    """A zone, with its geometry as EWKB and its attributes as JSON."""

    name: str
    geom: bytes
    attrs: bytes


def read_zones(paths: Sequence[Path], options: ReadOptions, notes: list[str]) -> Iterator[Zone]:
    """The zones of these files, each under a name of its own. Adds to `notes` what the user should know."""
    taken: set[str] = set()
    repeats: dict[str, int] = {}
    for path in paths:
        source = Source(path, options)
        count, renamed = 0, []
        for zone in _zones(source):
            name = zone.name
            while name in taken:  # Defining the name again would replace the earlier zone.
                repeats[zone.name] = repeats.get(zone.name, 1) + 1
                name = f"{zone.name} ({repeats[zone.name]})"
            if name != zone.name:
                renamed.append(name)
            taken.add(name)
            count += 1
            yield zone._replace(name=name)
        if renamed:
            source.note(
                f"zones with a duplicate name are numbered: {columns.listed(renamed)}. "
                "To name zones by another column, use --zone-name-column"
            )
        notes.extend([f"{path}: {count:,} zone" + "s" * (count != 1), *source.notes])


def _zones(source: Source) -> Iterator[Zone]:
    options = source.options
    records = formats.records(source, _is_geometry_column, options.zone_layer)
    for number, (line, names, attrs, shape) in enumerate(records, 1):
        name = _name(source, line, names, attrs) or f"{source.stem} {number}"
        if shape is None and (column := columns.usual(names, columns.GEOMETRY_NAMES)):
            shape = attrs.pop(column, None)
        try:
            geom = geometry.ewkb(_valid(source, name, shape), options.plane)
            assert geom is not None
            yield Zone(name, geom, attributes.to_json(attrs))
        except ValueError as error:
            if options.invalid_zones != "skip":
                repair = ", or mend it with --invalid-zones repair" * isinstance(error, _RepairableError)
                cause = f"zone {name!r} is invalid: {error}. Leave it out with --invalid-zones skip{repair}"
                raise source.error(line, cause) from None
            source.note(f"skipped zone {name!r}: {error}")


class _RepairableError(ValueError):
    """A shape that breaks the rules of topology, such as a ring that crosses itself."""


def _is_geometry_column(name: str) -> bool:
    return columns.usual([name], columns.GEOMETRY_NAMES) is not None


def _name(source: Source, line: int, names: tuple[str, ...], attrs: dict[str, Any]) -> str:
    given = source.options.zone_name_column
    column = columns.named(names, given) if given else columns.usual(names, columns.ZONE_NAMES)
    if given and column is None:
        raise source.error(line, columns.no_such_column(names, given, "--zone-name-column"))
    value = attrs.get(column) if column else None
    name = "" if value is None else attributes.storable(str(value).strip())
    if not name:
        source.note("zones without a name are named after the file. Choose a column with --zone-name-column")
    return name


def _valid(source: Source, name: str, value: Any) -> BaseGeometry:
    if value is None or (shape := geometry.in_range(geometry.parse(value), source.options.plane)).is_empty:
        raise ValueError("it has no geometry")
    whole = shape if source.options.plane else geometry.unwrapped(shape)
    if whole.is_valid:
        return shape
    reason = shapely.is_valid_reason(whole)
    if source.options.invalid_zones != "repair":
        raise _RepairableError(reason)
    repaired: BaseGeometry = shapely.make_valid(whole, method="structure", keep_collapsed=False)
    if repaired.is_empty:
        raise ValueError(f"{reason}, and repairing it leaves nothing")
    source.note(f"repaired zone {name!r}: {reason}")
    return repaired if whole is shape else geometry.wrapped(repaired)
