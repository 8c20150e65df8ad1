"""Where a command puts its matches, and in which format."""

import functools
import io
import shutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import click
from click.core import ParameterSource

from cepdb import extras
from cepdb.cli._options import Command, new_file_option
from cepdb.report import parquet
from cepdb.report.formats import WRITERS
from cepdb.store.public.records import Match

_FORMATS = [*WRITERS, "parquet"]
_EXTENSIONS = {"ndjson": "jsonl", "geoparquet": "parquet", "txt": "table"}


open_episodes_option = click.option(
    "--open-episodes", is_flag=True, help="Also list the episodes that have not ended, last, with the phase open."
)


def output_options(command: Command) -> Command:
    """Adds `--format` and `--output`, and passes them to the command as `output`."""

    @click.option("--format", "format_name", type=click.Choice(_FORMATS), default="table", show_default=True)
    @new_file_option("--output", "-o", "path", help="Write the matches to this file, in the format of its extension.")
    @functools.wraps(command)
    def with_output(format_name: str, path: Path | None, **options: Any) -> None:
        if path and click.get_current_context().get_parameter_source("format_name") is ParameterSource.DEFAULT:
            extension = path.suffix.lower().removeprefix(".")
            format_name = _EXTENSIONS.get(extension, extension)
        if format_name not in _FORMATS:
            raise click.UsageError(f"The extension of {path} names no format. Give one with --format.")
        if format_name == "parquet":
            extras.library("pyarrow.parquet", parquet.FEATURE)  # Refuses before the work, rather than after it.
            if path is None and sys.stdout.isatty():
                raise click.UsageError("Parquet is not text. Name a file with --output.")
        command(output=Output(format_name, path), **options)

    return with_output


@dataclass(frozen=True)
class Output:
    format_name: str
    path: Path | None

    def write(
        self, matches: Iterable[Match], attributes: Sequence[str], plane: bool, episodes: bool, held: bool = False
    ) -> None:
        """If the output is `held`, none of it is written until the last match has come, and so none after a failure."""
        if self.format_name == "parquet":
            parquet.write(matches, attributes, plane, self.path or sys.stdout.buffer, episodes)
        elif held:
            with TemporaryFile("w+", encoding="utf-8", newline="") as text:
                WRITERS[self.format_name](matches, attributes, text, episodes)
                text.seek(0)
                with self._opened() as out:
                    shutil.copyfileobj(text, out)
        else:
            with self._opened() as out:
                WRITERS[self.format_name](matches, attributes, out, episodes)
        sys.stdout.flush()

    def _opened(self) -> AbstractContextManager[TextIO]:
        if self.path:
            return self.path.open("w", encoding="utf-8", newline="")
        if isinstance(sys.stdout, io.TextIOWrapper):
            if self.format_name == "table":
                sys.stdout.reconfigure(errors="backslashreplace")
            else:  # Data is the same bytes in every locale.
                sys.stdout.reconfigure(encoding="utf-8", newline="")
        return nullcontext(sys.stdout)
