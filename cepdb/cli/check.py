"""`cepdb check`."""

import sys
from pathlib import Path

import click

from cepdb.cli._rules import rules_in, say_warnings
from cepdb.rulefile import mistakes


@click.command()
@click.argument("rules", type=click.Path(path_type=Path))
def check(rules: Path) -> None:
    """Compile RULES, a .cdl file or a folder of them, and show mistakes and warnings. Needs no database."""
    if found := list(mistakes(rules)):
        sys.exit("\n".join(found))
    for rule in rules_in(rules):
        say_warnings([rule])
        click.echo(f"{rule.name}: ok")
