"""The period that `backtest` and `why` look at."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar

import click

from cepdb.files.times import TimeReader

Command = TypeVar("Command", bound=Callable[..., Any])


def read_time(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    """A click callback. A time without an offset is UTC."""
    try:
        return None if text is None else TimeReader().read(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def read_end(context: click.Context, parameter: click.Parameter, text: str | None) -> datetime | None:
    """As `read_time`, except that a date alone stands for the last instant of its day."""
    if text is not None:
        with suppress(ValueError):  # Only a date without a clock can take one.
            return TimeReader().read(f"{text.strip()} 23:59:59.999999")
    return read_time(context, parameter, text)


def period_options(command: Command) -> Command:
    start = "Such as 2024-05-01T12:00, in UTC unless it has an offset. Default: the first event."
    end = "Included, and a date alone is its whole day. Absences are decided up to it. Default: the database's clock."
    command = click.option("--to", "end", metavar="TIME", callback=read_end, help=end)(command)
    return click.option("--from", "start", metavar="TIME", callback=read_time, help=start)(command)
