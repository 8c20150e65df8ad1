"""Composite event detection for PostgreSQL and PostGIS."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cepdb.cdl import CdlError
    from cepdb.client import AsyncClient, Client, connect, connect_async, install
    from cepdb.errors import CepdbError
    from cepdb.explanation import Explanation
    from cepdb.history.backtest import BacktestMatch
    from cepdb.history.why import WhyStep
    from cepdb.offline.detecting import Match, detect
    from cepdb.offline.feed import Event
    from cepdb.store.public.records import Change, CompositeEvent, Episode, RuleStatus, SetAside, Status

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
    "RuleStatus",
    "SetAside",
    "Status",
    "WhyStep",
    "connect",
    "connect_async",
    "detect",
    "install",
]

# Loaded on first use, because every command and every `import cepdb.x` runs this file.
_HOMES = {
    "AsyncClient": "cepdb.client",
    "BacktestMatch": "cepdb.history.backtest",
    "CdlError": "cepdb.cdl",
    "CepdbError": "cepdb.errors",
    "Change": "cepdb.store.public.records",
    "Client": "cepdb.client",
    "CompositeEvent": "cepdb.store.public.records",
    "Episode": "cepdb.store.public.records",
    "Event": "cepdb.offline.feed",
    "Explanation": "cepdb.explanation",
    "Match": "cepdb.offline.detecting",
    "RuleStatus": "cepdb.store.public.records",
    "SetAside": "cepdb.store.public.records",
    "Status": "cepdb.store.public.records",
    "WhyStep": "cepdb.history.why",
    "connect": "cepdb.client",
    "connect_async": "cepdb.client",
    "detect": "cepdb.offline.detecting",
    "install": "cepdb.client",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name == "models":
            return import_module("cepdb.models")
        if name not in _HOMES:
            raise AttributeError(f"module 'cepdb' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
