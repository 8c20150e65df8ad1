"""`cepdb matches`."""

from contextlib import closing
from datetime import datetime

import click

from cepdb.cli import say
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._options import pairs_option
from cepdb.cli._output import Output, output_options
from cepdb.cli._period import read_end, read_time
from cepdb.explaining.rulebook import Rulebook
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import api, overview_attributes, results
from cepdb.store.public.space import is_plane


@click.command()
@click.argument("rule", required=False)
@pairs_option(
    "--where",
    "attrs",
    metavar="ATTRIBUTE=VALUE",
    value=".*",
    help="Only those with this value, from PER or RETURN. May be repeated.",
)
@click.option("--from", "since", metavar="TIME", type=read_time, help="Only those that ended then or later.")
@click.option("--to", "until", metavar="TIME", type=read_end, help="Only those that ended then or earlier.")
@output_options
@dsn_option
def matches(
    rule: str | None,
    attrs: dict[str, str],
    since: datetime | None,
    until: datetime | None,
    output: Output,
    dsn: str | None,
) -> None:
    """Print the stored matches of RULE, or of all rules. Times are in UTC unless they have an offset."""
    with results.connect(resolve(dsn)) as connection:
        schema.require(connection)
        link = PsycopgLink(connection)
        tests = overview_attributes.tests(link, attrs)
        choice = api.COMPOSITE_EVENTS.choosing(tests, rule=rule, since=since, until=until)
        if not results.has_matches(connection, choice):
            if rule and not results.has_matches(connection, api.COMPOSITE_EVENTS.choosing(None, rule=rule)):
                Rulebook(link).rule(rule)  # Refuses a name that no rule has.
            say("no matches. A match has only the attributes of its rule's PER and RETURN" if attrs else "no matches")
        has_episodes = results.has_matches(connection, choice, of_episodes=True)
        columns, plane = results.match_attributes(connection, choice), is_plane(link)
        with closing(results.matches(connection, choice=choice)) as found:
            output.write(found, columns, plane, has_episodes)
