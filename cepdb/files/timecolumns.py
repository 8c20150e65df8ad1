"""Which column holds the time, by names and by first values."""

import re
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import Any

from cepdb.files import columns
from cepdb.files.columns import Names, words
from cepdb.files.source import Origin
from cepdb.files.times import BARE_CLOCK, COMPACT, ISO_TIME, MIDNIGHT, TimeReader

_NAMES = ("occurredat", "timestamp", "basedatetime", "datetime", "eventtime", "time")
_FIX_NAMES = ("fixtime", "tst", "isotst", "gpstime", "devicetime")  # Trackers also say when a fix was sent or stored.
_COUNT_NAMES = ("ts", "epoch", "unixtime")
_USUAL = {*_NAMES, *_FIX_NAMES, *_COUNT_NAMES, "date"}
_CLOCK_WORDS = frozenset({"time", "datetime", "hora", "horario", "heure", "zeit", "uhrzeit", "ora", "tijd"})
_DATE_WORDS = frozenset({"date", "day", "fecha", "data", "datum"})
_FORM_WORDS = _CLOCK_WORDS | _DATE_WORDS | frozenset({"utc", "gmt", "local", "hhmm", "hhmmss", "yyyymmdd"})

# All that may be the time, best first. A column, or a date with a clock, has the first rank whose traits it has.
_RANKS = [
    *({f"called {name}", "no amounts"} for name in _NAMES),
    {"timestamp in its name", "no amounts"},
    *({f"called {name}", "no amounts"} for name in _FIX_NAMES),
    {"clocks", "named after the date"},
    {"clocks"},
    {"clocks without colons", "named like the date"},
    _A_LIKELY_COUNT := {"a usual name", "amounts", "a likely unit"},
    *({f"called {name}", "no amounts"} for name in _COUNT_NAMES),
    _DATED := {"called date", "instants"},
    _AN_INSTANT := {"a likely name", "no amounts", "instants"},
    _THE_DAY := {"called date", "no amounts"},
    _A_DAY := {"a likely name", "no amounts", "dates"},
    {"ISO 8601"},
    _A_COUNT := {"a usual name", "amounts"},
    _NO_TIME := set[str](),
]

SPREADSHEET_DAY = re.compile(r"[34]\d{4}(\.\d+)?")
_CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?|z|utc|[-+][\d:]+)?", re.IGNORECASE)
_AMOUNT = re.compile(r"-?\d{1,8}(\.\d+)?( ?[a-z]+)?|(\d+ days?,? )?\d+:\d\d.{0,14}|P[\dT]\S+|True|False")
_HAS_CLOCK = re.compile(r"\d:\d\d|\d{10}")
_HAS_DATE = re.compile(r"\d[-/.]\d+[-/.]\d|[^\W\d]{3}.*\d{4}|\d[- ][^\W\d]{3}|^(19|20)\d{6}$|^1\d{9}")
_YEAR = 365 * 86_400


@lru_cache(maxsize=4096)
def may_hold_time(name: str) -> bool:
    """Whether the name alone suggests a time or a date."""
    key, parts = columns.key(name), words(name)
    if key in (*_USUAL, "t", "now", "lastupdated") or "timestamp" in key:
        return True
    return len(parts) <= 4 and (parts[-1:] == ["at"] or not (_CLOCK_WORDS | _DATE_WORDS).isdisjoint(parts))


def says_utc(name: str) -> bool:
    """Whether the column's name says that its times are UTC."""
    return not {"utc", "gmt"}.isdisjoint(words(name)) and not re.search(r"[-+−]\s*\d", name)


def is_instant(text: str) -> bool:
    """Whether a value has both a date and a clock, or is a count since 1970."""
    return bool(_HAS_DATE.search(text) and _HAS_CLOCK.search(text))


