"""`cepdb apply`."""

from datetime import datetime
from pathlib import Path

import click

from cepdb.cdl import canonical_name
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._period import read_time
from cepdb.cli._rules import rules_in
from cepdb.client import Client, connect
from cepdb.explaining.rulebook import Rulebook
from cepdb.store.connection import connect as open_connection
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import results

_AGAIN = "For earlier events, run `cepdb backtest`, or drop the rule with cepdb.drop_rule and apply it with --since."


@click.command()
@click.argument("rules", type=click.Path(path_type=Path))
@click.option(
    "--since",
    metavar="TIME",
    type=read_time,
    help="Also read the stored events from this time, in UTC unless it has an offset. Their matches call no actions.",
)
@click.option("--prune", is_flag=True, help="Also drop the database's rules that are not in RULES. Their matches stay.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@dsn_option
def apply(rules: Path, since: datetime | None, prune: bool, dry_run: bool, dsn: str | None) -> None:
    """Define RULES, a .cdl file or a folder of them, all or none. Without --prune, other rules stay."""
    compiled = rules_in(rules)
    with open_connection(resolve(dsn)) as connection, connection.transaction(force_rollback=dry_run):
        schema.require(connection)
        if dry_run:
            connection.execute("SET LOCAL cepdb.dry_run = on")  # Copying a lookup's column would hold up its writers.
        client = connect(connection)
        before = _versions(client)
        for rule in compiled:
            for warning in client.define_rule(rule.name, rule.source, since):
                click.echo(f"{rule.name}: warning: {warning}", err=True)
        after = _versions(client)
        dropped = Rulebook(PsycopgLink(connection)).to_drop(compiled) if prune else []
        for name in dropped:
            client.drop_rule(name)
        passed_over = since is None and after.keys() > before.keys() and results.has_events(connection)
    would = "would be " if dry_run else ""
    for rule in compiled:
        name = canonical_name(rule.name)
        change = "created" if name not in before else "unchanged" if before[name] == after[name] else "replaced"
        tense = would if change != "unchanged" else ""
        click.echo(f"{rule.name}: {tense}{change} (version {after[name]})")
        if since and change == "unchanged":
            click.echo(f"{rule.name}: warning: --since does nothing for an unchanged rule. {_AGAIN}", err=True)
    for name in dropped:
        click.echo(f"{name}: {would}dropped")
    if passed_over:
        click.echo(f"New rules see only the events stored from now on. {_AGAIN}", err=True)


def _versions(client: Client) -> dict[str, int]:
    return {canonical_name(rule.name): rule.version for rule in client.rules()}
