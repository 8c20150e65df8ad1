"""Composite event detection for PostgreSQL and PostGIS."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cepdb.cdl import CdlError
    from cepdb.client import AsyncClient, Client, connect, connect_async, install
    from cepdb.errors import CepdbError
    from cepdb.explaining.why import WhyStep
    from cepdb.explanation import Explanation
    from cepdb.offline.python import detect
    from cepdb.store.public.records import (
        Change,
        CompositeEvent,
        Episode,
        Event,
        Match,
        RuleStatus,
        SetAside,
        Status,
        StoredEvent,
    )
    from cepdb.store.public.records import Match as BacktestMatch
    from cepdb.tables.relation import Query, Table
    from cepdb.worker.hosted import Worker

__all__ = [
    "AsyncClient",
    "BacktestMatch",
    "CdlError",
    "CepdbError",
    "Change",
    "Client",
    "CompositeEvent",
    "Episode",
    "Event",
    "Explanation",
    "Match",
    "Query",
    "RuleStatus",
    "SetAside",
    "Status",
    "StoredEvent",
    "Table",
    "WhyStep",
    "Worker",
    "connect",
    "connect_async",
    "detect",
    "install",
]

# Loaded on first use, because every command and every `import cepdb.x` runs this file.
_MODULES = {
    "cdl": ["CdlError"],
    "client": ["AsyncClient", "Client", "connect", "connect_async", "install"],
    "errors": ["CepdbError"],
    "explanation": ["Explanation"],
    "explaining.why": ["WhyStep"],
    "offline.python": ["detect"],
    "tables.relation": ["Query", "Table"],
    "worker.hosted": ["Worker"],
}
"""The home of each name, but for the records."""

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name == "models":
            return import_module("cepdb.models")
        if name not in __all__:
            raise AttributeError(f"module 'cepdb' has no attribute {name!r}")
        home = next((module for module, names in _MODULES.items() if name in names), "store.public.records")
        value = globals()[name] = getattr(import_module(f"cepdb.{home}"), "Match" if name == "BacktestMatch" else name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
