"""The pages of the saved marking."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from cepdb.engine import Share
from cepdb.store.connection import Connection
from cepdb.store.session import json_encoder


def pages(connection: Connection, share: Share) -> Iterator[Any]:
    with connection.transaction(), connection.cursor("marking", binary=True) as cursor:
        cursor.itersize = 8
        # A place's tokens may span pages, so they are read in the order they were written.
        query = "SELECT page FROM cepdb._marking WHERE mod(bucket, %s) = %s ORDER BY bucket, part"
        for (page,) in cursor.execute(query, (share.shards, share.shard)):
            yield msgspec.json.decode(page)


def save_pages(connection: Connection, buckets: Mapping[int, Iterable[Any]]) -> None:
    """Replace the pages of some buckets."""
    if not buckets:
        return
    connection.execute("DELETE FROM cepdb._marking WHERE bucket = ANY (%s)", [list(buckets)])
    encode = json_encoder(connection)
    with connection.cursor().copy("COPY cepdb._marking (bucket, part, page) FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int4", "int4", "bytea"])
        for bucket, own in buckets.items():
            for part, page in enumerate(own):
                copy.write_row((bucket, part, encode(page)))
