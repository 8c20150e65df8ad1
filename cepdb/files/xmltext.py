"""XML, an element at a time."""

from collections.abc import Callable, Container, Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cepdb.files.source import Source

_BLOCK = 2**16
_DEEPEST = 200


class Found(NamedTuple):
    line: int
    ancestors: tuple[tuple[str, int], ...]
    """Each one's tag, and its number among the elements of that tag in its parent."""
    element: Element


class _Collector:
    """Builds only the wanted elements, and knows the line of each. Tags lose their prefixes."""

    def __init__(self, source: Source, tags: Container[str]) -> None:
        self.ready: list[Found] = []
        self.parser = expat.ParserCreate()
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = self._refuse_entity
        self._source, self._tags = source, tags
        self._ancestors: list[tuple[str, int]] = []
        self._counts: list[dict[str, int]] = [{}]
        self._builder = TreeBuilder()
        self._line = self._depth = 0

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2]
        if self._depth + len(self._ancestors) > _DEEPEST:
            raise self._source.error(self.parser.CurrentLineNumber, "the XML is nested too deeply")
        if not self._depth:
            if tag not in self._tags:
                number = self._counts[-1][tag] = self._counts[-1].get(tag, 0) + 1
                self._ancestors.append((tag, number))
                self._counts.append({})
                return
            self._builder, self._line = TreeBuilder(), self.parser.CurrentLineNumber
            self.parser.CharacterDataHandler = self._builder.data
        self._depth += 1
        self._builder.start(tag, attributes)

    def _end(self, name: str) -> None:
        if not self._depth:
            del self._ancestors[-1], self._counts[-1]
            return
        self._depth -= 1
        element = self._builder.end(name.rpartition(":")[2])
        if not self._depth:
            self.parser.CharacterDataHandler = None
            self.ready.append(Found(self._line, tuple(self._ancestors), element))

    def _refuse_entity(self, *declaration: object) -> None:
        raise self._source.error(self.parser.CurrentLineNumber, "XML entities may not be declared")


def elements(
    source: Source, tags: Container[str], opened: Callable[[], AbstractContextManager[IO[bytes]]] | None = None
) -> Iterator[Found]:
    """Each outermost element with one of these tags, in the file or in the part of it that is `opened`."""
    collector = _Collector(source, tags)
    # XML declares its own encoding, which expat follows when it is given bytes.
    with opened() if opened else source.text() if source.options.encoding else source.binary() as file:
        while True:
            block = file.read(_BLOCK)
            try:
                collector.parser.Parse(block, not block)
            except expat.ExpatError as error:
                cause = expat.ErrorString(error.code)
                hint = ". If the file is not in the encoding it declares, use --encoding" * ("token" in cause)
                raise source.error(error.lineno, f"invalid XML: {cause}{hint}") from None
            except (LookupError, ValueError) as error:
                raise source.error(1, f"{error}. Name the file's encoding with --encoding") from None
            yield from collector.ready
            collector.ready.clear()
            if not block:
                return


def text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()
