"""XML, an element at a time."""

from collections.abc import Container, Iterator
from typing import TypeAlias

from lxml import etree

from cepdb.files.source import Source

Element: TypeAlias = etree._Element
_BLOCK = 2**16


def elements(
    source: Source, tags: Container[str], starts: Container[str] = (), keeps_inner: bool = False
) -> Iterator[Element]:
    """Each outermost element with one of these `tags`. It is emptied after its turn.

    Those in `starts` are given as they begin, without content. Tags lose their namespaces, unless it `keeps_inner`.
    """
    wanted = None
    for event, element in _events(source):
        if event == "start" and not (keeps_inner and wanted is not None):
            if element.getparent() is None and (dtd := element.getroottree().docinfo.internalDTD) and dtd.entities():
                raise source.error(None, "XML entities may not be declared")
            try:
                element.tag = tag = element.tag.rpartition("}")[2].rpartition(":")[2]
            except ValueError as error:
                raise source.error(element.sourceline, f"invalid XML: {error}") from None
            if wanted is None and tag in tags:
                wanted = element
            elif wanted is None and tag in starts:
                yield element
        elif wanted is None or wanted is element:
            if wanted is element:
                yield element
            wanted = None
            element.clear()
            while element.getprevious() is not None:
                del element.getparent()[0]


def _events(source: Source) -> Iterator[tuple[str, Element]]:
    safe = {"resolve_entities": "internal", "load_dtd": False, "no_network": True}
    parser = etree.XMLPullParser(("start", "end"), remove_comments=True, remove_pis=True, huge_tree=True, **safe)
    with source.text() if source.options.encoding else source.binary() as file:
        try:
            while block := file.read(_BLOCK):
                parser.feed(block)
                yield from parser.read_events()
            parser.close()
        except etree.XMLSyntaxError as error:
            # Devices often use a prefix that they never declare. lxml objects to that only once it has read all.
            faults = parser.feed_error_log
            for fault in faults.filter_from_fatals():
                hint = ". Name the file's encoding with --encoding" if "ENCODING" in fault.type_name else ""
                raise source.error(fault.line, f"invalid XML: {fault.message.strip()}{hint}") from None
            if block or not faults:
                raise source.error(1, f"invalid XML: {error.msg}") from None
        yield from parser.read_events()


def text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()
