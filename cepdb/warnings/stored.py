"""Keeping the warnings that are stored with each running rule true to what the database has."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache

from cepdb.cdl import CdlError, Needs, Rule, compile_rule, needs
from cepdb.net import results
from cepdb.net.context import lineages
from cepdb.store.connection import Connection
from cepdb.store.detection import aside, definitions
from cepdb.store.link import PsycopgLink
from cepdb.store.public import counts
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
        self._zones: tuple[int | None, ZoneInventory | None] | None = None
        self._judged: tuple[list[int], Inventory] | None = None
        self._warnings: dict[int, list[str]] = {}

    def refresh(self, connection: Connection, should_stop: Callable[[], bool]) -> None:
        """One pass: survey the new batches, and judge the rules again if anything has changed."""
        running = _running(connection)
        for version in running.keys() & definitions.undescribed(connection):
            definitions.describe(connection, version, results.attributes(running[version][0]))
        is_surveyed = any(should_stop() or not _survey(connection, running) for _ in range(_STEPS_A_PASS))
        if running and not should_stop():
            zones = self._current_zones(connection) if _use_zones(running) else None
            found = _inventory(connection, running, zones, is_surveyed)
            if (list(running), found) != self._judged:
                self._judged, self._warnings = (list(running), found), _judge(running, found)
            _store(connection, self._warnings)

    def _current_zones(self, connection: Connection) -> ZoneInventory | None:
        [(last_change,)] = connection.execute("SELECT max(sealed) FROM cepdb._marks").fetchall()
        if self._zones is None or self._zones[0] != last_change:
            self._zones = last_change, database.zones(PsycopgLink(connection))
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
    zones = database.zones(PsycopgLink(connection), _MOST_ZONES) if _use_zones(new) else None
    _store(connection, _judge(new, _inventory(connection, new, zones, is_surveyed=False)))


def _use_zones(versions: Compiled) -> bool:
    return any(used.uses_zones for _, used in versions.values())


def _inventory(connection: Connection, judged: Compiled, zones: ZoneInventory | None, is_surveyed: bool) -> Inventory:
    link = PsycopgLink(connection)
    seen = database.types(link, _MOST_READ, may_sample=is_surveyed)
    found = database.inventory(link, seen, zones, {pair for _, used in judged.values() for pair in used.columns})
    found = found.with_rules(rule for rule, _ in judged.values())
    # The other counts change all the time, and each change would have all the rules judged again.
    nulls = {name: [c for c in own if not (c.passed or c.refused)] for name, own in counts.by_rule(link).items()}
    return replace(
        found, counts={name: own for name, own in nulls.items() if own}, earlier=_replaced(connection, judged)
    )


def _replaced(connection: Connection, judged: Compiled) -> dict[str, Rule]:
    """For the rules that have an OVER ALL and no `since`, the version before."""
    query = """
        SELECT DISTINCT ON (new.id) old.canonical_name, old.source, old.name, old.timezone
        FROM cepdb._rule_versions new JOIN cepdb._rule_versions old USING (canonical_name)
        WHERE new.id = ANY (%s) AND new.since IS NULL AND old.version < new.version AND old.dropped IS NULL
          AND old.status IN ('active', 'stopped') ORDER BY new.id, old.version DESC"""
    found = {}
    for name, *definition in connection.execute(query, [[key for key, (rule, _) in judged.items() if lineages(rule)]]):
        with suppress(CdlError):
            found[name] = compiled(*definition)[0]
    return found


def _running(connection: Connection) -> Compiled:
    query = "SELECT id, source, v.name, timezone FROM cepdb._rule_versions v JOIN cepdb._running USING (id) ORDER BY id"
    found = {}
    for version, *definition in connection.execute(query):
        with suppress(CdlError):  # Its net runs as it was stored.
            found[version] = compiled(*definition)
    return found


def _survey(connection: Connection, running: Compiled) -> bool:
    """Note the types and attributes in some batches, and surely those that are read. Returns whether more may wait."""
    wanted = {pair for _, used in running.values() for pair in used.attributes}
    parameters = [kind for kind, _ in wanted], [name for _, name in wanted]
    return bool(connection.execute("SELECT cepdb._survey_events(%s::text[], %s::text[])", parameters).fetchall()[0][0])


def _store(connection: Connection, warnings: Mapping[int, list[str]]) -> None:
    """It does not wait for a transaction that is changing a rule, and leaves that rule to the next time."""
    query = "SELECT id, warnings FROM cepdb._rule_versions WHERE id = ANY (%s)"
    update = """
        UPDATE cepdb._rule_versions SET warnings = %s
        WHERE id = (SELECT id FROM cepdb._rule_versions WHERE id = %s FOR NO KEY UPDATE SKIP LOCKED)"""
    for version, stored in connection.execute(query, [list(warnings)]).fetchall():
        if stored != warnings[version]:
            connection.execute(update, (warnings[version], version))


def _judge(versions: Compiled, found: Inventory) -> dict[int, list[str]]:
    return {key: all_warnings(rule, found) for key, (rule, _) in versions.items()}
