"""`cepdb explain`."""

import click

from cepdb import explanation
from cepdb.cdl import canonical_name
from cepdb.cdl.errors import listed
from cepdb.cli._dsn import dsn_option, resolve
from cepdb.cli._rules import written_rules
from cepdb.client import connect
from cepdb.errors import CepdbError


@click.command()
@click.argument("rule")
@click.option("--format", "form", type=click.Choice(["text", "svg", "dot", "pnml"]), default="text", show_default=True)
@click.option("--name", help="Which rule of a file that has several. Default: all as text, and the last as a net.")
@click.option("--analyze", is_flag=True, help="Also show the counts of its events, tests and matches in the database.")
@dsn_option
def explain(rule: str, form: str, name: str | None, analyze: bool, dsn: str | None) -> None:
    """Say what RULE means, how its state grows and what it shares, and show its net.

    RULE is a rule's name in the database, a .cdl file or CDL text. Only a name needs a database.
    """
    if rules := written_rules(rule):
        if analyze:
            raise CepdbError("--analyze shows what workers have counted, so give the name of a rule in the database")
        chosen = [each for each in rules if name is None or canonical_name(each.name) == canonical_name(name)]
        if not chosen:
            raise CepdbError(f'there is no rule named "{name}" here, only {listed(each.name for each in rules)}')
        if form != "text" and chosen[1:]:
            click.echo(f"This is the net of {chosen[-1].name}. Choose another rule with --name.", err=True)
        explained = explanation.explain(chosen if form == "text" else chosen[-1:], rules)
    else:
        with connect(resolve(dsn)) as client:
            explained = [client.explain(rule, analyze=analyze)]
    if form == "text":
        click.echo("\n".join(each.text() for each in explained), nl=False)
    else:  # These formats are UTF-8 in every locale.
        click.echo(getattr(explained[0], form)().rstrip().encode())
