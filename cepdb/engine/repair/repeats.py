"""A new version with `since` goes over events that the versions before it have had. It lists no match twice."""

from collections.abc import Iterable

import msgspec

from cepdb.engine.model.match import Match
from cepdb.engine.model.versions import Version
from cepdb.engine.repair.ledger import Ledger, Recorded


def unlist_repeats(ledger: Ledger, versions: Iterable[Version], found: list[Match]) -> list[Match]:
    for version in versions:
        if not version.goes_over or (mark := version.view.mark).clock is None:
            continue
        times = [match.ended for match in found if match.version == version.id and match.ended <= mark.clock]
        if not times:
            continue
        rows = ledger.recorded(version.goes_over, [(min(times), max(times) + 1)], None)
        listed = {_identity(row) for row in rows if row.listed}
        listed |= {_identity(m) for m in found if m.version in version.goes_over and m.listed}
        found = [
            msgspec.structs.replace(match, listed=False, calls=[])
            if match.version == version.id and _identity(match) in listed
            else match
            for match in found
        ]
    return found


def _identity(match: Match | Recorded) -> object:
    """The versions may name their variables differently."""
    return match.ended, match.phase, frozenset((event_id, zone) for _, event_id, zone in match.parts)
