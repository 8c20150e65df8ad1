"""`cepdb uninstall`."""

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.store.install import schema


@click.command()
@dsn_option
@click.option("--sql", is_flag=True, help="Print the SQL instead of running it. Needs no database.")
def uninstall(dsn: str | None, sql: bool) -> None:
    """Remove the schema cepdb, with all its data, and the triggers on watched tables."""
    if sql:
        click.echo(schema.uninstall_script(), nl=False)
    else:
        schema.uninstall(resolve(dsn))
        click.echo("cepdb is no longer in the database.", err=True)
