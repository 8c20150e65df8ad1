"""What one time does not say by itself, and the others in its file may: an order, a unit, or which of two hours."""

from calendar import monthrange
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from itertools import chain

from cepdb.files.options import ReadOptions
from cepdb.files.source import quoted

Note = Callable[[str, str], None]  # Takes something that the user should know, and its topic.
Numbers = tuple[str, str, str]  # The parts of a date such as 24/03/09.

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)
_SPREADSHEET_DAYS = (25_000, 60_000)  # The years 1968 to 2064.
_SMALL = 10**8  # In seconds, 1973.
_TEN_YEARS = 3653 * 86_400 * 10**9
_ORDERS = "--day-first, --month-first or --year-first"
_OUT_OF_ORDER = timedelta(minutes=5)


class UnclearTimeError(ValueError):
    """A time with two readings. The message says which option chooses."""


def full_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) > 2 else year + (2000 if year < 69 else 1900)  # As POSIX has it.


class DateOrder:
    """Which of a date's numbers is the day, the month and the year."""

    def __init__(self, options: ReadOptions, note: Note, all_dates: Callable[[], Iterable[Numbers]]) -> None:
        self._day_first = options.day_first
        self._year_first = options.year_first or (None if options.day_first is None else False)
        self._note, self._all_dates = note, all_dates

    def read(self, numbers: Numbers, text: str) -> tuple[int, int, int]:
        """The year, month and day."""
        first, following, last = map(int, numbers)
        may_start_with_year = len(numbers[0]) == len(numbers[2]) == 2
        if may_start_with_year and self._year_first is None:
            self._year_first = self._starts_with_year(numbers, text)
        if may_start_with_year and self._year_first:
            return full_year(numbers[0]), following, last
        if first != following and self._day_first is None:
            self._day_first = self._starts_with_day(numbers, text)
        day, month = (first, following) if self._day_first else (following, first)
        if month > 12:
            cause = f"{quoted(text)} is not a time while dates are read {'day' if self._day_first else 'month'} first"
            raise ValueError(cause) if day > 12 else UnclearTimeError(cause)  # The other order may make a date of it.
        return full_year(numbers[2]), month, day

    def _starts_with_day(self, numbers: Numbers, text: str) -> bool:
        for first, following, _ in chain([numbers], self._all_dates()):
            if (int(first) > 12) != (int(following) > 12):
                return int(first) > 12
        options = _ORDERS if len(numbers[2]) == 2 else "--day-first or --month-first"
        raise UnclearTimeError(f"{quoted(text)} reads both day first and month first. Say which with {options}")

    def _starts_with_year(self, numbers: Numbers, text: str) -> bool:
        dates = set()
        for other in chain([numbers], self._all_dates()):
            if not (len(other[0]) == len(other[2]) == 2 and exists(*other)):
                return False
            dates.add(other)
        if not all(exists(c, b, a) for a, b, c in dates) and not all(exists(c, a, b) for a, b, c in dates):
            return True
        # Years change more slowly than days and months.
        firsts, _, lasts = (int(max(column)) - int(min(column)) for column in zip(*dates, strict=True))
        if firsts < lasts:
            raise UnclearTimeError(f"{quoted(text)} may have its year first or last. Say which with {_ORDERS}")
        if firsts == lasts:
            self._note(f"{quoted(text)} is read as in {full_year(numbers[2])}. If not, use --year-first", "year")
        return False


def exists(year: str, month: str, day: str) -> bool:
    return 1 <= int(month) <= 12 and 1 <= int(day) <= monthrange(full_year(year), int(month))[1]


class Counts:
    """Times that are numbers. The first that is large gives the unit: later ones may truly lie close to 1970."""

    def __init__(self, unit: str | None, note: Note) -> None:
        self._given, self._note, self._is_first = unit, note, True
        self._usual: tuple[str, Decimal] | None = None

    def read(self, number: Decimal) -> datetime:
        unit = self._given or self._unit_of(number)
        if unit == "excel":
            return _SPREADSHEET_EPOCH + timedelta(milliseconds=round(number * 86_400_000))
        return _EPOCH + timedelta(microseconds=(round(number * NANOSECONDS[unit]) + 500) // 1000)

    def _unit_of(self, number: Decimal) -> str:
        if self._is_first and _SPREADSHEET_DAYS[0] < number < _SPREADSHEET_DAYS[1]:
            advice = "Say which with --time-unit excel or --time-unit s"
            raise UnclearTimeError(f"the time {number} may be a spreadsheet's day or seconds since 1970. {advice}")
        self._is_first = False
        # The largest unit in which a count from 1970 stays within a few thousand years.
        by_size = next((unit for unit, size in NANOSECONDS.items() if abs(number) * size < 10**20), "ns")
        if self._usual is None and abs(number) >= _SMALL:
            self._usual = by_size, number * NANOSECONDS[by_size]
        unit, nanoseconds = self._usual or (by_size, 0)
        if by_size != unit and abs(number * NANOSECONDS[by_size] - nanoseconds) < _TEN_YEARS:
            mixed = f"times are in more than one unit: {number} is read in {by_size}, and the first in {unit}"
            self._note(f"{mixed}. To read all in one, use --time-unit", "units")
            return by_size
        if by_size != unit or abs(number) < _SMALL:
            self._note(f"the time {number} is read as {unit} since 1970. See --time-unit and --time-column", "1970")
        return unit


class WallClock:
    """Local times, in the order of their rows."""

    def __init__(self, zone: tzinfo, repeated_hour: str | None, note: Note) -> None:
        self._zone, self._repeated_hour, self._note = zone, repeated_hour, note
        self._offset: Callable[[datetime], timedelta] = lambda moment: zone.utcoffset(moment) or timedelta()
        self._last, self._steps = datetime.min.replace(tzinfo=UTC), (timedelta(0), timedelta(0))
        self._trend = -1  # Below 0 if the rows are newest first. The first row makes it 0.

    def instant(self, moment: datetime) -> datetime:
        shown = datetime.combine(moment, moment.time(), UTC)
        one, other = shown - self._offset(moment), shown - self._offset(moment.replace(fold=1))
        if one > other:  # Read as PostgreSQL's AT TIME ZONE reads it.
            self._note(f"{moment} was skipped by daylight saving in {self._zone}. Check --timezone", "skipped")
        elif one < other:
            one = self._repeated(moment, one, other)
        self._steps = self._steps[1], one - self._last
        self._trend = max(-10, min(10, self._trend + (one > self._last) - (one < self._last)))
        self._last = one
        return one

    def _repeated(self, moment: datetime, earlier: datetime, later: datetime) -> datetime:
        if self._repeated_hour:
            return earlier if self._repeated_hour == "earlier" else later
        self._note(
            f"{moment} came twice in {self._zone}, as daylight saving ended. Such a time is taken to follow the row "
            "before it, or else to be the later one. To choose, use --repeated-hour",
            "repeated",
        )
        hour, direction = later - earlier, -1 if self._trend < 0 else 1
        is_hourly = self._steps == (hour * direction, hour * direction)
        for candidate in (earlier, later)[::direction]:
            step = (candidate - self._last) * direction
            if -_OUT_OF_ORDER <= step <= hour and (step or not is_hourly):
                return candidate
        return later
