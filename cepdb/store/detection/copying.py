"""Binary COPY, which takes any bytes of the right form. Most columns are therefore given as `bytea`."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from psycopg import Copy
from psycopg.adapt import PyFormat
from psycopg.postgres import types

from cepdb.store.connection import Connection

JSONB_VERSION = b"\x01"
_BIGINT = types["int8"].oid
_NO_BIGINTS = struct.pack(">3i", 0, 0, _BIGINT)
_ONE_BIGINT = struct.pack(">6i", 1, 0, _BIGINT, 1, 1, 8)
_pack_bigint = struct.Struct(">q").pack


@contextmanager
def copying(connection: Connection, statement: str, names: Sequence[str]) -> Iterator[Copy]:
    cursor = connection.cursor()
    written_in_c = cursor.adapters.get_dumper(bytes, PyFormat.BINARY)
    cursor.adapters.register_dumper(None, written_in_c)
    with cursor.copy(statement) as copy:
        copy.set_types([types[name].oid for name in names])
        yield copy


def bigints(numbers: Sequence[int]) -> bytes:
    """A binary bigint[]. psycopg's own dumper of lists is written in Python, and is slow."""
    if len(numbers) == 1:
        return _ONE_BIGINT + _pack_bigint(numbers[0])
    if not numbers:
        return _NO_BIGINTS
    fields = [8] * (2 * len(numbers))
    fields[1::2] = numbers
    return struct.pack(">5i" + "iq" * len(numbers), 1, 0, _BIGINT, len(numbers), 1, *fields)
