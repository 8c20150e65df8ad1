"""`cepdb ui`."""

from typing import Any

import click

from cepdb.cli._console import console_options, serve
from cepdb.cli._dsn import dsn_option, resolve


@click.command()
@dsn_option
@console_options
def ui(dsn: str | None, **options: Any) -> None:
    """Serve the console: matches on a map, tokens in the net, and an editor for rules.

    To see it with data, try `cepdb demo --ui`.
    """
    serve(resolve(dsn), **options)
