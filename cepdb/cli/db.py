"""`cepdb db`: the embedded server."""

import os

import click
from psycopg.conninfo import conninfo_to_dict

from cepdb import embedded
from cepdb.cli._dsn import resolve

_VARIABLES = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER"}


@click.group()
def db() -> None:
    """Control the embedded PostgreSQL server. Its data is in $CEPDB_HOME, if that is set."""


@db.command()
def start() -> None:
    """Start the server, fetching it on first use."""
    resolve(None)
    click.echo(f"The embedded server is running, with its data in {embedded.home()}", err=True)


@db.command()
def stop() -> None:
    """Stop the server. Its data is kept."""
    click.echo(
        "The embedded server has stopped." if embedded.stop() else "The embedded server is not running.", err=True
    )


@db.command()
def url() -> None:
    """Print the database's URL, starting the server if need be."""
    click.echo(resolve(None))


@db.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def psql(arguments: tuple[str, ...]) -> None:
    """Run psql on the database, passing on ARGUMENTS."""
    dsn = resolve(None)
    program = embedded.cluster().program("psql")
    # In the environment, so that `-d OTHER` stays on this server.
    address = {_VARIABLES[name]: str(value) for name, value in conninfo_to_dict(dsn).items() if name in _VARIABLES}
    os.execve(program, [str(program), f"--dbname={dsn}", *arguments], os.environ | address)
