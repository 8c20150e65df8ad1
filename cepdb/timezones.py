"""The names of time zones, which users may write in any letter case."""

import zoneinfo
from functools import cache


@cache
def timezones() -> dict[str, str]:
    """By their names in lower case. The first call opens several hundred files."""
    return {name.casefold(): name for name in zoneinfo.available_timezones() - {"localtime"}}
