"""A progress bar on standard error. It shows only on a terminal, and leaves nothing behind."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from cepdb.errors import printable
from cepdb.files import EventFile
from cepdb.files.events import Event
from cepdb.files.source import batches


@contextmanager
def progress_bar(title: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how much more is done."""
    if not sys.stderr.isatty():  # Importing Rich takes as long as reading ten thousand rows.
        yield lambda more: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(printable(title), total=total)
        yield lambda more: progress.advance(task, more)


@contextmanager
def with_progress(file: EventFile) -> Iterator[Iterable[Event]]:
    """Gives the file's events."""

    def pieces() -> Iterator[list[Event]]:
        done = 0
        for piece in batches(file):
            yield piece
            advance(file.source.position - done)
            done = file.source.position

    with progress_bar(f"Reading {file.source.path.name}", file.source.size) as advance:
        yield chain.from_iterable(pieces())
