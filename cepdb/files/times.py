"""Times as people write them. Nothing is guessed: a spelling with two readings must be settled."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from itertools import chain, repeat
from typing import Any
from zoneinfo import ZoneInfo

from cepdb.files.options import ReadOptions
from cepdb.files.source import quoted
from cepdb.files.unclear import Counts, DateOrder, Note, Numbers, UnclearTimeError, WallClock, exists, full_year
from cepdb.timezones import timezones

ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]))((?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?")
MIDNIGHT = re.compile(r"[T ]0?0:00(:00(\.0+)?)?(Z|[-+]\d\d:\d\d)?$")
BARE_CLOCK = re.compile(r"(\d{1,6})(\.\d+)?", re.ASCII)

_USUAL = ReadOptions()
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: str(n) for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in range(3, 10)}
_MONTH = "|".join(_MONTHS)

# Others, such as CST and IST, stand for several zones. `cepdb._to_time` has the same.
_HOURS_AHEAD = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_HOURS_AHEAD |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_ZONES = {name: timezone(timedelta(hours=hours)) for name, hours in _HOURS_AHEAD.items()} | {"": None}

_NUMBER = re.compile(r"-?\d{1,20}(\.\d+)?(e\+?1?\d)?", re.ASCII | re.IGNORECASE)
ZEROS = str.maketrans("123456789", "000000000")
_ISO_FORM = re.compile(r"0000-00-00[T ]00:00:00(\.0+)?(Z|[-+]00(?::?00)?)?;")
_ISO_WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.]+(Z|[-+]\d\d(:?\d\d)?))?")
_PLAIN_ISO = re.compile(r"(?a)\d{4}-\d\d-\d\d([T ](?!24)\d\d:\d\d(:[0-5]\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d){0,2})?)?")
_YEAR_LAST = re.compile(r"([a-z]{3} \d+) (\d+:.*) (\d{4})$", re.IGNORECASE)  # As C prints a time.
_COMPACT_DAY = re.compile(r"^((?:19|20)\d\d)([01]\d)([0-3]\d)(?=[T ]\d)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+)?"
_CLOCK = r"""(?:(?:T|,?\s+(?:at\s+)?|[_:])
    (?P<hour>\d{1,2})(?:[:.h]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?
    \s*(?:(?P<half>[ap])\.?m\.?)?
    (?:\s*(?:Z|UTC|GMT)?\s*(?P<sign>[-+])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?\s*(?:[A-Z]{3,5}|\(.*\)|\[.*\])?)?)?
    (?(sign)|\s*(?P<zone>[a-z]+(?:/[-a-z_]+)*)?)"""
_DAY_OR_MONTH_FIRST = r"(?P<day>\d{1,2})(?P<mark>[-/.])\ ?(?P<month>\d{1,2})(?P=mark)\ ?(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(_WEEKDAY + date + _CLOCK, re.IGNORECASE | re.VERBOSE)
    for date in (
        _DAY_OR_MONTH_FIRST,
        rf"(?P<year>\d{{4}})[-/.年]\ ?(?P<month>\d\d?|{_MONTH})[-/.月]\ ?(?P<day>\d\d?)日?",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/\ ]?(?P<month>{_MONTH})\.?,?[-/\ ]?(?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>{_MONTH})\.?[-\ ]+(?P<day>\d\d?)(?:st|nd|rd|th)?,?[-\ ](?P<year>\d{{4}})",
    )
]


class TimeReader:
    """Reads the times of one file. A time is a value, or a date and a clock.

    `all_values` reads them all once more, for what the first ones leave open.
    """

    def __init__(
        self, options: ReadOptions = _USUAL, note: Note = lambda *_: None, all_values: Callable[[], Any] = tuple
    ) -> None:
        self.in_utc = False  # Whether times without an offset are UTC, whatever the options say.
        self._wall = None if options.timezone is UTC else WallClock(options.timezone, options.repeated_hour, note)
        self._order = DateOrder(options, note, lambda: _numeric_dates(all_values()))
        self._counts = Counts(options.time_unit, note)
        self._unit, self._zone = options.time_unit, options.timezone
        self._note, self._all_values, self._clock_digits = note, all_values, 0

    def read(self, value: Any) -> datetime:
        """The instant, in UTC. Raises ValueError."""
        try:
            moment = self._moment(value := self._joined(*value) if type(value) is tuple else value)
            if moment.tzinfo is not None:
                return moment.astimezone(UTC)
            if self._wall is None or self.in_utc:
                return datetime.combine(moment, moment.time(), UTC)  # Several times as fast as replace().
            return self._wall.instant(moment)
        except UnclearTimeError:
            raise
        except (ValueError, OverflowError) as error:
            raise ValueError(f"{quoted(value)} is not a time: {error}") from None

    def read_all(self, values: list[Any]) -> list[datetime] | None:
        """The same for many at once, if all are plain ISO 8601 and need no note. Otherwise None."""
        with suppress(ValueError, OverflowError):
            if texts := self.all_in_iso(values):
                return list(map(datetime.astimezone, map(datetime.fromisoformat, texts), repeat(UTC)))
        return None

    def in_iso(self, text: Any) -> Any:
        """A date or a time as rules read it. Anything else is returned as it is. Raises UnclearTimeError."""
        if type(text) is not str or _ISO_WITH_OFFSET.fullmatch(text):
            return text
        try:
            if ISO_TIME.match(text) or ((parts := _parts(text)) and parts["hour"]):
                return self.read(text).astimezone(UTC if self.in_utc else self._zone).isoformat()
            return self._spelled(text).date().isoformat()
        except UnclearTimeError:
            raise
        except (ValueError, OverflowError):
            return text

    def all_in_iso(self, values: list[Any]) -> list[str] | None:
        """The same for many times at once, if all have one form of ISO 8601 and need no note. Otherwise None."""
        with suppress(TypeError, ValueError):
            forms = ((joined := ";".join(values)) + ";").translate(ZEROS)
            if (form := _ISO_FORM.match(forms)) and forms == form[0] * len(values):
                if form[2]:
                    return values
                if (self._wall is None or self.in_utc) and "24:00:00" not in joined:
                    deque(map(datetime.fromisoformat, values), 0)  # A leap second or a zero date has the form too.
                    return (joined.replace(" ", "T").replace(";", "+00:00;") + "+00:00").split(";")
        return None

    def _joined(self, day: Any, clock: Any) -> str:
        date = MIDNIGHT.sub("", str(day))
        if self._unit == "excel" and type(day) in (int, float):
            if type(clock) is float and clock < 1:
                return str(day + clock)
            date = str(self._counts.read(Decimal(day)).date())
        elif BARE_CLOCK.fullmatch(date):
            raise UnclearTimeError(f"the date {day} is a number. If it is a spreadsheet's, use --time-unit excel")
        if isinstance(clock, timedelta):
            return str(self._moment(date) + clock)
        if not (bare := BARE_CLOCK.fullmatch(str(clock))):
            return f"{date} {clock}"
        # Stored as a number, a clock loses its leading zeros: 1405 is 00:14:05 if others have six digits.
        if not self._clock_digits:
            clocks = (BARE_CLOCK.fullmatch(str(value[1])) for value in self._all_values() if type(value) is tuple)
            longest = max(len(other[1]) for other in chain([bare], filter(None, clocks)))
            self._clock_digits = longest + longest % 2
            self._note(f"clocks such as {bare[0]} are read as {'HHMMSS'[: self._clock_digits]}", "clock")
        digits, fraction = bare[1].zfill(self._clock_digits), (bare[2] or "").rstrip("0").rstrip(".")
        if len(digits) > self._clock_digits or (fraction and len(digits) < 6):
            raise ValueError(f"clocks are being read as {'HHMMSS'[: self._clock_digits]}")
        return f"{date} {digits[:2]}:{digits[2:4] or '00'}:{digits[4:] or '00'}{fraction}"

    def _moment(self, value: Any) -> datetime:
        if _PLAIN_ISO.fullmatch(text := str(value).strip().removesuffix(".0")):
            return datetime.fromisoformat(text)
        if self._unit is None and (compact := COMPACT.fullmatch(text)):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        return self._counts.read(Decimal(text)) if _NUMBER.fullmatch(text) else self._spelled(text)

    def _spelled(self, text: str) -> datetime:
        if (parts := _parts(text)) is None:
            raise ValueError("expected a date and time such as 2024-06-30 14:05:00, with an offset if any")
        if "mark" in parts:
            year, month, day = self._order.read((parts["day"], parts["month"], parts["year"]), text)
        else:
            year, month, day = full_year(parts["year"]), int(parts["month"]), int(parts["day"])
        hour, minute, second = (int(parts[unit] or 0) for unit in ("hour", "minute", "second"))
        is_real = max(minute, second) < 60 or (minute, second) == (59, 60)
        if not is_real or (hour, minute, second) > ((12, 60) if parts["half"] else (24, 0, 0)):
            raise ValueError("no clock shows that")
        if parts["half"]:
            hour = hour % 12 + 12 * (parts["half"] in "Pp")
        # It is added, since 24:00 and leap seconds are real spellings that datetime refuses.
        clock = timedelta(0, 3600 * hour + 60 * minute + second, int(parts["fraction"].ljust(6, "0")[:6]))
        zone = _offset(parts)  # In a named one, the fold takes the later reading of a repeated hour.
        return (datetime(year, month, day) + clock).replace(tzinfo=zone, fold=zone is not None)


def spells_date(value: str) -> bool:
    """Whether the text can be read as a date or a time."""
    with suppress(ValueError):
        if parts := _parts(value):
            _offset(parts)  # A word after a date may be no zone.
            a, b, c = parts["day"], parts["month"], parts["year"]
            return exists(c, b, a) or exists(c, a, b) or exists(a, b, c)
    return False


@lru_cache(maxsize=256)
def _parts(text: str) -> dict[str, Any] | None:
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text[:100]):
            return match.groupdict("") | {"month": _MONTHS.get(match["month"].casefold(), match["month"])}
    usual = _YEAR_LAST.sub(r"\1 \3 \2", _COMPACT_DAY.sub(r"\1-\2-\3", " ".join(text[:100].split())))
    return None if usual == text else _parts(usual)


def _numeric_dates(values: Iterable[Any]) -> Iterator[Numbers]:
    texts = (str(value[0] if type(value) is tuple else value).strip() for value in values)
    return ((it["day"], it["month"], it["year"]) for it in filter(None, map(_SPELLINGS[0].fullmatch, texts)))


def _offset(parts: dict[str, Any]) -> tzinfo | None:
    if parts["sign"]:
        return timezone(timedelta(**{unit: int(parts["sign"] + (parts[unit] or "0")) for unit in ("hours", "minutes")}))
    if (name := parts["zone"].lower()) in _ZONES:
        return _ZONES[name]
    if "/" not in name or name not in timezones():
        raise ValueError(f"{parts['zone']!r} is not the name of just one time zone")
    return ZoneInfo(timezones()[name])
