"""Setting the matches that a test expects against those that were found."""

import json
import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo
from typing import Any

from cepdb.report.attributes import column
from cepdb.store.public.records import Match

Fields = dict[str, Any]

_TIMES = ("started_at", "ended_at")


def difference(
    expected: Sequence[Fields], matches: Sequence[Match], instant: Callable[[Any], datetime], zone: tzinfo
) -> list[str]:
    """Lines that show each match that is missing or unexpected. An expectation names only the fields that it minds."""
    wanted = [{name: instant(value) if name in _TIMES else value for name, value in one.items()} for one in expected]
    found = list(map(_fields, matches))
    unmet = [[_unmet(one, fields) for fields in found] for one in wanted]
    paired = _paired([list(map(len, row)) for row in unmet])
    partners = {expectation: match for match, expectation in paired.items()}
    lines = []
    for expectation, one in enumerate(wanted):
        if (match := partners.get(expectation)) is None:
            lines.append(f"- expected {_shown(one, zone)}")
        elif names := unmet[expectation][match]:
            shown = f"- expected {_shown(one, zone)}", f"+ found    {_shown(found[match], zone)}"
            lines += [*shown, f"  they differ in {names[0]}"]
    return lines + [f"+ found    {_shown(fields, zone)}" for n, fields in enumerate(found) if n not in paired]


def _fields(match: Match) -> Fields:
    phase = {"phase": match.phase} if match.phase else {}
    head = {"rule": match.rule, **phase, "started_at": match.started_at, "ended_at": match.ended_at}
    tail = {
        "zones": match.zones,
        "events": match.event_ids,
        "calls": [[name, *arguments] for name, arguments in match.calls],
    }
    return head | {column(name, head | tail): value for name, value in match.attrs.items()} | tail


def _unmet(wanted: Fields, fields: Fields) -> list[str]:
    return [name for name, value in wanted.items() if not _is_same(value, fields.get(name))]


def _is_same(wanted: Any, value: Any) -> bool:
    """A number with a fraction need only agree in the decimals that it shows."""
    if type(wanted) is float and type(value) in (int, float) and math.isfinite(wanted):
        decimals = len(repr(wanted).partition(".")[2])
        return bool(wanted == value or ("e" not in repr(wanted) and round(value, decimals) == wanted))
    if type(wanted) is type(value) is list:
        return len(wanted) == len(value) and all(map(_is_same, wanted, value))
    return bool(wanted == value) and isinstance(wanted, bool) == isinstance(value, bool)


def _paired(distances: list[list[int]]) -> dict[int, int]:
    """The expectation of each match that has one: first those that are met, then those that one field spoils.

    A loose expectation gives way, so that as many as can be are paired.
    """
    paired: dict[int, int] = {}
    allowed = [0] * len(distances)

    def place(expectation: int, tried: set[int]) -> bool:
        fitting = (match for match, distance in enumerate(distances[expectation]) if distance <= allowed[expectation])
        for match in sorted(fitting, key=paired.__contains__):
            if match not in tried:
                tried.add(match)
                if match not in paired or place(paired[match], tried):
                    paired[match] = expectation
                    return True
        return False

    for expectation in [n for n in range(len(distances)) if not place(n, set())]:
        allowed[expectation] = 1
        place(expectation, set())
    return paired


def _shown(fields: Fields, zone: tzinfo) -> str:
    """As TOML, to be copied into the test."""
    members = [f"{_key(name)} = {_value(value, zone)}" for name, value in fields.items() if value not in (None, [])]
    return f"{{ {', '.join(members)} }}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _value(value: Any, zone: tzinfo) -> str:
    if isinstance(value, datetime):
        return value.astimezone(zone).isoformat().replace("+00:00", "Z")
    if isinstance(value, list):
        return f"[{', '.join(_value(member, zone) for member in value)}]"
    return _shown(value, zone) if isinstance(value, dict) else json.dumps(value, ensure_ascii=False)
