"""`cepdb apply`."""

from pathlib import Path

import click

from cepdb.cdl import canonical_name
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.client import Client, connect
from cepdb.errors import CepdbError
from cepdb.rulefile import read_rules
from cepdb.store import schema
from cepdb.store.connection import connect as open_connection


@click.command()
@click.argument("rules", type=click.Path(path_type=Path))
@dsn_option
def apply(rules: Path, dsn: str | None) -> None:
    """Define RULES, a .cdl file or a folder of them, all or none. Other rules in the database stay."""
    compiled = read_rules(rules)
    if not compiled:
        raise CepdbError(f"{rules} holds no rules")
    with open_connection(resolve(dsn)) as connection, connection.transaction():
        schema.require(connection)
        client = connect(connection)
        before = _versions(client)
        for rule in compiled:
            for warning in client.define_rule(rule.name, rule.source):
                click.echo(f"{rule.name}: warning: {warning}", err=True)
        after = _versions(client)
    for rule in compiled:
        name = canonical_name(rule.name)
        change = "created" if name not in before else "unchanged" if before[name] == after[name] else "replaced"
        click.echo(f"{rule.name}: {change} (version {after[name]})")


def _versions(client: Client) -> dict[str, int]:
    return {canonical_name(rule.name): rule.version for rule in client.rules()}
