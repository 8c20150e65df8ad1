"""What is being read: a file's bytes or text, how far reading has come, and errors that say where."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any, TextIO, TypeVar, cast

from cepdb.errors import CepdbError
from cepdb.files.options import ReadOptions

# Its line, the names of its columns, its attributes, and a geometry: Shapely's, a GeoJSON object or None.
# A plain tuple, because a big file makes millions of them.
Record = tuple[int, tuple[str, ...], dict[str, Any], Any]
_Faults = tuple[type[Exception], ...]
_T = TypeVar("_T")

BATCH_ROWS = 1000
JSON_LINES = frozenset({".jsonl", ".ndjson", ".geojsonl"})
_ZIP_FAULTS = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError)
UNDECODED = re.compile("[\udc80-\udcff]")


class Origin:
    """Where records come from, and what the user should know about them."""

    def __init__(self, name: str, stem: str, options: ReadOptions, unit: str = "line") -> None:
        self.name, self.options, self.unit = name, options, unit
        self.stem = stem  # What events and zones are called that have no other name.
        self.codec = "utf-8-sig" if options.encoding in (None, "utf-8") else str(options.encoding)
        self.notes: list[str] = []
        self.holds_events = False  # Rather than zones or the rows of a lookup.
        self.is_key_column: Callable[[str], bool] = bool  # Whether a name is one that shows a header or a record.
        self.layer: str | None = None  # The list or the layer that the user chose.
        self.is_flat = False  # Whether no attribute can be an object.
        self.tolerates_gaps = False  # Whether the format lets a record go without a time or a type, as maps do.
        self.is_live = False  # Whether it may never end, so that its first line must decide.
        self.remarks_on_points = True  # Whether a zone with neither an area nor a radius is worth a note.
        self.inherited: set[str] = set()  # The attributes that records have from their wrappers.
        self.durations: set[str] = set()  # The columns whose type is a length of time. Their values are seconds.
        self.is_epcis = False
        self.declarations: dict[str, list[Record]] = {}  # EPCIS's, by their text, since a file may be read twice.
        self._topics: set[str] = set()

    def error(self, line: int | None, cause: str) -> CepdbError:
        """The refusal of all of it."""
        return CepdbError(f"{self.name}, {self.unit} {line}: {cause}" if line else f"{self.name}: {cause}")

    @contextmanager
    def refusing(self, line: int | None, lead: str = "", faults: _Faults = (ValueError,)) -> Iterator[None]:
        """Makes a refusal of any of these `faults`. Its message follows the `lead`."""
        try:
            yield
        except faults as error:
            raise self.error(line, f"{lead}{error}") from None

    def undecodable(self, line: int | None) -> CepdbError:
        cause = f"this is not {self.options.encoding or 'UTF-8'} text"
        return self.error(line, f"{cause}. Name the encoding with --encoding, such as cp1252, latin-1 or utf-16")

    def reject(self, error: CepdbError) -> None:
        """Give up on one record, and so on the whole. A pipe goes on instead."""
        raise error from None

    def sifted(self, convert: Callable[[list[Any]], _T], batch: list[Any]) -> Iterable[_T]:
        """A converted batch. If that fails, each item alone, so that a bad one is rejected by its line."""
        try:
            with self.refusing(batch[0][0]):
                return [convert(batch)]
        except CepdbError as error:
            if len(batch) == 1:
                self.reject(error)
                return []
        return (piece for item in batch for piece in self.sifted(convert, [item]))

    def note(self, text: str, topic: str = "") -> None:
        """Keep something that the user should know, unless its topic has come up before."""
        if (topic or text) not in self._topics:
            self._topics.add(topic or text)
            self.notes.append(f"{self.name}: {text}")


class Source(Origin):
    """One file, which may be opened more than once. A folder is of Parquet files."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        if not (path.is_file() or path.is_dir()):
            raise CepdbError(f"{path}: no such file, or not a regular one")
        plain = Path(re.sub(r"(?i)\.gz$", "", str(path)))
        self._gzipped = plain != path
        super().__init__(str(path), plain.stem, options)
        self.path, self.size = path, path.stat().st_size
        self.suffix = ".parquet" if path.is_dir() else plain.suffix.lower()
        self._files: list[IO[bytes]] = []

    @property
    def position(self) -> int:
        """How many of the file's bytes on disk have been read."""
        return next((file.tell() for file in self._files if not file.closed), 0)

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        """The file's bytes, unzipped."""
        with self.path.open("rb") as file, self.refusing(None, "cannot be unzipped: ", _ZIP_FAULTS):
            self._files.append(file)
            yield self._unzipped(file)

    def _unzipped(self, file: IO[bytes]) -> IO[bytes]:
        if self.suffix != ".kmz":
            return cast(IO[bytes], gzip.GzipFile(fileobj=file)) if self._gzipped else file
        archive = zipfile.ZipFile(file)
        if not (names := [name for name in archive.namelist() if name.lower().endswith(".kml")]):
            raise self.error(None, "it holds no .kml file")
        return archive.open(min(names, key=lambda name: name.count("/")))  # The main document is the first.

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file's text, with every kind of line end read as a newline."""
        try:
            with self.binary() as file:
                yield io.TextIOWrapper(file, self.codec)
        except UnicodeError:  # The decoder works a block ahead of the reader, so its error does not tell the line.
            line = 1
            with suppress(UnicodeError), self.binary() as file:
                lines = enumerate(io.TextIOWrapper(file, self.codec, "surrogateescape"), 1)
                line = next((number for number, content in lines if UNDECODED.search(content)), 1)
            raise self.undecodable(line) from None


@cache
def module(name: str) -> Any:
    """One that few files need, and whose libraries take longer to import than most files take to read."""
    return import_module(f"cepdb.files.{name}")


def batches(items: Iterable[_T]) -> Iterator[list[_T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, BATCH_ROWS)), [])


def by_part(records: list[Record]) -> list[list[Any]]:
    """Their lines, names, attributes and shapes. `zip` would make an iterator of each, and keep the collector busy."""
    return [list(map(itemgetter(part), records)) for part in range(4)]


def counted(count: int, noun: str) -> str:
    """Such as `1 row` or `1,200 rows`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(value: object) -> str:
    """A value from a file, fit for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:60] + "…")
