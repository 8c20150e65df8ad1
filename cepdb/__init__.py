"""Composite event detection for PostgreSQL and PostGIS."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cepdb.cdl import CdlError
    from cepdb.client import Client, connect
    from cepdb.errors import CepdbError
    from cepdb.memory import Event, Match, detect
    from cepdb.store.records import CompositeEvent, RuleStatus, Status

__all__ = [
    "CdlError",
    "CepdbError",
    "Client",
    "CompositeEvent",
    "Event",
    "Match",
    "RuleStatus",
    "Status",
    "connect",
    "detect",
]

# Loaded on first use, because every command and every `import cepdb.x` runs this file.
_HOMES = {
    "CdlError": "cepdb.cdl",
    "CepdbError": "cepdb.errors",
    "Client": "cepdb.client",
    "CompositeEvent": "cepdb.store.records",
    "Event": "cepdb.memory",
    "Match": "cepdb.memory",
    "RuleStatus": "cepdb.store.records",
    "Status": "cepdb.store.records",
    "connect": "cepdb.client",
    "detect": "cepdb.memory",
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
