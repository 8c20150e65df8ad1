"""FindAndFire: events and a clock in, matches out. No I/O and no wall clock. Start reading at `run/engine.py`."""

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Limits
from cepdb.engine.model.tokens import Event, Events, Mark, Zone
from cepdb.engine.model.versions import Version, View
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.grouping import BUCKETS, Share

__all__ = [
    "BUCKETS",
    "Engine",
    "Event",
    "Events",
    "Limits",
    "Mark",
    "Match",
    "Share",
    "Version",
    "View",
    "Zone",
    "Zones",
]
