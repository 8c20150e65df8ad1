"""A test of rules: their text, a few events and the matches that they should give, in one TOML file."""

import difflib
import json
import tomllib
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from cepdb.cdl import Rule, compile_file
from cepdb.engine.model.values import to_micros
from cepdb.errors import CepdbError
from cepdb.files import EventFile, ReadOptions, declarations, zones
from cepdb.files.events import Events
from cepdb.files.source import Origin, Record, Source
from cepdb.files.times import TimeReader
from cepdb.offline import expected
from cepdb.offline.detection import Detection, sole_type
from cepdb.offline.lookups import lookup_of
from cepdb.offline.spool import spooling
from cepdb.rulefile import read_rules
from cepdb.space import space_for

_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "rules": ((str,), "CDL text, or the path of a .cdl file or a folder"),
    "events": ((list, str), "a list of tables, or the path of a file"),
    "zones": ((list, str), "a list of tables, or the path of a file"),
    "lookups": ((dict,), "a table that gives each lookup a list of tables, or the path of a file"),
    "expect": ((list,), "a list of tables, which is empty for no match"),
    "until": ((str, date, time), "a time"),
    "timezone": ((str,), "the name of a time zone"),
    "plane": ((bool,), "true or false"),
}
_REQUIRED = ("rules", "events", "expect")
_DAY_OF_BARE_CLOCKS = date(2024, 1, 1)  # A Monday.


def outcome_of(path: Path) -> tuple[list[str], list[str]]:
    """The warnings, and the lines of the difference, which has none if the test passes."""
    test = _read(path)
    timezone = test.get("timezone", "UTC")
    try:
        options = ReadOptions(timezone=UTC if timezone == "UTC" else ZoneInfo(timezone), plane=test.get("plane", False))
    except (LookupError, ValueError, OSError):
        raise CepdbError(f"{timezone!r} is not a time zone. Use a name such as Europe/Paris") from None
    rules, space = _rules(path, test["rules"], timezone), space_for(options.plane)
    warnings = [f"{rule.name}: {warning}" for rule in rules for warning in rule.warnings]
    shaped = _zones(path, test.get("zones", []), options, warnings)

    def instant(value: Any) -> datetime:
        try:
            return TimeReader(options).read(value)
        except ValueError as error:
            raise CepdbError(str(error)) from None

    until = to_micros(instant(test["until"])) if "until" in test else None
    lookups = [lookup_of(name, given, options, path.parent) for name, given in test.get("lookups", {}).items()]
    with spooling(space) as feed:
        feed.add(events := _events(path, test["events"], options, sole_type(rules)))
        warnings += events.notes[1:] if events.count else events.notes  # The first is the summary.
        declarations.apply(events.origin, feed)
        run = Detection(rules, feed, shaped, lookups, space, until)
        matches = [match for found in run.found() for match in run.with_events(found, feed.events)]
        warnings += [note for lookup in lookups for note in lookup.origin.notes]
        warnings += run.warnings("until", has_options=False)
    if difference := expected.difference(test["expect"], matches, instant, options.timezone):
        warnings += run.left_open("until", None)
    return warnings, difference


def _read(path: Path) -> dict[str, Any]:
    try:
        test = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise CepdbError("this is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CepdbError(f"invalid TOML: {error}") from None
    for key, value in test.items():
        if key not in _KEYS:
            near = "".join(f" Did you mean {name!r}?" for name in difflib.get_close_matches(key, _KEYS, n=1))
            raise CepdbError(f"a test has no key {key!r}.{near} Its keys are {', '.join(_KEYS)}")
        kinds, meaning = _KEYS[key]
        if not isinstance(value, kinds) or (type(value) is list and any(type(item) is not dict for item in value)):
            raise CepdbError(f"{key} must be {meaning}")
    for key in _REQUIRED:
        if key not in test:
            raise CepdbError(f"{key} is missing. It is {_KEYS[key][1]}")
    return json.loads(json.dumps(test, default=_iso))  # type: ignore[no-any-return]


def _iso(value: date | time) -> str:
    return (datetime.combine(_DAY_OF_BARE_CLOCKS, value) if isinstance(value, time) else value).isoformat()


def _rules(path: Path, given: str, timezone: str) -> list[Rule]:
    is_path = "\n" not in given and (given.lower().endswith((".cdl", "/")) or not set(given) & set(" (="))
    rules = read_rules(path.parent / given, timezone) if is_path else compile_file(given, "rule", timezone)
    if not rules:
        raise CepdbError("there are no rules")
    return rules


def _records(tables: list[dict[str, Any]]) -> Iterable[Record]:
    return [(number, tuple(table), table, None) for number, table in enumerate(tables, 1)]


def _zones(path: Path, given: Any, options: ReadOptions, warnings: list[str]) -> list[zones.Shaped]:
    file = Source(path.parent / given, options) if isinstance(given, str) else None
    origin = file or Origin("zones", "zone", options, "zone")
    shaped = list(zones.zones(origin, zones.records(file) if file else _records(given), {}))
    warnings += origin.notes
    return shaped


def _events(path: Path, given: Any, options: ReadOptions, kind: str | None) -> Events:
    if isinstance(given, str):
        return EventFile(path.parent / given, options, kind)
    return Events(Origin("events", "event", options, "event"), lambda: _records(given), kind)
