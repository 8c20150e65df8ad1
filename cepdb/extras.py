"""The libraries that only some features need."""

from importlib import import_module
from typing import Any

from cepdb.errors import CepdbError

_EXTRAS = {"apprise": "apprise", "geopandas": "frames", "pandas": "frames", "pyarrow": "parquet", "pyogrio": "geodata"}


def library(name: str, feature: str) -> Any:
    """The module, or a message that says how to install it."""
    package = name.partition(".")[0]
    try:
        return import_module(name)
    except ImportError as error:
        advice = f"Install it, or cepdb with the extra [{_EXTRAS[package]}]"
        raise CepdbError(f"{feature} needs {package}, which cannot be imported ({error}). {advice}") from None
