"""The daily windows of AT and BETWEEN, as (start, end) in microseconds, both included."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from tests.reference.feed import SECOND, instant, seconds


def daily_windows(statement, earliest, latest):
    """Those that touch the time from `earliest` to `latest`."""
    zone = ZoneInfo(statement.timezone.text if statement.timezone else "UTC")
    opens, closes = _clock(statement.window[0].text), _clock(statement.window[-1].text)
    if len(statement.window) == 1:
        closes = closes.replace(second=59, microsecond=999_999)
    first_day = instant(earliest / SECOND).date() - timedelta(days=2)
    days = (first_day + timedelta(days=n) for n in range((latest - earliest) // (86_400 * SECOND) + 5))
    windows = ((_at(day, opens, zone), _at(day + timedelta(days=closes < opens), closes, zone)) for day in days)
    return [(start, end) for start, end in windows if earliest <= end and start <= latest]


def _clock(text):
    hour, minute, second, half = re.fullmatch(r"(\d+)(?::(\d+))?(?::(\d+))?\s*([ap]m)?", text.lower()).groups()
    return time(int(hour) % 12 + 12 * (half == "pm") if half else int(hour), int(minute or 0), int(second or 0))


def _at(day, clock, zone):
    """PostgreSQL reads a skipped or repeated clock as the later of its two instants."""
    readings = (datetime.combine(day, clock.replace(fold=fold), zone) for fold in (0, 1))
    return round(max(map(seconds, readings)) * SECOND)
