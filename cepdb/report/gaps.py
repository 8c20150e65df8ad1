"""Why a run may have found less than expected: what the rules use and the data lacks, and what is undecided."""

from collections.abc import Iterator, Sequence

from cepdb.cdl import Rule
from cepdb.cdl.lacks import Stock, Zones
from cepdb.report.formats import short_time
from cepdb.report.lacking import lacks
from cepdb.store.public import results, stock

_ALL = 1 << 62


def missing(connection: results.Connection, rules: Sequence[Rule]) -> Iterator[str]:
    """A sentence for each thing that a rule uses and the data lacks."""
    ask = stock.asking(connection)
    types = stock.types(ask, _ALL) if results.has_events(connection) else {}
    return lacks(rules, Stock(types, Zones(*stock.zones(ask)), stock.lookups(ask), has_options=True))


def undecided(connection: results.Connection) -> Iterator[str]:
    """A sentence for each rule that was still waiting for an absence when the clock stopped."""
    for rule, count, first, last in results.open_deadlines(connection):
        due = short_time(first) if first == last else f"from {short_time(first)} to {short_time(last)}"
        deadlines = "1 deadline" if count == 1 else f"{count:,} deadlines"
        advice = f"To run the clock on, use --until {last.isoformat()}"
        yield f"rule {rule} has {deadlines} left open, due {due} UTC. {advice}"
