"""`cepdb backtest`."""

import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._files import say
from cepdb.cli._period import period_options
from cepdb.cli._rules import written_rules
from cepdb.history import backtest as history
from cepdb.history.rulebook import Rulebook
from cepdb.report.formats import WRITERS
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import past, results


@click.command()
@click.argument("given", metavar="RULES")
@period_options
@click.option("--format", "format_name", type=click.Choice(list(WRITERS)), default="table", show_default=True)
@dsn_option
def backtest(given: str, start: datetime | None, end: datetime | None, format_name: str, dsn: str | None) -> None:
    """Run RULES over the stored events, against today's zones, and print the matches. It changes nothing.

    RULES is a .cdl file, a folder of them, CDL text, or a rule's name in the database.
    """
    dsn = resolve(dsn)
    with results.connect(dsn) as connection:
        schema.require(connection)
        link = PsycopgLink(connection)
        rules = written_rules(given, past.timezone(link)) or [Rulebook(link).rule(given)]
    for rule in rules:
        for warning in rule.warnings:
            say(f"{rule.name}: warning: {warning}")
    shown = [rule for rule in rules if not rule.hidden]
    names = (name for rule in shown for name in (*(path[0] for path in rule.per), *dict(rule.returns)))
    counts = Counter({rule.name: 0 for rule in shown})
    if format_name != "table" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    with closing(history.backtest(dsn, rules, start, end)) as matches:
        WRITERS[format_name](_counted(matches, counts), list(dict.fromkeys(names)), sys.stdout)
    sys.stdout.flush()
    for name, count in counts.items():
        say(f"{name}: {count:,} match" + "es" * (count != 1))


def _counted(matches: Iterable[results.Match], counts: Counter[str]) -> Iterator[results.Match]:
    for match in matches:
        counts[match.rule] += 1
        yield match
