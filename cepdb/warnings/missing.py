"""What a rule uses and the data lacks. A database, a file and a frame are all judged here."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.cdl.dependencies import Needs, needs
from cepdb.cdl.expression import Expr
from cepdb.cdl.rule import Fence, Member, Rule
from cepdb.cdl.vocabulary import ANY_TYPE, canonical_name
from cepdb.errors import printable
from cepdb.net.counted import Counted
from cepdb.warnings import nulls

Attributes = Mapping[str, bool]
"""Each name, and whether it has ever had a value."""

_LISTED = 10
_MOST_COMPARED = 2000


@dataclass(frozen=True)
class ZoneInventory:
    count: int
    names: Collection[str] | None
    attributes: Attributes
    flat: Sequence[tuple[str, Mapping[str, Any]]]
    """Some of those that have no area, with their attributes."""

    @classmethod
    def of(cls, zones: Sequence[tuple[str, BaseGeometry, Mapping[str, Any]]]) -> ZoneInventory:
        """From each zone's name, shape and attributes."""
        attributes: dict[str, bool] = {}
        for _, _, attrs in zones:
            for name, value in attrs.items():
                attributes[name] = attributes.get(name) or value is not None
        dimensions = shapely.get_dimensions([shape for _, shape, _ in zones]).tolist()
        flat = [(name, attrs) for (name, _, attrs), size in zip(zones, dimensions, strict=True) if size < 2]
        return cls(len(zones), {name for name, _, _ in zones}, attributes, flat)


@dataclass(frozen=True)
class Inventory:
    """What there is for rules to use. Where it says None, that is not known, and nothing is said to be missing."""

    types: Mapping[str, Attributes | None] | None = None
    zones: ZoneInventory | None = None
    lookups: Mapping[str, Collection[str]] | None = None
    """Each with its columns."""
    actions: Collection[str] | None = None
    rules: Mapping[str, Rule | None] = field(default_factory=dict)
    """By name. Their matches are events too."""
    has_options: bool = False
    """Whether to name the options with which files are read."""
    counts: Mapping[str, Sequence[Counted]] = field(default_factory=dict)
    earlier: Mapping[str, Rule] = field(default_factory=dict)
    """By canonical name: what has been counted for a rule, and the version that it replaced."""

    def with_rules(self, rules: Iterable[Rule]) -> Inventory:
        return replace(self, rules={**self.rules, **{rule.name: rule for rule in rules}})

    @cached_property
    def by_type(self) -> Mapping[str, Attributes | None]:
        """Under canonical names, and with those of rules."""
        of_rules = {canonical_name(name): _carried(rule) if rule else None for name, rule in self.rules.items()}
        merged: dict[str, dict[str, bool] | None] = {}
        stored = (self.types or {}).items()
        for name, attributes in (*stored, *((ANY_TYPE, attributes) for _, attributes in stored), *of_rules.items()):
            known = merged.setdefault(kind := canonical_name(name), {})
            if known is None or attributes is None:
                merged[kind] = None
            else:
                known.update({name: has_value or known.get(name, False) for name, has_value in attributes.items()})
        return merged


def missing(rule: Rule, inventory: Inventory) -> list[str]:
    """Sentences whose subject, the rule, is left for the caller to put first."""
    used = needs(rule)
    found = [*_of_events(used, inventory), *_of_zones(rule, used, inventory), *_of_lookups(used, inventory)]
    own = canonical_name(rule.name)
    found = found or list(nulls.always_null(inventory.counts.get(own, ())))  # What is missing says why it is NULL.
    found += nulls.started_again(rule, inventory.earlier[own]) if own in inventory.earlier else ()
    if inventory.actions is not None and not rule.hidden:
        defined = set(map(canonical_name, inventory.actions))
        for name in dict.fromkeys(one.name for one in rule.actions if canonical_name(one.name) not in defined):
            advice = _advice(name, inventory.actions, "actions")
            found.append(f"calls the action {name!r}, but there is none of that name, so its calls wait.{advice}")
    return list(map(printable, found))


def all_warnings(rule: Rule, inventory: Inventory) -> list[str]:
    """The compiler's, and then what is missing."""
    return [*rule.warnings, *(f"the rule {sentence}" for sentence in missing(rule, inventory))]


def _carried(rule: Rule) -> Attributes:
    names = [*(name for path in rule.per for name in (path[0], ".".join(path))), *(name for name, _ in rule.returns)]
    return dict.fromkeys(names, True)


def _of_events(used: Needs, inventory: Inventory) -> Iterator[str]:
    if inventory.types is None:
        return
    for kind in sorted(used.types - inventory.by_type.keys() - {ANY_TYPE}):
        stored = {canonical_name(name) for name in inventory.types}
        option = f" To give every event this type, use --type {kind}." if inventory.has_options and stored else ""
        advice = _nearest(kind, inventory.by_type) + _listing(stored, "types") + option
        yield f"uses the type {kind}, but no event has it.{advice}"
    for kind, name in sorted(used.attributes):
        if (present := inventory.by_type.get(kind)) is not None:
            holder = "event" if kind == ANY_TYPE else f"{kind} event"
            yield from _of_attribute(name, present, "attribute", holder, (kind, name) in used.compared)


