"""Reading batches one ahead, so that the server fetches the next while the engine works on this one."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

from cepdb.store.connection import Connection, connect_again
from cepdb.store.log import Batch

Rows = TypeVar("Rows")

_WORTH_A_CONNECTION = 5_000
"""The events there must be to read ahead."""


def read_ahead(
    connection: Connection, batches: Sequence[Batch], fetch: Callable[[Connection, Batch], Rows]
) -> Generator[tuple[Batch, Rows], None, None]:
    if sum(batch.size for batch in batches[1:]) < _WORTH_A_CONNECTION:
        yield from ((batch, fetch(connection, batch)) for batch in batches)
        return
    with connect_again(connection) as second, ThreadPoolExecutor(1, "cepdb-reader") as reader:
        rows = fetch(connection, batches[0])
        for batch, following in pairwise(batches):
            coming = reader.submit(fetch, second, following)
            yield batch, rows
            rows = coming.result()
    yield batches[-1], rows
