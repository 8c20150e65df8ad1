"""`cepdb install`."""

from pathlib import Path

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.store.install import extension, schema


@click.command()
@dsn_option
@click.option("--sql", is_flag=True, help="Print the SQL instead of running it. Needs no database.")
@click.option(
    "--extension",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the files for CREATE EXTENSION cepdb into this folder instead. Needs no database.",
)
def install(dsn: str | None, sql: bool, directory: Path | None) -> None:
    """Create or upgrade the schema cepdb."""
    if sql and directory:
        raise click.UsageError("give either --sql or --extension")
    if sql:
        click.echo(schema.script(), nl=False)
    elif directory:
        for path in extension.write(directory):
            click.echo(path)
    else:
        schema.install(resolve(dsn))
        click.echo("cepdb is installed and up to date.", err=True)
