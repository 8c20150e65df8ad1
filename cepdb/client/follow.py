"""New composite events, or all changes to them, as they are committed, across lost connections."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Generator, Iterator, Sequence
from typing import TypedDict

import psycopg

from cepdb.errors import CepdbError
from cepdb.store.link import CONNECTION_OPTIONS, Answer, AsyncLink, PsycopgLink, with_defaults
from cepdb.store.public import api
from cepdb.store.public.reading import records
from cepdb.store.public.records import CompositeEvent

_log = logging.getLogger("cepdb")

_PAGE = 1000
_NOTICE_A_DEAD_PEER = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 30_000}


class Following(TypedDict, total=False):
    after: int | None
    timeout: float | None
    poll: float


class Cursor:
    """What a follower asks, how far it has come and how long it waits. It sends nothing itself.

    Ids and positions are committed in increasing order, so the last one seen is all there is to remember.
    """

    def __init__(self, rule: str | None, timeout: float | None, poll: float, changes: bool) -> None:
        if poll <= 0:
            raise CepdbError(f"poll must be more than 0 seconds, not {poll}")
        self.listing = api.CHANGES if changes else api.COMPOSITE_EVENTS
        self._rule, self._poll = rule, poll
        self._patience = math.inf if timeout is None else timeout

    def start(self, after: int) -> None:
        self._after, self._is_behind = after, True
        self._give_up = time.monotonic() + self._patience

    def requests(self) -> list[api.Request]:
        return [self.listing.last(), self.listing.page(_PAGE, after=self._after, rule=self._rule)]

    def read(self, answers: Sequence[Answer]) -> Iterator[CompositeEvent]:
        """What the answers to `requests` hold."""
        newest, page = answers
        self._is_behind = bool(page.rows)
        for event in records(self.listing.record, page.rows):
            self._after = getattr(event, self.listing.order)
            yield event
            self._give_up = time.monotonic() + self._patience
        if not page.rows:
            self._after = max(self._after, newest.rows[0][0])  # Other rules' matches need not be scanned again.

    def pause(self) -> float | None:
        """The seconds to wait for a notification, or None if it is time to end."""
        left = self._give_up - time.monotonic()
        return 0 if self._is_behind else min(self._poll, left) if left > 0 else None

    def pause_after(self, error: psycopg.OperationalError) -> float:
        """The seconds to wait before connecting again."""
        if (left := self._give_up - time.monotonic()) <= 0:
            raise error
        self._is_behind = True
        _log.warning("cannot read composite events, and will try again: %s", error)
        return min(self._poll, left)


def follow(dsn: str, after: int, cursor: Cursor) -> Generator[CompositeEvent]:
    cursor.start(after)
    while True:
        try:
            with psycopg.connect(with_defaults(dsn, **_NOTICE_A_DEAD_PEER), **CONNECTION_OPTIONS) as connection:
                link = PsycopgLink(connection)
                if link.send(*api.may_listen(connection.info.backend_pid)).rows[0][0]:
                    link.send(*api.LISTEN)
                while (seconds := cursor.pause()) is not None:
                    list(connection.notifies(timeout=seconds, stop_after=1))
                    yield from cursor.read([link.send(*request) for request in cursor.requests()])
                return
        except psycopg.OperationalError as error:
            time.sleep(cursor.pause_after(error))


async def follow_async(dsn: str, after: Awaitable[int], cursor: Cursor) -> AsyncGenerator[CompositeEvent]:
    cursor.start(await after)
    dsn = with_defaults(dsn, **_NOTICE_A_DEAD_PEER)
    while True:
        try:
            async with await psycopg.AsyncConnection.connect(dsn, **CONNECTION_OPTIONS) as connection:
                link = AsyncLink(connection)
                if (await link.send(*api.may_listen(connection.info.backend_pid))).rows[0][0]:
                    await link.send(*api.LISTEN)
                while (seconds := cursor.pause()) is not None:
                    async for _ in connection.notifies(timeout=seconds, stop_after=1):
                        pass
                    for event in cursor.read([await link.send(*request) for request in cursor.requests()]):
                        yield event
                return
        except psycopg.OperationalError as error:
            await asyncio.sleep(cursor.pause_after(error))
