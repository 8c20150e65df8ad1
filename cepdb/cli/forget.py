"""`cepdb forget`."""

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.client import connect


@click.command()
@click.argument("attribute")
@click.argument("value")
@click.confirmation_option(prompt="Erase those events, and all that came of them, for good?")
@dsn_option
def forget(attribute: str, value: str, dsn: str | None) -> None:
    """Erase the events whose ATTRIBUTE has VALUE, with their half matches, episodes, matches and calls."""
    with connect(resolve(dsn)) as client:
        count = client.forget(attribute, value)
    click.echo(f"Erased {count:,} event{'s' * (count != 1)}.")
