"""A net in the Petri Net Markup Language (ISO/IEC 15909-2), for other Petri net tools.

It is written as a place/transition net, which has no colours and one kind of arc. The rest is in `toolspecific`.
"""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cepdb.errors import printable
from cepdb.net.listing import in_flow_order
from cepdb.net.model import Net, spelling

_GRAMMAR = "http://www.pnml.org/version-2009/grammar"


def to_pnml(net: Net, name: str) -> str:
    root = Element("pnml", xmlns=f"{_GRAMMAR}/pnml")
    whole = SubElement(root, "net", id="net", type=f"{_GRAMMAR}/ptnet")
    _label(whole, "name", name)
    page = SubElement(whole, "page", id="page")
    for node in in_flow_order(net):
        role = "place" if node.id in net.places else "transition"
        element = SubElement(page, role, id=f"{role}-{node.id}")
        _label(element, "name", node.label)
        _ours(element, [("kind", node.kind), ("spec", spelling(node.spec))])

    # Two nodes have at most one arc each way, with a weight.
    kinds: dict[tuple[str, str], Counter[str]] = {}
    for arc in sorted(net.arcs):
        place, transition = f"place-{arc.place}", f"transition-{arc.transition}"
        if arc.kind != "out":
            kinds.setdefault((place, transition), Counter())[arc.kind] += 1
        if arc.kind in ("out", "state"):
            kinds.setdefault((transition, place), Counter())[arc.kind] += 1
    for number, ((source, target), counted) in enumerate(kinds.items()):
        element = SubElement(page, "arc", id=f"arc-{number}", source=source, target=target)
        if counted.total() > 1:
            _label(element, "inscription", str(counted.total()))
        _ours(element, [("kind", kind) for kind in counted.elements()])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _label(parent: Element, tag: str, text: str) -> None:
    SubElement(SubElement(parent, tag), "text").text = printable(text)


def _ours(parent: Element, facts: list[tuple[str, str]]) -> None:
    ours = SubElement(parent, "toolspecific", tool="cepdb", version="1")
    for tag, text in facts:
        SubElement(ours, tag).text = text
