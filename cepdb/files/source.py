"""A file being read: its bytes or text, how far reading has come, and errors that say where."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TextIO, cast

from cepdb.errors import CepdbError
from cepdb.files.options import ReadOptions

# Its line, the names of its columns, its attributes, and a geometry: Shapely's, a GeoJSON object or None.
# A plain tuple, because a big file makes millions of them.
Record = tuple[int, tuple[str, ...], dict[str, Any], Any]

_UNDECODED = re.compile("[\udc80-\udcff]")


class Source:
    """One file, which may be opened more than once."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        if not path.is_file():
            raise CepdbError(f"{path}: " + ("not a regular file" if path.exists() else "no such file"))
        self.path = path
        self.options = options
        self.size = path.stat().st_size
        self.notes: list[str] = []
        self.unit = "line"
        self._gzipped = path.suffix.lower() == ".gz"
        plain = path.with_suffix("") if self._gzipped else path
        self.stem, self.suffix = plain.stem, plain.suffix.lower()
        self._open: list[IO[bytes]] = []

    @property
    def position(self) -> int:
        """How many of the file's bytes on disk have been read."""
        return self._open[0].tell() if self._open else 0

    def error(self, line: int | None, cause: str) -> CepdbError:
        """The refusal of this file."""
        return CepdbError(f"{self.path}, {self.unit} {line}: {cause}" if line else f"{self.path}: {cause}")

    def note(self, text: str) -> None:
        """Keep something that the user should know, once."""
        if (note := f"{self.path}: {text}") not in self.notes:
            self.notes.append(note)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The file's bytes, unzipped."""
        with self.path.open("rb") as file:
            self._open.append(file)
            try:
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self._gzipped else file
            except (gzip.BadGzipFile, zlib.error, EOFError) as error:
                raise self.error(None, f"cannot be unzipped: {error}") from None
            finally:
                self._open.remove(file)

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file's text, with every kind of line end read as a newline."""
        try:
            with self._decoded("strict") as text:
                yield text
        except UnicodeError:
            raise self.error(
                self._first_undecodable_line(),
                f"this is not {self.options.encoding or 'UTF-8'} text. "
                "Name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16",
            ) from None

    @contextmanager
    def _decoded(self, errors: str) -> Iterator[TextIO]:
        encoding = self.options.encoding
        with self.binary() as file:
            yield io.TextIOWrapper(file, "utf-8-sig" if encoding in (None, "utf-8") else encoding, errors)

    def _first_undecodable_line(self) -> int:
        # The decoder works a block ahead of the reader, so its error does not tell the line.
        line = 1
        with suppress(UnicodeError), self._decoded("surrogateescape") as text:
            for content in text:
                if _UNDECODED.search(content):
                    break
                line += 1
        return line


def quoted(value: object) -> str:
    """A value from a file, fit for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")
