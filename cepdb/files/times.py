"""Times as people write them. Nothing is guessed: a spelling with two readings must be settled."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from cepdb.files.source import quoted

TIME_UNITS = ("s", "ms", "us", "ns", "excel")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (25_000, 60_000)  # The years 1968 to 2064.
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MONTHS = "january february march april may june july august september october november december"

_COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]))((?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?")
_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?", re.ASCII)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_CLOCK = r"""(?:(?:T|,?\s+(?:at\s+)?|[_:])
    (?P<hour>\d{1,2})(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?
    \s*(?:(?P<half>[ap])\.?m\.?)?
    \s*(?P<utc>Z|UTC|GMT)?\s*(?:(?P<sign>[-+])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?(?:\s+[A-Z]{3,5})?)?)?"""
_DAY_OR_MONTH_FIRST = r"(?P<first>\d{1,2})(?P<mark>[-/.])\ ?(?P<next>\d{1,2})(?P=mark)\ ?(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE | re.VERBOSE)
    for date in (
        _DAY_OR_MONTH_FIRST,
        r"(?P<year>\d{4})[-/.年]\ ?(?P<month>\d{1,2}|[a-z]{3,9})[-/.月]\ ?(?P<day>\d{1,2})日?",
        r"(?P<day>\d{1,2})(?:st|nd|rd|th|\.)?[-/\ ]?(?P<month>[a-z]{3,9})\.?,?[-/\ ]?(?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]{3,9})\.?[-\ ]+(?P<day>\d{1,2})(?:st|nd|rd|th)?,?[-\ ](?P<year>\d{4})",
    )
]


class UnclearTimeError(ValueError):
    """A time with two readings. The message says which option chooses."""


def settle_day_order(values: Iterable[Any]) -> bool | None:
    """Whether the day comes first, from the first date that can be read only one way."""
    for value in values:
        if isinstance(value, str) and (parts := _SPELLINGS[0].fullmatch(value.strip())):
            first, following = int(parts["first"]), int(parts["next"])
            if (first > 12) != (following > 12):
                return first > 12
    return None


class TimeReader:
    """Reads the times of one file, which has one day order and one unit for numbers."""

    def __init__(
        self,
        zone: tzinfo,
        day_first: bool | None,
        unit: str | None = None,
        all_values: Callable[[], Iterable[Any]] = tuple,
    ) -> None:
        self.zone = zone
        self._day_first = day_first
        self._unit = unit
        self._all_values = all_values

    def read(self, value: Any) -> datetime:
        """The instant, in UTC. Raises ValueError."""
        try:
            # Only with these dashes is it surely ISO 8601: fromisoformat also takes some plain numbers.
            if type(value) is str and value[4:8:3] == "--" and value[10:11] in "T ":
                try:
                    moment = datetime.fromisoformat(value)
                except ValueError:
                    moment = self._spelled(value)
            else:
                moment = self._other(value)
            if moment.tzinfo is None:
                if self.zone is UTC:
                    return datetime.combine(moment, moment.time(), UTC)  # Several times as fast as replace().
                # Where daylight saving skips or repeats a time, PostgreSQL's AT TIME ZONE takes the later instant.
                return max(moment.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1))
            return moment.astimezone(UTC)
        except UnclearTimeError:
            raise
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{quoted(value)} is not a time: {error}") from None

    def _other(self, value: Any) -> datetime:
        text = str(value).strip()
        if self._unit is None and (compact := _COMPACT.fullmatch(text)):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        if _NUMBER.fullmatch(text):
            return self._counted(float(text) if "." in text else int(text))
        if _COMPACT.fullmatch(text[:8]) and text[8:9] in ("T", " "):
            return datetime.fromisoformat(text)
        return self._spelled(text)

    def _counted(self, number: float) -> datetime:
        unit = self._unit or self._unit_of(number)
        if unit == "excel":
            return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
        whole = int(number)
        nanoseconds = whole * _NANOSECONDS[unit] + round((number - whole) * _NANOSECONDS[unit])
        return _EPOCH + timedelta(microseconds=(nanoseconds + 500) // 1000)

    def _unit_of(self, number: float) -> str:
        """The unit of the file's first number, which holds for the rest: later ones may lie close to 1970."""
        if _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
            raise UnclearTimeError(
                f"the time {number} may be a spreadsheet's day number or seconds since 1970. "
                "Say which with --time-unit excel or --time-unit s"
            )
        self._unit = next((unit for unit, size in _NANOSECONDS.items() if abs(number) * size < 10**20), "ns")
        return self._unit

    def _spelled(self, text: str) -> datetime:
        text = " ".join(text[:100].split())
        match = next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)
        if match is None:
            raise ValueError("expected a date and time such as 2024-06-30 14:05:00, with an offset if any")
        parts = match.groupdict()
        day, month = self._day_and_month(parts, text)
        year = int(parts["year"])
        if len(parts["year"]) == 2:
            year += 2000 if year < 69 else 1900  # As POSIX has it.
        hour, minute, second = (int(parts[name] or 0) for name in ("hour", "minute", "second"))
        if parts["half"]:
            if hour > 12:
                raise ValueError("with am or pm, the hour is at most 12")
            hour = hour % 12 + 12 * (parts["half"].lower() == "p")
        microsecond = int((parts["fraction"] or "").ljust(6, "0")[:6])
        # 24:00 and leap seconds are real spellings that datetime refuses.
        carry = timedelta(hours=(hour, minute, second) == (24, 0, 0), seconds=(minute, second) == (59, 60))
        hour, second = hour - carry.seconds // 3600, second - carry.seconds % 3600
        return datetime(year, month, day, hour, minute, second, microsecond, _offset(parts)) + carry

    def _day_and_month(self, parts: dict[str, Any], text: str) -> tuple[int, int]:
        if "day" in parts:
            return int(parts["day"]), _month(parts["month"])
        first, following = int(parts["first"]), int(parts["next"])
        if first == following:
            return first, following
        if self._day_first is None:
            self._day_first = settle_day_order([text])
        if self._day_first is None:
            self._day_first = settle_day_order(self._all_values())
        if self._day_first is None:
            raise UnclearTimeError(
                f"{quoted(text)} reads both day first and month first. Say which with --day-first or --month-first"
            )
        day, month = (first, following) if self._day_first else (following, first)
        if month > 12:
            raise ValueError(f"dates are being read {'day' if self._day_first else 'month'} first")
        return day, month


def _month(text: str) -> int:
    if text.isdigit():
        return int(text)
    for number, name in enumerate(_MONTHS.split(), 1):
        if name.startswith(text.lower()):
            return number
    raise ValueError(f"{text!r} is not an English month")


def _offset(parts: dict[str, Any]) -> tzinfo | None:
    if not parts["sign"]:
        return UTC if parts["utc"] else None
    offset = timedelta(hours=int(parts["hours"]), minutes=int(parts["minutes"] or 0))
    return timezone(-offset if parts["sign"] == "-" else offset)
