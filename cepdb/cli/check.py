"""`cepdb check`."""

import sys
from pathlib import Path

import click

from cepdb.errors import CepdbError
from cepdb.rulefile import mistakes, read_rules


@click.command()
@click.argument("rules", type=click.Path(path_type=Path))
def check(rules: Path) -> None:
    """Compile RULES, a .cdl file or a folder of them, and show mistakes and warnings. Needs no database."""
    if found := list(mistakes(rules)):
        sys.exit("\n".join(found))
    compiled = read_rules(rules)
    if not compiled:
        raise CepdbError(f"{rules} holds no rules")
    for rule in compiled:
        for warning in rule.warnings:
            click.echo(f"{rule.name}: warning: {warning}", err=True)
        click.echo(f"{rule.name}: ok")
