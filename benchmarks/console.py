"""How soon the console's front page is usable on a large database: `python -m benchmarks.console`."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from time import perf_counter

import click
from playwright.sync_api import Browser, sync_playwright

from benchmarks.lab import CEPDB, Database, open_lab
from cepdb.worker import drain

_RULES = 4
# A thousand vehicles, each going round a circle of its own. One report in ten matches one of the rules.
_FEED = """
INSERT INTO cepdb.events (type, occurred_at, geom, attrs)
SELECT 'PING', timestamptz '2024-05-01Z' + n * interval '50 ms',
       ST_Point(4 + vehicle %% 40 * 0.1 + 0.04 * cos(step / 20.0),
                50 + vehicle / 40 * 0.1 + 0.03 * sin(step / 20.0), 4326),
       jsonb_build_object('vehicle', vehicle, 'speed', n %% 97, 'code', (vehicle + step) %% %(codes)s)
FROM generate_series(0, %(events)s - 1) n, LATERAL (SELECT n %% 1000, n / 1000) parts (vehicle, step)
"""
_ZONES = """
SELECT cepdb.define_zone('depot ' || n, ST_Buffer(ST_Point(4 + n % 20 * 0.2, 50 + n / 20 * 0.25, 4326), 0.03))
FROM generate_series(0, 199) n
"""
_USABLE = """
[".rule", "#matches a", ".cluster", ".bars rect", "#map[data-tracks][data-zones]"]
    .every((part) => document.querySelector(part))
"""


def fill(database: Database, events: int) -> int:
    """Store the events, have a worker detect them, and return the number of matches."""
    database.configure(clock="events")
    database.execute(_ZONES)
    for code in range(_RULES):
        database.define_rule(f"EVENT PING p PER vehicle WHERE p.code = {code} RETURN p.speed AS speed", f"code_{code}")
    database.execute(_FEED, {"events": events, "codes": 10 * _RULES})
    drain(database.dsn)
    database.execute("VACUUM ANALYZE")
    return int(database.value("SELECT count(*) FROM cepdb.composite_events"))


@contextmanager
def console(dsn: str, *options: str, command: str = "ui") -> Iterator[str]:
    """The address of a new `cepdb ui`, or of another command that serves it."""
    arguments = [*CEPDB, command, "--dsn", dsn, "--port", "0", "--no-browser", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.terminate()


def seconds_until_usable(browser: Browser, url: str) -> float:
    """With an empty cache, until the rules, matches, clusters, timeline, tracks and zones are all there."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        started = perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function(f"() => {_USABLE.strip()}")
        return perf_counter() - started


@click.command()
@click.option("--events", type=click.IntRange(1000), default=1_000_000, show_default=True)
@click.option("--loads", type=click.IntRange(1), default=5, show_default=True)
def main(events: int, loads: int) -> None:
    """Load the front page in Chromium, the first time on a server that has just started."""
    if not (chromium := shutil.which("chromium")):
        raise click.ClickException("chromium is not installed")
    with open_lab() as lab, lab.database() as database:
        matches = fill(database, events)
        with console(database.dsn) as url, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
            seconds = [seconds_until_usable(browser, url) for _ in range(loads)]
    click.echo(f"{events:,} events, {matches:,} matches")
    click.echo(f"usable after: first {seconds[0]:.2f} s, median {median(seconds):.2f} s, worst {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
