"""`cepdb load`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cepdb.cli import say
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._files import FILE_OR_PIPE, file_options, store_files
from cepdb.cli._interpreter import tune_interpreter
from cepdb.files import ReadOptions
from cepdb.store.connection import connect
from cepdb.store.install import schema
from cepdb.store.public import loading


@click.command()
@click.argument("files", nargs=-1, type=FILE_OR_PIPE)
@file_options
@dsn_option
def load(files: tuple[Path, ...], zones: tuple[Path, ...], dsn: str | None, **given: Any) -> None:
    """Store the events in FILES, all or none.

    FILES are CSV, JSON, GeoJSON, GPX, KML or EPCIS, or with extras Parquet, Shapefile or GeoPackage.

    With - instead, JSON Lines or CSV are read from a pipe and committed as they come. A bad line is skipped.
    """
    if not files and not zones:
        raise click.UsageError("Give a file of events, - for a pipe, or a file of zones with --zones.")
    if (is_pipe := Path("-") in files) and len(files) > 1:
        raise click.UsageError("Give either - or files.")
    tune_interpreter()
    dsn, options = resolve(dsn), ReadOptions(**given)
    with connect(dsn) as connection:
        schema.require(connection)
        for note in store_files(connection, () if is_pipe else files, zones, options):
            say(note)
        plane = loading.is_plane(connection)
    if is_pipe:
        from cepdb.cli._piping import Follower  # It imports the readers of every format that a pipe may have.

        Follower(dsn, replace(options, plane=plane)).run()
