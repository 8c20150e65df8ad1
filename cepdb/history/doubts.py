"""All the warnings for a rule against a database, whether or not the rule is defined there."""

from dataclasses import replace
from typing import Any

from cepdb.cdl import Rule, needs
from cepdb.cdl.lacks import Stock, Zones, all_warnings, lacks
from cepdb.history.rulebook import Rulebook
from cepdb.store.link import Link
from cepdb.store.public import stock

_MOST_READ = 1_000_000
"""Events that no worker has surveyed yet."""


def warnings_for(link: Link, rule: Rule, book: Rulebook) -> list[str]:
    """What `cepdb.rules.warnings` would hold for it."""

    def ask(statement: str) -> list[tuple[Any, ...]]:
        return link.send(statement).rows

    used = needs(rule)
    others = {name: book.running(name) if name in used.types else None for name in book.versions}
    found = Stock(stock.types(ask, 0, may_sample=True), rules=others).with_rules([rule])
    # A sample shows that something is there, and only all the events that it is not.
    types = stock.types(ask, _MOST_READ) if lacks(rule, found) else found.types
    zones = Zones(*stock.zones(ask)) if used.uses_zones else None
    lookups = stock.lookups(ask) if used.lookups else None
    actions = stock.actions(ask) if rule.actions else None
    return all_warnings(rule, replace(found, types=types, zones=zones, lookups=lookups, actions=actions))
