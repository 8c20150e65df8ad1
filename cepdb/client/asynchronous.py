"""The calls that a service makes while it runs, for asyncio."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from datetime import date, datetime
from typing import Any, Literal, Self, Unpack, overload

import psycopg
from psycopg.pq import TransactionStatus
from shapely.geometry.base import BaseGeometry

from cepdb.client.calls import check_geometry, chunks_to_emit
from cepdb.client.follow import Cursor, Following, follow_async
from cepdb.store.link import CONNECTION_OPTIONS, Answer, AsyncLink
from cepdb.store.public import api
from cepdb.store.public.reading import records
from cepdb.store.public.records import Change, CompositeEvent, Event, StoredEvent


class AsyncClient:
    """Made by `cepdb.connect_async`. Each method is that of `Client`. Tasks may share it."""

    def __init__(self, link: AsyncLink, dsn: str | None = None) -> None:
        self._link = link
        self._dsn = dsn
        self._lock = asyncio.Lock()  # Or another task's event would join the transaction of `emit_many`.
        self._is_closed = False
        self._starting: set[asyncio.Task[int]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connection, if the client opened it."""
        try:
            await self._followers_started()
        finally:
            self._is_closed = True
            if self._dsn is not None:
                await self._link.connection.close()

    async def emit(
        self,
        type: str,
        attrs: Mapping[str, Any] | None = None,
        geom: BaseGeometry | str | None = None,
        occurred_at: datetime | None = None,
        dedup_key: str | None = None,
    ) -> int:
        check_geometry(geom)
        request = api.calling("emit", type=type, attrs=attrs, geom=geom, occurred_at=occurred_at, dedup_key=dedup_key)
        return int((await self._change(request)).rows[0][0])

    async def emit_many(self, events: Iterable[Mapping[str, Any] | Event]) -> int:
        await self._followers_started()
        async with self._turn() as link, link.atomic():
            return sum([(await link.send(*api.insertion(chunk))).affected for chunk in chunks_to_emit(events)])

    async def withdraw(self, event_id: int) -> None:
        await self._change(api.calling("withdraw", event_id=event_id))

    async def amend(
        self,
        event_id: int,
        attrs: Mapping[str, Any] | None = None,
        geom: BaseGeometry | str | None = None,
        occurred_at: datetime | None = None,
        type: str | None = None,
    ) -> None:
        check_geometry(geom)
        parts = {"attrs": attrs, "geom": geom, "occurred_at": occurred_at, "type": type}
        await self._change(api.calling("amend", event_id=event_id, **parts))

    async def recompute(self, rule: str, since: datetime | None = None) -> None:
        await self._change(api.calling("recompute", rule=rule, since=since))

    async def event(self, id: int) -> StoredEvent | None:
        return next(iter(records(StoredEvent, (await self._send(api.event(id))).rows)), None)

    async def events_between(
        self, since: date | None = None, until: date | None = None, *, limit: int | None = None
    ) -> list[StoredEvent]:
        return records(StoredEvent, (await self._send(api.events_between(since, until, limit))).rows)

    async def wait(self, timeout: api.Duration = "30 s") -> None:
        """On a DSN it waits on a connection of its own, so that other tasks can go on emitting."""
        request = api.calling("wait", timeout=timeout)
        if self._dsn is None:
            await self._send(request)
        else:
            async with await psycopg.AsyncConnection.connect(self._dsn, **CONNECTION_OPTIONS) as connection:
                await AsyncLink(connection).send(*request)

    @overload
    def follow(
        self, rule: str | None = None, *, changes: Literal[False] = False, **options: Unpack[Following]
    ) -> AsyncGenerator[CompositeEvent]: ...
    @overload
    def follow(
        self, rule: str | None = None, *, changes: Literal[True], **options: Unpack[Following]
    ) -> AsyncGenerator[Change]: ...
    def follow(
        self,
        rule: str | None = None,
        *,
        after: int | None = None,
        timeout: float | None = None,
        poll: float = 1.0,
        changes: bool = False,
    ) -> AsyncGenerator[CompositeEvent]:
        """It starts at the call, not at the first step of `async for`."""
        cursor = Cursor(rule, timeout, poll, changes)
        start = asyncio.create_task(self._start(cursor, after))
        self._starting.add(start)
        start.add_done_callback(self._starting.discard)
        return follow_async(self._link.dsn() if self._dsn is None else self._dsn, start, cursor)

    async def _start(self, cursor: Cursor, after: int | None) -> int:
        return int((await self._send(cursor.listing.last())).rows[0][0]) if after is None else after

    async def _followers_started(self) -> None:
        if self._starting:
            await asyncio.wait(self._starting)

    async def _change(self, request: api.Request) -> Answer:
        """A follower that was made before it sees what comes of it."""
        await self._followers_started()
        return await self._send(request)

    async def _send(self, request: api.Request) -> Answer:
        async with self._turn() as link:
            return await link.send(*request)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[AsyncLink]:
        """The link, for one call. A connection that the client opened is replaced once it is lost.

        A cancelled call can leave its statement running, or its transaction open. Later events would join that
        transaction, get their ids and never be committed, so such a connection is closed.
        """
        async with self._lock:
            if self._dsn is not None and self._link.connection.closed and not self._is_closed:
                self._link = AsyncLink(await psycopg.AsyncConnection.connect(self._dsn, **CONNECTION_OPTIONS))
            connection = self._link.connection
            commits = connection.autocommit and connection.info.transaction_status == TransactionStatus.IDLE
            try:
                yield self._link
            except BaseException:
                if commits and connection.info.transaction_status != TransactionStatus.IDLE:
                    await connection.close()  # It never suspends, so it cannot be cancelled in turn.
                raise
