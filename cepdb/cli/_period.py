"""The period that `backtest` and `why` look at."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, TypeVar

import click

from cepdb.files.times import TimeReader

Command = TypeVar("Command", bound=Callable[..., Any])


def read_time(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    """A click callback. A time without an offset is UTC."""
    try:
        return None if text is None else TimeReader(UTC, None).read(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def period_options(command: Command) -> Command:
    start = "Such as 2024-05-01T12:00, in UTC unless it has an offset. Default: the first event."
    end = "Included. Absences are decided up to it. Default: the database's clock."
    command = click.option("--to", "end", metavar="TIME", callback=read_time, help=end)(command)
    return click.option("--from", "start", metavar="TIME", callback=read_time, help=start)(command)
