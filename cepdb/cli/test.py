"""`cepdb test`."""

import sys
from pathlib import Path

import click

from cepdb.cdl import CdlError
from cepdb.errors import CepdbError, printable
from cepdb.offline.testfile import outcome_of
from cepdb.rulefile import files_in


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
def test(paths: tuple[Path, ...]) -> None:
    """Check that rules give the matches that test files expect. Needs no database.

    PATHS are test files, or folders that are searched for *.test.toml. Default: the current folder.
    """
    files = [file for path in paths or [Path()] for file in _files(path)]
    failed = 0
    for file in files:
        try:
            warnings, differences = outcome_of(file)
        except (CdlError, CepdbError) as error:
            warnings, differences = [], str(error).splitlines()
        failed += bool(differences)
        click.echo(f"{'FAIL' if differences else 'ok  '}  {printable(str(file))}")
        for line in [*differences, *(f"warning: {warning}" for warning in warnings)]:
            click.echo(f"      {printable(line)}")
    click.echo(f"{len(files) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


def _files(path: Path) -> list[Path]:
    if files := files_in(path, ".test.toml"):
        return files
    raise CepdbError(f"there is no *.test.toml file in {path}")
