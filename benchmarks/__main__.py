"""The command."""

import signal
from collections.abc import Callable, Iterator
from time import perf_counter

import click

from benchmarks import ais, cookbook, flink, frames, growth, history, live, page, rows, triggers
from benchmarks.lab import Lab, open_lab
from cepdb.errors import CepdbError

_IN_ORDER: list[Callable[[Lab], Iterator[rows.Row]]] = [
    triggers.geofence,
    triggers.proximity,
    triggers.supply_chain,
    flink.flink,
    growth.many_rules,
    growth.many_zones,
    growth.long_feed,
    growth.million_tokens,
    live.latency,
    live.quiet_latency,
    live.commits,
    live.idle,
    ais.ais,
    frames.frames,
    cookbook.cookbook,
    history.delayed_feed,
    history.old_file,
    history.restart,
]
MEASURES = {measure.__name__: measure for measure in _IN_ORDER}


@click.command(epilog=f"Measures: {', '.join(MEASURES)}.")
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)), metavar="[NAME]...")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply each feed's length.")
@click.option("--rounds", type=click.IntRange(1), default=1, help="Run each side this often, and take the median.")
@click.option("--write", is_flag=True, help="Put the rows into docs/performance.md, and redraw its chart.")
def main(names: tuple[str, ...], scale: float, rounds: int, write: bool) -> None:
    """Run the named measures, or all, and print a Markdown table."""
    if write and scale != 1:
        raise click.UsageError("the page states the sizes of --scale 1, so --write takes no other")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The server would outlive a plain kill.
    try:
        with open_lab(scale, rounds) as lab:
            click.echo(rows.HEADER)
            for name in names or MEASURES:
                started = perf_counter()
                for row in MEASURES[name](lab):
                    click.echo(rows.line(row.cells()))
                    if write:
                        page.write(row, page.hardware(lab))
                click.echo(f"{name} took {perf_counter() - started:.0f} s", err=True)
    except CepdbError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
