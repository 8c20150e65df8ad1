"""Which column holds the time, by names and by first values."""

import re
from collections.abc import Container
from contextlib import suppress
from functools import lru_cache
from itertools import product
from typing import Any

from cepdb.files import columns
from cepdb.files.columns import Names, rest, words
from cepdb.files.source import Origin
from cepdb.files.times import BARE_CLOCK, COMPACT, ISO_TIME, MIDNIGHT, TimeReader

# All that may be the time, best first: names as `columns.key` spells them, and between them what values show.
_RANKS: Names = ("occurredat", "timestamp", "basedatetime", "datetime", "eventtime", "time", "a timestamp")
_RANKS += ("fixtime", "tst", "isotst", "gpstime", "devicetime")  # Trackers also say when a fix was sent or stored.
_RANKS += ("a date and its clock", "a date and a clock", "a date and a number", "a likely count")
_RANKS += ("ts", "epoch", "unixtime", "the instant", "an instant", "date", "a day", "an unnamed instant", "a count")
_CLOCK_WORDS = frozenset({"time", "datetime", "hora", "horario", "heure", "zeit", "uhrzeit", "ora", "tijd"})
_DATE_WORDS = frozenset({"date", "day", "fecha", "data", "datum"})
_FORM_WORDS = _CLOCK_WORDS | _DATE_WORDS | frozenset({"utc", "gmt", "local", "hhmm", "hhmmss", "yyyymmdd"})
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
    if key in (*_RANKS, "t", "now", "lastupdated") or "timestamp" in key:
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
    an_instant, a_day, a_count = map(_RANKS.index, ("an instant", "a day", "a count"))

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
    kinds: dict[Names, str] = {(column,): _kind(names[column], texts[column], has_unit) for column in texts}
    days = [day for day in texts if kinds[day,] in ("date", "a day", "a likely count")]
    # Instants that all have one clock are the midnights of another zone.
    days += [d for d in texts if kinds[d,] == "the instant" and len({t[10:] for t in texts[d]}) == 1 < len(texts[d])]
    for day, clock in product(days, texts):
        if day != clock and may_hold_time(names[clock]) and not _DATE_WORDS.isdisjoint(words(names[day])):
            if _CLOCK_ONLY.fullmatch(texts[clock][0]):
                is_its_own = rest(day, _DATE_WORDS) == rest(clock, _CLOCK_WORDS)
                kinds[day, clock] = "a date and its clock" if is_its_own else "a date and a clock"
            elif BARE_CLOCK.fullmatch(texts[clock][0]) and rest(day, _FORM_WORDS) == rest(clock, _FORM_WORDS):
                kinds[day, clock] = "a date and a number"
    return {time: _RANKS.index(kind) for time, kind in kinds.items() if kind}


def _kind(name: str, texts: list[str], has_unit: bool) -> str:
    """The best that a column is, of all that it is."""
    key, is_likely = columns.key(name), may_hold_time(name)
    is_usual, has_instants = key in _RANKS or "timestamp" in key, any(is_instant(MIDNIGHT.sub("", it)) for it in texts)
    if all(_AMOUNT.fullmatch(text) and not COMPACT.fullmatch(text) for text in texts):
        has_likely_unit = has_unit or all(map(SPREADSHEET_DAY.fullmatch, texts))
        it_is: dict[str, Any] = {"a count": is_usual, "a likely count": is_usual and has_likely_unit}
    else:
        it_is = {key: True, "a timestamp": "timestamp" in key, "an unnamed instant": ISO_TIME.match(texts[0])}
        it_is |= {"the instant": key == "date" and has_instants, "an instant": is_likely and has_instants}
        it_is |= {"a day": is_likely and _HAS_DATE.search(texts[0])}
    return next(filter(it_is.get, _RANKS), "")


def _is_counter(counts: list[float], written: list[float]) -> bool:
    """A device's counter may look like a time since 1970. Beside a written time, it is years off and races."""
    is_off = any(abs(count - time) > _YEAR for count, time in zip(counts, written, strict=True))
    return is_off and max(counts) - min(counts) >= 100 * (max(written) - min(written))
