"""EPCIS documents, in which supply chains record where tagged things were seen, and why."""

import re
from collections.abc import Iterator
from typing import Any

from cepdb.files import xmltext
from cepdb.files.attributes import without
from cepdb.files.cells import as_text, plain
from cepdb.files.epcs import digital_link
from cepdb.files.source import Origin, Record, Source
from cepdb.files.xmltext import Element

KINDS = ("ObjectEvent", "AggregationEvent", "TransactionEvent", "TransformationEvent", "AssociationEvent")
_ROLES = {"epcList": {}, "childEPCs": {"role": "child"}}
_ROLES |= {"inputEPCList": {"role": "input"}, "outputEPCList": {"role": "output"}}
# JSON has the bare word of GS1's vocabularies, where XML has one of these before it.
_VOCABULARY = re.compile(r"^(urn:epcglobal:cbv:\w+:|(http\S+gs1\.org/cbv/|cbv:)\w+-|http\S+gs1\.org/voc/|gs1:)")
_GEO_URI = re.compile(r"geo:([-\d.]+),([-\d.]+)")
_TYPED = ("quantity", "value", "minValue", "maxValue", "meanValue", "sDev", "percRank", "percValue", "booleanValue")
_BOOLEANS = {"true": True, "false": False}


def records(source: Source) -> Iterator[Record]:
    """The events in XML."""
    for element in xmltext.elements(source, KINDS, keeps_inner=True):
        with source.refusing(element.sourceline, "the XML is nested too deeply: ", (RecursionError,)):
            yield from events(source, element.sourceline, {**_members(element), "type": element.tag})
    if not source.is_epcis:
        raise source.error(None, "this is XML with no EPCIS event. Other XML is read only as .gpx, .kml or .gml")


def events(origin: Origin, line: int, event: Any) -> Iterator[Record]:
    """An error declaration repeats a mistaken event. Its records are left with the origin, for `declarations`."""
    origin.is_epcis = True
    lacking = "this EPCIS event lacks an object or a list where the standard has one: "
    with origin.refusing(line, lacking, (AttributeError, TypeError, RecursionError)):
        found = [(line, tuple(attrs), attrs, None) for attrs in _parts(_plain(origin, "", event))]
    if event.get("errorDeclaration") is None:
        yield from found
    else:
        origin.declarations[repr(event)] = found


def _parts(attrs: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """One for each EPC, or one if there is none, typed by the business step. Each has one more for each reading."""
    attrs.pop("@context", None)
    listed = [_thing(epc) | role for name, role in _ROLES.items() for epc in list.copy(attrs.pop(name, None) or [])]
    for name in ("bizLocation", "readPoint"):
        if type(attrs.get(name)) is dict:
            attrs[name] = attrs[name].get("id")
        if place := _GEO_URI.match(str(attrs.get(name))):
            attrs["lat"], attrs["lon"] = map(plain, place.groups())
    attrs["event_type"] = attrs.get("bizStep") or attrs.get("type")
    things = [thing | attrs for thing in listed]
    if parent := attrs.get("parentID"):  # A rule that counts what a container holds must not count the container.
        things.append(_thing(parent) | {"role": "parent"} | (without(attrs, "parentID") if listed else attrs))
    sensors = attrs.get("sensorElementList") or ()
    readings = [(it.get("sensorMetadata") or {}) | report for it in sensors for report in it.get("sensorReport") or ()]
    for thing in things or [attrs]:
        yield thing
        shared = without(thing, "sensorElementList")
        for number, reading in enumerate(readings, 1):
            time = reading.get("time") or thing.get("eventTime")
            yield shared | reading | {"event_type": "sensorReport", "eventTime": time, "reading": number}


def _thing(epc: str) -> dict[str, Any]:
    return {"epc": epc, "digitalLink": digital_link(epc) or epc}


def _plain(origin: Origin, name: str, value: Any) -> Any:
    """A value in one spelling, whether it came from XML, in which all is text, or from JSON."""
    if type(value) is dict:
        return {inner: _plain(origin, inner, member) for inner, member in value.items()}
    if type(value) is list:
        return [_plain(origin, name, member) for member in value]
    if type(value) is not str:
        return value
    if link := digital_link(value):
        if value.startswith("http"):
            origin.note("it spells EPCs as Digital Links. If other loads spell them as URNs, use PER digitalLink")
        return origin.options.met.setdefault(link, value)
    typed = _BOOLEANS.get(value, plain(value))
    is_typed = name in _TYPED or (":" in name and as_text(typed) == value != typed)  # A vendor's 1.10 may be a code.
    return typed if is_typed else _VOCABULARY.sub("", value)


def _members(element: Element) -> dict[str, Any]:
    """What the JSON form of an element holds."""
    members = {_name(element, name): text for name, text in element.items() if "XMLSchema-instance" not in name}
    for child in element:
        if (name := _name(child, child.tag)) in ("extension", "baseExtension"):  # Where EPCIS 1 keeps its later fields.
            members |= _members(child)
        elif name in ("sensorReport", "set", "unset") or len(element.findall(child.tag)) > 1:
            members.setdefault(name, []).append(_value(child))
        else:
            members[name] = _value(child)
    return members


def _name(element: Element, name: str) -> str:
    """A vendor's name has its prefix, as in JSON. lxml has `{namespace}name`."""
    namespace, _, local = name.removeprefix("{").rpartition("}")
    prefix = next((prefix for prefix, uri in element.nsmap.items() if prefix and uri == namespace), None)
    return f"{prefix}:{local}" if prefix and not namespace.startswith("urn:epcglobal:epcis:") else local


def _value(element: Element) -> Any:
    name, text = _name(element, element.tag), xmltext.text(element)
    if name.endswith(("List", "EPCs", "EventIDs")) and ":" not in name:
        return list(map(_value, element))
    if name in ("bizTransaction", "source", "destination"):
        return {**_members(element), name: text}
    return _members(element) if len(element) or not text else text
