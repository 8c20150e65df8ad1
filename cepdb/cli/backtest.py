"""`cepdb backtest`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime

import click

from cepdb.cli import say
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._output import Output, open_episodes_option, output_options
from cepdb.cli._period import period_options
from cepdb.cli._rules import say_warnings, written_rules
from cepdb.explaining import backtest as history
from cepdb.explaining.rulebook import Rulebook
from cepdb.report.attributes import has_episodes, of_rules
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import past, results
from cepdb.store.public.records import Match
from cepdb.store.public.space import is_plane
from cepdb.warnings import unfinished


@click.command()
@click.argument("given", metavar="RULES")
@period_options
@output_options
@open_episodes_option
@dsn_option
def backtest(
    given: str, start: datetime | None, end: datetime | None, output: Output, open_episodes: bool, dsn: str | None
) -> None:
    """Run RULES over the stored events, against today's zones, and print the matches. It changes nothing.

    RULES is a .cdl file, a folder of them, CDL text, or a rule's name in the database.
    """
    dsn = resolve(dsn)
    with results.connect(dsn) as connection:
        schema.require(connection)
        link = PsycopgLink(connection)
        rules = written_rules(given, past.timezone(link)) or [Rulebook(link).rule(given)]
        plane, unread = is_plane(link), history.unread_rows(link, rules)
    say_warnings(rules)
    rules = history.unhidden(rules)
    counts = Counter({rule.name: 0 for rule in rules if not rule.hidden})
    unended, undecided = Counter[str](), Counter[str]()

    def counted(matches: Iterable[Match]) -> Iterator[Match]:
        for match in matches:
            (unended if match.phase == "open" else counts)[match.rule] += 1
            if open_episodes or match.phase != "open":
                yield match

    with closing(history.backtest(dsn, rules, start, end, open_episodes=True, undecided=undecided)) as matches:
        output.write(counted(matches), of_rules(rules), plane, has_episodes(rules))
    for name, count in counts.items():
        if count or name not in unread:
            say(f"{name}: {count:,} match" + "es" * (count != 1))
        for sentence in unread.get(name, ()):
            say(f"{name}: {sentence}")
    for sentence in unfinished.undecided_matches(rules, undecided, "--to"):
        say(sentence)
    for sentence in unfinished.open_episodes(rules, unended, "--to", None if open_episodes else "--open-episodes"):
        say(sentence)
