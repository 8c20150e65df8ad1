"""`cepdb detect`."""

from contextlib import closing
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import click

from cepdb.cli._files import FILE, file_options, say
from cepdb.cli._job import run_job, scratch_dsn_option
from cepdb.cli._output import Output, check_folder, open_episodes_option, output_options
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.lookups import LookupFile
from cepdb.files.times import TimeReader
from cepdb.history.ties import decided_by_row_order
from cepdb.report import gaps, lacking
from cepdb.report.attributes import has_episodes, of_rules
from cepdb.report.formats import short_time
from cepdb.rulefile import read_rules
from cepdb.store.public import results


@click.command()
@click.argument("rules_path", metavar="RULES", type=click.Path(exists=True, path_type=Path))
@click.argument("files", nargs=-1, required=True, type=FILE)
@output_options
@open_episodes_option
@click.option(
    "--map",
    "map_path",
    metavar="OUT.html",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    callback=check_folder,
    help="Also write a map of the zones, tracks and matches.",
)
@click.option("--until", metavar="TIME", help="Run the clock on to this time. Default: the last event's.")
@click.option(
    "--lookup",
    "lookups",
    metavar="NAME=FILE[:KEY]",
    multiple=True,
    help="A file of rows for LOOKUP('NAME', ...), by the column KEY, or else the first. May be repeated.",
)
@file_options
@scratch_dsn_option
def detect(
    rules_path: Path,
    files: tuple[Path, ...],
    format_name: str,
    output_path: Path | None,
    open_episodes: bool,
    map_path: Path | None,
    until: str | None,
    lookups: tuple[str, ...],
    zones: tuple[Path, ...],
    dsn: str | None,
    **given: Any,
) -> None:
    """Run RULES, a .cdl file or a folder of them, over the events in FILES and print the matches.

    The work is done in a scratch database, which is dropped afterwards.
    """
    options, output = ReadOptions(**given), Output.chosen(format_name, output_path)
    end = None if until is None else _time(until, options)
    rules = read_rules(rules_path)
    if not rules:
        raise CepdbError(f"there are no rules in {rules_path}")
    for rule in rules:
        for warning in rule.warnings:
            say(f"{rule.name}: warning: {warning}")
    with run_job(dsn, rules, files, zones, options, end, _lookups(lookups, options)) as run:
        for note in run.notes:
            say(note)
        attributes = results.match_attributes(run.connection)
        unended = list(results.open_episodes(run.connection)) if open_episodes else []
        if unended:
            attributes = list(dict.fromkeys([*attributes, *of_rules(rules)]))
        with closing(results.matches(run.connection)) as matches:
            output.write(chain(matches, unended), attributes, run.plane, has_episodes(rules))
        for name, count in run.counts().items():
            say(f"{name}: {count:,} match" + "es" * (count != 1))
        if end and run.stored.last and end < run.stored.last:
            say(f"warning: events go on past --until, to {short_time(run.stored.last)} UTC, and all were used.")
        for lack in chain(gaps.missing(run.connection, rules), decided_by_row_order(run.connection, rules)):
            say(f"warning: {lack}")
        for deadline in gaps.undecided(run.connection):
            say(deadline)
        counts = results.open_episode_counts(run.connection) if has_episodes(rules) else {}
        for sentence in lacking.unended(rules, counts, "--until", "" if open_episodes else "--open-episodes"):
            say(sentence)
        if map_path:
            title = files[0].name + (f" and {len(files) - 1} more" if files[1:] else "")
            run.write_map(map_path, title, unended=unended)
            say(f"Map: {map_path}")


def _lookups(given: tuple[str, ...], options: ReadOptions) -> list[LookupFile]:
    found: dict[str, LookupFile] = {}
    for text in given:
        name, _, place = text.partition("=")
        if not name or not place:
            raise click.BadParameter(f"{text!r} is neither NAME=FILE nor NAME=FILE:KEY.", param_hint="--lookup")
        if name in found:
            raise click.BadParameter(f"there are two lookups named {name!r}.", param_hint="--lookup")
        found[name] = LookupFile.at(name, place, options)
    return list(found.values())


def _time(text: str, options: ReadOptions) -> datetime:
    try:
        return TimeReader(options, lambda note, topic: say(f"--until: {note}")).read(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--until") from None
