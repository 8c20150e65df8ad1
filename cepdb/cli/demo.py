"""`cepdb demo`."""

import threading
import webbrowser
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from string import Formatter
from typing import Any

import click

from cepdb import demo as harbour
from cepdb.cli._console import console_options, serve
from cepdb.cli._desktop import has_desktop
from cepdb.cli._files import say
from cepdb.cli._job import run_job, scratch_dsn_option
from cepdb.cli._output import check_folder
from cepdb.files import ReadOptions
from cepdb.report.formats import short_time
from cepdb.rulefile import read_rules
from cepdb.store.link import PsycopgLink
from cepdb.store.public import results
from cepdb.worker import Worker

_EXAMPLES = 3
_SENTENCES = {
    "close_pass": "{ship} and {other}, {metres:.0f} m apart",
    "fast_through_anchorage": "{ship} through {anchorage} at {knots:g} knots",
    "went_silent": "{ship}, last heard 10 minutes before at {knots:g} knots",
    "trip": "{ship} sailed {km:g} km in {minutes:g} minutes",
    "stay": "{ship} was in {anchorage} for {minutes:g} minutes",
}


@click.command()
@click.option(
    "--map",
    "map_path",
    metavar="OUT.html",
    default="cepdb-demo.html",
    show_default=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=check_folder,
    help="Where to write the map.",
)
@scratch_dsn_option
@click.option("--ui", is_flag=True, help="Open the console on the demo instead, with the options below.")
@console_options
def demo(map_path: Path, dsn: str | None, ui: bool, **console: Any) -> None:
    """Run an hour of real ship traffic through a few rules, and open a map of what they found.

    The work is done in a scratch database, which is dropped afterwards.
    """
    rules = read_rules(harbour.RULES)
    with run_job(dsn, rules, [harbour.POSITIONS], [harbour.ANCHORAGES], ReadOptions(type="PING")) as run:
        if ui:
            _explore(PsycopgLink(run.connection).dsn(), console)
            return
        matches = list(results.matches(run.connection))
        zones = len(results.zone_names(run.connection))
        click.echo(f"{harbour.TITLE}: {run.stored.events:,} ship positions, {zones} anchorages, {len(rules)} rules")
        unended = results.open_episode_counts(run.connection)
        for rule in rules:
            found = [match for match in matches if match.rule == rule.name and match.phase != "start"]
            counted = f"episodes ended, {unended.get(rule.name, 0)} still open" if rule.episode else "matches"
            click.secho(f"\n{rule.name}: {len(found)} {counted}", bold=True)
            for line in _examples(found) if rule.name in _SENTENCES else _by_anchorage(found):
                click.echo(f"  {line}")
        run.write_map(map_path, harbour.TITLE, harbour.CREDIT)
    say("")
    say(f"Map:   {map_path}")
    say(f"Rules: {harbour.RULES}")
    say("Next:  cepdb demo --ui")
    say("       cepdb detect RULES.cdl YOUR_FILE.csv --zones ZONES.geojson --map map.html")
    if has_desktop() and not console["no_browser"]:
        webbrowser.open(map_path.resolve().as_uri())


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


def _by_anchorage(matches: Sequence[results.Match]) -> list[str]:
    ships = defaultdict(list)
    for match in matches:
        ships[match.attrs["anchorage"]].append(match.attrs.get("ship") or "an unnamed ship")
    width = max(map(len, ships), default=0)
    lines = []
    for anchorage, entries in sorted(ships.items()):
        names = list(dict.fromkeys(entries))
        more = f" and {len(names) - _EXAMPLES} more" * (len(names) > _EXAMPLES)
        lines.append(f"{anchorage:{width}} {len(entries):3}  {', '.join(names[:_EXAMPLES])}{more}")
    return lines


def _examples(matches: Sequence[results.Match]) -> list[str]:
    named = [match for match in matches if _is_complete(match)][:_EXAMPLES]
    lines = [f"{short_time(m.ended_at)[11:]}  {_SENTENCES[m.rule].format_map(m.attrs)}" for m in named]
    return lines + [f"and {len(matches) - len(named)} more"] * (len(matches) > len(named))


def _is_complete(match: results.Match) -> bool:
    """Some ships report no name."""
    fields = (field for _, field, _, _ in Formatter().parse(_SENTENCES[match.rule]) if field)
    return all(match.attrs.get(field) is not None for field in fields)
