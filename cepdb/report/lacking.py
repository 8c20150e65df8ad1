"""What rules take from the data, and which of it the data lacks: types, attributes, zones, and episodes' ends."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence

from cepdb.cdl import Rule, canonical_name, needs

_LISTED = 10


def primitive_types(rules: Sequence[Rule]) -> set[str]:
    """The types that the rules expect from the data, rather than from each other."""
    used = {kind for rule in rules for kind in needs(rule).types}
    return used - {canonical_name(rule.name) for rule in rules}


def sole_type(rules: Sequence[Rule]) -> str | None:
    """The type for events that have none, if the rules leave only one choice."""
    types = primitive_types(rules)
    return types.pop() if len(types) == 1 else None


def lacks(
    rules: Sequence[Rule],
    attributes_by_type: Mapping[str, Collection[str]],
    zones: Collection[str],
    zone_attributes: Collection[str],
    has_options: bool = True,
) -> Iterator[str]:
    """A sentence for each type, attribute and zone that a rule uses and the data lacks."""
    attributes: dict[str, set[str]] = {}
    for kind, names in attributes_by_type.items():
        attributes.setdefault(canonical_name(kind), set()).update(names)
    expected, of_zones = primitive_types(rules), {*zone_attributes, "name"}
    for rule in rules:
        used, uses = needs(rule), f"rule {rule.name} uses"
        for kind in sorted((used.types & expected) - attributes.keys()):
            yield f"{uses} the type {kind}, but no event has it.{_type_advice(kind, attributes, has_options)}"
        for kind, name in sorted(used.attributes):
            present = attributes.get(kind)
            if present is not None and name.casefold() not in map(str.casefold, present):
                advice = _advice(name, present, "attributes")
                yield f"{uses} the attribute {name!r}, but no {kind} event has it.{advice}"
        for name in sorted(set(used.zones).difference(zones)):
            yield f"{uses} the zone {name!r}, but there is none of that name.{_advice(name, zones, 'zones')}"
        if used.uses_zones and not zones:
            yield f"{uses} zones, but there are none." + " Give them with --zones." * has_options
        for name in sorted(used.zone_attributes):
            if zones and name.casefold() not in map(str.casefold, of_zones):
                advice = _advice(name, of_zones, "zones' attributes")
                yield f"{uses} the zone attribute {name!r}, but no zone has it.{advice}"


def unended(rules: Sequence[Rule], counts: Mapping[str, int], until: str, listing: str = "") -> Iterator[str]:
    """A sentence for each rule with open episodes whose ends it would report, with the options that help."""
    for rule in rules:
        if rule.episode and "end" in rule.episode.phases and (count := counts.get(rule.name)):
            has_deadline = rule.episode.gap or rule.episode.every
            advice = [f"To list {'them' if count > 1 else 'it'}, use {listing}."] * bool(listing)
            advice += [f"To run the clock on, use {until}."] * bool(has_deadline)
            yield " ".join([f"rule {rule.name} has {count:,} episode{'s' * (count > 1)} still open.", *advice])


def _type_advice(kind: str, present: Collection[str], has_options: bool) -> str:
    option = f" To give every event this type, use --type {kind}." * bool(has_options and present)
    return f"{_nearest(kind, present)}{_listing(present, 'types')}{option}"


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