def _of_attribute(name: str, present: Attributes, what: str, holder: str, is_compared: bool) -> Iterator[str]:
    valued = [has_value for other, has_value in present.items() if other.casefold() == name.casefold()]
    if not valued:
        yield f"uses the {what} {name!r}, but no {holder} has it.{_advice(name, present, f'{what}s')}"
    elif is_compared and not any(valued):
        advice = _nearest(name, [other for other, has_value in present.items() if has_value])
        yield f"compares the {what} {name!r}, but it is NULL in every {holder}, and a NULL passes no test.{advice}"


def _of_zones(rule: Rule, used: Needs, inventory: Inventory) -> Iterator[str]:
    if (zones := inventory.zones) is None or not used.uses_zones:
        return
    for name in sorted(used.zones):
        if zones.names is not None and name not in zones.names:
            yield f"uses the zone {name!r}, but there is none of that name.{_advice(name, zones.names, 'zones')}"
    if not zones.count:
        yield "uses zones, but there are none." + (" Give them with --zones." if inventory.has_options else "")
        return
    for name in sorted(used.zone_attributes):
        present = {**zones.attributes, "name": True}
        yield from _of_attribute(name, present, "zone attribute", "zone", (None, name) in used.compared)
    fenced = (name for member in _members(rule) for name in _flat_zones(member, zones))
    if names := list(dict.fromkeys(fenced)):
        others = " and others that have" if names[1:] else ", which has"
        yield (
            f"has a fence over the zone {names[0]!r}{others} no area to be inside. "
            "Add a radius, as in ZONE z RADIUS 100 m, or use CROSS for a line."
        )


def _members(rule: Rule) -> Iterator[Member]:
    for top in (*rule.branches, *(branch for silence in rule.silences for branch in silence)):
        for branch in top.walk():
            # A zone that the match has chosen is the same in its blockers.
            chosen = {member.zone for member in top.members} if branch is not top else set()
            yield from (member for member in branch.members if member.zone not in chosen)


def _flat_zones(member: Member, zones: ZoneInventory) -> Iterator[str]:
    """Those that a fence waits for a track to be inside. A test that cannot be judged here may be leaving them out."""
    fence = member.via
    if not isinstance(fence, Fence) or not member.zone or fence.kind == "CROSS" or fence.radius is not None:
        return
    tests = [test for test in member.tests if test.names() == {member.zone}]
    for name, attributes in zones.flat:
        values = {key.casefold(): value for key, value in attributes.items()} | {"name": name}
        verdicts = [_passes(test, values) for test in tests]
        if False not in verdicts and (None not in verdicts or len(zones.flat) == zones.count):
            yield name


def _passes(test: Expr, values: Mapping[str, Any]) -> bool | None:
    if test.op not in ("=", "in") or not test.args[0].variable or test.args[0].value[1:]:
        return None
    if not all(choice.op == "const" and isinstance(choice.value, str) for choice in test.args[1:]):
        return None
    return any(choice.value == values.get(test.args[0].value[0].casefold()) for choice in test.args[1:])


def _of_lookups(used: Needs, inventory: Inventory) -> Iterator[str]:
    if inventory.lookups is None:
        return
    for name in sorted(used.lookups - inventory.lookups.keys()):
        option = f" Give it with --lookup {name}=FILE." if inventory.has_options else ""
        advice = _advice(name, inventory.lookups, "lookups") or option
        yield f"uses the lookup {name!r}, but there is none of that name.{advice}"
    for lookup, name in sorted(used.columns):
        if present := dict.fromkeys(inventory.lookups.get(lookup, ()), True):
            yield from _of_attribute(name, present, "column", f"row of {lookup!r}", is_compared=False)


def _advice(name: str, present: Collection[str], plural: str) -> str:
    return _nearest(name, present) or _listing(present, plural)


def _nearest(name: str, present: Collection[str]) -> str:
    others = sorted(present)
    if len(others) > _MOST_COMPARED:
        others = [other for other in others if other[:2].casefold() == name[:2].casefold()][:_MOST_COMPARED]
    by_lower = {other[:100].casefold(): other for other in others}
    near = difflib.get_close_matches(name[:100].casefold(), by_lower, n=1)
    return f" Did you mean {by_lower[near[0]][:200]!r}?" if near else ""


def _listing(present: Collection[str], plural: str) -> str:
    if not present:
        return ""
    names = ", ".join(name[:60] for name in sorted(present)[:_LISTED])
    return f" The {plural} are {names}" + (", …" if len(present) > _LISTED else ".")
