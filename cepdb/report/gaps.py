"""Why a run may have found less than expected: what the rules use and the data lacks, and what is undecided."""

import difflib
from collections.abc import Collection, Iterator, Sequence

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.report.formats import short_time
from cepdb.store.public import results

_LISTED = 10


def primitive_types(rules: Sequence[Rule]) -> set[str]:
    """The types that the rules expect from the data, rather than from each other."""
    used = {kind for rule in rules for kind in needs(rule).types}
    return used - {canonical_name(rule.name) for rule in rules}


def missing(connection: results.Connection, rules: Sequence[Rule]) -> Iterator[str]:
    """A sentence for each type, attribute and zone that a rule uses and the data lacks, or holds as text."""
    attributes: dict[str, set[str]] = {}
    for kind, names in results.attributes_by_type(connection).items():
        attributes.setdefault(canonical_name(kind), set()).update(names)
    zones, expected = results.zone_names(connection), primitive_types(rules)
    of_zones = results.zone_attributes(connection) | {"name"}
    for rule in rules:
        used, uses = needs(rule), f"rule {rule.name} uses"
        for kind in sorted((used.types & expected) - attributes.keys()):
            yield f"{uses} the type {kind}, but no event has it.{_type_advice(kind, attributes)}"
        for kind, name in sorted(used.attributes):
            present = attributes.get(kind)
            if present is not None and name.casefold() not in map(str.casefold, present):
                advice = _advice(name, present, "attributes")
                yield f"{uses} the attribute {name!r}, but no {kind} event has it.{advice}"
        for name in sorted(set(used.zones).difference(zones)):
            yield f"{uses} the zone {name!r}, but there is none of that name.{_advice(name, zones, 'zones')}"
        if used.uses_zones and not zones:
            yield f"{uses} zones, but there are none. Give them with --zones."
        for name in sorted(used.zone_attributes):
            if zones and name.casefold() not in map(str.casefold, of_zones):
                advice = _advice(name, of_zones, "zones' attributes")
                yield f"{uses} the zone attribute {name!r}, but no zone has it.{advice}"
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


def _type_advice(kind: str, present: Collection[str]) -> str:
    if not present:
        return ""
    return f"{_nearest(kind, present)}{_listing(present, 'types')} To give every event this type, use --type {kind}."


def _advice(name: str, present: Collection[str], plural: str) -> str:
    return _nearest(name, present) or _listing(present, plural)


def _nearest(name: str, present: Collection[str]) -> str:
    by_lower = {other.casefold(): other for other in present}
    near = difflib.get_close_matches(name.casefold(), by_lower, n=1)
    return f" Did you mean {by_lower[near[0]]!r}?" if near else ""


def _listing(present: Collection[str], plural: str) -> str:
    if not present:
        return ""
    return f" The {plural} are {', '.join(sorted(present)[:_LISTED])}" + (", …" if len(present) > _LISTED else ".")
