"""The file options that `load` and `detect` share, and storing the files under a progress bar."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import groupby
from pathlib import Path
from typing import cast, get_args
from zoneinfo import ZoneInfo

import click

from cepdb.cli._options import together
from cepdb.cli._progress import progress_bar, with_progress
from cepdb.files import EventFile, ReadOptions, declarations
from cepdb.files.events import Event, Once
from cepdb.files.options import ColumnType, InvalidZones, RepeatedHour, TimeUnit, ZoneEdges
from cepdb.store.link import message_of
from cepdb.store.public import loading
from cepdb.timezones import timezones


def _timezone(name: str) -> tzinfo:
    if (known := name if name == "UTC" else timezones().get(name.casefold())) is None:
        raise click.BadParameter(f"{name!r} is not a time zone. Use a name such as Europe/Paris or America/New_York.")
    return UTC if known == "UTC" else ZoneInfo(known)


def _encoding(name: str) -> str:
    try:
        "x".encode(name)  # Unlike a look-up, this refuses the codecs that are not for text.
    except (LookupError, UnicodeError):
        raise click.BadParameter(f"{name!r} is not an encoding. Usual ones are cp1252, latin-1 and utf-16.") from None
    return codecs.lookup(name).name


def _column_type(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in get_args(ColumnType):
        raise click.BadParameter(f"{text!r} is not NAME=text, NAME=number or NAME=time.")
    return name, kind


FILE = click.Path(exists=True, path_type=Path)
FILE_OR_PIPE = click.Path(exists=True, allow_dash=True, path_type=Path)

# Besides `zones`, there is an option for each field of ReadOptions.
file_options = together(
    click.option("--zones", type=FILE, multiple=True, help="A file of zones. May be repeated."),
    click.option("--type", metavar="NAME", help="The type of every event. Wins over a column."),
    click.option("--type-column", metavar="NAME", help="The column that holds each event's type."),
    click.option("--time-column", metavar="NAME", help="The column that holds the time, or two: DATE,TIME."),
    click.option("--time-on-arrival", is_flag=True, help="Time each line of a pipe as it arrives."),
    click.option("--lon-column", metavar="NAME", help="The column that holds the longitude, or x."),
    click.option("--lat-column", metavar="NAME", help="The column that holds the latitude, or y."),
    click.option("--geometry-column", metavar="NAME", help="The column that holds WKT, WKB or GeoJSON."),
    click.option(
        "--column-type",
        "column_types",
        metavar="NAME=TYPE",
        multiple=True,
        type=_column_type,
        help="Read a column as text, number or time. May be repeated.",
    ),
    click.option(
        "--timezone", metavar="NAME", default="UTC", type=_timezone, help="The zone of times that have no offset."
    ),
    click.option("--day-first/--month-first", default=None, help="How to read a date such as 01/02/2024."),
    click.option("--year-first", is_flag=True, help="Read a date such as 24/03/09 as in 2024."),
    click.option(
        "--repeated-hour",
        type=click.Choice(get_args(RepeatedHour)),
        help="Which is meant of a time that came twice. Default: that which follows the row before.",
    ),
    click.option("--time-unit", type=click.Choice(get_args(TimeUnit)), help="What a time that is a number counts."),
    click.option("--encoding", metavar="NAME", type=_encoding, help="The files' encoding, if it is not UTF-8."),
    click.option("--plane", is_flag=True, help="Coordinates are metres on a floor plan."),
    click.option("--layer", metavar="NAME", help="The layer that holds the events, in a file with several."),
    click.option("--zone-layer", metavar="NAME", help="The layer that holds the zones, in a file with several."),
    click.option("--zone-name-column", metavar="NAME", help="The column that names each zone."),
    click.option("--zone-radius-column", metavar="NAME", help="The column of metres that makes a point a circle."),
    click.option(
        "--zone-edges",
        type=click.Choice(get_args(ZoneEdges)),
        help="Whether edges go the short way round (the default), straight as on a flat map, or along great circles.",
    ),
    click.option(
        "--invalid-zones",
        type=click.Choice(get_args(InvalidZones)),
        default="refuse",
        show_default=True,
        help="What to do with a zone whose shape is invalid.",
    ),
)


def store_files(
    connection: loading.Connection, files: Sequence[Path], zones: Sequence[Path], options: ReadOptions
) -> list[str]:
    """Store the zones and then the events, all or none. Returns what the user should know about the files."""
    notes: list[str] = []
    with connection.transaction():
        if options.plane:
            loading.configure(connection, "space", "plane")
        options = replace(options, plane=loading.is_plane(connection))
        if zones:
            from cepdb.files.zones import read_zones  # Its libraries are slow to import.

            with progress_bar("Reading zones"):
                loading.define_zones(connection, read_zones(zones, options, notes))
        read = [EventFile(path, options) for path in files]
        for file in read:
            try:
                with with_progress(file) as events:
                    repeats = store_events(connection, events)
            except loading.EVENT_FAULTS as error:
                raise file.origin.error(None, message_of(error.diag) or str(error)) from None
            if repeats:
                file.origin.note(f"{repeats:,} of them are stored already, by their eventID, and are left out")
            notes += file.notes
        for file in read:
            notes += declarations.apply(file.origin, loading.StoredEvents(connection))
    return notes


def store_events(connection: loading.Connection, events: Iterable[Event]) -> int:
    """Returns how many were stored already."""
    repeats = 0
    for kind, alike in groupby(events, type):
        if kind is Once:
            repeats += loading.insert_new(connection, ((*event, cast(Once, event).key) for event in alike))
        else:
            loading.copy_events(connection, alike)
    return repeats
