"""A net as a picture: Graphviz's DOT, and the SVG that Graphviz lays out from it."""

import textwrap
import threading
from collections.abc import Collection, Mapping
from xml.etree import ElementTree

from cepdb.errors import CepdbError, printable
from cepdb.net.listing import arc_label, in_flow_order
from cepdb.net.model import Arc, Net, Node

SYSTEM_PACKAGES = ("libexpat1", "libglib2.0-0", "libx11-6", "libxext6", "libxrender1")
"""What the wheel of pygraphviz leaves to the system."""

_SVG = "http://www.w3.org/2000/svg"
_ARC_STYLES = {
    "inhibit": "arrowhead=odot, arrowsize=1.1",
    "reset": "arrowhead=normalnormal, style=dashed",
    "state": "dir=both",
}
_TINTS = {"place": ("#2f7de1", "0.12"), "transition": ("currentColor", "0.06"), "shared": ("#e8a317", "0.25")}
_GRAPHVIZ = threading.Lock()  # It keeps its state in globals.


def to_dot(net: Net, shared: Collection[str] = (), token_counts: Mapping[str, int] | None = None) -> str:
    """Places are ellipses, transitions are boxes, and the `shared` nodes have a double border."""
    lines = [
        "digraph net {",
        "  graph [bgcolor=transparent, nodesep=0.35, ranksep=0.28, pad=0.1];",
        '  node [fontname="Helvetica", fontsize=11, height=0.36];',
        '  edge [fontname="Helvetica", fontsize=10, arrowsize=0.7];',
    ]
    for node in in_flow_order(net):
        role = "place" if node.id in net.places else "transition"
        caption = _caption(node, role, (token_counts or {}).get(node.id))
        shape = 'ellipse, margin="0.06,0.03"' if role == "place" else 'box, margin="0.14,0.07"'
        classes = f"{role} kind-{node.kind}" + " shared" * (node.id in shared)
        lines.append(
            f'  "{node.id}" [id="{role}-{node.id}", class="{classes}", shape={shape}, '
            f"peripheries={1 + (node.id in shared)}, label={_quoted(caption)}];"
        )
    lines += [_edge(net, arc, number) for number, arc in enumerate(sorted(net.arcs))]
    return "\n".join([*lines, "}", ""])


def to_svg(net: Net, shared: Collection[str] = (), token_counts: Mapping[str, int] | None = None) -> str:
    """One `<svg>` element, fit to stand in a file or in a page. CSS overrides all its colours."""
    try:
        import pygraphviz
    except ImportError as error:
        raise CepdbError(
            f"Graphviz cannot be loaded: {error}. On Debian and Ubuntu, install {' '.join(SYSTEM_PACKAGES)}. "
            "The formats dot and text need none of them"
        ) from None

    with _GRAPHVIZ:
        drawn = pygraphviz.AGraph(string=to_dot(net, shared, token_counts)).draw(format="svg", prog="dot")
    svg = ElementTree.fromstring(drawn)
    for element in svg.iter():
        element.tag = element.tag.removeprefix(f"{{{_SVG}}}")
        if element.tag == "text":
            element.set("fill", "currentColor")
        for paint in ("fill", "stroke"):
            if element.get(paint) == "black":
                element.set(paint, "currentColor")
    for group in svg.iter("g"):
        for title in group.findall("title"):
            group.remove(title)
        classes = group.get("class", "").split()
        if "node" in classes:
            colour, opacity = next(_TINTS[name] for name in ("shared", "place", "transition") if name in classes)
            group[0].attrib |= {"fill": colour, "fill-opacity": opacity, "pointer-events": "all"}
    svg.attrib |= {"xmlns": _SVG, "class": "net"}
    return ElementTree.tostring(svg, encoding="unicode")


def _caption(node: Node, role: str, tokens: int | None) -> list[str]:
    parts = node.label.split("; ") if node.kind in ("select", "join", "wait") else [node.label]
    lines = [line for part in parts for line in textwrap.wrap(printable(part), 36)]
    if role == "transition":
        return [node.kind.upper(), *lines]
    return [*lines, f"● {tokens:,}"] if tokens else lines


def _edge(net: Net, arc: Arc, number: int) -> str:
    ends = (arc.transition, arc.place) if arc.kind == "out" else (arc.place, arc.transition)
    attributes = [f'id="arc-{number}"', f'class="arc arc-{arc.kind}"']
    if label := arc_label(net, arc):
        attributes.append(f"label={_quoted([f' {label} '])}")
    if arc.kind in _ARC_STYLES:
        attributes.append(_ARC_STYLES[arc.kind])
    return f'  "{ends[0]}" -> "{ends[1]}" [{", ".join(attributes)}];'


def _quoted(lines: list[str]) -> str:
    """Graphviz gives a meaning to backslashes and to HTML entities, even between quotes."""
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'
