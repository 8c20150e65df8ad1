"""`cepdb detect`."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from cepdb.cdl import Rule, canonical_name
from cepdb.cli import say
from cepdb.cli._files import FILE_OR_PIPE, file_options
from cepdb.cli._interpreter import tune_interpreter
from cepdb.cli._options import new_file_option, pairs_option
from cepdb.cli._output import Output, open_episodes_option, output_options
from cepdb.cli._progress import progress_bar, with_progress
from cepdb.cli._rules import rules_in, say_warnings
from cepdb.cli._tables import Tables, origin_of, table_options
from cepdb.engine.model.values import to_micros
from cepdb.files import EventFile, ReadOptions, declarations, kinds
from cepdb.files.lookups import LookupFile
from cepdb.files.pipe import Pipe
from cepdb.files.times import TimeReader
from cepdb.files.zones import Shaped, read_zones
from cepdb.files.zones import zones as zones_of
from cepdb.offline.detection import Detection, sole_type
from cepdb.offline.spool import Spool, spooling
from cepdb.report import page
from cepdb.report.attributes import has_episodes, of_rules
from cepdb.report.scene import Scene
from cepdb.space import space_for
from cepdb.store.public.records import Match
from cepdb.tables import reading
from cepdb.tables.feed import Stream, feeding
from cepdb.tables.into import Into

_PIPE = Path("-")


@click.command()
@click.argument("rules_path", metavar="RULES", type=click.Path(exists=True, path_type=Path))
@click.argument("files", nargs=-1, type=FILE_OR_PIPE)
@output_options
@open_episodes_option
@new_file_option("--map", "map_path", metavar="OUT.html", help="Also write a map of the zones, tracks and matches.")
@click.option("--until", metavar="TIME", help="Run the clock on to this time. Default: the last event's.")
@pairs_option(
    "--lookup",
    metavar="NAME=FILE[:KEY]",
    value=".+",
    help="A file of rows for LOOKUP('NAME', ...), by the column KEY, or else the first. May be repeated.",
)
@table_options
@file_options
def detect(
    rules_path: Path,
    files: tuple[Path, ...],
    output: Output,
    open_episodes: bool,
    map_path: Path | None,
    until: str | None,
    lookup: dict[str, str],
    tables: Tables,
    zones: tuple[Path, ...],
    **given: Any,
) -> None:
    """Run RULES, a .cdl file or a folder of them, over the events in FILES or in a table, and print the matches.

    Files need no database, and a table's database needs no cepdb.
    With - for a file, JSON Lines or CSV are read from a pipe until it ends.
    """
    tune_interpreter()
    options = ReadOptions(**given)
    end = None if until is None else _time(until, options)
    rules = rules_in(rules_path)
    say_warnings(rules)
    space, notes = space_for(options.plane), list[str]()
    into = tables.into and Into(tables.into, tables.if_exists, "--if-exists {}", tables.read())
    lookups = [
        *(LookupFile.at(name, place, options) for name, place in lookup.items()),
        *(reading.lookup(name, it, key, origin_of(it, options)) for name, (it, key) in tables.lookups.items()),
    ]
    shaped = _zones(zones, tables, options, notes)
    counts, scene = Counter({rule.name: 0 for rule in rules if not rule.hidden}), Scene(rules, options.plane)
    shows_events = output.format_name in ("jsonl", "geojson") or map_path is not None

    with ExitStack() as stack:
        if tables.events:
            origin = origin_of(tables.events, options)
            with progress_bar(f"Reading {origin.name}"):
                fed = feeding(tables.events, origin, rules, space, shows_events, in_spool=map_path is not None)
                feed = stack.enter_context(fed)
            run = Detection(rules, feed, shaped, lookups, space, end)
            title, later_notes = origin.name, origin.notes
        else:
            feed = stack.enter_context(spooling(space))
            run = Detection(rules, feed, shaped, lookups, space, end)
            notes += _read(files, options, sole_type(rules), feed)
            title, later_notes = files[0].name + (f" and {len(files) - 1} more" if files[1:] else ""), []
        for note in [*(note for rows in lookups for note in (rows.summary(), *rows.origin.notes)), *notes]:
            say(note)

        def matches() -> Iterator[Match]:
            for match in _matches(run, feed, open_episodes, shows_events):
                if match.phase != "open":
                    counts[match.rule] += 1
                if map_path:
                    scene.add(match)
                yield match

        if into:
            into.write(matches(), rules, options, tables.events)
        else:
            output.write(matches(), _columns(rules), options.plane, has_episodes(rules), held=True)
        feed.conclude()
        for note in later_notes:
            say(note)
        for name, count in counts.items():
            say(f"{name}: {count:,} match" + "es" * (count != 1))
        for warning in run.warnings("--until", has_options=True):
            say(f"warning: {warning}")
        for sentence in run.left_open("--until", None if open_episodes else "--open-episodes"):
            say(sentence)
        if map_path:
            assert isinstance(feed, Spool)
            page.write(map_path, scene.build(feed, shaped), title)
            say(f"Map: {map_path}")


def _zones(paths: Sequence[Path], tables: Tables, options: ReadOptions, notes: list[str]) -> list[Shaped]:
    shaped = [zone.shaped() for zone in read_zones(paths, options, notes)]
    taken = {name: 1 for name, _, _ in shaped}
    for relation in tables.zones:
        origin = origin_of(relation, options)
        own = list(zones_of(origin, kinds.records(origin, reading.whole(relation, origin).records), taken))
        notes += [f"{origin.name}: {len(own):,} zone" + "s" * (len(own) != 1), *origin.notes]
        shaped += own
    return shaped


def _read(paths: Sequence[Path], options: ReadOptions, kind: str | None, feed: Spool) -> list[str]:
    """Returns what the user should know. Events with no type get `kind`, unless a file is named for that."""
    if any(canonical_name(path.name.split(".")[0]) == kind for path in paths):
        kind = None
    notes, origins = [], []
    for path in paths:
        if path == _PIPE:
            repeats = feed.add(events := Pipe(partial(sys.stdin.buffer.read, 2**20), options, say).events(kind))
        else:
            with with_progress(events := EventFile(path, options, kind)) as read:
                repeats = feed.add(read)
        if repeats:
            events.origin.note(f"{repeats:,} of them have come before, by their eventID, and are left out")
        notes += events.notes
        origins.append(events.origin)
    return notes + [note for origin in origins for note in declarations.apply(origin, feed)]


def _matches(run: Detection, feed: Spool | Stream, open_episodes: bool, with_events: bool) -> Iterator[Match]:
    events_of = feed.events if with_events else None
    with progress_bar("Detecting", feed.counts()[0]) as advance:
        for found in run.found(on_progress=advance):
            yield from run.with_events(found, events_of)
    if open_episodes:
        yield from run.with_events(run.open_episodes(), events_of)


def _columns(rules: Sequence[Rule]) -> list[str]:
    """The attributes in the order that `cepdb matches` gives them: by rule, and then by name."""
    by_name = sorted(rules, key=lambda rule: rule.name)
    return list(dict.fromkeys(name for rule in by_name for name in sorted(of_rules([rule]))))


def _time(text: str, options: ReadOptions) -> int:
    try:
        return to_micros(TimeReader(options, lambda note, topic: say(f"--until: {note}")).read(text))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--until") from None
