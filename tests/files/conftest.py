import json
from collections import namedtuple

import pytest
import shapely

from cepdb.files import EventFile, ReadOptions

Read = namedtuple("Read", "type time wkt attrs")


class Events(list):
    """A file's events, with the notes about it."""

    notes = ""


@pytest.fixture
def read(tmp_path):
    """`read(name, content, **options)` writes a file, unless `content` is None, and gives its events."""

    def events(name, content=None, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        file = EventFile(path, ReadOptions(**options))
        found = Events(
            Read(kind, time.isoformat(), geom and shapely.from_wkb(geom).wkt, json.loads(attrs))
            for kind, time, geom, attrs in file
        )
        found.notes = "\n".join(file.notes)
        return found

    return events
