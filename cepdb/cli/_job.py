"""The whole job in a scratch database, as `detect` and `demo` run it."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import click

from cepdb import worker
from cepdb.cdl import Rule, canonical_name
from cepdb.cli._dsn import resolve
from cepdb.cli._files import progress_bar, store_files
from cepdb.errors import CepdbError
from cepdb.files import ReadOptions
from cepdb.files.lookups import LookupFile
from cepdb.report import lacking, page, scene
from cepdb.store.install import schema
from cepdb.store.public import loading, results

scratch_dsn_option = click.option(
    "--dsn",
    metavar="DSN",
    help="A server with PostGIS on which to create the scratch database. Default: the embedded server.",
)


@dataclass(frozen=True)
class Run:
    """A finished job, whose results can be read through `connection`."""

    connection: results.Connection
    rules: Sequence[Rule]
    plane: bool
    stored: results.Stored
    notes: list[str]

    def counts(self) -> dict[str, int]:
        """The number of matches of each rule that lists them."""
        found = results.match_counts(self.connection)
        return {rule.name: found.get(rule.name, 0) for rule in self.rules if not rule.hidden}

    def write_map(self, path: Path, title: str, credit: str = "", unended: Sequence[results.Match] = ()) -> None:
        """Write the zones, tracks, matches and some open episodes as one HTML file."""
        sources = {rule.name: rule.source for rule in self.rules if not rule.hidden}
        keys = [[attribute[0] for attribute in rule.per] for rule in self.rules]
        shown = scene.build(self.connection, sources, keys, self.plane, unended)
        path.write_text(page.render(shown, title, credit), encoding="utf-8", errors="replace", newline="")


@contextmanager
def run_job(
    dsn: str | None,
    rules: Sequence[Rule],
    files: Sequence[Path],
    zones: Sequence[Path],
    options: ReadOptions,
    until: datetime | None = None,
    lookups: Sequence[LookupFile] = (),
) -> Iterator[Run]:
    """Run the rules over the files, in a database that lasts as long as the block."""
    # By default these signals end the process on the spot, which would leave the database behind.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), lambda number, frame: sys.exit(128 + number))
    with loading.scratch_database(resolve(dsn)) as scratch:
        schema.install(scratch)
        with results.connect(scratch) as connection:
            loading.configure(connection, "clock", "events")
            if options.plane:
                loading.configure(connection, "space", "plane")
            for rule in rules:
                loading.define_rule(connection, rule.name, rule.source)
            notes = [note for lookup in lookups for note in _store_lookup(connection, lookup)]
            notes += store_files(connection, files, zones, options, _sole_type(rules, files))
            stored = results.stored(connection)
            if end := until or stored.last:
                loading.advance(connection, end)
            with progress_bar() as progress:
                task = progress.add_task("Detecting", total=stored.events)
                worker.drain(scratch, on_progress=lambda events: progress.advance(task, events))
            if failed := results.failed_rules(connection):
                raise CepdbError("\n".join(f"rule {name} failed: {error}" for name, error in failed))
            results.analyze(connection)
            yield Run(connection, rules, options.plane, stored, notes)


def _store_lookup(connection: results.Connection, lookup: LookupFile) -> list[str]:
    with connection.transaction():
        loading.define_lookup(connection, lookup.name, lookup.as_json())
        loading.list_lookup(connection, lookup.name, lookup.key_column or "", lookup.columns)
    return [lookup.summary(), *lookup.origin.notes]


def _sole_type(rules: Sequence[Rule], files: Sequence[Path]) -> str | None:
    """The type for events that have none, if the rules leave only one choice and no file is named for it."""
    kind = lacking.sole_type(rules)
    return None if any(canonical_name(path.name.split(".")[0]) == kind for path in files) else kind
