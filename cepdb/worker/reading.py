"""Reading batches one ahead, so that the server fetches the next while the engine works on this one."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

from cepdb.store.connection import Connection
from cepdb.store.detection.log import Batch, Fetched
from cepdb.store.session import second_of

Fetch = Callable[[Connection, Batch], Fetched]
More = Callable[[Connection, Batch], Sequence[Batch]]
"""Finds the batches that have come to follow the last one known."""

_WORTH_A_CONNECTION = 5_000
"""The events there must be to read ahead."""


def read_ahead(
    connection: Connection, batches: Sequence[Batch], fetch: Fetch, more: More | None = None
) -> Generator[tuple[Batch, Fetched], None, None]:
    if sum(batch.size + batch.corrects for batch in batches[0 if more else 1 :]) < _WORTH_A_CONNECTION:
        yield from ((batch, fetch(connection, batch)) for batch in batches)
        return
    unread = deque(batches[1:])

    def read_after(batch: Batch) -> tuple[Batch, Fetched] | None:
        second = second_of(connection)
        if more and not unread and batch.size + batch.corrects >= _WORTH_A_CONNECTION:
            unread.extend(more(second, batch))
        return (following := unread.popleft(), fetch(second, following)) if unread else None

    with ThreadPoolExecutor(1, "cepdb-reader") as reader:
        coming = reader.submit(read_after, batches[0]) if unread else None  # A lone batch has only just come.
        yield batches[0], fetch(connection, batches[0])
        latest = batches[0]
        # If there was nothing to read ahead, more may have come while the latest was detected.
        while read := (coming and coming.result()) or read_after(latest):
            latest = read[0]
            coming = reader.submit(read_after, latest)
            yield read
