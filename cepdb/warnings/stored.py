"""Keeping the warnings that are stored with each running rule true to what the database has."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache

from cepdb.cdl import CdlError, Needs, Rule, compile_rule, needs
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, survey
from cepdb.store.link import PsycopgLink
from cepdb.warnings import database
from cepdb.warnings.missing import Inventory, ZoneInventory, all_warnings

logger = logging.getLogger("cepdb.worker")

Compiled = Mapping[int, tuple[Rule, Needs]]
"""By the id of the version."""

_STEPS_A_PASS = 5
_MOST_READ = 20_000
"""Events that are not surveyed yet."""
_MOST_ZONES = 5000


@lru_cache(maxsize=4096)
def compiled(source: str, name: str, timezone: str) -> tuple[Rule, Needs]:
    rule = compile_rule(source, name, timezone)
    return rule, needs(rule)


class StoredWarnings:
    def __init__(self) -> None:
        self._zones: tuple[int | None, ZoneInventory] | None = None
        self._judged: tuple[list[int], Inventory] | None = None
        self._warnings: dict[int, list[str]] = {}

    def refresh(self, connection: Connection, should_stop: Callable[[], bool]) -> None:
        """One pass: survey the new batches, and judge the rules again if anything has changed."""
        running = _running(connection)
        wanted = {pair for _, used in running.values() for pair in used.attributes}
        is_surveyed = any(should_stop() or not survey.step(connection, wanted) for _ in range(_STEPS_A_PASS))
        if running and not should_stop():
            zones = self._current_zones(connection) if _use_zones(running) else None
            found = _inventory(connection, running, zones, is_surveyed)
            if (list(running), found) != self._judged:
                self._judged, self._warnings = (list(running), found), _judge(running, found)
            survey.set_warnings(connection, self._warnings)

    def _current_zones(self, connection: Connection) -> ZoneInventory:
        change = survey.last_change(connection)
        if self._zones is None or self._zones[0] != change:
            self._zones = change, database.zones(PsycopgLink(connection))
        return self._zones[1]


@contextmanager
def harming_nothing_else() -> Iterator[None]:
    """Warnings are not worth a stall."""
    try:
        yield
    except Exception as error:
        if not aside.is_of_data(error):
            raise
        logger.warning("cannot judge the rules", exc_info=error)


def warn_of_new(connection: Connection, new: Compiled) -> None:
    """Judge the versions that were just compiled, by what can be known without delaying detection."""
    link = PsycopgLink(connection)
    zones = database.zones(link) if _use_zones(new) and not database.has_more_zones(link, _MOST_ZONES) else None
    survey.set_warnings(connection, _judge(new, _inventory(connection, new, zones, is_surveyed=False)))


def _use_zones(versions: Compiled) -> bool:
    return any(used.uses_zones for _, used in versions.values())


def _inventory(connection: Connection, judged: Compiled, zones: ZoneInventory | None, is_surveyed: bool) -> Inventory:
    link = PsycopgLink(connection)
    seen = database.types(link, _MOST_READ, may_sample=is_surveyed)
    return database.inventory(link, seen, zones).with_rules(rule for rule, _ in judged.values())


def _running(connection: Connection) -> Compiled:
    found = {}
    for version in survey.running(connection):
        with suppress(CdlError):  # Its net runs as it was stored.
            found[version.id] = compiled(version.source, version.name, version.timezone)
    return found


def _judge(versions: Compiled, found: Inventory) -> dict[int, list[str]]:
    return {key: all_warnings(rule, found) for key, (rule, _) in versions.items()}
