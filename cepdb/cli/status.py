"""`cepdb status`."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

import click

from cepdb.cli._dsn import dsn_option, resolve
from cepdb.store.connection import connect
from cepdb.store.install import schema
from cepdb.store.public import health


@click.command()
@dsn_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option(
    "--min-workers",
    type=click.IntRange(0),
    default=1,
    show_default=True,
    help="Unhealthy with fewer live workers. Unless it is 0, every shard needs one too.",
)
@click.option(
    "--max-lag",
    type=click.FloatRange(0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Unhealthy if an event, a deadline, a repair or a change has been due for longer.",
)
@click.option("--max-backlog", type=click.IntRange(0), help="Unhealthy with more events to detect.")
@click.option("--max-failed-rules", type=click.IntRange(0), help="Unhealthy with more failed rules.")
@click.option("--max-failed-calls", type=click.IntRange(0), help="Unhealthy with more failed calls.")
def status(dsn: str | None, as_json: bool, min_workers: int, **limits: float | None) -> None:
    """Show how detection is doing. Exits with 0 if it is healthy, and with 1 if not. Warnings do not count."""
    with connect(resolve(dsn)) as connection:
        schema.require(connection)
        now = health.read(connection)
    problems = list(_problems(now, min_workers, limits))
    if as_json:
        click.echo(json.dumps({"healthy": not problems, "problems": problems, **asdict(now)}, default=_plain))
    else:
        click.echo("\n".join(f"{name:<14}{value}" for name, value in _lines(now, problems)))
    if problems:
        click.echo(f"cepdb: unhealthy: {'; '.join(problems)}", err=True)
        raise SystemExit(1)


def _plain(value: Any) -> Any:
    """A lag as seconds, and a time as text."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.isoformat() if isinstance(value, datetime) else value


def _problems(now: health.Health, min_workers: int, limits: dict[str, float | None]) -> Iterator[str]:
    if now.stalled:
        yield f"detection is stalled: {now.stalled}"
    if min_workers and not now.workers:
        yield "no worker is running"
    elif now.workers < min_workers:
        yield f"workers is {now.workers}, under --min-workers {min_workers}"
    elif min_workers:
        yield from (f"shard {shard.shard} has no worker" for shard in now.shards if shard.owner is None)
    for option, limit in limits.items():
        name = option.removeprefix("max_")
        if limit is not None and (value := _plain(getattr(now, name))) > limit:
            yield f"{name} is {value:.10g}, over --{option.replace('_', '-')} {limit:.10g}"


def _lines(now: health.Health, problems: list[str]) -> Iterator[tuple[str, object]]:
    yield "health", "unhealthy" if problems else "ok"
    yield "workers", now.workers
    yield "backlog", now.backlog
    yield "lag", f"{now.lag.total_seconds():.1f} s"
    yield "clock", now.clock.isoformat(" ", "seconds") if now.clock else "not started"
    yield "rules", ", ".join(f"{count} {status}" for status, count in now.rules.items()) or "none"
    yield "late events", now.late_events
    yield "passed over", now.passed_over_events
    yield "corrections", f"{now.passed_over_corrections} passed over, {now.corrections_without_event} without an event"
    yield "future events", now.future_events
    yield "set aside", now.set_aside
    yield "bad rows", now.bad_rows
    yield "failed rules", now.failed_rules
    yield "failed calls", now.failed_calls
    for shard in now.shards:
        lag = f"{shard.lag.total_seconds():.1f} s"
        progress = f"backlog {shard.backlog}, lag {lag}{', repairing' if shard.repairing else ''}"
        yield f"shard {shard.shard}", f"{shard.owner or 'no worker'}, {progress}"
    yield from (("warning", message) for message in now.warnings)
