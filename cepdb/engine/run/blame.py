"""Whose fault an exception in the engine is. It is read from the traceback, so that detection pays nothing for it."""

from traceback import walk_tb
from typing import NamedTuple

from cepdb.engine.operator import Operator
from cepdb.engine.run.family import Family


class Blame(NamedTuple):
    versions: list[int]
    """Those whose code was running, if any."""
    is_at_deadline: bool


def blame(error: BaseException) -> Blame:
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    in_hand = (
        frame.f_locals.get(name) for frame in reversed(frames) for name in ("self", "holder", "operator", "family")
    )
    versions = next((own.versions for own in in_hand if isinstance(own, Operator | Family) and own.versions), [])
    return Blame([version.id for version in versions], any(frame.f_code.co_name == "_expire" for frame in frames))
