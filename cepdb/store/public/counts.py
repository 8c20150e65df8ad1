"""Reading `cepdb.counts`."""

from cepdb.net import canonical_name
from cepdb.net.counted import Counted
from cepdb.store.link import Link


def by_rule(link: Link) -> dict[str, list[Counted]]:
    """Under canonical names. Each rule has its events first, then the tests that most came to, and last its matches."""
    query = """
        SELECT rule, id, kind, what, passed, refused, nulls FROM cepdb.counts
        ORDER BY kind = 'matches', kind <> 'events', passed + refused + nulls DESC, what"""
    found: dict[str, list[Counted]] = {}
    for rule, *counted in link.send(query).rows:
        found.setdefault(canonical_name(rule), []).append(Counted(*counted))
    return found
