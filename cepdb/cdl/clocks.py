"""Clocks, timestamps and time zones: the window that AT or BETWEEN gives."""

import re
import zoneinfo
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cepdb.cdl.errors import CdlError, quoted, suggestion
from cepdb.cdl.quantities import HOUR, MINUTE, SECOND
from cepdb.cdl.rule import Window
from cepdb.cdl.syntax import Word
from cepdb.timezones import timezones

CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d)(?:\.(\d{1,6}))?)?)?(?:[ \t]*([ap])m)?(?![\w:.])", re.I | re.A)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def timezone_named(name: str, at: int | None) -> str:
    """The zone's proper spelling. As in PostgreSQL, letter case does not matter."""
    if name == "UTC":
        return name
    if name.casefold() not in timezones():
        hint = suggestion(name, timezones().values()) or "name a place, such as 'Europe/Vienna'"
        raise CdlError(f"no time zone named {quoted(name)}", at, hint)
    return timezones()[name.casefold()]


def read_window(ends: Sequence[Word], timezone: str) -> Window:
    """The window of AT, which has one end, or of BETWEEN, which has two."""
    clocks = [CLOCK.fullmatch(end.text.strip()) for end in ends]
    times = [_clock(clock, end) if clock else _instant(end, timezone) for clock, end in zip(clocks, ends, strict=True)]
    daily = all(clocks)
    if len(ends) == 1:
        return Window(times[0], times[0] - times[0] % MINUTE + MINUTE - 1, daily)
    if any(clocks) and not daily:
        raise CdlError("BETWEEN has one clock and one timestamp", ends[1].at, "give two clocks, or two timestamps")
    if not daily and times[1] < times[0]:
        raise CdlError("this window ends before it starts", ends[1].at, "put the earlier timestamp first")
    return Window(times[0], times[1], daily)


def _clock(clock: re.Match[str], word: Word) -> int:
    hour, minute, second = (int(digits or 0) for digits in clock.group(1, 2, 3))
    half = clock[5]
    hour_is_valid = 1 <= hour <= 12 if half else hour <= 23 and clock[2] is not None
    if not hour_is_valid or minute > 59 or second > 59:
        hint = "write it like 7:30am, 8pm or 20:00; midnight is 00:00"
        raise CdlError(f"{quoted(word.text)} is not a time of day", word.at, hint)
    if half:
        hour = hour % 12 + (12 if half in "pP" else 0)
    return hour * HOUR + minute * MINUTE + second * SECOND + int((clock[4] or "").ljust(6, "0"))


def _instant(word: Word, timezone: str) -> int:
    try:
        written = datetime.fromisoformat(word.text.strip())
        zone = written.tzinfo or zoneinfo.ZoneInfo(timezone)
        # Of the two readings of a skipped or repeated time, PostgreSQL takes the later.
        instant = max(written.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    except (ValueError, OverflowError):
        hint = "write it like '2024-03-31 08:00' or '2024-03-31T08:00+02:00'"
        raise CdlError(f"{quoted(word.text)} is not a timestamp", word.at, hint) from None
    return (instant - EPOCH) // timedelta(microseconds=1)
