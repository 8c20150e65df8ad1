"""The period that `backtest` and `why` look at."""

from contextlib import suppress
from datetime import datetime

import click

from cepdb.cli._options import together
from cepdb.files.times import TimeReader


def read_time(text: str) -> datetime:
    """The type of an option. A time without an offset is UTC."""
    try:
        return TimeReader().read(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def read_end(text: str) -> datetime:
    """As `read_time`, except that a date alone stands for the last instant of its day."""
    with suppress(ValueError):  # Only a date without a clock can take one.
        return TimeReader().read(f"{text.strip()} 23:59:59.999999")
    return read_time(text)


_START = "Such as 2024-05-01T12:00, in UTC unless it has an offset. Default: the first event."
_END = "Included, and a date alone is its whole day. Absences are decided up to it. Default: the database's clock."
period_options = together(
    click.option("--from", "start", metavar="TIME", type=read_time, help=_START),
    click.option("--to", "end", metavar="TIME", type=read_end, help=_END),
)
