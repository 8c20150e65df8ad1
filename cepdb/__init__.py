"""Composite event detection for PostgreSQL and PostGIS."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cepdb.cdl import CdlError
    from cepdb.client import AsyncClient, Client, connect, connect_async, install
    from cepdb.errors import CepdbError
    from cepdb.explanation import Explanation
    from cepdb.history.why import WhyStep
    from cepdb.offline.python import detect
    from cepdb.store.public.records import Change, CompositeEvent, Episode, Event, Match, RuleStatus, SetAside, Status
    from cepdb.store.public.records import Match as BacktestMatch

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
    "BacktestMatch": "cepdb.store.public.records",
    "CdlError": "cepdb.cdl",
    "CepdbError": "cepdb.errors",
    "Change": "cepdb.store.public.records",
    "Client": "cepdb.client",
    "CompositeEvent": "cepdb.store.public.records",
    "Episode": "cepdb.store.public.records",
    "Event": "cepdb.store.public.records",
    "Explanation": "cepdb.explanation",
    "Match": "cepdb.store.public.records",
    "RuleStatus": "cepdb.store.public.records",
    "SetAside": "cepdb.store.public.records",
    "Status": "cepdb.store.public.records",
    "WhyStep": "cepdb.history.why",
    "connect": "cepdb.client",
    "connect_async": "cepdb.client",
    "detect": "cepdb.offline.python",
    "install": "cepdb.client",
}

if not TYPE_CHECKING:  # A type checker that saw this would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name == "models":
            return import_module("cepdb.models")
        if name not in _HOMES:
            raise AttributeError(f"module 'cepdb' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES[name]), "Match" if name == "BacktestMatch" else name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
