"""Which server a command talks to."""

import click
import psycopg

dsn_option = click.option(
    "--dsn",
    envvar="CEPDB_DSN",
    metavar="DSN",
    help="The database, as a URL or key=value pairs. Default: $CEPDB_DSN, else the embedded server.",
)


def resolve(dsn: str | None) -> str:
    """The given DSN, else that of the embedded server, started and brought up to date if need be."""
    if dsn:
        return dsn
    from cepdb import embedded
    from cepdb.store.install import schema

    url = embedded.start()
    with psycopg.connect(url) as connection:
        is_current = schema.is_current(connection)
    if not is_current:
        schema.install(url)
    return url
