"""`cepdb matches`."""

from contextlib import closing
from datetime import datetime
from pathlib import Path

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._files import say
from cepdb.cli._output import Output, output_options
from cepdb.cli._period import read_end, read_time
from cepdb.history.rulebook import Rulebook
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import api, overview_attributes, results


def _read_values(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in given):
        if not (name and equals):
            raise click.BadParameter("write it as ATTRIBUTE=VALUE, such as mmsi=367000140.")
        if values.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} cannot have two values at once.")
    return values


@click.command()
@click.argument("rule", required=False)
@click.option(
    "--where",
    "attrs",
    metavar="ATTRIBUTE=VALUE",
    multiple=True,
    callback=_read_values,
    help="Only those with this value, from PER or RETURN. May be repeated.",
)
@click.option("--from", "since", metavar="TIME", callback=read_time, help="Only those that ended then or later.")
@click.option("--to", "until", metavar="TIME", callback=read_end, help="Only those that ended then or earlier.")
@output_options
@dsn_option
def matches(
    rule: str | None,
    attrs: dict[str, str],
    since: datetime | None,
    until: datetime | None,
    format_name: str,
    output_path: Path | None,
    dsn: str | None,
) -> None:
    """Print the stored matches of RULE, or of all rules. Times are in UTC unless they have an offset."""
    output = Output.chosen(format_name, output_path)
    with results.connect(resolve(dsn)) as connection:
        schema.require(connection)
        link = PsycopgLink(connection)
        tests = overview_attributes.tests(link, attrs)
        choice = api.COMPOSITE_EVENTS.choosing(tests, rule=rule, since=since, until=until)
        if not results.has_matches(connection, choice):
            if rule and not results.has_matches(connection, api.COMPOSITE_EVENTS.choosing(None, rule=rule)):
                Rulebook(link).rule(rule)  # Refuses a name that no rule has.
            say("no matches" + ". A match has only the attributes of its rule's PER and RETURN" * bool(attrs))
        has_episodes = results.has_matches(connection, choice, of_episodes=True)
        columns, plane = results.match_attributes(connection, choice), api.is_plane(link)
        with closing(results.matches(connection, choice=choice)) as found:
            output.write(found, columns, plane, has_episodes)
