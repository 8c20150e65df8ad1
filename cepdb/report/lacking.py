"""What a run over files or frames lacks: things that its rules use, and episodes' ends."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.cdl import Rule, canonical_name, needs
from cepdb.cdl.lacks import Stock, Zones
from cepdb.cdl.lacks import lacks as lacks_of


def primitive_types(rules: Sequence[Rule]) -> set[str]:
    """The types that the rules expect from the data, rather than from each other."""
    used = {kind for rule in rules for kind in needs(rule).types}
    return used - {canonical_name(rule.name) for rule in rules}


def sole_type(rules: Sequence[Rule]) -> str | None:
    """The type for events that have none, if the rules leave only one choice."""
    types = primitive_types(rules)
    return types.pop() if len(types) == 1 else None


def lacks(rules: Sequence[Rule], stock: Stock) -> Iterator[str]:
    """A sentence for each thing that a rule uses and the data lacks."""
    stock = stock.with_rules(rules)
    return (f"rule {rule.name} {lack}" for rule in rules for lack in lacks_of(rule, stock))


def zones_of(shaped: Sequence[tuple[str, BaseGeometry, Mapping[str, Any]]]) -> Zones:
    attributes: dict[str, bool] = {}
    for _, _, own in shaped:
        for name, value in own.items():
            attributes[name] = attributes.get(name) or value is not None
    dimensions = shapely.get_dimensions([shape for _, shape, _ in shaped]).tolist()
    flat = [(name, own) for (name, _, own), dimension in zip(shaped, dimensions, strict=True) if dimension < 2]
    return Zones(len(shaped), {name for name, _, _ in shaped}, attributes, flat)


def unended(rules: Sequence[Rule], counts: Mapping[str, int], until: str, listing: str = "") -> Iterator[str]:
    """A sentence for each rule with open episodes whose ends it would report, with the options that help."""
    for rule in rules:
        if rule.episode and "end" in rule.episode.phases and (count := counts.get(rule.name)):
            has_deadline = rule.episode.gap or rule.episode.every
            advice = [f"To list {'them' if count > 1 else 'it'}, use {listing}."] * bool(listing)
            advice += [f"To run the clock on, use {until}."] * bool(has_deadline)
            yield " ".join([f"rule {rule.name} has {count:,} episode{'s' * (count > 1)} still open.", *advice])