def choose(origin: Origin, values: dict[str, list[Any]], nested: Container[str]) -> list[Names]:
    """The time, and after it the wrapper's for records that have none. Raises ValueError if two remain."""
    texts = {column: [str(v)[:100] for v in cells if v is not None] or [""] for column, cells in values.items()}
    ranks = _ranks(texts, nested, bool(origin.options.time_unit))
    an_instant, a_day, a_count = map(_RANKS.index, (_AN_INSTANT, _A_DAY, _A_COUNT))

    def order(time: Names) -> tuple[int, ...]:
        (is_outer, *place), rank = columns.distance(origin, time[0], time[0] in nested), ranks[time]
        return rank == a_count, is_outer, max(rank, an_instant), *place, rank, not says_utc(time[-1])

    def seconds(*times: Names) -> list[list[float]]:
        """Of each candidate, in the rows that have them all. Nothing if they cannot be read."""
        rows = list(filter(all, zip(*(values[time[0]] for time in times), strict=True)))
        with suppress(ValueError):
            read = TimeReader(origin.options).read
            return [[read(row[n]).timestamp() for row in rows] for n, (_,) in enumerate(times)]
        return [[] for _ in times]

    def is_same(one: Names, other: Names) -> bool:
        gaps = (abs(a - b) for a, b in zip(*seconds(one, other), strict=True))
        return bool(columns.named(one, other[0])) or max(gaps, default=1) < 1

    if not (best := columns.best(ranks, order)):
        return []
    in_iso = (t for t in ranks if order(t)[:5] == order(best[0])[:5] and any(map(ISO_TIME.match, texts[t[0]])))
    written = columns.best(in_iso, order)
    if written and _is_counter(*(read := seconds(best[0], written[0]))):
        is_running = 2 * len(set(read[1])) > len(read[1]) > 1  # Else it may be the time of something else.
        best = written if is_running else written + best
    outer = columns.best((time for time in ranks if order(time)[:3] == (False, True, an_instant)), order)
    rivals = [other for other in best[1:] if not is_same(best[0], other)]
    if ranks[best[0]] == a_day:  # Such as the day on which a van in a snapshot was bought.
        rivals += outer
    chosen = columns.only("time", [best[0], *rivals])
    return [chosen, *outer] if len(outer) == 1 and outer != best else [chosen]


def _ranks(texts: dict[str, list[str]], nested: Container[str], has_unit: bool) -> dict[Names, int]:
    """Of each column, and each date with a clock, that may be the time. A `nested` column goes by its last name."""
    names = {column: column.rpartition(".")[2] if column in nested else column for column in texts}
    ranks: dict[Names, set[str]] = {(it,): _rank(_traits(names[it], texts[it], has_unit)) for it in texts}
    days = [it for it in texts if ranks[it,] in (_THE_DAY, _A_DAY, _A_LIKELY_COUNT)]
    # Instants that all have one clock are the midnights of another zone.
    days += [it for it in texts if ranks[it,] is _DATED and len({t[10:] for t in texts[it]}) == 1 < len(texts[it])]
    for day, clock in product(days, texts):
        if day != clock and may_hold_time(names[clock]) and not _DATE_WORDS.isdisjoint(words(names[day])):
            ranks[day, clock] = _rank(_traits_of_clock(day, clock, texts[clock][0]))
    return {time: _RANKS.index(rank) for time, rank in ranks.items() if rank is not _NO_TIME}


def _rank(traits: dict[str, Any]) -> set[str]:
    return next(rank for rank in _RANKS if all(map(traits.get, rank)))


def _traits(name: str, texts: list[str], has_unit: bool) -> dict[str, Any]:
    key = columns.key(name)
    are_amounts = all(_AMOUNT.fullmatch(text) and not COMPACT.fullmatch(text) for text in texts)
    return {
        f"called {key}": True,
        "timestamp in its name": "timestamp" in key,
        "a usual name": key in _USUAL or "timestamp" in key,
        "a likely name": may_hold_time(name),
        "amounts": are_amounts,
        "no amounts": not are_amounts,
        "a likely unit": has_unit or all(map(SPREADSHEET_DAY.fullmatch, texts)),
        "instants": any(is_instant(MIDNIGHT.sub("", text)) for text in texts),
        "dates": _HAS_DATE.search(texts[0]),
        "ISO 8601": ISO_TIME.match(texts[0]),
    }


def _traits_of_clock(day: str, clock: str, first: str) -> dict[str, Any]:
    return {
        "clocks": _CLOCK_ONLY.fullmatch(first),
        "clocks without colons": BARE_CLOCK.fullmatch(first),
        "named after the date": columns.rest(day, _DATE_WORDS) == columns.rest(clock, _CLOCK_WORDS),
        "named like the date": columns.rest(day, _FORM_WORDS) == columns.rest(clock, _FORM_WORDS),
    }


def _is_counter(counts: list[float], written: list[float]) -> bool:
    """A device's counter may look like a time since 1970. Beside a written time, it is years off and races."""
    is_off = any(abs(count - time) > _YEAR for count, time in zip(counts, written, strict=True))
    return is_off and max(counts) - min(counts) >= 100 * (max(written) - min(written))
