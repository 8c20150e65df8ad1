"""What the wall clock and the calendar show at a time."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import lru_cache
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from cepdb.cdl.clocks import timezones
from cepdb.engine.model.values import Time, instant, wall_clock

PARTS: dict[str, Callable[[datetime], Any]] = {
    **{name: attrgetter(name.lower()) for name in ("MINUTE", "HOUR", "DAY", "MONTH")},
    "WEEKDAY": datetime.isoweekday,
    "DATE": lambda at: at.date().isoformat(),
}


def part(name: str, time: type[Time], value: Any, zone_name: Any = None) -> Any:
    zone = time.zone if zone_name is None else _zone(zone_name) if type(zone_name) is str else None
    at = instant(value, time)
    return None if at is None or zone is None else PARTS[name](wall_clock(at, zone))


@lru_cache(maxsize=1024)
def _zone(name: str) -> tzinfo | None:
    return ZoneInfo(known) if (known := timezones().get(name.casefold())) else None
