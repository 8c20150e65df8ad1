"""FindAndFire: events and a clock in, matches out. No I/O and no wall clock. Start reading at `engine.py`."""

from cepdb.engine.engine import Engine
from cepdb.engine.firing import Limits
from cepdb.engine.report import Match
from cepdb.engine.tokens import Event, Events
from cepdb.engine.versions import Mark, Version, View
from cepdb.engine.zones import Zone, Zones

__all__ = ["Engine", "Event", "Events", "Limits", "Mark", "Match", "Version", "View", "Zone", "Zones"]
