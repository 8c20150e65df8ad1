"""FindAndFire: events and a clock in, matches out. No I/O and no wall clock. Start reading at `run/engine.py`."""

from cepdb.engine.expressions.zones import Zones
from cepdb.engine.model.columns import Coded, Column
from cepdb.engine.model.events import Event, Events
from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Limits
from cepdb.engine.model.tokens import Mark, Zone
from cepdb.engine.model.versions import Version, View
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.grouping import BUCKETS, Share
from cepdb.engine.run.pending import Behind

__all__ = [
    "BUCKETS",
    "Behind",
    "Coded",
    "Column",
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
