"""`cepdb install`."""

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.store import schema


@click.command()
@dsn_option
@click.option("--sql", is_flag=True, help="Print the SQL instead of running it. Needs no database.")
def install(dsn: str | None, sql: bool) -> None:
    """Create or upgrade the schema cepdb."""
    if sql:
        click.echo(schema.script(), nl=False)
    else:
        schema.install(resolve(dsn))
        click.echo("cepdb is installed and up to date.", err=True)
