"""EPCIS documents, in which supply chains record where tagged things were seen, and why."""

import re
from collections.abc import Iterator
from itertools import cycle
from typing import Any
from urllib.parse import unquote

from cepdb.files import xmltext
from cepdb.files.attributes import without
from cepdb.files.cells import as_text, plain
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

# GS1's ids are URNs or Digital Links. This has a URN's scheme, and its link's path for a key and a serial number.
_PATHS = {"sgtin": "01/{}/21/{}", "lgtin": "01/{}/10/{}", "sscc": "00/{}", "sgln": "414/{}/254/{}", "gsrn": "8018/{}"}
_PATHS |= {"grai": "8003/0{}{}", "gdti": "253/{}{}"}
_URN = re.compile(rf"urn:epc:(?:id|idpat|class):({'|'.join(_PATHS)}):(\d+)\.(\d*)(?:\.(.*))?", re.ASCII)
_GIAI = re.compile(r"urn:epc:(?:id|idpat|class):giai:(\d+)\.(.*)", re.ASCII)  # It has no check digit.
_LINK = re.compile(r"https?://[^?#]*?/(00|01|253|414|8003|8004|8018)/(\d{6}[^/?#]*)([^?#]*?)/?([?#].*)?")
# A serial number makes a lot needless. The serial number * and a place's extension 0 stand for none.
_NEEDLESS = re.compile(r"/(22|10)/[^/]*(?=.*/21/)|/21/\*$|/254/0$")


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


def digital_link(text: str) -> str | None:
    """The one link for all spellings of an id. The other way round would need the length of each company's prefix."""
    if link := _LINK.fullmatch(text):
        path = f"{link[1]}/{link[2].zfill(14 if link[1] == '01' else 0)}{link[3]}"
    elif asset := _GIAI.fullmatch(text):
        path = f"8004/{asset[1]}{asset[2]}"
    elif urn := _URN.fullmatch(text):
        scheme, company, item, serial = urn.groups("")
        key = item[:1] + company + item[1:] if scheme in ("sgtin", "lgtin", "sscc") else company + item
        key += str(-sum(int(digit) * weight for digit, weight in zip(reversed(key), cycle((3, 1)))) % 10)
        path = _PATHS[scheme].format(key, serial)
    else:
        return None
    return f"https://id.gs1.org/{unquote(_NEEDLESS.sub('', path))}"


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
    is_typed = name in _TYPED or (":" in name and as_text(typed) == value)  # A vendor's 1.10 may be a code.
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
