"""The command."""

import signal
from collections.abc import Callable, Iterator
from time import perf_counter

import click

from benchmarks import (
    ais,
    context,
    cookbook,
    corrections,
    duck,
    engine,
    episodes,
    frames,
    growth,
    history,
    libraries,
    live,
    lookups,
    page,
    patterns,
    release,
    rows,
    saving,
    shards,
    storage,
    tables,
    triggers,
)
from benchmarks.lab import RELEASE, Lab, open_lab
from cepdb.errors import CepdbError

Measure = Callable[[Lab], Iterator[rows.Row]]

GROUPS: dict[str, list[Measure]] = {
    "alternatives": [
        triggers.geofence,
        triggers.proximity,
        triggers.supply_chain,
        libraries.flink,
        libraries.siddhi,
        duck.duckdb,
    ],
    "memory": [engine.cross, episodes.stops, cookbook.cookbook, tables.in_place],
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
    "patterns": [libraries.flink_sql, patterns.failing_attempts, patterns.bounded_patterns, patterns.late_ticks],
    "context": [
        context.sliding_windows,
        context.occupancy,
        context.neighbours,
        context.tenants,
        context.counting_tests,
    ],
    "lookups": [lookups.lookup_and_prev, lookups.million_rows],
    "history": [history.delayed_feed, history.old_file, history.restart, history.late_event],
    "corrections": [
        corrections.one_correction,
        corrections.corrected_feed,
        corrections.correctable_inserts,
        corrections.bulk_delete,
    ],
    "storage": [storage.stored, storage.stored_packed, storage.steady],
    "release": [
        release.engine_alone,
        release.small_batches,
        release.end_to_end,
        release.other_rules,
        frames.frames,
        frames.ais_recipes,
        release.ais_week,
        shards.packed_shards,
        history.one_repair,
        release.capture,
        saving.saving,
    ],
}
MEASURES = {measure.__name__: measure for group in GROUPS.values() for measure in group}
_LISTED = "\n\n".join(f"{name}: {', '.join(m.__name__ for m in group)}" for name, group in GROUPS.items())


@click.command(epilog=f"The groups and their measures:\n\n{_LISTED}")
@click.argument("names", nargs=-1, type=click.Choice([*GROUPS, *MEASURES]), metavar="[NAME]...")
@click.option("--against", default=RELEASE, show_default=True, help="The commit for the group `release`.")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiply each feed's length.")
@click.option("--rounds", type=click.IntRange(1), default=1, help="Run each side this often, and take the median.")
@click.option("--write", is_flag=True, help="Replace the rows in docs/performance.md and benchmarks/README.md.")
def main(names: tuple[str, ...], against: str, scale: float, rounds: int, write: bool) -> None:
    """Run the named groups and measures, or all, and print a Markdown table."""
    if write and (scale, against) != (1, RELEASE):
        raise click.UsageError(f"the pages are for --scale 1 and --against {RELEASE}, so --write takes no others")
    measures = [measure for name in names or GROUPS for measure in GROUPS.get(name) or [MEASURES[name]]]
    needs_release = any(measure in GROUPS["release"] for measure in measures)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # The server would outlive a plain kill.
    try:
        with open_lab(scale, rounds, against if needs_release else None) as lab:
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
