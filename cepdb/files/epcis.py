"""EPCIS documents, in which supply chains record where tagged things were seen, and why."""

import re
from collections.abc import Iterator
from typing import Any

from cepdb.files import xmltext
from cepdb.files.cells import plain
from cepdb.files.source import Origin, Record, Source
from cepdb.files.xmltext import Element

KINDS = ("ObjectEvent", "AggregationEvent", "TransactionEvent", "TransformationEvent", "AssociationEvent")
_ROLES = {"epcList": None, "childEPCs": "child", "inputEPCList": "input", "outputEPCList": "output"}
# JSON has the bare word of the Core Business Vocabulary, where XML has one of these before it.
_VOCABULARY = re.compile(r"^(urn:epcglobal:cbv:\w+:|(https?://ref\.gs1\.org/cbv/|cbv:)\w+-)")
_GEO_URI = re.compile(r"geo:([-\d.]+),([-\d.]+)")
_NUMBERS = ("quantity", "value", "minValue", "maxValue", "meanValue")
_VALUE_NAMES = ("bizTransaction", "source", "destination")


def records(source: Source) -> Iterator[Record]:
    """The events of a document in XML."""
    found = False
    for element in xmltext.elements(source, KINDS):
        found = True
        yield from events(source, element.sourceline, {"type": element.tag, **_members(element)})
    if not found:
        raise source.error(None, "it holds no EPCIS event, and other XML is read only as .gpx, .kml or .gml")


def events(origin: Origin, line: int, event: Any) -> Iterator[Record]:
    """An error declaration repeats a mistaken event. Its records are left with the origin, for `declarations`."""
    if type(event) is not dict:
        raise origin.error(line, "an EPCIS event must be an object")
    if event.get("errorDeclaration") is not None:
        origin.declarations[repr(event)] = list(_records(origin, line, event))
    else:
        yield from _records(origin, line, event)


def _records(origin: Origin, line: int, event: dict[str, Any]) -> Iterator[Record]:
    """A record for each EPC that an event lists, or one if it lists none. Its type is its business step."""
    attrs = {name: value for name, value in event.items() if name not in _ROLES and name != "@context"}
    for name in attrs.keys() & {"bizStep", "disposition"}:
        attrs[name] = _VOCABULARY.sub("", str(attrs[name]))
    for name in ("bizLocation", "readPoint"):
        if type(attrs.get(name)) is dict:
            attrs[name] = attrs[name].get("id")
        if place := _GEO_URI.match(str(attrs.get(name))):
            attrs["lat"], attrs["lon"] = map(plain, place.groups())
    attrs["event_type"] = attrs.get("bizStep") or attrs.get("type")
    listed: list[dict[str, Any]] = []
    for name, role in _ROLES.items():
        if type(epcs := event.get(name) or []) is not list:
            raise origin.error(line, f'"{name}" must be a list')
        listed += [{"epc": epc, "role": role} if role else {"epc": epc} for epc in epcs]
    for epc in listed or [{}]:
        record = epc | attrs
        yield line, tuple(record), record, None


def _members(element: Element) -> dict[str, Any]:
    """What the JSON form of an element holds."""
    members: dict[str, Any] = {_prefixed(element, name): _typed(name, text) for name, text in element.items()}
    for child in element:
        if child.tag in ("extension", "baseExtension"):  # Where EPCIS 1 keeps its later fields.
            members |= _members(child)
        elif child.tag == "sensorReport" or (len(element.findall(child.tag)) > 1):
            members.setdefault(child.tag, []).append(_value(child))
        else:
            members[child.tag] = _value(child)
    return members


def _prefixed(element: Element, name: str) -> str:
    """An attribute's name as it is written, where lxml has `{namespace}name`."""
    if not name.startswith("{"):
        return name
    namespace, local = name[1:].split("}")
    return next((f"{p}:{local}" for p, uri in element.nsmap.items() if p and uri == namespace), f"xml:{local}")


def _value(element: Element) -> Any:
    if element.tag.endswith(("List", "EPCs")):
        return list(map(_value, element))
    if element.tag in _VALUE_NAMES:
        return {**_members(element), element.tag: xmltext.text(element)}
    text = xmltext.text(element)
    return _members(element) if len(element) or not text else _typed(element.tag, text)


def _typed(name: str, text: str) -> Any:
    return plain(text) if name in _NUMBERS else _VOCABULARY.sub("", text)
