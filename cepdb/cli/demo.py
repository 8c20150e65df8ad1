"""`cepdb demo`."""

import signal
import sys
import threading
import webbrowser
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from string import Formatter
from typing import Any

import click

from cepdb import demo as harbour
from cepdb.cdl import Rule
from cepdb.cdl.errors import listed
from cepdb.cli import say
from cepdb.cli._console import console_options, has_desktop, serve
from cepdb.cli._dsn import resolve
from cepdb.cli._files import store_files
from cepdb.cli._options import new_file_option
from cepdb.client import connect
from cepdb.files import EventFile, ReadOptions
from cepdb.files.zones import read_zones
from cepdb.offline.spool import spooling
from cepdb.report import page
from cepdb.report.formats import short_time
from cepdb.report.scene import Scene
from cepdb.rulefile import read_rules
from cepdb.space import space_for
from cepdb.store.install import schema
from cepdb.store.link import PsycopgLink
from cepdb.store.public import loading, results
from cepdb.store.public.records import Match
from cepdb.worker import Worker, drain

_OPTIONS = ReadOptions(type="PING")
_EXAMPLES = 3
_SENTENCES = {
    "close_pass": "{ship} and {other}, {metres:.0f} m apart",
    "fast_through_anchorage": "{ship} through {anchorage} at {knots:g} knots",
    "went_silent": "{ship}, last heard 10 minutes before at {knots:g} knots",
    "trip": "{ship} sailed {km:g} km in {minutes:g} minutes",
    "stay": "{ship} was in {anchorage} for {minutes:g} minutes",
    "together": "{ships} travelled together for {minutes:g} minutes",
}


@click.command()
@new_file_option(
    "--map",
    "map_path",
    metavar="OUT.html",
    default="cepdb-demo.html",
    show_default=True,
    help="Where to write the map.",
)
@click.option(
    "--dsn",
    metavar="DSN",
    help="A server with PostGIS on which to create the scratch database. Default: the embedded server.",
)
@click.option("--ui", is_flag=True, help="Open the console on the demo instead, with the options below.")
@console_options
def demo(map_path: Path, dsn: str | None, ui: bool, **console: Any) -> None:
    """Run an hour of real ship traffic through a few rules, and open a map of what they found.

    The work is done in a scratch database, which is dropped afterwards.
    """
    rules = read_rules(harbour.RULES)
    with _detected(dsn, rules) as connection:
        if ui:
            _explore(PsycopgLink(connection).dsn(), console)
            return
        matches, unended = list(results.matches(connection)), list(results.open_episodes(connection))
    zones, scene = [zone.shaped() for zone in read_zones([harbour.ANCHORAGES], _OPTIONS, [])], Scene(rules, plane=False)
    for match in (*matches, *unended):
        scene.add(match)
    with spooling(space_for(plane=False)) as tracks:
        tracks.add(positions := EventFile(harbour.POSITIONS, _OPTIONS))
        page.write(map_path, scene.build(tracks, zones), harbour.TITLE, harbour.CREDIT)
    click.echo(f"{harbour.TITLE}: {positions.count:,} ship positions, {len(zones)} anchorages, {len(rules)} rules")
    for rule in rules:
        found = [match for match in matches if match.rule == rule.name and match.phase != "start"]
        still_open = sum(episode.rule == rule.name for episode in unended)
        counted = f"episodes ended, {still_open} still open" if rule.episode else "matches"
        click.secho(f"\n{rule.name}: {len(found)} {counted}", bold=True)
        for line in _examples(found) if rule.name in _SENTENCES else _by_anchorage(found):
            click.echo(f"  {line}")
    say("")
    say(f"Map:   {map_path}")
    say(f"Rules: {harbour.RULES}")
    say("Next:  cepdb demo --ui")
    say("       cepdb detect RULES.cdl YOUR_FILE.csv --zones ZONES.geojson --map map.html")
    if has_desktop() and not console["no_browser"]:
        webbrowser.open(map_path.resolve().as_uri())


@contextmanager
def _detected(dsn: str | None, rules: Sequence[Rule]) -> Iterator[results.Connection]:
    """A database in which a worker has run the rules over the harbour, and which lasts as long as the block."""
    # By default these signals end the process on the spot, which would leave the database behind.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    with loading.scratch_database(resolve(dsn)) as scratch:
        schema.install(scratch)
        with results.connect(scratch) as connection:
            client = connect(connection)
            client.configure("clock", "events")
            for rule in rules:
                client.define_rule(rule.name, rule.source)
            store_files(connection, [harbour.POSITIONS], [harbour.ANCHORAGES], _OPTIONS)
            client.advance(max(time for _, time, _, _ in EventFile(harbour.POSITIONS, _OPTIONS)))
            drain(scratch)
            results.analyze(connection)
            yield connection


def _explore(dsn: str, console: dict[str, Any]) -> None:
    """With a worker, so that rules which are written in the console run."""
    say(f"{harbour.TITLE}. {harbour.CREDIT}")
    say("What you change in the console is dropped when it stops.")
    worker = Worker(dsn)
    working = threading.Thread(target=worker.run)
    working.start()
    try:
        serve(dsn, **console)
    finally:
        worker.stop()
        working.join()


def _by_anchorage(matches: Sequence[Match]) -> list[str]:
    ships = defaultdict(list)
    for match in matches:
        ships[match.attrs["anchorage"]].append(match.attrs.get("ship") or "an unnamed ship")
    width = max(map(len, ships), default=0)
    lines = []
    for anchorage, entries in sorted(ships.items()):
        names = list(dict.fromkeys(entries))
        more = f" and {len(names) - _EXAMPLES} more" if len(names) > _EXAMPLES else ""
        lines.append(f"{anchorage:{width}} {len(entries):3}  {', '.join(names[:_EXAMPLES])}{more}")
    return lines


def _examples(matches: Sequence[Match]) -> list[str]:
    named = [match for match in matches if _is_complete(match)][:_EXAMPLES]
    lines = [f"{short_time(m.ended_at)[11:]}  {_SENTENCES[m.rule].format_map(_spoken(m))}" for m in named]
    return [*lines, f"and {len(matches) - len(named)} more"] if len(matches) > len(named) else lines


def _spoken(match: Match) -> dict[str, Any]:
    return {name: listed(v or ["unnamed ships"]) if isinstance(v, list) else v for name, v in match.attrs.items()}


def _is_complete(match: Match) -> bool:
    """Some ships report no name."""
    fields = (field for _, field, _, _ in Formatter().parse(_SENTENCES[match.rule]) if field)
    return all(match.attrs.get(field) is not None for field in fields)
