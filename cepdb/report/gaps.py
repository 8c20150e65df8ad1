"""Why a run may have found less than expected: what the rules use and the data lacks, and what is undecided."""

from collections.abc import Iterator, Sequence

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.report.formats import short_time
from cepdb.report.lacking import lacks
from cepdb.store.public import results


def missing(connection: results.Connection, rules: Sequence[Rule]) -> Iterator[str]:
    """A sentence for each type, attribute and zone that a rule uses and the data lacks, or holds as text."""
    zones = results.zone_names(connection), results.zone_attributes(connection)
    yield from lacks(rules, results.attributes_by_type(connection), *zones)
    yield from _missing_booleans(connection, rules)


def undecided(connection: results.Connection) -> Iterator[str]:
    """A sentence for each rule that was still waiting for an absence when the clock stopped."""
    for rule, count, first, last in results.open_deadlines(connection):
        due = short_time(first) if first == last else f"from {short_time(first)} to {short_time(last)}"
        deadlines = "1 deadline" if count == 1 else f"{count:,} deadlines"
        advice = f"To run the clock on, use --until {last.isoformat()}"
        yield f"rule {rule} has {deadlines} left open, due {due} UTC. {advice}"


def _missing_booleans(connection: results.Connection, rules: Sequence[Rule]) -> Iterator[str]:
    tested = [(rule, *truth) for rule in rules for truth in sorted(needs(rule).truths, key=str)]
    if not tested:
        return
    spellings: dict[tuple[str | None, str], set[str]] = {}
    for kind, name, text in results.truths_as_text(connection):
        spellings.setdefault((kind and canonical_name(kind), name.casefold()), set()).add(text)
    for rule, kind, name in tested:
        if texts := spellings.get((kind, name.casefold())):
            holders = f"{kind} events" if kind else "zones"
            tests = " or ".join(f"= {text!r}" for text in sorted(texts, key=lambda text: (len(text), text)))
            yield (
                f"rule {rule.name} takes the attribute {name!r} as true or false, but {holders} hold it as text, "
                f"which is neither. Compare it with text: {tests}."
            )
