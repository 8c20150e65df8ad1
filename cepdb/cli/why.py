"""`cepdb why`."""

from datetime import datetime

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._period import period_options
from cepdb.client import connect
from cepdb.errors import printable
from cepdb.report.formats import short_time


@click.command()
@click.argument("rule")
@click.option(
    "--key",
    "key",
    metavar="VALUE",
    multiple=True,
    help="The key's value. For several attributes, repeat it in the order of PER, or write ATTRIBUTE=VALUE.",
)
@period_options
@dsn_option
def why(rule: str, key: tuple[str, ...], start: datetime | None, end: datetime | None, dsn: str | None) -> None:
    """Tell why RULE did or did not fire for one key, as a timeline in UTC. It changes nothing."""
    with connect(resolve(dsn)) as client:
        steps = client.why(rule, key, start, end)
    time_width = max((len(short_time(step.at)) for step in steps if step.what != "note"), default=0)
    what_width = max(len(step.what) for step in steps)
    for step in steps:
        if step.what == "note":
            click.echo("\n".join(map(printable, step.text.split("\n"))))
        else:
            click.echo(f"{short_time(step.at):{time_width}}  {step.what:{what_width}}  {printable(step.text)}")
