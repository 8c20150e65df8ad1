"""The command."""

from collections.abc import Callable, Iterator
from time import perf_counter

import click

from benchmarks import rows, triggers
from benchmarks.lab import Lab, open_lab
from cepdb.errors import CepdbError

_IN_ORDER: list[Callable[[Lab], Iterator[rows.Row]]] = [
    triggers.geofence,
    triggers.proximity,
    triggers.supply_chain,
]
MEASURES = {measure.__name__: measure for measure in _IN_ORDER}


@click.command(epilog=f"Measures: {', '.join(MEASURES)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)), metavar="[NAME]...")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply each feed's length.")
@click.option("--rounds", type=click.IntRange(1), default=1, help="Run each side this often, and take the median.")
def main(names: tuple[str, ...], scale: float, rounds: int) -> None:
    """Run the named measures, or all, and print a Markdown table."""
    try:
        with open_lab(scale, rounds) as lab:
            click.echo(rows.HEADER)
            for name in names or MEASURES:
                started = perf_counter()
                for row in MEASURES[name](lab):
                    click.echo(rows.line(row.cells()))
                click.echo(f"{name} took {perf_counter() - started:.0f} s", err=True)
    except CepdbError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
