"""Whose fault an exception in the engine is. The innermost operator that it passes through takes the blame."""

from collections.abc import Sequence
from dataclasses import dataclass

from cepdb.engine.model.versions import Version


@dataclass
class Blame:
    versions: list[int]
    """Those whose code was running, if any."""
    is_at_deadline: bool = False


def blame(error: BaseException, versions: Sequence[Version] = ()) -> Blame:
    """The blame for an error. The versions take it unless others have."""
    found: Blame = vars(error).setdefault("cepdb_blame", Blame([]))
    found.versions = found.versions or [version.id for version in versions]
    return found
