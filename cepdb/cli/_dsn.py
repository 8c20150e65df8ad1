"""Which server a command talks to."""

import click

dsn_option = click.option(
    "--dsn",
    envvar="CEPDB_DSN",
    metavar="DSN",
    help="The database, as a URL or key=value pairs. Default: $CEPDB_DSN, else the embedded server.",
)


def resolve(dsn: str | None) -> str:
    """The given DSN, else that of the embedded server, started if need be."""
    if dsn:
        return dsn
    from cepdb import embedded

    return embedded.start()
