"""The same engine without a database, for testing rules and for data frames. Start reading at `running.py`."""

from cepdb.memory.feed import Event
from cepdb.memory.running import Match, detect

__all__ = ["Event", "Match", "detect"]
