"""The command."""

import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

import click

from benchmarks import (
    ais,
    cookbook,
    engine,
    episodes,
    flink,
    frames,
    growth,
    history,
    live,
    lookups,
    page,
    release,
    rows,
    shards,
    storage,
    triggers,
)
from benchmarks.lab import Lab, open_lab
from cepdb.errors import CepdbError

Measure = Callable[[Lab], Iterator[rows.Row]]

GROUPS: dict[str, list[Measure]] = {
    "alternatives": [triggers.geofence, triggers.proximity, triggers.supply_chain, flink.flink],
    "memory": [engine.cross, frames.frames, episodes.stops, cookbook.cookbook],
    "growth": [
        growth.many_rules,
        growth.many_zones,
        growth.long_feed,
        growth.million_tokens,
        growth.rule_change,
        shards.shard_reads,
    ],
    "live": [live.latency, live.quiet_latency, live.commits, live.idle, ais.ais],
    "episodes": [
        episodes.stays,
        episodes.encounters,
        episodes.long_episodes,
        episodes.late_stops,
        episodes.open_episodes,
    ],
    "lookups": [lookups.lookup_and_prev, lookups.million_rows],
    "history": [history.delayed_feed, history.old_file, history.restart, history.late_event],
    "storage": [storage.stored, storage.steady],
    "release": [release.engine_alone, release.end_to_end, release.ais_week, release.capture],
}
MEASURES = {measure.__name__: measure for group in GROUPS.values() for measure in group}
_LISTED = "\n\n".join(f"{name}: {', '.join(m.__name__ for m in group)}" for name, group in GROUPS.items())


@click.command(epilog=f"The groups and their measures:\n\n{_LISTED}")
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *MEASURES]), metavar="[NAME]...")
@click.option(
    "--against",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A checkout of another release, for the group `release`.",
)
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply each feed's length.")
@click.option("--rounds", type=click.IntRange(1), default=1, help="Run each side this often, and take the median.")
@click.option("--write", is_flag=True, help="Put the rows into docs/performance.md, and redraw its chart.")
def main(names: tuple[str, ...], against: Path | None, scale: float, rounds: int, write: bool) -> None:
    """Run the named groups and measures, or all, and print a Markdown table."""
    if write and scale != 1:
        raise click.UsageError("the page states the sizes of --scale 1, so --write takes no other")
    if against and not (against / "cepdb" / "__main__.py").is_file():
        raise click.UsageError(f"{against} is no checkout of cepdb")
    names = names or tuple(name for name in GROUPS if against or name != "release")
    measures = [measure for name in names for measure in GROUPS.get(name) or [MEASURES[name]]]
    if not against and {*measures} & {*GROUPS["release"]}:
        raise click.UsageError("the measures of the group `release` need --against")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The server would outlive a plain kill.
    try:
        with open_lab(scale, rounds, against) as lab:
            click.echo(rows.HEADER)
            for measure in measures:
                started = perf_counter()
                for row in measure(lab):
                    click.echo(rows.line(row.cells()))
                    if write:
                        page.write(row, page.hardware(lab))
                click.echo(f"{measure.__name__} took {perf_counter() - started:.0f} s", err=True)
    except CepdbError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
