"""The file options that `load` and `detect` share, and storing the files under a progress bar."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from itertools import groupby, islice
from pathlib import Path
from typing import cast, get_args
from zoneinfo import ZoneInfo

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from cepdb.cdl.clocks import timezones
from cepdb.cdl.show import printable
from cepdb.cli._options import together
from cepdb.files import EventFile, ReadOptions, declarations, read_zones
from cepdb.files.events import Event, Once
from cepdb.files.options import ColumnType, InvalidZones, RepeatedHour, TimeUnit, ZoneEdges
from cepdb.store.public import loading

_EVENTS_BETWEEN_UPDATES = 1000


def _timezone(name: str) -> tzinfo:
    if (known := timezones().get(name.casefold())) is None:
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


def progress_bar() -> Progress:
    """A bar on standard error, which shows only on a terminal and leaves nothing behind."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def store_files(
    connection: loading.Connection, files: Sequence[Path], zones: Sequence[Path], options: ReadOptions
) -> list[str]:
    """Store the zones and then the events, all or none. Returns what the user should know about the files."""
    notes: list[str] = []
    with progress_bar() as progress, connection.transaction():
        if options.plane:
            loading.configure(connection, "space", "plane")
        options = replace(options, plane=loading.is_plane(connection))
        if zones:
            task = progress.add_task("Reading zones", total=None)
            loading.define_zones(connection, read_zones(zones, options, notes))
            progress.remove_task(task)
        read = [EventFile(path, options) for path in files]
        for file in read:
            if repeats := store_events(connection, with_progress(file, progress)):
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


def with_progress(file: EventFile, progress: Progress) -> Iterator[Event]:
    task = progress.add_task(f"Reading {printable(file.source.path.name)}", total=file.source.size)
    events = iter(file)
    while batch := list(islice(events, _EVENTS_BETWEEN_UPDATES)):
        yield from batch
        if file.source.position:
            progress.update(task, completed=file.source.position)
    progress.remove_task(task)
