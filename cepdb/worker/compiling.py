"""Compiling the rules that were defined in SQL."""

import logging
from collections.abc import Mapping

from cepdb.cdl import CdlError, Rule, canonical_name
from cepdb.engine import Engine, Version, Zones
from cepdb.net import Net, build, results
from cepdb.space import space_for
from cepdb.store.connection import Connection
from cepdb.store.detection import definitions
from cepdb.warnings.stored import compiled, harming_nothing_else, warn_of_new

logger = logging.getLogger("cepdb.worker")


def compile_pending(connection: Connection, epoch: int) -> None:
    """Make each version that the log has reached active or failed."""
    new = {}
    for version in definitions.pending(connection, epoch):
        try:
            rule, used = compiled(version.source, version.name, version.timezone)
            types = definitions.link_names(connection, used.types)
            _refuse_cycle(version.name, definitions.rules_used(connection, version.id, types))
            net = _runnable_net(rule)
        except CdlError as error:
            logger.warning("rule failed", extra={"rule": version.name, "error": str(error)})
            definitions.fail(connection, version.id, str(error))
        else:
            logger.info("rule active", extra={"rule": version.name})
            definitions.activate(connection, version.id, net, types, rule.warnings)
            definitions.describe(connection, version.id, results.attributes(rule))
            new[version.id] = rule, used
    if new:
        with harming_nothing_else(), connection.transaction():
            warn_of_new(connection, new)


def _runnable_net(rule: Rule) -> Net:
    """A fault of cepdb's own with one rule must fail that rule, and not every start of the worker."""
    try:
        net = build(rule)
        Engine(net, [Version(0, net.final().id)], Zones(space_for(plane=True)))
    except Exception as error:
        logger.exception("cannot build the net", extra={"rule": rule.name})
        raise CdlError(f"cepdb cannot run this rule, which is a fault in cepdb: {error!r}") from error
    return net


def _refuse_cycle(name: str, uses: Mapping[str, list[str]]) -> None:
    users = sorted(other for other, used in uses.items() if canonical_name(name) in map(canonical_name, used))
    if users:
        raise CdlError(f'rules cannot use each other in a cycle: "{name}" depends on "{users[0]}", which uses it')
