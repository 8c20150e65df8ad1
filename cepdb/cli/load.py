"""`cepdb load`."""

from pathlib import Path
from typing import Any

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._files import FILE, file_options, say, store_files
from cepdb.files import ReadOptions
from cepdb.store.connection import connect
from cepdb.store.install import schema


@click.command()
@click.argument("files", nargs=-1, type=FILE)
@file_options
@dsn_option
def load(files: tuple[Path, ...], zones: tuple[Path, ...], dsn: str | None, **options: Any) -> None:
    """Store the events in FILES, all or none.

    FILES are CSV, JSON Lines, GeoJSON or GPX, gzipped too, or with the geodata extra Shapefile or GeoPackage.
    """
    if not files and not zones:
        raise click.UsageError("Give a file of events, or of zones with --zones.")
    with connect(resolve(dsn)) as connection:
        schema.require(connection)
        for note in store_files(connection, files, zones, ReadOptions(**options)):
            say(note)
